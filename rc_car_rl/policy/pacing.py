"""The speed at which a plan is driven, or the way out that is taken in its place."""

import math
from dataclasses import replace

import numpy as np

from rc_car_rl.car.detect import DRIVING_MPS
from rc_car_rl.core.config.learning import Task
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.episode import Pace
from rc_car_rl.core.odometry import signed_speeds
from rc_car_rl.core.view import Values
from rc_car_rl.policy.braking import speed_before, speed_for, speed_in_bends
from rc_car_rl.policy.driver import DriverDecision
from rc_car_rl.policy.ground import Care, Ground
from rc_car_rl.policy.planner import PATH_MPS, Plan
from rc_car_rl.policy.way_out import Move, WayOut

_POSES_A_STEP = 6
_LIKELY = 0.5
# A model with no ranges places a crash only to about a step, and allows no margin.
_UNMAPPED_MARGIN_M = 0.4
# The map and the steering are less exact at speed, so a faster car needs a wider gap to pass.
_TIGHT_M, _MPS_FOR_EACH_M = 0.15, 4.0
_BLIND_M = 0.6  # the floor this near may never have been in the frame


def paced(
    planned: DriverDecision,
    ground: Ground,
    task: Task,
    config: Config,
    *,
    is_mapped: bool,
    may_check: bool,
    is_blind: bool = False,
) -> DriverDecision:
    """Return the decision at a speed from which the car can stop short of what it sees.

    A plan that ``is_mapped`` is only a path, and gets its speed here. A car that ``is_blind``
    ahead may only stand or back up.
    """
    state, plan = planned.state, planned.state.plan
    assert plan
    steer_rad, wanted_mps = plan.actions[0].tolist()
    goal_mps = float(state.recent[-1]["goal"][0])
    if is_mapped:
        wanted_mps = _wanted_mps(goal_mps, plan, task, config)
    ahead = _Ahead(plan, ground, config, is_mapped=is_mapped)
    decision = replace(planned, intent=planned.intent._replace(room_m=ahead.room_m))
    speed_mps, pace = wanted_mps, Pace.CRUISING
    if wanted_mps < DRIVING_MPS <= min(goal_mps, config.action.max_speed_mps):
        # Nobody asked it to stand, so this is a stop, and one that lasts must call a person.
        speed_mps, pace = 0.0, Pace.STOPPING
    elif config.planner.brake and wanted_mps:
        crawl_mps = min(config.planner.crawl_mps, wanted_mps)
        now_mps = float(signed_speeds(ground.hazards.states[-1]))
        facts = ahead.room_m, steer_rad, now_mps, crawl_mps, wanted_mps, may_check
        way_out = WayOut(config, ground, *facts, is_mapped)
        move = way_out.move(state.manoeuvre)
        decision = _noting(decision, move, way_out)
        if move.manoeuvre and move.speed_mps is not None:
            steer_rad, speed_mps, pace = move.steer_rad, move.speed_mps, move.manoeuvre.pace
        else:
            speed_mps = max(ahead.safe_mps(wanted_mps), crawl_mps)
            pace = Pace.SLOWING if speed_mps < wanted_mps else Pace.CRUISING
    if is_blind and speed_mps > 0:
        speed_mps, pace = 0.0, Pace.STOPPING
    if is_mapped and speed_mps > PATH_MPS and pace < Pace.STOPPING:
        # One step then covers more than one of the plan's.
        shares = np.clip(speed_mps / PATH_MPS - np.arange(len(plan.actions)), 0, 1)
        steer_rad = float(np.average(plan.actions[:, 0], weights=shares))
    decision = _commanding(decision, steer_rad, speed_mps, pace, config)
    if is_mapped and (mixture := decision.distribution):
        means = mixture.means.copy()
        means[:, 1:] = decision.action[1:]
        decision = replace(decision, distribution=mixture._replace(means=means))
    return decision


def held_to(most_mps: float, decision: DriverDecision, config: Config) -> DriverDecision:
    """Return the decision at no more than that speed."""
    limits, intent, action = config.action, decision.intent, np.array(decision.action)
    speed_mps = limits.max_speed_mps if limits.fixed_speed else float(action[1])
    if most_mps >= (speed_mps if intent.speed_mps is None else intent.speed_mps):
        return decision
    action[1:] = max(most_mps, limits.min_speed_mps)
    slower_mps = most_mps if most_mps < limits.min_speed_mps else None
    intent = intent._replace(pace=Pace.LEARNING, speed_mps=slower_mps)
    return replace(decision, action=action, intent=intent)


class _Ahead:
    """What lies along a plan."""

    def __init__(self, plan: Plan, ground: Ground, config: Config, *, is_mapped: bool) -> None:
        self._plan, self._ground, self._config, self._is_mapped = plan, ground, config, is_mapped
        knots = np.zeros((3, len(plan.path_m) + 1))
        knots[:2, 1:], knots[2, 1:] = plan.path_m.T, plan.headings_rad
        self._knots_m = np.zeros(knots.shape[1])
        self._knots_m[1:] = np.hypot(*(knots[:2, 1:] - knots[:2, :-1])).cumsum()
        count = _POSES_A_STEP * len(plan.path_m)
        self._along_m = np.arange(1, count + 1) * (self._knots_m[-1] / count)
        poses = [np.interp(self._along_m, self._knots_m, values) for values in knots]
        self._poses = np.array(poses).T[None]
        touch, _, self._unknown = (values[0] for values in ground.passage(self._poses))
        self.room_m = self._until(touch > _LIKELY, math.inf)
        if not is_mapped and (is_likely := plan.risks > _LIKELY).any():
            crash_m = float(self._knots_m[1 + is_likely.argmax()])
            self.room_m = min(self.room_m, max(crash_m - _UNMAPPED_MARGIN_M, 0.0))

    def safe_mps(self, wanted_mps: float) -> float:
        """Return that speed, or a lower one that the room, the bends and the gaps allow."""
        config, hazards, along_m = self._config, self._ground.hazards, self._along_m
        speed_mps = min(wanted_mps, speed_for(self.room_m, config))
        if not self._is_mapped or speed_mps <= float(np.float32(PATH_MPS)):
            return speed_mps
        seen_m = self._until((self._unknown > _LIKELY) & (along_m > _BLIND_M), along_m[-1])
        curvatures = hazards.steering.curvature(self._plan.actions[:, 0])
        gaps_m = Ground(hazards, config, Care.WARY).gaps_m(self._poses)[0]
        passing_mps = PATH_MPS + _MPS_FOR_EACH_M * np.maximum(gaps_m - _TIGHT_M, 0)
        step_m = 2 * PATH_MPS * config.step_s  # which it covers before it can think again
        return min(
            speed_mps,
            max(speed_for(seen_m, config), PATH_MPS),
            speed_before(speed_in_bends(curvatures), self._knots_m[:-1], config),
            speed_before(passing_mps, np.maximum(along_m - step_m, 0), config),
        )

    def _until(self, is_barred: Values, otherwise_m: float) -> float:
        along_m = self._along_m
        return float(along_m[is_barred.argmax()] - along_m[0] if is_barred.any() else otherwise_m)


def _commanding(
    decision: DriverDecision, steer_rad: float, speed_mps: float, pace: Pace, config: Config
) -> DriverDecision:
    """Return the decision with this command. A speed below the action's goes beside the action."""
    limits = config.action
    action = np.array((steer_rad, max(speed_mps, limits.min_speed_mps))[: limits.size], "f4")
    is_below = np.float32(speed_mps) < np.float32(limits.min_speed_mps)
    slower_mps = speed_mps if is_below or pace >= Pace.STOPPING else None
    intent = decision.intent._replace(action=action.copy(), pace=pace, speed_mps=slower_mps)
    return replace(decision, action=action, intent=intent)


def _wanted_mps(goal_mps: float, plan: Plan, task: Task, config: Config) -> float:
    """Return the speed that the task's costs favour on a clear floor."""
    slower_mps = task.unsure_cost * plan.doubt / (2 * task.speed_cost + 1e-9)
    limits = config.action
    return min(max(goal_mps - slower_mps, limits.min_speed_mps), limits.max_speed_mps)


def _noting(decision: DriverDecision, move: Move, way_out: WayOut) -> DriverDecision:
    """Keep the manoeuvre for the next step, and the place of a check that begins."""
    hazards, now = way_out.ground.hazards, move.manoeuvre
    if now and now.pace is Pace.CHECKING and not now.seconds:
        hazards = hazards.checked(way_out.straight_ahead_m)
    return replace(decision, state=replace(decision.state, hazards=hazards, manoeuvre=now))

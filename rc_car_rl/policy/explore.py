"""Exploration on top of another driver."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator

from rc_car_rl.core.config.fields import scheduled
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.episode import Intent, Pace
from rc_car_rl.core.observation import Observation
from rc_car_rl.env.spaces import action_space
from rc_car_rl.policy.bicycle import Bicycle
from rc_car_rl.policy.driver import Driver, DriverDecision, DriverState, PerCarDriver, random_driver
from rc_car_rl.policy.pacing import held_to
from rc_car_rl.policy.planner import Plan
from rc_car_rl.policy.planning_driver import PlanningDriver

_AS_SAFE = 0.05  # a candidate whose risk is within this of the plan's may be tried
_CLOSE_RAD = 0.03
_WANDER_S, _WANDERS_AN_EPSILON, _WANDER_LOCK = 8.0, 3.0, 0.4


def exploring_driver(
    config: Config, current: Callable[[], Driver | None], steps_before: int
) -> Driver:
    """Drive at random at first and while there is no policy, then epsilon-greedy with noise.

    A pretrained policy drives from the first step.
    A car with a lidar needs no model to see, so in place of random steering it plans on its scans.
    Where that teaches a camera it also wanders at a crawl, to show the camera things close up.

    Exploration takes only a steering that begins a plan as safe as the policy's own, and no
    more speed. There is none while the policy slows or looks for a way out.

    ``current`` is asked for the policy at each step, so a new one takes over in mid-rollout. One
    that ``sampler.policy`` names drives as it is. The schedules start from ``steps_before``.
    """
    settings, space = config.sampler, action_space(config.action)
    at_random, untrained = random_driver(config.action), None
    if config.observation.has_scan:
        untrained = PlanningDriver(Bicycle(config), config)

    def decide(state: DriverState, observation: Observation, rng: Generator) -> DriverDecision:
        step, policy = steps_before + state.step, current()
        if policy is None or not is_due(policy, step, config):
            policy = untrained
        if policy is None:
            return at_random.decide(state, observation, rng)
        is_random = not settings.policy and rng.random() < scheduled(settings.epsilon, step)
        # The policy is asked even where chance drives, so that the bag says what it would do.
        planned = policy.decide(state, observation, rng)
        action, intent = planned.action, _intent_behind(planned, planned.action)
        if settings.policy or intent.pace is not Pace.CRUISING:
            return replace(planned, intent=intent)
        if (wander_rad := _wander_rad(config, step)) is not None and (plan := planned.state.plan):
            action = np.array((_made_safe(wander_rad, plan), *action[1:]), np.float32)
            wandering = replace(planned, action=action, intent=intent._replace(is_random=True))
            return held_to(config.planner.crawl_mps, wandering, config)
        if is_random:
            action = at_random.decide(state, observation, rng).action
            intent = intent._replace(is_random=True)
        else:
            spread = scheduled(settings.gaussian, step) * (space.high - space.low) / 2
            action = np.clip(rng.normal(action, spread), space.low, space.high).astype(np.float32)
        if plan := planned.state.plan:
            action[0] = _made_safe(float(action[0]), plan)
            action[1:] = np.minimum(action[1:], planned.action[1:])
        return replace(planned, action=action, intent=intent)

    return PerCarDriver(decide)


def is_due(policy: Driver, step: int, config: Config) -> bool:
    """Say whether a policy drives at this step of a run, or the random steps are not yet over."""
    settings = config.sampler
    return bool(settings.policy) or policy.is_pretrained or step >= settings.random_steps


def _wander_rad(config: Config, step: int) -> float | None:
    """Return the steering that is held for some seconds round this step, if the car wanders."""
    if not (config.observation.has_camera and config.observation.has_scan):
        return None
    first = step - step % round(_WANDER_S / config.step_s)
    chance, lock = np.random.default_rng((config.seed, first)).uniform((0, -1), 1)
    if chance >= _WANDERS_AN_EPSILON * scheduled(config.sampler.epsilon, first):
        return None
    return float(_WANDER_LOCK * lock * config.action.max_steer_rad)


def _made_safe(steer_rad: float, plan: Plan) -> float:
    """Return the nearest steering that is close to the start of a plan as safe as this one."""
    is_safe = plan.candidate_risks.mean(1) <= plan.risks.mean() + _AS_SAFE
    safe_rad = np.append(plan.candidate_actions[is_safe, 0], plan.actions[0, 0])
    nearest_rad = float(safe_rad[abs(safe_rad - steer_rad).argmin()])
    return min(max(steer_rad, nearest_rad - _CLOSE_RAD), nearest_rad + _CLOSE_RAD)


class NoisyDriver(Driver):
    """It adds uniform noise to another driver's actions, and keeps them within ``space``.

    With ``draws``, an action is first drawn from that driver's distribution, if it has one. A
    driver that slows or looks for a way out is left alone.
    """

    def __init__(self, driver: Driver, space: Any, noise: float, *, draws: bool) -> None:
        self._driver, self._space, self._noise, self._draws = driver, space, noise, draws

    def act(
        self, states: Sequence[DriverState], observations: Sequence[Any], rngs: Sequence[Generator]
    ) -> list[DriverDecision]:
        return list(map(self._vary, self._driver.act(states, observations, rngs), rngs))

    def _vary(self, decision: DriverDecision, rng: Generator) -> DriverDecision:
        space = self._space
        if decision.intent.pace is not Pace.CRUISING:
            return decision
        if self._draws and (mixture := decision.distribution):
            action, meant = mixture.sample(rng), mixture.means[mixture.log_weights.argmax()]
        elif self._noise:
            action = meant = decision.action
        else:
            return decision
        noise = rng.uniform(-self._noise, self._noise, space.shape)
        action = np.asarray(np.clip(action + noise, space.low, space.high), space.dtype)
        if decision.state.plan and not math.isnan(decision.intent.room_m):  # It has a brake.
            action[1:] = np.minimum(action[1:], decision.action[1:])
        return replace(decision, action=action, intent=_intent_behind(decision, np.array(meant)))


def _intent_behind(decision: DriverDecision, meant: Any) -> Intent:
    """Return the decision's intent. A driver that gives none is taken to have ``meant`` that."""
    intent = decision.intent
    return Intent(meant) if intent.action is None and not intent.is_random else intent

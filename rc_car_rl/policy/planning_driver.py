"""Driving by planning through a trained model, over what the car remembers."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np
from numpy.random import Generator

from rc_car_rl.car.resample import sees_ahead
from rc_car_rl.core.config.learning import Task
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.episode import Intent
from rc_car_rl.core.observation import Observation, inputs_of
from rc_car_rl.core.view import Values
from rc_car_rl.policy.driver import DriverDecision, DriverState
from rc_car_rl.policy.file_info import WrongTask
from rc_car_rl.policy.ground import Ground
from rc_car_rl.policy.hazard_map import HazardMap
from rc_car_rl.policy.pacing import paced
from rc_car_rl.policy.planner import Foresee, Plan, Planner
from rc_car_rl.policy.predictor import SIGHTINGS, Predictor, Seen
from rc_car_rl.policy.scan_evidence import is_clear_ahead
from rc_car_rl.policy.sequences import Sequences
from rc_car_rl.policy.task import Outlook
from rc_car_rl.policy.trained import Timer, TrainedDriver

# These are beside a certain crash at once, which is a danger of 1.
_DANGER_OF_CLOSENESS, _DANGER_OF_THE_UNKNOWN = 0.3, 0.25
_FURTHEST_DISCOUNT = 1.5  # the log of how much less a path's end counts than its start
_CHECKED_M = 0.6  # past the bumper
_SIGHTINGS_KEPT = 0.99  # at each step


class PlanningDriver(TrainedDriver):
    """It plans for all of its cars in one batch, and drives the first action of each plan."""

    def __init__(self, predictor: Predictor, config: Config, timer: Timer | None = None) -> None:
        super().__init__(predictor.info, config, timer)
        self._predictor, self._model = predictor, predictor.info.model
        self.view, self.is_pretrained = predictor.view, self._model.encoder == "pretrained"
        self._is_mapped = bool(self.view) or config.observation.has_scan
        self._planner = Planner(
            config,
            self._model.horizon,
            may_stretch=predictor.takes_any_horizon,
            plans_paths=self._is_mapped,
        )
        self.set_task(config.planner)

    def set_task(self, task: Task) -> None:
        apart_from_cues = task.model_copy(update={"cues": {}})
        if problem := self._config.problem_with(apart_from_cues, self._model):
            raise WrongTask(problem)
        self.task = task

    def act(
        self,
        states: Sequence[DriverState],
        observations: Sequence[Observation],
        rngs: Sequence[Generator],
    ) -> list[DriverDecision]:
        timer = self._timer or (lambda: 0.0)
        start_s = timer()
        allowed_s = self._config.planner.budget_s or self._config.step_s / 2

        def has_time(rounds_done: int) -> bool:
            return (timer() - start_s) * (1 + 1 / rounds_done) < allowed_s

        cars = list(zip(states, observations, strict=True))
        earlier = _SIGHTINGS_KEPT * np.array([state.sightings for state in states], np.float32)
        sight = self.see([(*state.recent, seen) for state, seen in cars], rngs[0], earlier)
        sightings = (earlier if sight.sightings is None else sight.sightings).tolist()
        grounds = [
            self._ground(state, seen, None if sight.ranges is None else sight.ranges[car])
            for car, (state, seen) in enumerate(cars)
        ]
        foresee = partial(self._foresee, sight.foresee, grounds)
        previous = [state.plan for state in states]
        plans = self._planner.plan(foresee, self.task, observations, previous, rngs[0], has_time)
        self.has_driven = True
        decisions = []
        for (state, seen), plan, ground, sums in zip(cars, plans, grounds, sightings, strict=True):
            state = state.after(seen, plan=plan, hazards=ground.hazards, sightings=tuple(sums))
            planned = follow_plan(self._planner, plan, state, self.version)
            may_check = state.may_check and self._lidar_allows_a_check(seen)
            by_scan_alone = self._config.observation.has_scan and not self.view
            is_blind = by_scan_alone and not sees_ahead(seen["scan"])
            facts = {"is_mapped": self._is_mapped, "may_check": may_check, "is_blind": is_blind}
            decisions.append(paced(planned, ground, self.task, self._config, **facts))
        return decisions

    def see(
        self,
        histories: Sequence[Sequence[Observation]],
        rng: Generator,
        sightings: Values | None = None,
    ) -> Seen:
        """Encode each car's newest frames once, for any number of rounds of planning."""
        samples = self._config.planner.dropout_samples
        seed = int(rng.integers(2**63)) if samples else 0
        inputs = self._inputs(histories, self._model.frames)
        if self.is_pretrained and sightings is not None:
            inputs[SIGHTINGS] = sightings
        return self._predictor.see(inputs, samples, seed)

    def _ground(self, state: DriverState, seen: Observation, ranges: Values | None) -> Ground:
        """Bring a car's map up to this observation."""
        config, steering, view = self._config, self._predictor.steering, self.view
        now = inputs_of(seen)["state"]
        if not state.hazards:
            hazards = HazardMap(now[None], steering).reset_to(now, 0.0, config)
        elif state.step:
            hazards = replace(state.hazards, steering=steering).driven_to(now, config)
        else:  # It was carried through the reset.
            hazards = replace(state.hazards, steering=steering)
        if has_scanned := bool(config.observation.has_scan and seen["scan"].any()):
            hazards = hazards.having_scanned(seen["scan"])
        if view and ranges is not None:
            hazards = hazards.having_seen(ranges, view, config.step_s, only_adds=has_scanned)
        return Ground(hazards, config)

    def _lidar_allows_a_check(self, seen: Observation) -> bool:
        """What a lidar sees is there, so a car with one crawls only at what that doesn't see."""
        car, margin_m = self._config.car, self._config.planner.margin_m
        return not self._config.observation.has_scan or is_clear_ahead(
            seen["scan"], car.length_m / 2 + _CHECKED_M, car.width_m + margin_m
        )

    def _foresee(self, by_model: Foresee, grounds: list[Ground], tried: Sequences) -> Outlook:
        """Rate the model's paths on the maps. A model with no ranges keeps its own risks too."""
        outlook = by_model(tried)
        poses = np.concatenate((outlook.paths_m, outlook.cues["heading"][..., None]), -1)
        passages = [ground.along(own) for ground, own in zip(grounds, poses, strict=True)]
        touch, closeness, unknown = np.array(passages).swapaxes(0, 1)
        crashed = np.maximum.accumulate(touch, -1)
        weights = _discounts(crashed.shape[-1])
        danger = (crashed + _DANGER_OF_CLOSENESS * closeness * (1 - crashed)) @ weights
        if self._is_mapped:
            danger += _DANGER_OF_THE_UNKNOWN * (unknown * (1 - crashed)) @ weights
            danger += outlook.beyond - outlook.danger.mean(0)  # leaving how far opinions differ
        else:
            crashed = np.maximum(crashed, outlook.cues["collision"])
        cues = outlook.cues | {"collision": crashed}
        circling = np.array(list(map(Ground.circling, grounds, outlook.paths_m, crashed)))
        return replace(outlook, danger=outlook.danger + danger, cues=cues, circling=circling)


@cache
def _discounts(horizon: int) -> Values:
    weights = np.exp(-np.linspace(0, _FURTHEST_DISCOUNT, horizon))
    return np.asarray(weights / weights.sum())


def follow_plan(
    planner: Planner, plan: Plan, state: DriverState, version: int = 0
) -> DriverDecision:
    """Return the decision to drive a plan's first action."""
    risk = float(plan.risks[-1])
    least_risk = min(risk, float(plan.candidate_risks[:, -1].min()))
    # These are copies, since a view would keep every candidate in memory.
    path_m, risks = plan.path_m.copy(), plan.risks.copy()
    intent = Intent(planner.action(plan), risk, least_risk, path_m=path_m, risks=risks)
    info = {"path_m": path_m, "risk": risks}
    return DriverDecision(
        state, planner.action(plan), intent, version, info, planner.distribution(plan)
    )

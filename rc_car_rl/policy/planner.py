"""Searching for the cheapest sequence of actions, for several cars at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from rc_car_rl.core.config.learning import LONGEST_HORIZON, Task
from rc_car_rl.core.config.sections import ActionConfig, Config
from rc_car_rl.core.observation import Observation
from rc_car_rl.policy.braking import room_needed_m
from rc_car_rl.policy.mixture import Mixture
from rc_car_rl.policy.sequences import Sequences, bounds, drawn, lattice
from rc_car_rl.policy.task import Outlook, Values, costs

# It takes [cars, candidates, horizon, (steer_rad, speed_mps)].
Foresee = Callable[[Sequences], Outlook]

PATH_MPS = 1.2  # the most speed at which a path is planned, where its speed is chosen afterwards

_WITH_A_LIDAR = 4 / 3  # times planner.reach_m, since its ranges are good to the map's edge
_ELITE_SHARE = 1 / 8
_KNOTS = 4
_NEAR_SHARE = 3 / 8  # of a path's candidates, which are drawn about the last plan
_NEAR_SPREADS = 0.08, 0.8  # in locks
_LEAST_SPREAD = 0.05  # in halves of an action's range
_KERNEL = 0.15  # in halves of an action's range
_TEMPERATURE = 0.01  # where a certain crash costs 1


@dataclass(frozen=True)
class Plan:
    """One car's cheapest sequence, and the first round's candidates, which are the most varied."""

    actions: Sequences  # [horizon, (steer_rad, speed_mps)]
    path_m: Values  # [horizon, (ahead, left)]
    headings_rad: Values  # [horizon]
    risks: Values  # [horizon]
    candidate_actions: Sequences  # [candidates, (steer_rad, speed_mps)]: the first of each
    candidate_costs: Values  # [candidates], where a certain crash costs 1
    candidate_paths_m: Values  # [candidates, horizon, (ahead, left)]
    candidate_risks: Values  # [candidates, horizon]: the chance of having crashed
    doubt: float = 0.0  # how far the model's opinions of its danger differ


class Planner:
    """Shooting and the lattice rate one fixed set of sequences.

    The cross-entropy method starts from the set of shooting and from what is left of the previous
    plan. Each further round draws about the best so far.

    One that ``plans_paths`` varies only the steering, and leaves the speed to its caller. Its
    shooting also tries nudges of the previous plan, so that a path improves from step to step.
    """

    def __init__(
        self, config: Config, horizon: int, *, may_stretch: bool, plans_paths: bool = False
    ) -> None:
        self._whole, self._plans_paths = config, plans_paths
        self._config, self._limits, self._step_s = config.planner, config.action, config.step_s
        self._horizons = horizon, LONGEST_HORIZON if may_stretch else horizon
        self._low, self._high = bounds(config.action)

    def plan(
        self,
        foresee: Foresee,
        task: Task,
        seen: Sequence[Observation],
        previous: Sequence[Plan | None],
        rng: np.random.Generator,
        has_time: Callable[[int], bool] = lambda rounds_done: True,
    ) -> list[Plan]:
        """Return a plan for each car. ``seen`` and ``previous`` have an entry for each."""
        goals = np.array([o["goal"] - (0, o["heading"][0]) for o in seen], np.float32)
        speeds_mps = np.clip(goals[:, 0], self._low[1], self._high[1])
        tried = self._first_round(self._horizon(speeds_mps), previous)
        steers_rad = np.array([o["steer"] for o in seen], np.float32)[:, None]
        if self._plans_paths:
            goals[:, 0] = np.clip(speeds_mps, self._config.crawl_mps, PATH_MPS)

        def rate(tried: Sequences) -> tuple[Outlook, Values]:
            if self._plans_paths:
                tried[..., 1] = goals[:, :1, None]
            outlook = foresee(tried)
            steering = np.concatenate((steers_rad.repeat(tried.shape[1], 1), tried[..., 0]), 2)
            return outlook, costs(task, outlook, steering / self._limits.max_steer_rad, goals)

        outlook, cost = rate(tried)
        first, first_actions, first_costs = outlook, tried[:, :, 0], cost / task.collision_cost
        for done in range(1, self._config.rounds if self._config.method == "cem" else 1):
            if not has_time(done):
                break
            tried = self._about_the_best(tried, cost, rng)
            outlook, cost = rate(tried)
        return [
            Plan(
                tried[car, best],
                outlook.paths_m[car, best],
                outlook.cues["heading"][car, best],
                outlook.cues["collision"][car, best],
                first_actions[car],
                first_costs[car],
                first.paths_m[car],
                first.cues["collision"][car],
                float(outlook.doubt[car, best]),
            )
            for car, best in enumerate(cost.argmin(axis=1))
        ]

    def fixed_candidates(self) -> Sequences:
        """Return the sequences of a first step at the config's goal, with no plan before it."""
        speeds_mps = np.clip([self._whole.goal.speed_mps], self._low[1], self._high[1])
        return np.asarray(self._first_round(self._horizon(speeds_mps), [None])[0])

    def action(self, plan: Plan) -> NDArray[np.float32]:
        """Return the plan's first action, as the environment takes it."""
        return np.array(plan.actions[0, : self._limits.size])

    def distribution(self, plan: Plan) -> Mixture:
        """Return Gaussians about the candidates' first actions, weighted by a softmax of costs."""
        size = self._limits.size
        logits = -plan.candidate_costs.astype(float) / _TEMPERATURE
        stds = _KERNEL * (self._high - self._low)[:size] / 2
        return Mixture(logits - np.logaddexp.reduce(logits), plan.candidate_actions[:, :size], stds)

    def _first_round(self, horizon: int, previous: Sequence[Plan | None]) -> Sequences:
        method, count = self._config.method, self._config.candidates
        refines = self._plans_paths and method != "lattice"
        near = int(count * _NEAR_SHARE) if refines else 0
        fixed = _fixed_set(method, self._limits, count - near, horizon)
        tried = np.repeat(np.concatenate((fixed, fixed[:near]))[None], len(previous), axis=0)
        for car, plan in enumerate(previous):
            if plan and (refines or method == "cem"):
                tried[car, -1] = plan.actions.take(range(1, horizon + 1), axis=0, mode="clip")
            if plan and refines:
                varied = tried[car, -1] + _nudges(near - 1, horizon) * self._high
                tried[car, -near:-1] = np.clip(varied, self._low, self._high)
        return tried

    def _horizon(self, speeds_mps: Values) -> int:
        """A car that looks only a little way ahead drives into corners too tight to leave."""
        speed_mps, reach_m = float(speeds_mps.min()), self._config.reach_m
        if self._whole.observation.has_scan:
            reach_m *= _WITH_A_LIDAR
        if self._plans_paths:
            speed_mps = min(max(speed_mps, self._config.crawl_mps), PATH_MPS)
            reach_m = max(reach_m, 1.5 * room_needed_m(float(speeds_mps.max()), self._whole))
        step_m = max(speed_mps * self._step_s, 1e-3)
        return min(max(round(reach_m / step_m), self._horizons[0]), self._horizons[1])

    def _about_the_best(
        self, tried: Sequences, cost: Values, rng: np.random.Generator
    ) -> Sequences:
        """Draw the next round's candidates. The best stays, and so the cost never rises.

        Draws are about each of the elite, not their mean: the mean of the ways to either side of a
        box leads into it.
        """
        cars, count = cost.shape
        order = cost.argsort(axis=1)[:, : max(2, int(count * _ELITE_SHARE))]
        elite = tried[np.arange(cars)[:, None], order]
        spread = elite.std(axis=1, keepdims=True) / 2 + _LEAST_SPREAD * (self._high - self._low) / 2
        noise = _smooth_noise((cars, count), tried.shape[2], rng)
        noise[:, 0] = 0
        parents = elite[:, np.arange(count) % elite.shape[1]]
        return np.asarray(np.clip(parents + spread * noise, self._low, self._high), np.float32)


def _smooth_noise(shape: tuple[int, ...], horizon: int, rng: np.random.Generator) -> Values:
    """Return [*shape, horizon, 2], which runs in straight lines between a few knots."""
    along = np.linspace(0, _KNOTS - 1, horizon)[:, None] - np.arange(_KNOTS)
    return np.asarray(np.maximum(1 - np.abs(along), 0) @ rng.normal(size=(*shape, _KNOTS, 2)))


@lru_cache(maxsize=16)
def _nudges(count: int, horizon: int) -> Values:
    """Return changes to a sequence, in locks, from slight to bold, and each both ways."""
    half = (count + 1) // 2
    noise = _smooth_noise((half,), horizon, np.random.default_rng(0))
    noise *= np.geomspace(*_NEAR_SPREADS, half)[:, None, None]
    return np.concatenate((noise, -noise))[:count]


@lru_cache(maxsize=16)
def _fixed_set(method: str, limits: ActionConfig, count: int, horizon: int) -> Sequences:
    if method == "lattice":
        return lattice(limits, count, horizon)
    return drawn(limits, count, horizon, np.random.default_rng(0))

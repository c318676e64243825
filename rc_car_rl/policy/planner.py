"""Searching for the cheapest sequence of actions, for several cars at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rc_car_rl.core.config.learning import LONGEST_HORIZON, Task
from rc_car_rl.core.config.sections import ActionConfig, Config
from rc_car_rl.core.episode import Observation
from rc_car_rl.policy.mixture import Mixture
from rc_car_rl.policy.sequences import Sequences, bounds, drawn, lattice
from rc_car_rl.policy.task import Outlook, Values, costs

# From [cars, candidates, horizon, (steer_rad, speed_mps)].
Foresee = Callable[[Sequences], Outlook]

_ELITE_SHARE, _KNOTS, _LEAST_SPREAD = 1 / 8, 4, 0.05
_TEMPERATURE, _KERNEL = 0.01, 0.15  # in certain crashes, and in halves of an action's range


@dataclass(frozen=True)
class Plan:
    """One car's. The candidates are those of the first round, which are the most varied."""

    actions: Sequences  # [horizon, (steer_rad, speed_mps)]
    path_m: Values  # [horizon, (ahead, left)]
    headings_rad: Values  # [horizon]
    risks: Values  # [horizon]
    candidate_actions: Sequences  # [candidates, (steer_rad, speed_mps)]: the first of each
    candidate_costs: Values  # [candidates], where a certain crash costs 1
    candidate_paths_m: Values  # [candidates, horizon, (ahead, left)]
    candidate_risks: Values  # [candidates, horizon]: the chance of having crashed

    @property
    def info(self) -> dict[str, Any]:
        """Copies, since a view would keep every candidate in memory."""
        return {"path_m": self.path_m.copy(), "risk": self.risks.copy()}


class Planner:
    """Shooting and the lattice rate one fixed set of sequences.

    The cross-entropy method starts from the set of shooting and from what is left of the previous
    plan. Each further round draws about the best so far.
    """

    def __init__(self, config: Config, horizon: int, *, may_stretch: bool) -> None:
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
        """``seen`` and ``previous`` have an entry for each car."""
        goals = np.array([o["goal"] - (0, o["heading"][0]) for o in seen], np.float32)
        is_cem = self._config.method == "cem"
        horizon = self._horizon(float(goals[:, 0].min()))
        tried = np.repeat(
            _first(self._config.method, self._limits, self._config.candidates, horizon)[None],
            len(seen),
            axis=0,
        )
        for car, plan in enumerate(previous if is_cem else ()):
            if plan:
                tried[car, -1] = plan.actions.take(range(1, horizon + 1), axis=0, mode="clip")
        first = outlook = foresee(tried)
        first_actions = tried[:, :, 0]
        for done in range(1, self._config.rounds + 1):
            cost = costs(task, outlook, tried[..., 0] / self._limits.max_steer_rad, goals)
            if done == 1:
                first_costs = cost / task.collision_cost
            if not (is_cem and done < self._config.rounds and has_time(done)):
                break
            tried = self._about_the_best(tried, cost, rng)
            outlook = foresee(tried)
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
            )
            for car, best in enumerate(cost.argmin(axis=1))
        ]

    def action(self, plan: Plan) -> NDArray[np.float32]:
        """Its first, as the environment takes it."""
        return np.array(plan.actions[0, : self._limits.size])

    def distribution(self, plan: Plan) -> Mixture:
        """A Gaussian about each candidate's first action, weighted by a softmax of the costs."""
        size, logits = self._limits.size, -plan.candidate_costs.astype(float) / _TEMPERATURE
        stds = _KERNEL * (self._high - self._low)[:size] / 2
        return Mixture(logits - np.logaddexp.reduce(logits), plan.candidate_actions[:, :size], stds)

    def _horizon(self, goal_mps: float) -> int:
        """A slow car that looks only a few steps ahead drives into corners too tight to leave."""
        step_m = max(np.clip(goal_mps, self._low[1], self._high[1]) * self._step_s, 1e-3)
        return int(np.clip(round(self._config.reach_m / step_m), *self._horizons))

    def _about_the_best(
        self, tried: Sequences, cost: Values, rng: np.random.Generator
    ) -> Sequences:
        """The best stays, and so the cost never rises.

        Draws are about each of the elite, not their mean: the mean of the ways to either side of a
        box leads into it.
        """
        cars, count = cost.shape
        order = cost.argsort(axis=1)[:, : max(2, int(count * _ELITE_SHARE))]
        elite = tried[np.arange(cars)[:, None], order]
        spread = elite.std(axis=1, keepdims=True) / 2 + _LEAST_SPREAD * (self._high - self._low) / 2
        # Smooth noise: straight lines between a few knots.
        along = np.linspace(0, _KNOTS - 1, tried.shape[2])[:, None] - np.arange(_KNOTS)
        noise = np.maximum(1 - np.abs(along), 0) @ rng.normal(size=(cars, count, _KNOTS, 2))
        noise[:, 0] = 0
        parents = elite[:, np.arange(count) % elite.shape[1]]
        return np.asarray(np.clip(parents + spread * noise, self._low, self._high), np.float32)


@lru_cache(maxsize=16)
def _first(method: str, limits: ActionConfig, count: int, horizon: int) -> Sequences:
    if method == "lattice":
        return lattice(limits, count, horizon)
    return drawn(limits, count, horizon, np.random.default_rng(0))

"""Searching for the cheapest sequence of actions, for several cars at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rc_car_rl.core.config import Config
from rc_car_rl.core.episode import Observation
from rc_car_rl.core.learning_config import Task
from rc_car_rl.policy.sequences import Sequences, bounds, drawn, lattice
from rc_car_rl.policy.task import Outlook, Values, costs

# From [cars, candidates, horizon, (steer_rad, speed_mps)].
Foresee = Callable[[Sequences], Outlook]

_ELITE_SHARE, _KNOTS, _LEAST_SPREAD = 1 / 8, 4, 0.05


@dataclass(frozen=True)
class Plan:
    """One car's. The candidates are those of the first round, which are the most varied."""

    actions: Sequences  # [horizon, (steer_rad, speed_mps)]
    path_m: Values  # [horizon, (ahead, left)]
    headings_rad: Values  # [horizon]
    candidate_paths_m: Values  # [candidates, horizon, (ahead, left)]
    candidate_risks: Values  # [candidates, horizon]: the chance of having crashed


class Planner:
    """Shooting and the lattice rate one fixed set of sequences.

    The cross-entropy method starts from the set of shooting and from what is left of the previous
    plan. Each further round draws about the best so far.
    """

    def __init__(self, config: Config, horizon: int) -> None:
        self._config, self._limits = config.planner, config.action
        count = config.planner.candidates
        if config.planner.method == "lattice":
            self.sequences = lattice(config.action, count, horizon)
        else:
            self.sequences = drawn(config.action, count, horizon, np.random.default_rng(0))
        self._low, self._high = bounds(config.action)
        knots = np.linspace(0, horizon - 1, min(_KNOTS, horizon))
        self._from_knots = np.stack(
            [np.interp(np.arange(horizon), knots, one) for one in np.eye(len(knots))], axis=1
        )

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
        tried = np.repeat(self.sequences[None], len(seen), axis=0)
        for car, plan in enumerate(previous if is_cem else ()):
            if plan:
                tried[car, -1] = np.concatenate((plan.actions[1:], plan.actions[-1:]))
        first = outlook = foresee(tried)
        for done in range(1, self._config.rounds + 1):
            cost = costs(task, outlook, tried[..., 0] / self._limits.max_steer_rad, goals)
            if not (is_cem and done < self._config.rounds and has_time(done)):
                break
            tried = self._about_the_best(tried, cost, rng)
            outlook = foresee(tried)
        return [
            Plan(
                tried[car, best],
                outlook.paths_m[car, best],
                outlook.cues["heading"][car, best],
                first.paths_m[car],
                first.cues["collision"][car],
            )
            for car, best in enumerate(cost.argmin(axis=1))
        ]

    def action(self, plan: Plan) -> NDArray[np.float32]:
        """Its first, as the environment takes it."""
        return np.array(plan.actions[0, : 1 if self._limits.fixed_speed else 2])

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
        noise = self._from_knots @ rng.normal(size=(cars, count, self._from_knots.shape[1], 2))
        noise[:, 0] = 0
        parents = elite[:, np.arange(count) % elite.shape[1]]
        return np.asarray(np.clip(parents + spread * noise, self._low, self._high), np.float32)

"""One policy at the wheels of many cars. A model plans for all of them in one call."""

from collections.abc import Sequence
from copy import deepcopy
from typing import TYPE_CHECKING, Any, cast

import gymnasium
import numpy as np

from rc_car_rl.core.episode import Intent, Observation
from rc_car_rl.driving.open_policy import PolicyFile, driver_of, varied
from rc_car_rl.policy.driver import Driver, Planning, intent_of
from rc_car_rl.policy.planner import Plan, Planner

if TYPE_CHECKING:
    from rc_car_rl.model.model_driver import ModelDriver


class _Seat(Planning):
    """Drives the plan that it was last given."""

    def __init__(self, planner: Planner) -> None:
        self.planner = planner

    def _next_plan(self, history: list[Observation], rng: np.random.Generator) -> Plan:
        assert self.plan
        return self.plan


class Crew:
    def __init__(
        self,
        policy: Any,
        envs: Sequence[gymnasium.Env[Any, Any]],
        rngs: Sequence[np.random.Generator],
        *,
        explore: bool,
        noise: float,
    ) -> None:
        """``policy`` is opened. One that has a ``reset()`` remembers, so each car gets a copy."""
        self._rngs, self._seats = rngs, []
        self._drivers: list[Driver]
        first = driver_of(policy, envs[0]) if isinstance(policy, PolicyFile) else None
        if hasattr(first, "plan_for"):
            self._model = cast("ModelDriver", first)
            self._seats = [_Seat(self._model.planner) for _ in envs]
            space = envs[0].action_space
            self._drivers = [varied(s, space, explore=explore, noise=noise) for s in self._seats]
        else:
            own = (deepcopy(policy) if hasattr(policy, "reset") else policy for _ in envs)
            self._drivers = [
                driver_of(copy, env, explore=explore, noise=noise)
                for copy, env in zip(own, envs, strict=True)
            ]

    def act(self, histories: Sequence[list[Any]], cars: list[int]) -> dict[int, Any]:
        """By car, for those that are driving."""
        if self._seats and cars:
            seats, own = [self._seats[car] for car in cars], [histories[car] for car in cars]
            previous = [s.plan if len(h) > 1 else None for s, h in zip(seats, own, strict=True)]
            plans = self._model.plan_for(own, previous, self._rngs[cars[0]])
            for seat, plan in zip(seats, plans, strict=True):
                seat.plan = plan
        return {car: self._drivers[car].act(histories[car], self._rngs[car]) for car in cars}

    def intent(self, car: int) -> Intent:
        """Return what that car's driver meant by its latest action."""
        return intent_of(self._drivers[car])

"""What drives a rollout, and the drivers that need no model."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from rc_car_rl.core.config import ActionConfig, Config
from rc_car_rl.core.episode import Observation
from rc_car_rl.env.spaces import action_space
from rc_car_rl.policy.planner import Planner
from rc_car_rl.sim.body import Body

_EXPERT_HORIZON = 12


class Driver(Protocol):
    @property
    def version(self) -> int:
        """Of the policy behind the latest action; 0 where that is not a trained one."""

    def act(self, history: list[Observation], rng: np.random.Generator) -> NDArray[np.float32]:
        """``history`` is the rollout's observations so far."""


class RandomDriver:
    version = 0

    def __init__(self, action: ActionConfig) -> None:
        self._space = action_space(action)

    def act(self, history: list[Observation], rng: np.random.Generator) -> NDArray[np.float32]:
        return np.asarray(rng.uniform(self._space.low, self._space.high), np.float32)


class NobodyDriver:
    """For a rollout whose actions are a person's."""

    version = 0

    def act(self, history: list[Observation], rng: np.random.Generator) -> NDArray[np.float32]:
        return np.zeros(0, np.float32)


class ExpertDriver:
    """The planner on the simulator's true dynamics: a ceiling for what a model can teach it."""

    version = 0

    def __init__(self, body: Body, config: Config) -> None:
        self._body, self._step_s = body, config.step_s
        self._planner = Planner(config, _EXPERT_HORIZON)

    def act(self, history: list[Observation], rng: np.random.Generator) -> NDArray[np.float32]:
        risks = self._body.would_crash(self._planner.sequences, self._step_s)
        return self._planner.choose(risks, float(history[-1]["goal"][0]))

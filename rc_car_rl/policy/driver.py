"""What drives a rollout, and the drivers that need no model."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from rc_car_rl.core.config import ActionConfig, Config
from rc_car_rl.core.episode import Observation
from rc_car_rl.env.spaces import action_space
from rc_car_rl.policy.planner import Plan, Planner
from rc_car_rl.policy.sequences import Sequences
from rc_car_rl.policy.task import Outlook
from rc_car_rl.sim.body import CRASHED, YAW, Body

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
        self._planner, self._task = (
            Planner(config, _EXPERT_HORIZON, may_stretch=True),
            config.planner,
        )
        self._plan: Plan | None = None

    def act(self, history: list[Observation], rng: np.random.Generator) -> NDArray[np.float32]:
        previous = self._plan if len(history) > 1 else None
        task = self._task.model_copy(update={"cues": {}})  # it has no labeller
        (self._plan,) = self._planner.plan(self._foresee, task, history[-1:], [previous], rng)
        return self._planner.action(self._plan)

    def _foresee(self, tried: Sequences) -> Outlook:
        future = self._body.foresee(tried[0], self._step_s)[None]
        crashed = future[..., CRASHED]
        cues = {"speed": tried[..., 1], "heading": future[..., YAW], "collision": crashed}
        return Outlook(
            crashed.mean(axis=-1)[None], cues | {"takeover": 0 * crashed}, future[..., :YAW]
        )

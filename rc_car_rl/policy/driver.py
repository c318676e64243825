"""What drives a rollout, and the drivers that need no model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from rc_car_rl.core.config.sections import ActionConfig, Config
from rc_car_rl.core.episode import Intent, Observation
from rc_car_rl.env.spaces import action_space
from rc_car_rl.policy.mixture import Mixture
from rc_car_rl.policy.planner import Plan, Planner
from rc_car_rl.policy.sequences import Sequences
from rc_car_rl.policy.task import Outlook
from rc_car_rl.sim.body import CRASHED, YAW, Body

_EXPERT_HORIZON = 12


@runtime_checkable
class Driver(Protocol):
    """About its latest action it may also have an ``info``, a dict, and an ``intent``."""

    @property
    def version(self) -> int:
        """Of the policy behind the latest action; 0 where that is not a trained one."""

    def act(self, history: list[Observation], rng: np.random.Generator) -> NDArray[np.float32]:
        """``history`` is the rollout's observations so far."""


def intent_of(driver: Driver, action: Any = None) -> Intent:
    """Behind its latest action. One that doesn't say meant the ``action`` that it gave."""
    intent = getattr(driver, "intent", None)
    return intent if isinstance(intent, Intent) else Intent(action)


class Stochastic(ABC):
    """A driver that has a distribution over its actions. ``act`` takes the best of them."""

    version = 0

    @abstractmethod
    def act(self, history: list[Observation], rng: np.random.Generator) -> NDArray[np.float32]: ...

    @abstractmethod
    def distribution(self, history: list[Observation], rng: np.random.Generator) -> Mixture:
        """In place of ``act``."""


class Planning(Stochastic):
    """Drives the first action of each plan."""

    planner: Planner
    plan: Plan | None = None  # the newest

    @abstractmethod
    def _next_plan(self, history: list[Observation], rng: np.random.Generator) -> Plan: ...

    def act(self, history: list[Observation], rng: np.random.Generator) -> NDArray[np.float32]:
        return self.planner.action(self._next_plan(history, rng))

    def distribution(self, history: list[Observation], rng: np.random.Generator) -> Mixture:
        return self.planner.distribution(self._next_plan(history, rng))

    @property
    def info(self) -> dict[str, Any]:
        return self.plan.info if self.plan else {}

    @property
    def intent(self) -> Intent:
        return self.intent_behind(self.plan) if self.plan else Intent()

    def intent_behind(self, plan: Plan) -> Intent:
        risk, others = float(plan.risks[-1]), float(plan.candidate_risks[:, -1].min())
        return Intent(self.planner.action(plan), risk, min(risk, others))


class RandomDriver:
    version, intent = 0, Intent(is_random=True)

    def __init__(self, action: ActionConfig) -> None:
        self._space = action_space(action)

    def act(self, history: list[Observation], rng: np.random.Generator) -> NDArray[np.float32]:
        return np.asarray(rng.uniform(self._space.low, self._space.high), np.float32)


class NobodyDriver:
    """For a rollout whose actions are a person's."""

    version = 0

    def act(self, history: list[Observation], rng: np.random.Generator) -> NDArray[np.float32]:
        return np.zeros(0, np.float32)


class ReplayDriver:
    """Drives ``actions`` in their order, whatever it sees. ``intents`` are their first driver's."""

    def __init__(
        self,
        actions: Sequence[Any] | NDArray[Any],
        version: int = 0,
        intents: Sequence[Intent] = (),
    ) -> None:
        self._actions, self.version, self._intents = actions, version, intents
        self.intent = Intent()

    def act(self, history: list[Observation], rng: np.random.Generator) -> NDArray[np.float32]:
        if self._intents:
            self.intent = self._intents[len(history) - 1]
        return np.asarray(self._actions[len(history) - 1], np.float32)


class ExpertDriver(Planning):
    """The planner on the simulator's true dynamics: a ceiling for what a model can teach it."""

    def __init__(self, body: Body, config: Config) -> None:
        self._body, self._step_s = body, config.step_s
        self.planner, self._task = (
            Planner(config, _EXPERT_HORIZON, may_stretch=True),
            config.planner,
        )

    def _next_plan(self, history: list[Observation], rng: np.random.Generator) -> Plan:
        previous = self.plan if len(history) > 1 else None
        task = self._task.model_copy(update={"cues": {}})  # it has no labeller
        (self.plan,) = self.planner.plan(self._foresee, task, history[-1:], [previous], rng)
        return self.plan

    def _foresee(self, tried: Sequences) -> Outlook:
        future = self._body.foresee(tried[0], self._step_s)[None]
        crashed = future[..., CRASHED]
        cues = {"speed": tried[..., 1], "heading": future[..., YAW], "collision": crashed}
        return Outlook(
            crashed.mean(axis=-1)[None], cues | {"takeover": 0 * crashed}, future[..., :YAW]
        )

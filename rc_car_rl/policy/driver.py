"""What chooses a car's actions, and the drivers that need no model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from rc_car_rl.core.config.sections import ActionConfig
from rc_car_rl.core.episode import Intent
from rc_car_rl.env.spaces import action_space
from rc_car_rl.policy.hazard_map import HazardMap
from rc_car_rl.policy.mixture import Mixture
from rc_car_rl.policy.planner import Plan
from rc_car_rl.policy.way_out import Manoeuvre

# A network reads up to 16 frames, and a recurrent student catches up on up to 8 steps.
_RECENT_STEPS = 24


@dataclass(frozen=True)
class DriverState:
    """All that is remembered of one car's rollout. Each rollout starts from the defaults.

    Every driver takes this one type and passes on what it doesn't use, so a memory survives a
    change of policy. A new kind of memory is another field.
    """

    car: int = 0  # which of several
    step: int = 0  # how many actions came before
    recent: tuple[Any, ...] = ()  # the observations behind the latest of those, oldest first
    plan: Plan | None = None  # the newest
    hazards: HazardMap | None = None  # a sampler carries it through a reset
    sightings: tuple[float, float] = 0.0, 0.0  # of the horizon, as in ``Seen``
    manoeuvre: Manoeuvre | None = None
    may_check: bool = False  # whether it may crawl at a doubtful obstacle, as it may to learn
    hidden: Any = None  # a recurrent network's memory
    hidden_steps: int = 0  # how many steps that memory has taken in
    hidden_of: object = None  # the policy that made it

    def after(self, observation: Any, **changes: Any) -> "DriverState":
        """Return the state once an action has been chosen for ``observation``."""
        recent = (*self.recent, observation)[-_RECENT_STEPS:]
        return replace(self, step=self.step + 1, recent=recent, **changes)


@dataclass(frozen=True)
class DriverDecision:
    """A driver's answer for one car at one step."""

    state: DriverState  # for the next step
    action: Any
    intent: Intent = field(default_factory=Intent)
    version: int = 0  # of the policy behind the action; 0 where that is not a trained one
    info: Mapping[str, Any] = field(default_factory=dict)  # for a rollout's ``policy_infos``
    distribution: Mixture | None = None  # over the action, where the driver has one


class Driver(ABC):
    """A driver keeps nothing of a rollout in itself, so one may drive any number of cars."""

    is_pretrained = False  # so that a run with it needs no random driving to begin with

    @abstractmethod
    def act(
        self, states: Sequence[DriverState], observations: Sequence[Any], rngs: Sequence[Generator]
    ) -> list[DriverDecision]:
        """Decide for several cars at once. Each argument has an entry for each car."""

    def decide(self, state: DriverState, observation: Any, rng: Generator) -> DriverDecision:
        """Decide for one car."""
        return self.act([state], [observation], [rng])[0]


class PerCarDriver(Driver):
    """A driver made of a function that decides for one car."""

    def __init__(self, decide: Callable[[DriverState, Any, Generator], DriverDecision]) -> None:
        self._decide = decide

    def act(
        self, states: Sequence[DriverState], observations: Sequence[Any], rngs: Sequence[Generator]
    ) -> list[DriverDecision]:
        return list(map(self._decide, states, observations, rngs))


def random_driver(limits: ActionConfig) -> Driver:
    space = action_space(limits)

    def decide(state: DriverState, observation: Any, rng: Generator) -> DriverDecision:
        action = np.asarray(rng.uniform(space.low, space.high), np.float32)
        return DriverDecision(state.after(observation), action, Intent(is_random=True))

    return PerCarDriver(decide)


def replay_driver(
    actions: Sequence[Any] | NDArray[Any], version: int = 0, intents: Sequence[Intent] = ()
) -> Driver:
    """Drive ``actions`` in order, with the version and intents of the driver that chose them."""

    def decide(state: DriverState, observation: Any, rng: Generator) -> DriverDecision:
        action = np.asarray(actions[state.step], np.float32)
        intent = intents[state.step] if intents else Intent()
        return DriverDecision(state.after(observation), action, intent, version)

    return PerCarDriver(decide)


# This stands in while a person drives.
NO_DRIVER = PerCarDriver(
    lambda state, seen, _: DriverDecision(state.after(seen), np.zeros(0, "f4"))
)

"""What a policy file needs to drive someone else's environment, which has our spaces."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.random import Generator

from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import PolicyError, RcCarError
from rc_car_rl.core.observation import Observation
from rc_car_rl.env.spaces import action_space, observation_space
from rc_car_rl.policy.driver import Driver, DriverDecision, DriverState


def check_spaces(env: gymnasium.Env[Any, Any], config: Config) -> None:
    """Raise PolicyError unless the environment has the config's observations and actions.

    Its observations may have more keys, other bounds, and floats of any width.
    """
    ours, theirs = observation_space(config), env.observation_space
    if not isinstance(theirs, spaces.Dict):
        raise PolicyError(
            f"it observes a Dict of {', '.join(ours)}, and this environment has a "
            f"{type(theirs).__name__}"
        )
    for key, wanted in ours.items():
        given = theirs.spaces.get(key)
        is_like = isinstance(given, spaces.Box) and given.shape == wanted.shape
        if not (is_like and _kind_of(given) == _kind_of(wanted)):
            raise PolicyError(
                f"it observes {key} as {wanted}, and this environment has "
                f"{'none' if given is None else given}"
            )
    wanted, given = action_space(config.action), env.action_space
    if not (
        isinstance(given, spaces.Box)
        and given.shape == wanted.shape
        and np.allclose((given.low, given.high), (wanted.low, wanted.high))
    ):
        raise PolicyError(f"it acts in {wanted}, and this environment takes {given}")


def _kind_of(space: Any) -> str:
    return "float" if space.dtype.kind == "f" else str(space.dtype)


class CastingDriver(Driver):
    """It shows a driver just the keys of our observation space, each checked and in its dtype."""

    def __init__(self, driver: Driver, space: Any) -> None:
        self._driver, self._space = driver, space

    def act(
        self, states: Sequence[DriverState], observations: Sequence[Any], rngs: Sequence[Generator]
    ) -> list[DriverDecision]:
        return self._driver.act(states, list(map(self._cast, observations)), rngs)

    def _cast(self, observation: Any) -> Observation:
        cast = {}
        for key, box in self._space.items():
            cast[key] = values = np.array(observation.get(key, ()), box.dtype)
            if values.shape != box.shape:
                raise RcCarError(
                    f"the environment observed {key} of the shape {values.shape}, not {box.shape}"
                )
            if not np.isfinite(values).all():
                raise RcCarError(f"the environment observed {key} as {values}, which is not finite")
        return cast

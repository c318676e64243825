"""What a simulator must give, and what more it may give.

``Simulator`` is enough for ``SimCar`` and for the mock. Each other protocol here is an optional
capability, which code that can't do without it asks for with ``require``.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeVar, cast, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from rc_car_rl.core.errors import RcCarError

Grid = NDArray[Any]
Pose = tuple[float, float, float]


class Simulator(Protocol):
    """A car in a world. It may also give the body's ``length_m`` and ``width_m``."""

    @property
    def wheelbase_m(self) -> float: ...

    @property
    def max_steer_rad(self) -> float: ...

    @property
    def pose(self) -> Pose:
        """Return the (x, y, yaw) of the body's centre, in the map's frame."""

    @property
    def speed_mps(self) -> float:
        """Return the speed that the wheels read."""

    def place(self, seed: int) -> None:
        """Put the car at rest, clear of things, at a pose that the seed decides."""

    def advance(self, steer_rad: float, speed_mps: float, duration_s: float) -> bool:
        """Hold a command for so long, and return whether the car touched anything."""

    def picture(self) -> NDArray[np.uint8]:
        """Return the camera's newest frame: RGB, [height, width, 3], of any size."""


@runtime_checkable
class HasLidar(Protocol):
    def scan(self) -> Grid:
        """Return ranges in metres from ``pose``, with ``inf`` for no return.

        They go evenly round the whole circle, anticlockwise from straight ahead.
        """


@runtime_checkable
class RestoresStates(Protocol):
    def restore(self, pose: Pose, speed_mps: float, steer_rad: float) -> None:
        """Put the car upright in that state, or raise RcCarError where it has no room."""


class Futures(NamedTuple):
    """What follows each step of some action sequences, from where the car is now.

    Each array is [sequences, horizon], and a position adds (ahead, left). A crashed car stays put.
    """

    position_m: Grid
    heading_rad: Grid
    speed_mps: Grid
    crashed: Grid


@runtime_checkable
class Foresees(Protocol):
    def foresee(self, sequences: Grid, step_s: float) -> Futures:
        """Return what would follow each of [sequences, horizon, (steer_rad, speed_mps)]."""


@runtime_checkable
class StagesAccidents(Protocol):
    def flip(self) -> None:
        """Turn the car on its back for a while."""

    def wedge(self, rng: np.random.Generator) -> float:
        """Crash the car into a tight corner, and return the speed of that crash."""


# For a simulator without one of the capabilities below, ``Body`` does nearly as well.


@runtime_checkable
class ReportsMotion(Protocol):
    @property
    def wheel_angle_rad(self) -> float:
        """Return the front wheels' true angle, which lags the command."""

    @property
    def impact_mps(self) -> float:
        """Return the signed speed of the last ``advance``'s hardest contact."""

    @property
    def flipped(self) -> bool: ...


@runtime_checkable
class DrawsAnySize(Protocol):
    def picture_as(self, shape: tuple[int, int, int]) -> NDArray[np.uint8]:
        """Return the camera's newest frame as [height, width, channels], grey or RGB."""


@runtime_checkable
class CastsRays(Protocol):
    """A round car that can measure at any angle, and not only at a lidar's."""

    @property
    def radius_m(self) -> float: ...

    def distances_m(self, angles_rad: Grid) -> Grid:
        """Return the range from ``pose`` at each angle from straight ahead."""


@runtime_checkable
class PlacesByGenerator(Protocol):
    def place_by(self, rng: np.random.Generator) -> None:
        """Do as ``place`` does, drawing from the caller's generator."""


Capability = TypeVar("Capability")

_IN_WORDS: dict[object, str] = {
    HasLidar: "a lidar: scan()",
    RestoresStates: "saved states: restore()",
    Foresees: "true futures: foresee()",
    StagesAccidents: "staged accidents: flip() and wedge()",
}


def require(
    simulator: Simulator, capability: Callable[..., Capability], needed_by: str
) -> Capability:
    """Return the simulator as one with that capability, or raise an RcCarError that says why not.

    ``capability`` is one of the protocols above, which mypy does not accept as a ``type``.
    """
    if not isinstance(simulator, cast(type, capability)):
        raise RcCarError(
            f"{needed_by} needs a simulator with {_IN_WORDS[capability]}, "
            f"which {type(simulator).__name__} lacks"
        )
    return cast(Capability, simulator)

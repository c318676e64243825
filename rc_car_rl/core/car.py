"""What the environment needs from a car, simulated or real."""

from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rc_car_rl.core.config.profile import Profile
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.observation import COLLISION, Inputs
from rc_car_rl.core.view import Lens

SECOND_NS = 1_000_000_000

Request = Literal["wedged", "ready"]


def to_ns(seconds: float) -> int:
    return round(seconds * SECOND_NS)


class Command(NamedTuple):
    """Steering, with a speed for the speed loop or, where that is None, a motor value."""

    steer_rad: float
    speed_mps: float | None = None
    motor: float = 0.0


STOP = Command(0.0)


class Message(NamedTuple):
    """One ROS message, as CDR bytes or a message object, with its time of arrival."""

    topic: str
    time_ns: int
    body: Any


class StepReading(NamedTuple):
    """One step's messages and what they decode to."""

    inputs: Inputs  # all but the goal, which no sensor gives
    applied: NDArray[np.float32]  # the (steer_rad, speed_mps) that the gate let through
    frame_ns: int
    messages: list[Message]

    @property
    def state(self) -> NDArray[np.float32]:
        return self.inputs["state"]

    @property
    def collision(self) -> bool:
        return bool(self.state[COLLISION])


class Status(NamedTuple):
    """How a car is doing. ``problems`` are reasons not to drive, in words for the operator."""

    problems: list[str]
    flipped: bool
    speed_mps: float


class Clock(Protocol):
    def now_ns(self) -> int: ...

    def sleep_until(self, time_ns: int) -> None: ...


class Car(Clock, Protocol):
    """A car is its own clock: simulated time passes only while its driver sleeps."""

    config: Config
    profile: Profile  # describes the messages in its readings

    @property
    def is_simulated(self) -> bool:
        """Say whether this is the simulator or the mock, and not a real car."""

    @property
    def lens(self) -> Lens | None:
        """Return the lens by ``camera.calibration`` or by the camera's own word, if it is known."""

    @property
    def state(self) -> NDArray[np.float64] | None:
        """Return the simulator's (x, y, yaw, speed_mps, steer_rad), in the map's frame."""

    def put(self, state: ArrayLike) -> None:
        """Put the car in such a state, or at rest at (x, y, yaw), or raise RcCarError."""

    def drive(self, command: Command) -> None:
        """Send a command, without waiting."""

    def sense(self, at_ns: int) -> StepReading:
        """Wait until ``at_ns`` for a reading newer than the last command, or raise Interruption.

        It shows a collision if there was one at any time since the previous reading.
        """

    def status(self) -> Status: ...

    def call_operator(self, request: Request) -> None:
        """Return once a person has freed the car (wedged) or said to go on (ready)."""

    # The type is quoted so that the gate doesn't load NumPy's generators, which take 3 MB.
    def restart(self, rng: "np.random.Generator") -> None:
        """Start from a pose that ``rng`` decides, if this car can be placed."""

    def close(self) -> None: ...


class SharedCar(Car, Protocol):
    """A car that a person can take over."""

    def sense_person(self, at_ns: int) -> StepReading:
        """Sense while a person drives, and raise Interruption once they no longer do."""

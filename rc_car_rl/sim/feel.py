"""What the mock feels of its motion and its crashes, from one message to the next."""

import math
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from rc_car_rl.core.config.profile import GRAVITY_MPS2
from rc_car_rl.sim.body import Body

Vector = tuple[float, float, float]

_JOLT_MPS, _IMPACT_S = 0.3, 0.02
_GRIP_MPS2 = 6.0
_FIRMWARE_JOLT_MPS2 = 10.0  # along the car, as in the rccar's firmware


class ImuSample(NamedTuple):
    """Both are along the body's (ahead, left, up). A car at rest reads gravity as upward."""

    acceleration_mps2: Vector
    turning_rad_s: Vector


@runtime_checkable
class Feels(Protocol):
    """A simulator whose physics gives an IMU and a bumper."""

    @property
    def imu_samples(self) -> list[ImuSample]:
        """Return the samples that were completed during the last ``advance``."""

    @property
    def bumper_pressed(self) -> bool:
        """Return whether the car's nose was pushed during the last ``advance``."""


class Felt(NamedTuple):
    acceleration_mps2: Vector  # ahead, left and up
    yaw_rate_rad_s: float
    jolt: bool
    bumper: bool


class PhysicalFeel:
    """It knows only what the sensors measured, so it can miss a touch."""

    def __init__(self, simulator: Feels) -> None:
        self._simulator = simulator
        self._new: list[ImuSample] = []
        self._last = ImuSample((0.0, 0.0, GRAVITY_MPS2), (0.0, 0.0, 0.0))
        self._bumped = False

    def note(self, impact_mps: float, duration_s: float) -> None:
        self._new += self._simulator.imu_samples
        self._bumped |= self._simulator.bumper_pressed

    def take(self) -> Felt:
        """A fast mock sends one message for many samples, so it sends their hardest jolt."""
        samples, bumped = self._new or [self._last], self._bumped
        self._new, self._last, self._bumped = [], samples[-1], False
        ahead, left, up = np.transpose([sample.acceleration_mps2 for sample in samples])
        hardest = np.hypot(ahead, left).argmax()
        acceleration = float(ahead[hardest]), float(left[hardest]), float(np.median(up))
        jolt = bool(abs(ahead).max() > _FIRMWARE_JOLT_MPS2)
        return Felt(acceleration, self._last.turning_rad_s[2], jolt, bumped)


class IdealFeel:
    """For a simulator with no IMU, it makes one up from the wheels and the true touches."""

    def __init__(self, body: Body) -> None:
        self._body = body
        self._speed_mps = self._acceleration_mps2 = self._impact_mps = 0.0
        self._bumped = False

    def note(self, impact_mps: float, duration_s: float) -> None:
        speed_mps = self._body.speed_mps
        self._acceleration_mps2 = (speed_mps - self._speed_mps) / duration_s
        self._speed_mps = speed_mps
        self._impact_mps = max(self._impact_mps, impact_mps, key=abs)
        self._bumped |= impact_mps > 0

    def take(self) -> Felt:
        body, impact_mps, bumped = self._body, self._impact_mps, self._bumped
        self._impact_mps, self._bumped = 0.0, False
        yaw_rate = body.speed_mps * math.tan(body.wheel_angle_rad) / body.simulator.wheelbase_m
        ahead, left = self._acceleration_mps2, body.speed_mps * yaw_rate
        held = _GRIP_MPS2 / max(math.hypot(ahead, left), _GRIP_MPS2)
        jolt = abs(impact_mps) > _JOLT_MPS
        ahead = -impact_mps / _IMPACT_S if jolt else ahead * held
        up = -GRAVITY_MPS2 if body.flipped else GRAVITY_MPS2
        return Felt((ahead, left * held, up), yaw_rate, jolt, bumped)

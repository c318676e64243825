"""The mock's wheels, on the floor or on blocks."""

import math
from typing import NamedTuple

from rc_car_rl.sim.body import MPS_PER_MOTOR, Body

_SPIN_UP_S, _SETTLED_MPS = 0.1, 0.002
# A person beside the car sees no less than this.
_TURNING_MPS, _STEERED_RAD = 0.05, 0.05


class WheelsSeen(NamedTuple):
    steer_rad: float
    speed_mps: float

    @property
    def words(self) -> str:
        rolling = "forward" if self.speed_mps > 0 else "backward"
        side = "left" if self.steer_rad > 0 else "right"
        return (
            f"{rolling if abs(self.speed_mps) > _TURNING_MPS else 'still'}, "
            f"{side if abs(self.steer_rad) > _STEERED_RAD else 'straight'}"
        )


class Wheels:
    """On blocks they follow the motor, and the body stands still."""

    def __init__(self, body: Body) -> None:
        self._body = body
        self.on_blocks = False
        self.motor = self._free_mps = 0.0

    @property
    def speed_mps(self) -> float:
        return self._free_mps if self.on_blocks else self._body.speed_mps

    def drive(self, speed_mps: float) -> None:
        self.motor = min(1.0, max(-1.0, speed_mps / MPS_PER_MOTOR))
        self._body.motor = 0.0 if self.on_blocks else self.motor

    def advance(self, duration_s: float) -> None:
        wanted_mps = self.motor * MPS_PER_MOTOR if self.on_blocks else 0.0
        gap_mps = (wanted_mps - self._free_mps) * math.exp(-duration_s / _SPIN_UP_S)
        self._free_mps = wanted_mps - (gap_mps if abs(gap_mps) > _SETTLED_MPS else 0.0)

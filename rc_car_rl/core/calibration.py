"""What has been measured of a car and its camera."""

from collections.abc import Sequence
from typing import NamedTuple

from rc_car_rl.core.odometry import Steering
from rc_car_rl.core.view import View


class Calibration(NamedTuple):
    view: View
    steering: Steering
    steps: int = 0  # in the pool that it was measured on; 0 for a guess

    def numbers(self) -> list[float]:
        """Return all of it in the order that a policy file keeps."""
        return [*self.view, *self.steering, self.steps]

    @classmethod
    def of(cls, numbers: Sequence[float]) -> "Calibration":
        count = len(View._fields)
        return cls(View(*numbers[:count]), Steering(*numbers[count:-1]), round(numbers[-1]))

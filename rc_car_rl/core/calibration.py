"""What has been measured of a car and its camera."""

import math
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


def in_words(view: View, steering: Steering) -> str:
    words = (
        f"the camera is {2 * math.degrees(view.half_view_rad):.0f}° wide, "
        f"{math.degrees(view.tilt_rad):.0f}° down, {view.height_m:.2f} m up and "
        f"{view.delay_s:.2f} s late"
    )
    if view.down_sign < 0:
        words += ", and upside down"
    if view.right_sign != view.down_sign:
        words += ", and mirrored"
    return f"{words}; {trim_in_words(steering)}"


def trim_in_words(steering: Steering) -> str:
    return f"the steering's trim is {steering.trim_rad:+.3f} rad"

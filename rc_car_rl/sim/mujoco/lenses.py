"""The cameras that ``sim.camera`` names."""

import math
from typing import NamedTuple

import numpy as np

from rc_car_rl.sim.calibration import Calibration
from rc_car_rl.sim.simulator import Grid

HEIGHT, WIDTH = 90, 160


class Lens(NamedTuple):
    view_deg: float  # from the left edge to the right
    is_fisheye: bool = False
    tilt_deg: float = 0.0  # downward
    delay_s: float = 0.0
    longest_exposure_s: float = 0.0  # 0 is a fixed exposure, which never blurs
    noise: float = 0.0  # in grey levels, in bright light
    softness_px: float = 0.0
    vignette: float = 0.0  # the share of the light that the corners lose

    @property
    def focal_px(self) -> float:
        half_rad = math.radians(self.view_deg) / 2
        return WIDTH / 2 / (half_rad if self.is_fisheye else math.tan(half_rad))

    @property
    def calibration(self) -> Calibration:
        return Calibration(self.focal_px / WIDTH, self.focal_px / HEIGHT, self.is_fisheye)

    def slopes(self) -> Grid:
        """Return [HEIGHT, WIDTH, (right, down)]: where each pixel's ray is, one unit ahead."""
        offsets = from_the_middle_px() / self.focal_px
        if not self.is_fisheye:
            return offsets
        angles_rad = np.linalg.norm(offsets, axis=-1, keepdims=True)
        return np.asarray(offsets * np.tan(angles_rad) / angles_rad)


LENSES = {
    "ideal": Lens(100),
    "pi": Lens(62, delay_s=0.04, longest_exposure_s=0.016, noise=1.0),
    "cheap": Lens(
        120,
        is_fisheye=True,
        tilt_deg=15,
        delay_s=0.1,
        longest_exposure_s=0.033,
        noise=3.0,
        softness_px=0.6,
        vignette=0.35,
    ),
}


def from_the_middle_px() -> Grid:
    """Return [HEIGHT, WIDTH, (right, down)]."""
    corners = np.dstack(np.meshgrid(range(WIDTH), range(HEIGHT)))
    return np.asarray(corners + 0.5 - (WIDTH / 2, HEIGHT / 2))

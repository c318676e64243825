"""A camera on the car, with its faults: delay, exposure, blur and noise."""

import math
from collections import deque
from typing import NamedTuple

import cv2
import mujoco
import numpy as np
from numpy.typing import NDArray

from rc_car_rl.sim.mujoco.lenses import HEIGHT, WIDTH, Lens, from_the_middle_px
from rc_car_rl.sim.mujoco.optics import Optics
from rc_car_rl.sim.simulator import Grid

MOUNT_M = 0.15, 0.0, 0.15  # ahead of the car's centre, to its left, and above the floor

_FIXED_GAIN, _MOST_GAIN = 1.5, 4.0
_WANTED_GREY = 118.0
_ADAPTS_IN_S = 0.4


class _Moment(NamedTuple):
    time_s: float
    placement: Grid  # the body's position and quaternion
    yaw_rate_rad_s: float


class Camera:
    """Only the car moves, so a late frame is drawn when it is wanted, from where the car was."""

    def __init__(self, optics: Optics, lens: Lens) -> None:
        self._optics, self._lens = optics, lens
        tilt_rad = math.radians(lens.tilt_deg)
        cos, sin = math.cos(tilt_rad), math.sin(tilt_rad)
        self._mount = np.array((MOUNT_M, (cos, 0, -sin), (sin, 0, cos)))
        squares = (from_the_middle_px() ** 2).sum(axis=-1, keepdims=True)
        self._light = (1 - lens.vignette * squares / squares.max()).repeat(3, -1).astype(np.float32)

    def restart(self, rng: np.random.Generator) -> None:
        """Forget what came before. The next frame is exposed for its own scene."""
        self._rng = rng
        self._moments: deque[_Moment] = deque()
        self._frame: NDArray[np.uint8]
        self._drawn_s = -math.inf
        self._gain = _FIXED_GAIN

    def follow(self, time_s: float, placement: Grid, yaw_rate_rad_s: float) -> None:
        moments = self._moments
        moments.append(_Moment(time_s, placement, yaw_rate_rad_s))
        while len(moments) > 1 and moments[1].time_s <= time_s - self._lens.delay_s + 1e-9:
            moments.popleft()

    def frame(self) -> NDArray[np.uint8]:
        """Return the newest frame as RGB. It is the same array until the car's time has passed."""
        moment = self._moments[0]
        if moment.time_s != self._drawn_s:
            turned = np.empty(9)
            mujoco.mju_quat2Mat(turned, moment.placement[3:])
            offset_m, forward, up = self._mount @ turned.reshape(3, 3).T
            scene = self._optics.draw(moment.placement[:3] + offset_m, forward, up)
            self._frame, self._drawn_s = self._exposed(scene, moment), moment.time_s
        return self._frame

    def _exposed(self, scene: NDArray[np.uint8], moment: _Moment) -> NDArray[np.uint8]:
        lens = self._lens
        pixels: Grid = scene * self._light
        if lens.longest_exposure_s:
            wanted = _WANTED_GREY / max(float(pixels.mean()), _WANTED_GREY / _MOST_GAIN)
            lag = math.exp((self._drawn_s - moment.time_s) / _ADAPTS_IN_S)
            self._gain = wanted + (self._gain - wanted) * lag
            # In dim light the shutter stays open longer, and a turn smears the frame further.
            exposure_s = lens.longest_exposure_s * self._gain / _MOST_GAIN
            smear_px = abs(moment.yaw_rate_rad_s) * exposure_s * lens.focal_px
            softness_px = max(lens.softness_px, 0.1)
            across_px = math.hypot(softness_px, smear_px / math.sqrt(12))
            pixels = cv2.GaussianBlur(pixels, (0, 0), across_px, sigmaY=softness_px)
        pixels *= self._gain
        if lens.noise:
            noise = self._rng.standard_normal((HEIGHT, WIDTH, 1), np.float32)
            pixels += noise * (lens.noise * math.sqrt(self._gain))
        return np.asarray(np.rint(pixels).clip(0, 255), np.uint8)

"""Any simulator as a car's body, with a steering servo and a motor that hold their settings."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from rc_car_rl.core.config.sections import Config
from rc_car_rl.sim.backends import open_simulator
from rc_car_rl.sim.outline import LENGTH_M, WIDTH_M
from rc_car_rl.sim.simulator import (
    CastsRays,
    DrawsAnySize,
    Grid,
    HasLidar,
    PlacesByGenerator,
    Pose,
    ReportsMotion,
    Simulator,
    require,
)

MPS_PER_MOTOR = 4.0

_PUSH_MPS = 0.01


class Body:
    """Holds ``steer`` and ``motor``, each in [-1, 1], until they are set again.

    It uses a simulator's optional capabilities where it has them, and else its required members.
    With no simulator given, it stands on the config's.
    """

    def __init__(self, config: Config, simulator: Simulator | None = None) -> None:
        self.simulator = simulator = open_simulator(config) if simulator is None else simulator
        self.steer = self.motor = 0.0
        self._lock_rad = config.car.max_steer_rad
        self._has_less_lock = simulator.max_steer_rad < self._lock_rad
        # Each is checked once, since checking a protocol takes longer than a step.
        self._motion = simulator if isinstance(simulator, ReportsMotion) else None
        self._camera = simulator if isinstance(simulator, DrawsAnySize) else None
        self._rays = simulator if isinstance(simulator, CastsRays) else None
        self._placer = simulator if isinstance(simulator, PlacesByGenerator) else None

    @property
    def pose(self) -> Pose:
        return self.simulator.pose

    @property
    def speed_mps(self) -> float:
        return self.simulator.speed_mps

    @property
    def wheel_angle_rad(self) -> float:
        return self._motion.wheel_angle_rad if self._motion else self._commanded_rad()

    @property
    def flipped(self) -> bool:
        return self._motion.flipped if self._motion else False

    def place(self, rng: np.random.Generator) -> None:
        if self._placer:
            self._placer.place_by(rng)
        else:
            self.simulator.place(int(rng.integers(2**31)))

    def advance(self, duration_s: float) -> float:
        """Return the signed speed of the hardest contact, or 0 where there was none."""
        simulator, motion = self.simulator, self._motion
        before_mps = 0.0 if motion else simulator.speed_mps
        if not simulator.advance(self._commanded_rad(), self.motor * MPS_PER_MOTOR, duration_s):
            return 0.0
        # A car that pushes from rest touches too.
        return (motion.impact_mps if motion else before_mps) or math.copysign(_PUSH_MPS, self.motor)

    def view(self, shape: tuple[int, int, int]) -> NDArray[np.uint8]:
        """Return a new array of [height, width, channels], grey or RGB, from the camera."""
        if self._camera:
            return self._camera.picture_as(shape)
        height, width, channels = shape
        pixels = cv2.resize(self.simulator.picture(), (width, height), interpolation=cv2.INTER_AREA)
        if channels == 1:
            pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
        return np.asarray(pixels, np.uint8).reshape(shape)

    def distances_m(self, angles_rad: Grid) -> Grid:
        """Return the range from the car's centre at each angle from straight ahead."""
        if self._rays:
            return self._rays.distances_m(angles_rad)
        ranges_m = np.asarray(require(self.simulator, HasLidar, "measuring a range").scan())
        nearest_beams = np.rint(angles_rad / math.tau * len(ranges_m)).astype(int)
        return np.asarray(ranges_m[nearest_beams % len(ranges_m)])

    def gaps_m(self, angles_rad: Grid) -> Grid:
        """Return the range from the car's edge at each angle from straight ahead."""
        if self._rays:
            return self.distances_m(angles_rad) - self._rays.radius_m
        to_end_m = getattr(self.simulator, "length_m", LENGTH_M) / 2
        to_side_m = getattr(self.simulator, "width_m", WIDTH_M) / 2
        per_m = np.maximum(abs(np.cos(angles_rad)) / to_end_m, abs(np.sin(angles_rad)) / to_side_m)
        return np.asarray(self.distances_m(angles_rad) - 1 / per_m)

    def _commanded_rad(self) -> float:
        steer_rad = self.steer * self._lock_rad
        if self._has_less_lock:
            return math.copysign(min(abs(steer_rad), self.simulator.max_steer_rad), steer_rad)
        return steer_rad

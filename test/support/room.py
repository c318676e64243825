"""A small car in the ray caster's hallway, whose pictures a test can spoil."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from rc_car_rl import load_config
from rc_car_rl.core.config.sections import Config
from rc_car_rl.sim.body import MPS_PER_MOTOR, Body

CAMERA_ONLY = "{base: cmd_vel, sensors: {speed: null, heading: null, acceleration: null}}"
FRAME_S = 0.05
Spoil = Callable[[Any], Any]


@cache
def camera_only(*changes: str) -> Config:
    return load_config(None, [f"car.profile={CAMERA_ONLY}", *changes])


@cache
def roomy_pose() -> tuple[float, float, float]:
    """Return a start with at least 4 m ahead of it, and room to weave."""
    body, looks_rad = Body(camera_only()), np.linspace(-math.pi, math.pi, 24)

    def room_m(seed: int) -> float:
        body.place(np.random.default_rng(seed))
        ahead_m = body.distances_m(np.linspace(-0.2, 0.2, 5)).min()
        return float(body.distances_m(looks_rad).min() * (ahead_m > 4))

    room_m(max(range(200), key=room_m))
    return body.pose


class Drive:
    """Each call of ``frame`` moves the car on by one frame, whatever it was told."""

    def __init__(self) -> None:
        self.body = Body(camera_only())
        self.body.simulator.restore(roomy_pose(), 0.0, 0.0)  # type: ignore[attr-defined]
        self._noise = np.random.default_rng(0)
        self.has_touched = False

    def frame(self, steer_rad: float, speed_mps: float) -> Any:
        self.body.steer, self.body.motor = steer_rad / 0.4, speed_mps / MPS_PER_MOTOR
        self.has_touched |= bool(self.body.advance(FRAME_S))
        pixels = self.body.view((72, 128, 1))[..., 0] + self._noise.normal(0, 2, (72, 128))
        return pixels.clip(0, 255).astype(np.uint8)

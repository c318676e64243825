"""Pictures from all over one random room, and where the free floor ends in each."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from rc_car_rl.core.view import MARKS_SIZE, Values
from rc_car_rl.sim.scenes.cameras import Rays, Size, random_view, rays_of, smeared, with_own_nose
from rc_car_rl.sim.scenes.patterns import Patterns
from rc_car_rl.sim.scenes.renderers import Mujoco, Raycast, Renderer, Traced
from rc_car_rl.sim.scenes.rooms import Room, random_room
from rc_car_rl.sim.scenes.standpoints import random_standpoint
from rc_car_rl.sim.scenes.tracer import free_ranges
from rc_car_rl.sim.simulator import Pose

_LEAST_SIZE = 72, 128  # that is drawn
_BEARINGS = 384


class Shots(NamedTuple):
    light: Values  # [n, rows, columns, 3], for ``developed``
    blocked: Values  # [n, *MARKS_SIZE]: how much of each cell is not free floor, from 0 to 255
    horizons: Values  # [n]: how far below the frame's middle, in heights


def shots_of_a_room(
    count: int, size: Size, patterns: Patterns, rng: Generator, *, with_mujoco: bool
) -> Shots:
    """Return ``count`` pictures of that size. The floor behind a thing doesn't count as free."""
    kind = rng.choice(3, p=(0.9, 0.04, 0.06) if with_mujoco else (0.94, 0.06, 0))
    room = random_room(rng)
    renderer: Renderer = (Traced, Raycast, Mujoco)[kind](room, patterns, rng)
    shots = [_shot(room, renderer, size, rng) for _ in range(count)]
    return Shots(*map(np.array, zip(*shots, strict=True)))


def _shot(
    room: Room, renderer: Renderer, size: Size, rng: Generator
) -> tuple[Values, Values, float]:
    pose, view = random_standpoint(room, renderer.outlines, random_view(rng, renderer.lens), rng)
    roll_rad = rng.normal(0, 0.03)
    rays = rays_of(view, roll_rad, (max(size[0], _LEAST_SIZE[0]), max(size[1], _LEAST_SIZE[1])))
    light = np.ascontiguousarray(renderer.light(pose, view, roll_rad, rays, rng))
    if rng.random() < 0.08:
        light = with_own_nose(light, rng)
    light = cv2.resize(smeared(light, rng), size[::-1], interpolation=cv2.INTER_AREA)
    blocked = _blocked(renderer.outlines, pose, view.height_m, rays)
    return light.astype(np.float16), blocked, view.horizon


def _blocked(outlines: Values, pose: Pose, height_m: float, rays: Rays) -> Values:
    (x, y, yaw), widest_rad = pose, float(abs(rays.bearings_rad).max())
    ranges_m = free_ranges(outlines, x, y, yaw + np.linspace(-widest_rad, widest_rad, _BEARINGS))
    nearest = ((rays.bearings_rad / widest_rad + 1) * ((_BEARINGS - 1) / 2) + 0.5).astype(int)
    feet = (-height_m / np.maximum(ranges_m, 1e-3)).astype("f4")[nearest]
    cover = ((rays.rises - feet) / (abs(np.gradient(rays.rises, axis=0)) + 1e-6) + 0.5).clip(0, 1)
    # A cell takes its worse half, so that a chair's leg fills one.
    rows, columns = MARKS_SIZE
    halves = cv2.resize(cover, (2 * columns, rows), interpolation=cv2.INTER_AREA)
    return np.asarray(255 * np.maximum(halves[:, ::2], halves[:, 1::2]) + 0.5, np.uint8)

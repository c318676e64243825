"""Random worlds, looks and cars, for pretraining. None is the hallway or has its textures."""

import math
from itertools import pairwise

import cv2
import numpy as np

from rc_car_rl.core.config.sections import Config
from rc_car_rl.sim.camera import Look
from rc_car_rl.sim.raycast import Chassis
from rc_car_rl.sim.textures import random_textures
from rc_car_rl.sim.world import WALL_CM, World

_CELLS, _CELL_M = 320, 0.05


def random_world(rng: np.random.Generator) -> World:
    """Return a winding passage whose width changes, with boxes, drums and pillars in it."""
    heights = np.full((_CELLS, _CELLS), WALL_CM, np.uint8)
    is_square = rng.random() < 0.5
    corners = rng.integers(20, _CELLS - 20, (rng.integers(4, 8), 2)).tolist()
    for (x0, y0), (x1, y1) in pairwise(corners):
        half = round(rng.uniform(0.6, 2.2) / _CELL_M)
        if not is_square:
            cv2.line(heights, (x0, y0), (x1, y1), (0,), 2 * half)
            continue
        for xs, ys in (((x0, x1), (y0, y0)), ((x1, x1), (y0, y1))):
            low, high = (min(xs) - half, min(ys) - half), (max(xs) + half, max(ys) + half)
            cv2.rectangle(heights, low, high, (0,), cv2.FILLED)
    free, things = np.argwhere(heights == 0), np.zeros_like(heights)
    count = round(len(free) * _CELL_M**2 * rng.uniform(0.03, 0.25))
    for row, column in free[rng.integers(len(free), size=count)].tolist():
        size = rng.uniform(0.2, 0.9, 2) / _CELL_M
        height_cm = (WALL_CM if rng.random() < 0.1 else int(rng.integers(20, 110)),)
        if rng.random() < 0.2:
            cv2.circle(things, (column, row), round(size[0] / 2), height_cm, cv2.FILLED)
        else:
            box = (column, row), size.tolist(), 0.0 if is_square else rng.uniform(0, 90)
            cv2.fillConvexPoly(things, cv2.boxPoints(box).round().astype(np.int32), height_cm)
    return World(np.maximum(heights, things), _CELL_M)


def random_look(config: Config, rng: np.random.Generator) -> Look:
    """Return a random look, with a view near the one that the config expects."""
    return Look(
        height_m=rng.uniform(0.12, 0.19),
        view_deg=config.model.view_deg * rng.uniform(0.92, 1.08),
        horizon=rng.uniform(0.485, 0.515),
        light_across_x=int(rng.integers(170, 257)),
        light_across_y=int(rng.integers(170, 257)),
        texels=random_textures(config.observation.colour, rng),
    )


def random_chassis(config: Config, rng: np.random.Generator) -> Chassis:
    """Return a random chassis near the one that the config expects."""
    return Chassis(
        wheelbase_m=config.wheelbase_m * math.exp(rng.uniform(-0.15, 0.15)),
        steer_lag_s=max(config.model.delay_s, 0.01) * math.exp(rng.uniform(-0.5, 0.5)),
        motor_lag_s=rng.uniform(0.08, 0.25),
    )

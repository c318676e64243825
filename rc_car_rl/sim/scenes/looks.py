"""What a room is made of and how it is lit, both at random."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from rc_car_rl.core.view import Values
from rc_car_rl.sim.scenes.patterns import Patterns, noise, pyramid
from rc_car_rl.sim.scenes.rooms import FLOOR, MATERIALS, TRIM, WALL, WINDOW, Room

LIGHT_SIZE = 256
# These are the columns of ``materials``. The last three are the colour, as a share of the light.
PATTERN, TEXELS_A_M, CONTRAST, COS, SIN, RED = range(6)

_WARM = np.array((1.0, 0.1, -1.1))  # Most tints indoors lie along this, as wood's does.


class Light(NamedTuple):
    """Where the light falls in a room."""

    # A ``pyramid`` over the floor: how open it is to the sky, the sun on it, and the lamps' pools.
    levels: Values
    cells_a_m: float
    from_rad: float  # the way towards the sun


def random_materials(patterns: Patterns, rng: Generator) -> Values:
    """Return [MATERIALS, 8]. Walls are often plain, and some are nearly the floor's colour."""
    shades = np.log(rng.beta(1.2, 1.5, MATERIALS) * 0.9 + 0.015)
    tints = rng.normal(0.08, 0.22, (MATERIALS, 1)) * _WARM
    tints += rng.normal(size=(MATERIALS, 3)) * rng.choice((0.03, 0.1, 0.7), (MATERIALS, 1))
    logs = shades[:, None] + tints
    is_alike = rng.random(MATERIALS) < rng.choice((0.0, 0.2, 0.7), p=(0.5, 0.35, 0.15))
    alike = logs[FLOOR] + rng.normal(0, 0.35, (MATERIALS, 1)) + rng.normal(0, 0.05, (MATERIALS, 3))
    logs = np.where(is_alike[:, None], alike, logs)
    if rng.random() < 0.25:
        logs[TRIM] = logs[WALL] + rng.normal(0, 0.15)
    logs[WINDOW] = rng.uniform(-1, 2.5) + rng.normal(0, 0.25, 3)
    contrasts = np.exp(rng.uniform(-3, 0.1, MATERIALS))
    contrasts[WALL : TRIM + 1] *= rng.random(3) < 0.55
    contrasts[FLOOR] **= 0.7  # Few floors are plain from so close by.
    angles_rad = rng.integers(4, size=MATERIALS) * math.pi / 2
    angles_rad += rng.uniform(0, 2, MATERIALS) * (rng.random(MATERIALS) < 0.15)
    which = rng.integers(len(patterns.surfaces), size=MATERIALS)
    texels_a_m = np.exp(rng.uniform(3.7, 6.2, MATERIALS))
    columns = which, texels_a_m, contrasts, np.cos(angles_rad), np.sin(angles_rad), np.exp(logs)
    return np.column_stack(columns).astype(np.float32)


def random_light(room: Room, rng: Generator) -> Light:
    """Return light that is dim at the foot of each thing, with shadows and sunny patches."""
    cells_a_m, from_rad = LIGHT_SIZE / (max(room.size_m) + 1), rng.uniform(0, math.tau)
    falls = -np.array((math.cos(from_rad), math.sin(from_rad))) * rng.uniform(0.2, 2)
    layers: Values = np.full((2, LIGHT_SIZE, LIGHT_SIZE), 255, np.uint8)
    open_sky, sun = layers
    for thing in sorted(room.things, key=lambda thing: -thing.bottom_m):
        box = (thing.x, thing.y), (thing.length_m, thing.width_m), math.degrees(thing.yaw)
        corners = cv2.boxPoints(box)
        darkness = min(255 * thing.bottom_m / 0.9, 255)
        _fill(open_sky, corners * cells_a_m, darkness)
        cast = [corners + falls * min(up_m, 0.9) for up_m in (thing.bottom_m, thing.top_m)]
        _fill(sun, np.vstack(cast) * cells_a_m, 0)
    for _ in range(rng.poisson(1.5)):  # the shadows of things overhead
        box = rng.uniform(0, LIGHT_SIZE, 2).tolist(), rng.uniform(3, 90, 2).tolist(), from_rad * 57
        _fill(sun, cv2.boxPoints(box), 0)
    open_sky = cv2.blur(open_sky, (_odd(rng.uniform(0.04, 0.5) * cells_a_m),) * 2)
    sun = cv2.blur(sun, (_odd(math.exp(rng.uniform(-4, -0.7)) * cells_a_m),) * 2)
    pools = (128 + 45 * noise(32, rng.uniform(1.2, 2.5), rng)).clip(0, 255).astype(np.uint8)
    pools = cv2.resize(pools, (LIGHT_SIZE, LIGHT_SIZE), interpolation=cv2.INTER_CUBIC)
    return Light(pyramid(np.dstack((open_sky, sun, pools))), cells_a_m, from_rad)


def _fill(layer: Values, corners: Values, level: float) -> None:
    sixteenths = cv2.convexHull(np.rint((corners - 0.5) * 16).astype(np.int32))
    cv2.fillConvexPoly(layer, sixteenths, (level,), shift=4)


def _odd(cells: float) -> int:
    return int(cells) | 1

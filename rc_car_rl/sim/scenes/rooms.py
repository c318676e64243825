"""Random rooms: walls with their trim, barriers, furniture and clutter."""

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from rc_car_rl.sim.layout import CEILING_M

# These are materials. Those from FIRST_THING up to MATERIALS are anything's.
FLOOR, CEILING, RUG, WINDOW, WALL, OTHER_WALL, TRIM, FIRST_THING = range(8)
MATERIALS = 18

_WALL_THICK_M, _LOW_M = 0.2, 0.45


class Thing(NamedTuple):
    """An upright box, or the cylinder that fits in it."""

    x: float
    y: float
    yaw: float
    length_m: float
    width_m: float
    bottom_m: float
    top_m: float
    material: int
    is_round: bool = False


class Room(NamedTuple):
    size_m: tuple[float, float]  # from (0, 0)
    things: list[Thing]  # the first four are the outer walls
    low_things: list[Thing]  # those of them that stand free, and that a camera may see over


def random_room(rng: Generator) -> Room:
    """Return a corridor, a room or a hall, anywhere from bare to crowded."""
    smallest_m, largest_m = (((6, 1), (16, 3)), ((2.5, 2.5), (7, 7)), ((7, 7), (18, 18)))[
        rng.choice(3, p=(0.25, 0.5, 0.25))
    ]
    length_m, width_m = size_m = tuple(rng.uniform(smallest_m, largest_m).tolist())
    out_m = _WALL_THICK_M / 2
    walls = [
        Thing(x, y, yaw, along_m, _WALL_THICK_M, 0, CEILING_M, _wall_material(rng))
        for x, y, yaw, along_m in (
            (length_m / 2, -out_m, 0, length_m),
            (length_m + out_m, width_m / 2, math.pi / 2, width_m),
            (length_m / 2, width_m + out_m, math.pi, length_m),
            (-out_m, width_m / 2, -math.pi / 2, width_m),
        )
    ]
    for _ in range(rng.poisson(min(length_m * width_m / 25, 3))):
        yaw = rng.integers(2) * math.pi / 2 if rng.random() < 0.8 else rng.uniform(0, math.pi)
        along_m, thick_m = rng.uniform((0.3, 0.1), (3.5, 0.8))
        x, y = rng.uniform(0, size_m)
        walls.append(Thing(x, y, yaw, along_m, thick_m, 0, CEILING_M, _wall_material(rng)))
    trim: list[Thing] = []
    things: list[Thing] = []
    skirting_m = rng.uniform(0.04, 0.16) if rng.random() < 0.6 else 0.0
    crowding = rng.choice((0.0, 0.3, 1.0, 2.0), p=(0.1, 0.3, 0.4, 0.2))
    for wall in walls:
        trim += _trim(wall, skirting_m, rng)
        for _ in range(rng.poisson(0.35 * crowding * min(wall.length_m, 8))):
            along_m, out_m = wall.length_m * rng.uniform(-0.5, 0.5), rng.uniform(0.1, 0.4)
            things += _put(_furniture(rng), *_beside(wall, along_m, out_m), wall.yaw)
    for _ in range(rng.poisson(0.15 * crowding * min(length_m * width_m, 60))):
        parts, (x, y) = _furniture(rng), rng.uniform(0, size_m)
        things += _put(parts, x, y, rng.uniform(0, math.tau))
    if rng.random() < 0.45:
        for _ in range(rng.integers(1, 5)):
            x, y = rng.uniform(0, size_m)
            things += _barrier(x, y, rng)
    low = [thing for thing in things if 0.06 < thing.top_m < _LOW_M and thing.length_m > 0.25]
    return Room((length_m, width_m), [*walls, *trim, *things], low)


def _wall_material(rng: Generator) -> int:
    return WALL if rng.random() < 0.7 else OTHER_WALL


def _any_material(rng: Generator) -> int:
    return int(rng.integers(WALL, MATERIALS))


def _beside(wall: Thing, along_m: float, out_m: float) -> tuple[float, float]:
    """Return a place on the wall's left, which for an outer wall is in the room."""
    cos, sin, left_m = math.cos(wall.yaw), math.sin(wall.yaw), wall.width_m / 2 + out_m
    return wall.x + cos * along_m - sin * left_m, wall.y + sin * along_m + cos * left_m


def _trim(wall: Thing, skirting_m: float, rng: Generator) -> Iterator[Thing]:
    """Yield a wall's skirting board, doors, posters and windows."""
    if skirting_m:
        length_m, width_m = wall.length_m + 0.03, wall.width_m + 0.03
        yield wall._replace(length_m=length_m, width_m=width_m, top_m=skirting_m, material=TRIM)
    for _ in range(rng.poisson(0.4 * wall.length_m)):
        length_m = min(rng.uniform(0.1, 1.4), wall.length_m)
        x, y = _beside(wall, (wall.length_m - length_m) * rng.uniform(-0.5, 0.5), 0)
        bottom_m = rng.choice((0.0, 0.015, rng.uniform(0.05, 0.4), rng.uniform(0.4, 1.3)))
        material = WINDOW if rng.random() < 0.25 else _any_material(rng)
        top_m = bottom_m + rng.uniform(0.2, 2)
        yield Thing(x, y, wall.yaw, length_m, rng.uniform(0.035, 0.08), bottom_m, top_m, material)


def _furniture(rng: Generator) -> list[Thing]:
    """Return the parts of one thing that stands at the origin."""
    kind, material = rng.random(), _any_material(rng)
    if kind < 0.2:  # a cupboard or a sofa, on a plinth
        length_m, width_m, top_m, gap_m = rng.uniform((0.4, 0.3, 0.4, 0), (2, 0.8, 2, 0.12))
        plinth = Thing(0, 0, 0, length_m - 0.06, width_m - 0.06, 0, gap_m, _any_material(rng))
        return [plinth, Thing(0, 0, 0, length_m, width_m, gap_m, top_m, material)]
    if kind < 0.47:  # a table, a chair or a bed
        length_m, width_m, under_m = rng.uniform((0.35, 0.35, 0.15), (1.6, 0.9, 0.85))
        leg_m, legs, is_round = rng.uniform(0.02, 0.07), _any_material(rng), rng.random() < 0.5
        corners = product(
            *(((side - leg_m) / 2, (leg_m - side) / 2) for side in (length_m, width_m))
        )
        top = Thing(0, 0, 0, length_m, width_m, under_m, under_m + rng.uniform(0.03, 0.3), material)
        return [
            top,
            *(Thing(x, y, 0, leg_m, leg_m, 0, under_m, legs, is_round) for x, y in corners),
        ]
    if kind < 0.7:  # a box or a bin
        logs = rng.uniform(np.log((0.08, 0.08, 0.06)), np.log((0.7, 0.7, 0.9)))
        length_m, width_m, top_m = np.exp(logs)
        return [Thing(0, 0, 0, length_m, width_m, 0, top_m, material, rng.random() < 0.3)]
    if kind < 0.78:  # a cone, a ball or a vase, in slices
        width_m, slice_m = rng.uniform((0.1, 0.02), (0.4, 0.08))
        shares = np.sin(np.linspace(rng.uniform(0.5, 1.8), rng.uniform(2, 3), 6)) * width_m
        return [
            Thing(0, 0, 0, across_m, across_m, n * slice_m, (n + 1) * slice_m, material, True)
            for n, across_m in enumerate(shares.tolist())
        ]
    if kind < 0.85:  # a person's shoes and legs
        shoes, apart_m = _any_material(rng), rng.uniform(0.08, 0.2)
        return [
            part
            for y in (-apart_m, apart_m)
            for part in (
                Thing(0.06, y, rng.normal(0, 0.3), 0.28, 0.1, 0, 0.07, shoes, True),
                Thing(0, y, 0, 0.13, 0.13, 0.07, 1.6, material, True),
            )
        ]
    heap = rng.uniform((-0.25, -0.25, 0, 0.04, 0.04, 0.05), (0.25, 0.25, 3, 0.4, 0.3, 0.45), (6, 6))
    return [
        Thing(x, y, yaw, length_m, width_m, 0, top_m, _any_material(rng), rng.random() < 0.6)
        for x, y, yaw, length_m, width_m, top_m in heap.tolist()
    ]


def _put(parts: list[Thing], x: float, y: float, yaw: float) -> Iterator[Thing]:
    cos, sin = math.cos(yaw), math.sin(yaw)
    for part in parts:
        east, north = x + cos * part.x - sin * part.y, y + sin * part.x + cos * part.y
        yield part._replace(x=east, y=north, yaw=part.yaw + yaw)


def _barrier(x: float, y: float, rng: Generator) -> Iterator[Thing]:
    """Yield the boards of a low, winding wall, as round a race track."""
    yaw, top_m, thick_m, bend_rad = rng.uniform((0, 0.07, 0.02, 0), (math.tau, 0.3, 0.15, 0.6))
    for _ in range(rng.integers(3, 10)):
        length_m = rng.uniform(0.5, 1.8)
        dx, dy = length_m * math.cos(yaw), length_m * math.sin(yaw)
        material = TRIM if rng.random() < 0.8 else _any_material(rng)
        yield Thing(x + dx / 2, y + dy / 2, yaw, length_m, thick_m, 0, top_m, material)
        x, y, yaw = x + dx, y + dy, yaw + rng.normal(0, bend_rad)

"""The office and the small room. Changing the office makes its published figures incomparable."""

import math
from collections.abc import Callable
from functools import partial
from itertools import product

import cv2
import numpy as np

from rc_car_rl.sim.layout import CEILING_M, Block, Lamp, Layout, furnished
from rc_car_rl.sim.simulator import Grid, Pose

OFFICE_M, ROOM_M = (16.0, 12.0), (5.0, 3.5)
WAY_ROUND_M = 1.4  # the least width of the office's free loop
TABLES, CABINETS, BOXES, LOOSE_CHAIRS = 8, 9, 14, 5

_CORE = Block(8.0, 6.0, 0.0, 7.0, 3.6, CEILING_M, "accent")
_CELL_M = 0.05
_TRIES = 500


def office(seed: int) -> Layout:
    """Return an open-plan floor round a closed core, with a winding way through its furniture."""
    rng = np.random.default_rng((seed, 16))
    floor = _Floor(OFFICE_M, rng)
    floor.add([_CORE])
    floor.keep_clear(way := _way_round(rng), WAY_ROUND_M)
    for _ in range(CABINETS):
        floor.put([_cabinet(rng)], floor.by_a_wall)
    for _ in range(TABLES):
        floor.put(_table_and_chairs(rng), partial(floor.squarely_near, way))
    for _ in range(BOXES):
        floor.put([_box(rng)], partial(floor.near, way, 1.2))
    for _ in range(LOOSE_CHAIRS):
        floor.put(_chair(), partial(floor.near, way, 1.2))
    places = product((2.7, 8.0, 13.3), (2.1, 9.9))
    strengths = rng.permutation((0.15, 0.3, 0.5, 0.7, 0.9, 1.0))
    lamps = [Lamp(x, y, strength) for (x, y), strength in zip(places, strengths, strict=True)]
    return furnished(OFFICE_M, floor.blocks, lamps)


def room(seed: int) -> Layout:
    """Return a room that is just large enough to turn round in, with a few things at its walls."""
    rng = np.random.default_rng((seed, 17))
    floor = _Floor(ROOM_M, rng)
    floor.keep_clear(np.array(((1.7, 1.75), (3.3, 1.75))), 2.4)
    for thing in (_cabinet, _cabinet, _box, _box):
        floor.put([thing(rng)._replace(y=0.22, width_m=0.4)], floor.by_a_wall)
    x, y = rng.uniform((1, 1), (4, 2.5))
    return furnished(ROOM_M, floor.blocks, [Lamp(x, y, 0.9)])


class _Floor:
    """It places things at random, apart from each other and off the way that is kept clear."""

    def __init__(self, size_m: tuple[float, float], rng: np.random.Generator) -> None:
        self.blocks: list[Block] = []
        self._size_m, self._rng = size_m, rng
        self._taken = np.zeros(np.rint(np.divide(size_m, _CELL_M)).astype(int)[::-1], np.uint8)

    def keep_clear(self, loop_m: Grid, width_m: float) -> None:
        cv2.polylines(self._taken, [_cells(loop_m)], True, (1,), round(width_m / _CELL_M) + 2)

    def add(self, blocks: list[Block]) -> None:
        self.blocks += blocks
        self._taken |= self._under(blocks)

    def put(self, thing: list[Block], where: Callable[[], Pose]) -> None:
        """Add a thing at the first pose where it fits, or leave it out if none is found."""
        for _ in range(_TRIES):
            pose = where()
            blocks = [block.moved_to(pose) for block in thing]
            corners = np.concatenate([block.corners for block in blocks])
            is_inside = ((corners >= 0) & (corners <= self._size_m)).all()
            if is_inside and not (self._taken & self._under(blocks)).any():
                self.add(blocks)
                return

    def near(self, points_m: Grid, within_m: float) -> Pose:
        x, y = self._rng.choice(points_m) + self._rng.uniform(-within_m, within_m, 2)
        return x, y, self._rng.uniform(0, math.tau)

    def squarely_near(self, points_m: Grid) -> Pose:
        x, y, _ = self.near(points_m, 1.7)
        return x, y, self._rng.integers(4) * math.pi / 2 + self._rng.normal(0, 0.05)

    def by_a_wall(self) -> Pose:
        """Return a pose on an outer wall, with the room on its left."""
        (x, y), (width_m, depth_m) = self._rng.uniform(0, self._size_m), self._size_m
        poses = (x, 0, 0), (width_m, y, math.pi / 2), (x, depth_m, math.pi), (0, y, -math.pi / 2)
        return poses[self._rng.integers(4)]

    def _under(self, blocks: list[Block]) -> Grid:
        cells = np.zeros_like(self._taken)
        for block in blocks:
            cv2.fillConvexPoly(cells, _cells(block.corners), (1,))
        return cells


def _cells(points_m: Grid) -> Grid:
    return (points_m / _CELL_M).astype(np.int32)


def _way_round(rng: np.random.Generator) -> Grid:
    """Return a smooth loop of [n, (x, y)] that wanders between the core and the outer walls."""
    angles = np.linspace(0, math.tau, 240, endpoint=False)
    cos, sin = np.cos(angles), np.sin(angles)
    rounded_rectangle_m = (abs(cos / 5.75) ** 4 + abs(sin / 3.9) ** 4) ** -0.25
    waves_m = sum(0.55 * np.sin(count * angles + rng.uniform(0, math.tau)) for count in (3, 6))
    return np.asarray((np.stack((cos, sin)) * (rounded_rectangle_m + waves_m)).T + _CORE[:2])


def _on_legs(top: Block, leg_m: float) -> list[Block]:
    inset = top._replace(length_m=top.length_m - 2 * leg_m, width_m=top.width_m - 2 * leg_m)
    return [
        top,
        *(Block(x, y, top.yaw, leg_m, leg_m, top.bottom_m, "legs") for x, y in inset.corners),
    ]


def _chair() -> list[Block]:
    back = Block(0, -0.2, 0, 0.44, 0.04, 0.88, "wood", 0.47)
    return [back, *_on_legs(Block(0, 0, 0, 0.44, 0.44, 0.47, "wood", 0.43), 0.03)]


def _table_and_chairs(rng: np.random.Generator) -> list[Block]:
    length_m = rng.uniform(1.2, 1.8)
    blocks = _on_legs(Block(0, 0, 0, length_m, 0.8, 0.75, "wood", 0.71), 0.05)
    for side in (1, -1)[: rng.integers(1, 3)]:
        x, y = rng.uniform(-0.25, 0.25) * length_m, -side * rng.uniform(0.5, 0.75)
        yaw = (0 if side > 0 else math.pi) + rng.normal(0, 0.3)
        blocks += [block.moved_to((x, y, yaw)) for block in _chair()]
    return blocks


def _cabinet(rng: np.random.Generator) -> Block:
    return Block(0, 0.25, 0, rng.uniform(0.45, 1.6), 0.46, rng.uniform(0.7, 1.9), "steel")


def _box(rng: np.random.Generator) -> Block:
    length_m, width_m, top_m = rng.uniform(0.3, 0.65, 3)
    return Block(0, 0, 0, length_m, width_m, top_m, "cardboard")

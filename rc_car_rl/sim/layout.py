"""A world in three dimensions, as blocks on a floor. It needs no physics engine."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import cv2
import numpy as np

from rc_car_rl.core.errors import ConfigError
from rc_car_rl.sim.simulator import Grid, Pose
from rc_car_rl.sim.world import WALL_CM, World

Surface = Literal[
    "carpet", "tiles", "ceiling", "paint", "accent", "brick", "steel", "cardboard", "wood", "legs"
]

CEILING_M = WALL_CM / 100
MAX_BLOCKS = 50_000

_CELL_M = 0.025
OVERHEAD_M = 0.25  # the car passes under anything that is higher
_STRAIGHT_WITHIN_CELLS = 0.75
_FINE_M, _MOST_SPLIT_CELLS = 0.05, 4096 * 4096


class Block(NamedTuple):
    x: float
    y: float
    yaw: float
    length_m: float
    width_m: float
    top_m: float
    surface: Surface
    bottom_m: float = 0.0

    @property
    def corners(self) -> Grid:
        """Return [4, (x, y)], anticlockwise."""
        own = np.array(((1, 1), (-1, 1), (-1, -1), (1, -1))) * (self.length_m, self.width_m) / 2
        cos, sin = math.cos(self.yaw), math.sin(self.yaw)
        return np.asarray(own @ np.array(((cos, sin), (-sin, cos))) + (self.x, self.y))

    @property
    def is_in_the_way(self) -> bool:
        return self.bottom_m < OVERHEAD_M

    def moved_to(self, pose: Pose) -> "Block":
        """Return the block of a thing that stood at the origin, with that thing at ``pose``."""
        x, y, yaw = pose
        cos, sin = math.cos(yaw), math.sin(yaw)
        x, y = x + cos * self.x - sin * self.y, y + sin * self.x + cos * self.y
        return self._replace(x=x, y=y, yaw=self.yaw + yaw)


class Lamp(NamedTuple):
    x: float
    y: float
    strength: float


@dataclass(frozen=True)
class Layout:
    """Blocks and lamps are in the frame of ``floor_map``'s grid."""

    floor_map: World
    blocks: list[Block]
    floor: Surface
    lamps: list[Lamp]

    @property
    def size_m(self) -> tuple[float, float]:
        rows, columns = self.floor_map.heights_cm.shape
        return columns * self.floor_map.resolution_m, rows * self.floor_map.resolution_m


def furnished(size_m: tuple[float, float], blocks: list[Block], lamps: list[Lamp]) -> Layout:
    """Return a carpeted floor from (0, 0) to ``size_m``, with painted walls round the blocks."""
    width_m, depth_m = size_m
    heights = np.zeros((round(depth_m / _CELL_M), round(width_m / _CELL_M)), np.uint8)
    for block in sorted(blocks, key=lambda block: block.top_m):
        if block.is_in_the_way:
            sixteenths = np.rint((block.corners / _CELL_M - 0.5) * 16).astype(np.int32)
            cv2.fillConvexPoly(heights, sixteenths, (round(block.top_m * 100),), shift=4)
    along = Block(width_m / 2, -0.1, 0, width_m, 0.2, CEILING_M, "paint")
    across = Block(-0.1, depth_m / 2, 0, 0.2, depth_m, CEILING_M, "paint")
    walls = along, along._replace(y=depth_m + 0.1), across, across._replace(x=width_m + 0.1)
    past_the_rim = _CELL_M, _CELL_M, 0.0
    blocks = [block.moved_to(past_the_rim) for block in (*walls, *blocks)]
    return Layout(World(heights, _CELL_M), blocks, "carpet", lamps)


def raised(floor_map: World) -> Layout:
    """Return a map's walls in brick, and what is lower in cardboard, under an even light."""
    blocks = []
    for block in _outlines(floor_map):
        blocks.append(block)
        if len(blocks) > MAX_BLOCKS:
            raise ConfigError(
                f"the map's walls have over {MAX_BLOCKS} straight pieces, which is MuJoCo's limit "
                "here; clean its specks away or crop it"
            )
    return Layout(floor_map, blocks, "tiles", [])


def _outlines(floor_map: World) -> Iterator[Block]:
    """Yield a block, one cell thick, along each straight piece of the occupied cells' edges."""
    heights, cell_m = floor_map.heights_cm, floor_map.resolution_m
    # A block cuts across an inner corner by half a cell, so a coarse map's cells are split.
    parts = min(int(cell_m / _FINE_M), math.isqrt(_MOST_SPLIT_CELLS // heights.size))
    if parts > 1:
        heights, cell_m = heights.repeat(parts, 0).repeat(parts, 1), cell_m / parts
    for height_cm in np.flatnonzero(np.bincount(heights.ravel())[1:]) + 1:
        surface: Surface = "brick" if height_cm == WALL_CM else "cardboard"
        cells = (heights == height_cm).astype(np.uint8)
        for contour in cv2.findContours(cells, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
            ends = (cv2.approxPolyDP(contour, _STRAIGHT_WITHIN_CELLS, True)[:, 0] + 0.5) * cell_m
            for (x0, y0), (x1, y1) in zip(ends, np.roll(ends, 1, axis=0), strict=True):
                length_m, yaw = math.hypot(x1 - x0, y1 - y0) + cell_m, math.atan2(y1 - y0, x1 - x0)
                x, y = (x0 + x1) / 2, (y0 + y1) / 2
                yield Block(x, y, yaw, length_m, cell_m, height_cm / 100, surface)

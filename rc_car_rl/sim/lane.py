"""A lane on the floor: where it runs, and which pixels of a view it covers."""

import math
from typing import Any

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from rc_car_rl.sim.simulator import Grid

_EDGE_LINE_M = 0.05


class Lane:
    """``centre`` is a closed line of [n, (x, y)] in metres, in the frame of a grid of ``shape``."""

    def __init__(
        self, centre: NDArray[Any], width_m: float, shape: tuple[int, ...], cell_m: float
    ) -> None:
        self.centre, self._cell_m = centre, cell_m
        finer = 4  # than the grid, or the lane's edge would be as stepped as a line of cells
        off_line = np.ones(np.multiply(shape, finer), np.uint8)
        cv2.polylines(off_line, [(centre * finer / cell_m).astype(np.int32)], True, (0,))
        apart = cv2.distanceTransform(off_line, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
        apart = cv2.resize(apart, shape[::-1], interpolation=cv2.INTER_AREA)
        # This is the distance from each cell's centre to the lane's edge, negative inside it.
        self.outside_m: Grid = apart * (cell_m / finer) - width_m / 2

    def holds(self, cells: NDArray[Any]) -> NDArray[np.bool_]:
        """Return whether each of [n, (column, row)] is on the lane."""
        return np.array([_between(self.outside_m, x, y) < 0 for x, y in cells.tolist()], bool)

    def pose_on(self, rng: np.random.Generator) -> tuple[float, float, float]:
        """Return a pose near the lane's middle that faces roughly along it, either way."""
        at = rng.integers(len(self.centre))
        dx, dy = self.centre[at] - self.centre[at - 1]
        x, y = self.centre[at] + rng.uniform(-0.15, 0.15, 2)
        return x, y, math.atan2(dy, dx) + math.pi * int(rng.integers(2)) + rng.uniform(-0.3, 0.3)

    def cover(self, eye: Grid, rays: Grid, free: Grid, depths_m: Grid) -> NDArray[np.float32]:
        """Return [2, rows, columns]: the share of each pixel that shows the lane, and its lines.

        A column looks along one of ``rays``, [columns, (x, y)], and sees the floor up to the depth
        ``free``. A row sees the floor at each of its ``depths_m``, [rows, samples].
        """
        cell_m = self._cell_m
        return _cover(self.outside_m, eye / cell_m, rays / cell_m, free, depths_m)


@njit(cache=True, fastmath=True, inline="always")
def _between(grid: Grid, x: float, y: float) -> float:
    """Return the grid's value at (x, y), linear between the centres of cells."""
    x, y = min(max(x - 0.5, 0.0), grid.shape[1] - 1.001), min(max(y - 0.5, 0.0), len(grid) - 1.001)
    column, row = int(x), int(y)
    low = grid[row, column] + (x - column) * (grid[row, column + 1] - grid[row, column])
    high = grid[row + 1, column]
    high += (x - column) * (grid[row + 1, column + 1] - high)
    return float(low + (y - row) * (high - low))


@njit(cache=True, fastmath=True)
def _cover(outside_m: Grid, eye: Grid, rays: Grid, free: Grid, depths_m: Grid) -> Grid:
    rows, samples = depths_m.shape
    cover = np.zeros((2, rows, len(rays)), np.float32)
    for row in range(rows):
        for depth in depths_m[row]:
            for column in range(len(rays)):
                if 0 < depth < free[column]:
                    x, y = eye[0] + depth * rays[column, 0], eye[1] + depth * rays[column, 1]
                    outside = _between(outside_m, x, y)
                    cover[0, row, column] += (outside < 0) / samples
                    cover[1, row, column] += (-_EDGE_LINE_M < outside < 0) / samples
    return cover

"""Compiled geometry on an occupancy grid. Positions and distances are in cells."""

import math

import numpy as np
from numba import njit

from rc_car_rl.sim.simulator import Grid


@njit(cache=True, fastmath=True, inline="always")
def cast(
    heights: Grid, clearance: Grid, x: float, y: float, dx: float, dy: float, t: float, above: int
) -> tuple[float, int, bool]:
    """Follow (x, y) + t (dx, dy), a unit direction, to the next cell that is taller than ``above``.

    Returns the distance, that cell's height and whether the face that was hit is across x. The
    grid's rim is as tall as anything in it, so every ray ends.
    """
    dx = dx if abs(dx) > 1e-9 else 1e-9
    dy = dy if abs(dy) > 1e-9 else 1e-9
    per_x, per_y = 1 / dx, 1 / dy
    column, row = int(x + (t + 1e-6) * dx), int(y + (t + 1e-6) * dy)
    while True:
        leap = clearance[row, column] - 1.5
        if leap > 1:
            t += leap
            column, row = int(x + t * dx), int(y + t * dy)
            continue
        to_x = (column + (dx > 0) - x) * per_x
        to_y = (row + (dy > 0) - y) * per_y
        across_x = to_x < to_y
        if across_x:
            t, column = to_x, column + (1 if dx > 0 else -1)
        else:
            t, row = to_y, row + (1 if dy > 0 else -1)
        if heights[row, column] > above:
            return t, int(heights[row, column]), across_x


@njit(cache=True, fastmath=True, inline="always")
def touches(heights: Grid, clearance: Grid, x: float, y: float, radius: float) -> bool:
    """Return whether any part of an occupied cell lies within ``radius`` of (x, y)."""
    rows, columns = heights.shape
    if not (1 <= x < columns - 1 and 1 <= y < rows - 1):
        return True
    if clearance[int(y), int(x)] > radius + 1.5:
        return False
    for row in range(max(0, int(y - radius)), min(rows, int(y + radius) + 1)):
        for column in range(max(0, int(x - radius)), min(columns, int(x + radius) + 1)):
            if heights[row, column]:
                gap_x = max(column - x, x - column - 1, 0.0)
                gap_y = max(row - y, y - row - 1, 0.0)
                if gap_x * gap_x + gap_y * gap_y < radius * radius:
                    return True
    return False


@njit(cache=True)
def is_clear_ahead(
    heights: Grid, clearance: Grid, x: float, y: float, yaw: float, length: float, radius: float
) -> bool:
    for t in np.linspace(0.0, length, int(2 * length) + 2):
        if touches(heights, clearance, x + t * math.cos(yaw), y + t * math.sin(yaw), radius):
            return False
    return True


@njit(cache=True)
def distances(heights: Grid, clearance: Grid, x: float, y: float, angles: Grid) -> Grid:
    """Return the distance from (x, y) to the nearest obstacle at each angle."""
    found = np.empty(len(angles))
    for index, angle in enumerate(angles):
        found[index] = cast(heights, clearance, x, y, math.cos(angle), math.sin(angle), 0.0, 0)[0]
    return found


@njit(cache=True)
def enclosure(heights: Grid, clearance: Grid, points: Grid, share: float) -> Grid:
    """Say, for each of [n, (x, y)], whether that share of its rays meet a wall before the rim."""
    rows, columns = heights.shape
    is_enclosed = np.ones(len(points), np.bool_)
    angles = np.linspace(0.05, 0.05 + 2 * math.pi, 33)[:-1]
    for index in range(len(points)):
        x, y = points[index]
        escapes = 0
        for angle in angles:
            dx, dy = math.cos(angle), math.sin(angle)
            t = cast(heights, clearance, x, y, dx, dy, 0.0, 0)[0] + 1e-3
            escapes += not (1 < x + t * dx < columns - 1 and 1 < y + t * dy < rows - 1)
            if escapes > (1 - share) * len(angles):
                is_enclosed[index] = False
                break
    return is_enclosed

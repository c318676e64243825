"""The track and the car from above, as text for a terminal."""

import math
from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rich.text import Text

from rc_car_rl.sim.simulator import Pose
from rc_car_rl.sim.world import World

_TRAIL = 40
_ARROWS = "→↗↑↖←↙↓↘"
_VISITED_M = 0.25  # the side of the squares that are remembered
_MARGIN_M = 2.0

Place = tuple[int, int]  # a character's column and row, from the bottom left


class _Grid:
    """Characters over a rectangle. Each stands for two squares, being twice as tall as wide."""

    def __init__(self, low: NDArray[Any], high: NDArray[Any], columns: int, rows: int) -> None:
        self.low = low
        self.size = max((high - low) / (columns, 2 * rows)) * np.array((1, 2))
        self.columns, self.rows = np.ceil((high - low) / self.size - 1e-9).astype(int)

    def place(self, point: NDArray[Any]) -> Place:
        column, row = (point - self.low) // self.size
        return int(column), int(row)


class LiveMap:
    """With no world, it shows where the car has been in place of walls, and grows to fit that."""

    def __init__(self, world: World | None, columns: int, rows: int) -> None:
        self._world, self._columns, self._rows = world, columns, rows
        self._grid = _Grid(*world.track_bounds, columns, rows) if world else None
        self._walls = _walls(world, self._grid) if world and self._grid else {}
        self._visited: set[Place] = set()
        self._trail: deque[tuple[Pose, bool]] = deque(maxlen=_TRAIL)
        self._crashes: deque[Pose] = deque(maxlen=3)
        self._pose: Pose | None = None
        self._reversing = False

    def move(self, pose: Pose) -> None:
        self._visited.add((round(pose[0] / _VISITED_M), round(pose[1] / _VISITED_M)))
        if self._pose:
            x, y, yaw = self._pose
            ahead_m = (pose[0] - x) * math.cos(yaw) + (pose[1] - y) * math.sin(yaw)
            if abs(ahead_m) < 0.1:
                return
            if ahead_m < 0 and not self._reversing:  # the car only reverses after a crash
                self._crashes.append(self._pose)
            self._reversing = ahead_m < 0
            self._trail.append((self._pose, self._reversing))
        self._pose = pose

    def __rich__(self) -> Text:
        # Another thread draws this while the car moves, so each collection is copied.
        grid, marks = (self._grid, dict(self._walls)) if self._grid else self._about_the_visited()
        for pose, back in list(self._trail):
            marks[grid.place(self._point(pose))] = "·", "yellow" if back else "green"
        for pose in list(self._crashes):
            marks[grid.place(self._point(pose))] = "x", "bold red"
        if now := self._pose:
            yaw = now[2] - self._world.origin[2] if self._world else now[2]
            arrow = _ARROWS[round(yaw / math.tau * 8) % 8]
            marks[grid.place(self._point(now))] = arrow, "bold reverse"
        text = Text(no_wrap=True)
        for row in reversed(range(grid.rows)):
            for column in range(grid.columns):
                text.append(*marks.get((column, row), (" ", "")))
            text.append("\n")
        return text.append_tokens(
            [("· driving  ", "green"), ("x crash  ", "bold red"), ("· backing up", "yellow")]
        )

    def _point(self, pose: Pose) -> NDArray[Any]:
        point = np.array(pose[:2])
        return self._world.to_cells(point) if self._world else point

    def _about_the_visited(self) -> tuple[_Grid, dict[Place, tuple[str, str]]]:
        visited = np.reshape(list(self._visited), (-1, 2)) * _VISITED_M
        shown = visited if len(visited) else np.zeros((1, 2))
        low, high = shown.min(axis=0) - _MARGIN_M, shown.max(axis=0) + _MARGIN_M
        grid = _Grid(low, high, self._columns, self._rows)
        return grid, dict.fromkeys(map(grid.place, visited), (".", "dim"))


def _walls(world: World, grid: _Grid) -> dict[Place, tuple[str, str]]:
    walls = {}
    for column, row in np.ndindex(grid.columns, grid.rows):
        low = grid.low + grid.size * (column, row)
        (left, bottom), (right, top) = np.maximum([low, low + grid.size], 0).astype(int)
        patch = world.heights_cm[bottom:top, left:right]
        if patch.size == 0 or (patch > 0).mean() > 0.05:
            walls[column, row] = "░", ""
    return walls

"""The track and the car from above, as text for a terminal."""

import math
from collections import deque

import numpy as np
from rich.text import Text

from rc_car_rl.sim.world import Pose, World

_TRAIL = 40
_ARROWS = "→↗↑↖←↙↓↘"


class LiveMap:
    """A map in which a character stands for two squares, since it is twice as tall as wide."""

    def __init__(self, world: World, columns: int, rows: int) -> None:
        self._world = world
        self._low, high = world.track_bounds
        self._cells = max((high - self._low) / (columns, 2 * rows)) * np.array((1, 2))
        self._columns, self._rows = np.ceil((high - self._low) / self._cells - 1e-9).astype(int)
        self._walls = [[self._wall(c, r) for c in range(self._columns)] for r in range(self._rows)]
        self._trail: deque[tuple[tuple[int, int], bool]] = deque(maxlen=_TRAIL)
        self._crashes: deque[tuple[int, int]] = deque(maxlen=3)
        self._pose: Pose | None = None
        self._reversing = False

    def move(self, pose: Pose) -> None:
        if self._pose:
            x, y, yaw = self._pose
            ahead_m = (pose[0] - x) * math.cos(yaw) + (pose[1] - y) * math.sin(yaw)
            if abs(ahead_m) < 0.1:
                return
            if ahead_m < 0 and not self._reversing:  # the car only reverses after a crash
                self._crashes.append(self._place(self._pose))
            self._reversing = ahead_m < 0
            self._trail.append((self._place(self._pose), self._reversing))
        self._pose = pose

    def __rich__(self) -> Text:
        marks = {place: ("·", "yellow" if back else "green") for place, back in list(self._trail)}
        marks.update(dict.fromkeys(list(self._crashes), ("x", "bold red")))
        if pose := self._pose:
            arrow = _ARROWS[round((pose[2] - self._world.origin[2]) / math.tau * 8) % 8]
            marks[self._place(pose)] = arrow, "bold reverse"
        text = Text(no_wrap=True)
        for row in reversed(range(self._rows)):
            for column, wall in enumerate(self._walls[row]):
                text.append(*marks.get((column, row), (wall, "")))
            text.append("\n")
        return text.append_tokens(
            [("· driving  ", "green"), ("x crash  ", "bold red"), ("· backing up", "yellow")]
        )

    def _place(self, pose: Pose) -> tuple[int, int]:
        column, row = (self._world.to_cells(np.array([pose[:2]]))[0] - self._low) // self._cells
        return int(column), int(row)

    def _wall(self, column: int, row: int) -> str:
        low = self._low + self._cells * (column, row)
        (left, bottom), (right, top) = np.maximum([low, low + self._cells], 0).astype(int)
        patch = self._world.heights_cm[bottom:top, left:right]
        return "░" if patch.size == 0 or (patch > 0).mean() > 0.05 else " "

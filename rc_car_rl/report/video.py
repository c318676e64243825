"""A short video: evaluation drives of random steering and of the policy, side by side."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from rc_car_rl.driving.measures import ScoredDrive, path_length
from rc_car_rl.sim.camera import render
from rc_car_rl.sim.world import World
from rc_car_rl.toolkit.mp4 import BLUE, DARK, RED, draw_crash_border, mp4_writer, text_panel

_FRAMES, _FPS = 320, 16
_WIDTH, _VIEW_HEIGHT, _MAP_HEIGHT, _TITLE_HEIGHT = 480, 270, 290, 32
_CRASH_FRAMES = 3


def write_video(
    file: Path, world: World, sides: Mapping[str, Sequence[ScoredDrive]], step_s: float
) -> None:
    """Write a video of each side's drives in their order, from the first. Nothing is picked."""
    panels = [
        _panel(world, f"{title} (at {step_s * _FPS:g}x speed)", drives)
        for title, drives in sides.items()
    ]
    with mp4_writer(file, _FPS) as add:
        for _ in range(_FRAMES):
            add(np.hstack([next(panel) for panel in panels]))


def _panel(world: World, title: str, drives: Sequence[ScoredDrive]) -> Iterator[NDArray[Any]]:
    chart, corner, scale = _chart(world)
    metres, crashes = 0.0, 0
    for drive in cycle(drives):
        cells = world.to_cells(drive.path)
        points = np.rint((cells - corner) * (scale, -scale)).astype(int).tolist()
        for step, (x, y) in enumerate(cells * world.resolution_m):
            before = max(step - 1, 0)
            metres += path_length(drive.path[before : step + 1])
            cv2.line(chart, points[before], points[step], BLUE, 1, cv2.LINE_AA)
            yaw = drive.poses[step, 2] - world.origin[2]
            view = render(world, x, y, yaw, (_VIEW_HEIGHT, _WIDTH, 3))[..., ::-1].copy()
            crashed = drive.end == "collision" and step == len(cells) - 1
            if crashed:
                crashes += 1
                cv2.drawMarker(chart, points[step], RED, cv2.MARKER_TILTED_CROSS, 9, 2)
                draw_crash_border(view)
            text = f"{title}: {metres:.0f} m, {crashes} {'crash' if crashes == 1 else 'crashes'}"
            heading = text_panel(text, _WIDTH, _TITLE_HEIGHT, baseline=22)
            with_car = cv2.circle(chart.copy(), points[step], 4, BLUE, -1, cv2.LINE_AA)
            frame = np.vstack((heading, view, with_car))
            frame[:, [0, -1]] = DARK
            yield from [frame] * (_CRASH_FRAMES if crashed else 1)


def _chart(world: World) -> tuple[NDArray[Any], NDArray[Any], float]:
    """Return the track from above, the cell at the picture's top left, and pixels per cell."""
    low, high = world.track_bounds
    scale = float(min((_WIDTH, _MAP_HEIGHT) / (high - low)))
    corner = (low + high) / 2 + np.array((-_WIDTH, _MAP_HEIGHT)) / 2 / scale
    # Walls are thickened first, or thin ones would vanish from a large map.
    reach = max(1, round(1 / scale))
    floor = np.where(world.painted, np.uint8(205), np.uint8(240))
    shades = cv2.erode(np.where(world.heights_cm, np.uint8(70), floor), np.ones((reach, reach)))
    transform = np.array([[scale, 0, -scale * corner[0]], [0, -scale, scale * corner[1]]])
    grey = cv2.warpAffine(shades, transform, (_WIDTH, _MAP_HEIGHT), borderValue=(70,))
    return cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR), corner, scale

"""One episode as a video: each step's frame as it was recorded, and what the car then did."""

from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from rc_car_rl.bags.format import Summary
from rc_car_rl.bags.steps import open_own_bag
from rc_car_rl.car.frames import decode_frame, size_of
from rc_car_rl.core.config.observation import ObservationConfig
from rc_car_rl.core.episode import Episode
from rc_car_rl.core.observation import SPEED
from rc_car_rl.core.scan_picture import scan_picture
from rc_car_rl.toolkit.mp4 import BLUE, WHITE, draw_crash_border, mp4_writer, text_panel

_WIDTH, _MAX_HEIGHT, _SCAN_HEIGHT, _PANEL_HEIGHT = 640, 960, 480, 64


def write_episode_video(
    file: Path, bag: Path, summary: Summary, episode: Episode, first_step: int = 0
) -> int:
    """Write a video in real time, with a frame for each observation, and return how many."""
    with mp4_writer(file, 1 / summary.step_s) as add:
        for tick, rgb in enumerate(_pictures(bag, episode, first_step)):
            picture = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
            if tick == len(episode) and episode.end == "collision":
                draw_crash_border(picture)
            add(np.vstack((picture, _panel(tick, summary, episode))))
    return len(episode) + 1


def _pictures(bag: Path, episode: Episode, first_step: int) -> Iterator[NDArray[Any]]:
    """Return the frames as they were recorded, or the scans from above where there are none."""
    opened = open_own_bag(bag)
    if not opened.start.profile.sensors.camera:
        return (scan_picture(scan, _SCAN_HEIGHT, _WIDTH) for scan in episode.inputs["scan"])
    steps = islice(opened.steps(), first_step, first_step + len(episode) + 1)
    frames = (step.frame() for step in steps)
    first = next(frames)
    width, height = size_of(first)
    height = int(np.clip(round(_WIDTH * height / width / 2) * 2, 2, _MAX_HEIGHT))
    # This is not validated, since a picture to look at may be larger than one to learn from.
    view = ObservationConfig.model_construct(width=_WIDTH, height=height, colour=True)
    return (decode_frame(frame, view) for frame in chain([first], frames))


def _panel(tick: int, summary: Summary, episode: Episode) -> NDArray[Any]:
    text = f"step {tick}/{len(episode)}   {episode.states[tick, SPEED]:.2f} m/s   "
    if tick == len(episode):
        text += f"ends as {episode.end}" + ("" if episode.labelled else ", unlabelled")
    else:
        steer_rad, speed_mps = episode.applied[tick].tolist()
        text += f"next: steer {steer_rad:+.2f} rad, {speed_mps:.2f} m/s"
    panel = text_panel(text, _WIDTH, _PANEL_HEIGHT, baseline=52)
    middle = _WIDTH // 2
    if tick < len(episode):
        reach = round(steer_rad / summary.max_steer_rad * (middle - 10))
        cv2.rectangle(panel, (middle, 10), (middle - reach, 22), BLUE, -1)
    cv2.line(panel, (middle, 6), (middle, 26), WHITE, 1)
    return panel

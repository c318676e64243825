"""Writing pictures to an MP4 file."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from rc_car_rl.core.errors import RcCarError
from rc_car_rl.core.files import aside, check_room

RED, BLUE, WHITE = (40, 40, 220), (200, 120, 30), (255, 255, 255)  # BGR
DARK = 30


@contextmanager
def mp4_writer(file: Path, fps: float) -> Iterator[Callable[[NDArray[Any]], None]]:
    """Yield a function that adds a BGR frame. All frames must be of the first one's size."""
    video = cv2.VideoWriter()

    def add(frame: NDArray[Any]) -> None:
        codec, size = cv2.VideoWriter.fourcc(*"mp4v"), frame.shape[1::-1]
        if not (video.isOpened() or video.open(str(draft), codec, fps, size)):
            raise RcCarError(f"this OpenCV can't write {file}; install opencv-python-headless")
        video.write(frame)

    with aside(file) as draft:
        draft.touch()  # OpenCV wouldn't say why it can't
        check_room(file, 1)
        try:
            yield add
        finally:
            video.release()
        check_room(file, 1)  # OpenCV cuts the file short on a full disk, and raises nothing


def text_panel(text: str, width: int, height: int, baseline: int) -> NDArray[Any]:
    """Return a dark panel with a line of text, which stands ``baseline`` pixels from the top."""
    panel = np.full((height, width, 3), DARK, np.uint8)
    cv2.putText(panel, text, (10, baseline), cv2.FONT_HERSHEY_SIMPLEX, 0.6, WHITE, 1, cv2.LINE_AA)
    return panel


def draw_crash_border(picture: NDArray[Any]) -> None:
    """Draw a red border on the frame of a crash."""
    cv2.rectangle(picture, (0, 0), picture.shape[1::-1], RED, 14)

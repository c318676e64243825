"""Pictures into an MP4 file."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cv2
from numpy.typing import NDArray

from rc_car_rl.core.errors import RcCarError
from rc_car_rl.core.files import aside, check_room

RED, BLUE, WHITE = (40, 40, 220), (200, 120, 30), (255, 255, 255)  # BGR


@contextmanager
def mp4_writer(file: Path, fps: float) -> Iterator[Callable[[NDArray[Any]], None]]:
    """What it yields adds a BGR frame. All are of the first one's size."""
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


def write_text(picture: NDArray[Any], text: str, corner: tuple[int, int]) -> None:
    cv2.putText(picture, text, corner, cv2.FONT_HERSHEY_SIMPLEX, 0.6, WHITE, 1, cv2.LINE_AA)

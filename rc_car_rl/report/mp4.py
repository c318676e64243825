"""Pictures into an MP4 file."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import cv2
from numpy.typing import NDArray

from rc_car_rl.core.errors import RcCarError
from rc_car_rl.core.files import aside

RED, BLUE, WHITE = (40, 40, 220), (200, 120, 30), (255, 255, 255)  # BGR


def write_mp4(
    file: Path, frames: Iterable[NDArray[Any]], fps: float, size: tuple[int, int]
) -> None:
    """``frames`` are BGR, and ``size`` is their width and height."""
    with aside(file) as draft:
        draft.touch()  # OpenCV wouldn't say why it can't
        video = cv2.VideoWriter(str(draft), cv2.VideoWriter.fourcc(*"mp4v"), fps, size)
        if not video.isOpened():
            raise RcCarError(f"this OpenCV can't write {file}; install opencv-python-headless")
        try:
            for frame in frames:
                video.write(frame)
        finally:
            video.release()


def write_text(picture: NDArray[Any], text: str, corner: tuple[int, int]) -> None:
    cv2.putText(picture, text, corner, cv2.FONT_HERSHEY_SIMPLEX, 0.6, WHITE, 1, cv2.LINE_AA)

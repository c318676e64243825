"""Frames and scans as pictures that a browser shows."""

from typing import Any

import cv2

from rc_car_rl.car.frames import decode_frame, size_of
from rc_car_rl.core.config.observation import ObservationConfig
from rc_car_rl.core.scan_picture import scan_picture
from rc_car_rl.core.view import Values

_WIDEST, _TALLEST, _SMALLEST = 640, 480, 16
_SCAN_SIZE = 360, 640
_JPEG_START = b"\xff\xd8"


def jpeg_of(message: Any) -> bytes:
    """Return a JPEG of at most 640 by 480. Raise ValueError where the message is no picture."""
    width, height = size_of(message)
    scale = min(1, _WIDEST / max(width, 1), _TALLEST / max(height, 1))
    if scale == 1 and not hasattr(message, "step") and bytes(message.data[:2]) == _JPEG_START:
        return bytes(message.data)
    width, height = (max(round(side * scale), _SMALLEST) for side in (width, height))
    pixels = decode_frame(message, ObservationConfig(width=width, height=height, colour=True))
    return _encoded(pixels)


def jpeg_of_scan(scan: Values) -> bytes:
    return _encoded(scan_picture(scan, *_SCAN_SIZE))


def _encoded(pixels: Values) -> bytes:
    return cv2.imencode(".jpg", pixels[..., ::-1], (cv2.IMWRITE_JPEG_QUALITY, 92))[1].tobytes()

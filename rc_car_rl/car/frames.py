"""Camera messages to observation images."""

import io
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from rc_car_rl.core.config import ObservationConfig

MAX_FRAME_PIXELS = 4096 * 4096

# JPEG decodes several times faster at a fraction of its size: fraction -> (grey, colour) flags.
_REDUCED = {
    8: (cv2.IMREAD_REDUCED_GRAYSCALE_8, cv2.IMREAD_REDUCED_COLOR_8),
    4: (cv2.IMREAD_REDUCED_GRAYSCALE_4, cv2.IMREAD_REDUCED_COLOR_4),
    2: (cv2.IMREAD_REDUCED_GRAYSCALE_2, cv2.IMREAD_REDUCED_COLOR_2),
    1: (cv2.IMREAD_GRAYSCALE, cv2.IMREAD_COLOR),
}


def decode_compressed(message: Any, wanted: ObservationConfig) -> NDArray[np.uint8]:
    """A JPEG or PNG as [height, width, channels]. Raises ValueError where it is no picture."""
    try:
        with Image.open(io.BytesIO(message.data), formats=("JPEG", "PNG")) as header:
            width, height = header.size
    except (OSError, Image.DecompressionBombError):
        raise ValueError("the camera frame is not a JPEG or PNG") from None
    if width * height > MAX_FRAME_PIXELS:
        raise ValueError(f"the camera frame is {width}x{height}, over {MAX_FRAME_PIXELS} pixels")
    spare = min(width / wanted.width, height / wanted.height)
    fraction = next(n for n in _REDUCED if n <= max(spare, 1))
    pixels = cv2.imdecode(message.data, _REDUCED[fraction][wanted.colour])
    if pixels is None:
        raise ValueError("the camera frame is damaged")
    return _resize(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB) if wanted.colour else pixels, wanted)


def decode_raw(message: Any, wanted: ObservationConfig) -> NDArray[np.uint8]:
    """The simulator's mono8 or rgb8 frame as [height, width, channels]."""
    if message.encoding not in ("mono8", "rgb8"):
        raise ValueError(f"the camera encoding {message.encoding!r} is not mono8 or rgb8")
    colour = message.encoding == "rgb8"
    pixels = message.data.reshape(message.height, message.width, 3 if colour else 1)
    if colour != wanted.colour:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY if colour else cv2.COLOR_GRAY2RGB)
    return _resize(pixels, wanted)


def _resize(pixels: NDArray[Any], wanted: ObservationConfig) -> NDArray[np.uint8]:
    if pixels.shape[:2] != (wanted.height, wanted.width):
        pixels = cv2.resize(pixels, (wanted.width, wanted.height), interpolation=cv2.INTER_AREA)
    return pixels.reshape(wanted.shape)

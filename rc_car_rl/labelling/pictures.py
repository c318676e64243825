"""Image files, within a limit of size."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from rc_car_rl.core.errors import LabelError

_MAX_PICTURE_PIXELS = 8192 * 8192


def check_size(width: int, height: int, what: object) -> None:
    if not 0 < width * height <= _MAX_PICTURE_PIXELS:
        raise LabelError(f"{what} is {width}x{height}, and not 1 to {_MAX_PICTURE_PIXELS} pixels")


@contextmanager
def opened(file: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(file) as image:
            check_size(*image.size, file)
            yield image
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise LabelError(f"can't read the image {file}: {error}") from None


def png_of(pixels: NDArray[np.uint8]) -> bytes:
    Image.fromarray(pixels).save(data := io.BytesIO(), "PNG")
    return data.getvalue()

"""Reading a user's photograph."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

PHOTO_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff", ".ppm", ".pgm", ".gif")
MAX_PHOTO_PIXELS = 120_000_000


def read_photo(file: Path, least_side: int) -> Image.Image:
    """Return it upright and as RGB, or raise ValueError. A JPEG may shrink down to that side."""
    try:
        with Image.open(
            file, formats=("JPEG", "PNG", "BMP", "WEBP", "TIFF", "PPM", "GIF")
        ) as image:
            if image.width * image.height > MAX_PHOTO_PIXELS:
                raise Image.DecompressionBombError(f"it has over {MAX_PHOTO_PIXELS} pixels")
            image.draft("RGB", (least_side, least_side))
            upright = ImageOps.exif_transpose(image) or image
            if upright.mode.startswith("I"):  # 16-bit grey, which Pillow's conversion would clip
                upright = Image.fromarray((np.asarray(upright) // 257).astype(np.uint8))
            return upright.convert("RGB")
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError(str(error)) from None

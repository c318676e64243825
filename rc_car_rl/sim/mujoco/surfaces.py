"""A picture for each surface: generated from the seed, or one of the user's photographs."""

from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ImageOps

from rc_car_rl.core.errors import ConfigError
from rc_car_rl.core.pictures import PHOTO_SUFFIXES, read_photo
from rc_car_rl.sim.layout import Surface

SIZE = 256


class Finish(NamedTuple):
    rgb: tuple[int, int, int]
    tile_m: float  # the side of one picture
    mottle: float  # in grey levels
    seams: tuple[int, int] = (0, 0)  # how many cross one picture: upright, and level


FINISHES: dict[Surface, Finish] = {
    "carpet": Finish((150, 150, 152), 2.0, 3),
    "tiles": Finish((150, 146, 138), 2.0, 8, (4, 4)),
    "ceiling": Finish((235, 235, 230), 2.4, 1, (4, 4)),
    "paint": Finish((205, 203, 195), 2.4, 1.5),
    "accent": Finish((165, 178, 185), 2.4, 1.5),
    "brick": Finish((175, 135, 115), 2.4, 10, (8, 16)),
    "steel": Finish((160, 163, 168), 1.8, 2, (4, 5)),
    "cardboard": Finish((185, 150, 105), 1.0, 5, (1, 0)),
    "wood": Finish((170, 130, 90), 1.0, 8),
    "legs": Finish((85, 85, 90), 1.0, 2),
}


def pictures(seed: int, photos: str | None) -> dict[Surface, NDArray[np.uint8]]:
    """Return RGB pictures of [SIZE, SIZE, 3] that tile with no seam, the top row first."""
    rng = np.random.default_rng((seed, 18))
    if photos is None:
        return {surface: _generated(finish, rng) for surface, finish in FINISHES.items()}
    files = _photos_in(Path(photos))
    order = np.resize(rng.permutation(len(files)), len(FINISHES)).tolist()
    read = {index: _mirrored(files[index]) for index in set(order)}
    return {surface: read[index] for surface, index in zip(FINISHES, order, strict=True)}


def _generated(finish: Finish, rng: np.random.Generator) -> NDArray[np.uint8]:
    frequency = np.hypot(*np.meshgrid(*[np.fft.fftfreq(SIZE)] * 2))
    noise = np.fft.ifft2(np.fft.fft2(rng.normal(size=(SIZE, SIZE))) / (frequency + 0.03)).real
    shade: Any = finish.mottle * (noise - noise.mean()) / noise.std()
    for lines, count in zip((shade.T, shade), finish.seams, strict=True):
        lines[(np.arange(count) + 0.5).dot(SIZE / max(count, 1)).astype(int)] -= 55
    colour = finish.rgb * rng.uniform(0.85, 1.1, 1) + rng.normal(0, 5, 3)
    return np.asarray((colour + shade[..., None]).round().clip(0, 255), np.uint8)


def _photos_in(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise ConfigError(f"sim.photos: {folder} is not a folder")
    files = [
        file
        for file in sorted(folder.rglob("*"))
        if file.suffix.lower() in PHOTO_SUFFIXES
        and file.is_file()
        and not any(part.startswith(".") for part in file.relative_to(folder).parts)
    ]
    if not files:
        raise ConfigError(f"sim.photos: {folder} has no picture of {', '.join(PHOTO_SUFFIXES)}")
    return files


def _mirrored(file: Path) -> NDArray[np.uint8]:
    """Return the photograph's middle square, upright, beside its mirror images."""
    try:
        square = np.asarray(ImageOps.fit(read_photo(file, SIZE), (SIZE // 2, SIZE // 2)))
    except ValueError as error:
        raise ConfigError(f"sim.photos: can't read {file}: {error}") from None
    return np.asarray(cv2.copyMakeBorder(square, SIZE // 2, 0, 0, SIZE // 2, cv2.BORDER_REFLECT))

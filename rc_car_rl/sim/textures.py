"""Tiling textures for the floor, walls, boxes and ceiling."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

FLOOR, WALL, BOX, CEILING = range(4)
SIZE = 128
TEXEL_M = 0.03
LEVELS = 7

_LUMA = np.array([0.299, 0.587, 0.114])


@cache
def textures(colour: bool) -> NDArray[np.uint8]:
    """Return the benchmark's textures as [channels, surface, level, across, up].

    Level n is blurred for a pixel 2**n texels wide.
    The surfaces' shades overlap and their tints wander, so no threshold finds the floor.
    """
    rng = np.random.default_rng(0)
    u, v = np.mgrid[:SIZE, :SIZE]
    patterns = {
        FLOOR: 105 + 14 * ((u // 16 + v // 16) % 2 * 2 - 1),
        WALL: 145 - 35 * ((v % 8 == 0) | ((u + v // 8 * 8) % 16 == 0)),
        BOX: 130 + 22 * ((u + v) // 4 % 2 * 2 - 1),
        CEILING: 150 - 30 * ((u % 32 == 0) | (v % 32 == 0)),
    }
    pictures = []
    for pattern in patterns.values():
        shade = pattern + 16 * _noise(rng, 9) + 9 * _noise(rng, 1.2)
        pictures.append(np.stack([shade + 3 * _noise(rng, 14) for _ in range(3)], axis=-1))
    return texels_of(pictures, colour)


def texels_of(pictures: list[NDArray[Any]], colour: bool) -> NDArray[np.uint8]:
    """Return RGB pictures of the four surfaces, shaped as ``textures`` are."""
    surfaces = []
    for rgb in pictures:
        pixels = rgb if colour else (rgb @ _LUMA)[..., None]
        surfaces.append([_blur(pixels, 0.35 * (2**level - 1)) for level in range(LEVELS)])
    return np.ascontiguousarray(np.moveaxis(np.rint(surfaces).clip(0, 255), -1, 0), np.uint8)


def _noise(rng: np.random.Generator, size_texels: float) -> NDArray[Any]:
    noise = _blur(rng.normal(size=(SIZE, SIZE, 1)), size_texels)[..., 0]
    return np.asarray((noise - noise.mean()) / noise.std())


def _blur(pixels: NDArray[Any], sigma: float) -> NDArray[Any]:
    """Return the pixels under a Gaussian blur that wraps round the edges."""
    gain = np.exp(-2 * (np.pi * sigma * np.fft.fftfreq(SIZE)) ** 2)
    spectrum = np.fft.fft2(pixels, axes=(0, 1)) * np.outer(gain, gain)[..., None]
    return np.asarray(np.fft.ifft2(spectrum, axes=(0, 1)).real)

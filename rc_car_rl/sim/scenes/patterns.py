"""Random pictures that tile: the patterns of surfaces, and marks on floors."""

from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from rc_car_rl.core.view import Values

PATTERN_SIZE, PAINT_SIZE = 128, 512


class Patterns(NamedTuple):
    """Each row is a ``pyramid``."""

    surfaces: Values  # about 128, by which a material's colour is lighter or darker
    marks: Values  # how much of the floor each of two paints and a rug cover


def random_patterns(count: int, rng: Generator) -> Patterns:
    surfaces = [pyramid(_surface(rng)) for _ in range(count)]
    return Patterns(np.array(surfaces), np.array([pyramid(_marks(rng)) for _ in range(count // 4)]))


def pyramid(picture: Values) -> Values:
    """Return a square picture of three channels and then each half of its size, all in a row."""
    levels = [picture]
    while len(levels[-1]) > 1:
        levels.append(cv2.resize(levels[-1], None, None, 0.5, 0.5, cv2.INTER_AREA))
    return np.concatenate([level.ravel() for level in levels])


def finest(patterns: Values) -> Values:
    """Return the whole pictures in the pyramids [..., values] of surfaces."""
    shape = PATTERN_SIZE, PATTERN_SIZE, 3
    return patterns[..., : np.prod(shape)].reshape(*patterns.shape[:-1], *shape)


def noise(size: int, slope: float, rng: Generator, stretch: float = 1.0) -> Values:
    """Return noise whose deviation is 1. It is white at a slope of 0, and cloudy at 2."""
    down, across = _frequencies(size)
    gains = (np.hypot(down, stretch * across) + 1 / size) ** -slope
    values = np.fft.irfft2(np.fft.rfft2(rng.standard_normal((size, size), np.float32)) * gains)
    return np.asarray((values - values.mean()) / values.std(), np.float32)


@cache
def _frequencies(size: int) -> tuple[Values, Values]:
    return np.fft.fftfreq(size).astype("f4")[:, None], np.fft.rfftfreq(size).astype("f4")


def _surface(rng: Generator) -> Values:
    """Return carpet, grain, tiles, planks, checks, stripes or a poster."""
    kind = rng.random()
    stretch = np.exp(rng.uniform(1, 3.5)) if rng.random() < 0.35 else 1.0
    shade = noise(PATTERN_SIZE, rng.uniform(0, 1.6), rng, stretch)
    if kind < 0.4:
        values = 0.6 * shade[..., None]
    elif kind < 0.82:
        values = (rng.uniform(0, 0.5) * shade + _tiles(rng))[..., None]
    else:
        values = rng.uniform(0, 0.3) * shade[..., None] + _poster(rng)
    tinted = values * rng.normal(1, 0.12, 3)
    return np.asarray((128 + 40 * (tinted - tinted.mean((0, 1)))).clip(0, 255), np.uint8)


def _tiles(rng: Generator) -> Values:
    rows = rng.choice((1, 2, 4, 8, 16))
    columns = rows if rng.random() < 0.5 else rng.choice((1, 2, 4))
    down, across = np.mgrid[:PATTERN_SIZE, :PATTERN_SIZE]
    row, in_row = np.divmod(down, PATTERN_SIZE // rows)
    shifts = rng.integers(PATTERN_SIZE, size=rows) * (rng.random() < 0.4)
    column, in_column = np.divmod((across + shifts[row]) % PATTERN_SIZE, PATTERN_SIZE // columns)
    shades = rng.normal(0, rng.uniform(0, 0.8), (rows, columns))[row, column]
    if rng.random() < 0.2:
        return np.asarray(0.3 * shades + 4.0 * ((row + column) % 2))
    seam = rng.integers(1, 3)
    is_seam = (in_row < seam) | ((in_column < seam) & (rng.random() < 0.75))
    return np.asarray(shades + is_seam * rng.normal(-1.2, 1.5))


def _poster(rng: Generator) -> Values:
    picture = np.zeros((PATTERN_SIZE, PATTERN_SIZE, 3), np.float32)
    tint = rng.uniform(0, 1.2)
    for _ in range(rng.integers(3, 70)):
        x, y = rng.integers(PATTERN_SIZE, size=2).tolist()
        wide, high = np.exp(rng.uniform(0.5, 3.8, 2)).astype(int).tolist()
        colour = (rng.normal(0, 1.4) + rng.normal(0, tint, 3)).tolist()
        if rng.random() < 0.5:
            cv2.rectangle(picture, (x, y), (x + wide, y + high), colour, cv2.FILLED)
        else:
            axes, angle = (wide // 2 + 1, high // 2 + 1), rng.uniform(0, 180)
            cv2.ellipse(picture, (x, y), axes, angle, 0, 360, colour, cv2.FILLED)
    return picture


def _marks(rng: Generator) -> Values:
    """Return tape and lanes in the first two channels, and rugs and painted areas in the third.

    The first line runs across the middle.
    """
    layers = np.zeros((3, PAINT_SIZE, PAINT_SIZE), np.uint8)
    for line in range(rng.integers(1, 9)):
        bend_rad, half = rng.normal(0, 0.07) * (rng.random() < 0.6), rng.integers(10, 45)
        angles_rad = line * rng.uniform(0, 7) + bend_rad * np.arange(-half, half)
        ahead = np.column_stack((np.cos(angles_rad), np.sin(angles_rad)))
        through = rng.uniform(0, PAINT_SIZE, 2) if line else PAINT_SIZE / 2
        middle = through + 7 * (ahead.cumsum(0) - ahead[:half].sum(0))
        half_px, thick_px = int(rng.integers(15, 50)), int(rng.integers(1, 6))
        is_lane = rng.random() < 0.5
        if is_lane and rng.random() < 0.3:
            cv2.polylines(layers[2], [middle.astype(np.int32)], False, (255,), 2 * half_px)
        for side in (-1, 1) if is_lane else (0,):
            edge = (middle + side * half_px * ahead[:, ::-1] * (1, -1)).astype(np.int32)
            cv2.polylines(layers[0], [edge], False, (255,), thick_px, cv2.LINE_AA)
        if is_lane and rng.random() < 0.7:
            dashes = [middle[at : at + 2].astype(np.int32) for at in range(0, len(middle) - 1, 3)]
            cv2.polylines(layers[1], dashes, False, (255,), max(thick_px - 1, 1), cv2.LINE_AA)
    for _ in range(rng.poisson(2)):
        rug = rng.uniform(0, PAINT_SIZE, 2).tolist(), rng.uniform(40, 260, 2).tolist(), 0.0
        cv2.fillConvexPoly(layers[2], cv2.boxPoints(rug).astype(np.int32), (255,))
    for x, y in rng.integers(PAINT_SIZE, size=(rng.integers(30), 2)).tolist():  # litter and stains
        cv2.circle(layers[1], (x, y), int(rng.integers(1, 4)), (rng.uniform(80, 255),), cv2.FILLED)
    return np.dstack(list(layers))

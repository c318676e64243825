"""Random cameras: where each pixel looks, and what a cheap sensor makes of the light."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from rc_car_rl.core.view import Values, View

Size = tuple[int, int]  # rows and columns

LOWEST_M, HIGHEST_M = 0.07, 0.24
_ASPECTS = 3 / 4, 1, 1, *[4 / 3] * 5, *[16 / 9] * 3, 2


class Rays(NamedTuple):
    """The level angle to the left, and the rise for each metre, of each pixel's ray."""

    bearings_rad: Values
    rises: Values


def random_view(rng: Generator, lens: View | None = None) -> View:
    """Return a camera on a small car, whose horizon is from just above the frame to its middle."""
    if not lens:
        view_deg = rng.uniform(50, 150)
        bend = rng.uniform(0, min(1.0, (160 - view_deg) / 60))
        lens = View.of_width(view_deg, bend, aspect=float(rng.choice(_ASPECTS)))
    horizon = rng.normal(0, 0.04) if rng.random() < 0.3 else rng.uniform(-0.55, 0.08)
    tilted = lens.with_horizon(horizon)
    height_m = math.exp(rng.uniform(math.log(LOWEST_M), math.log(HIGHEST_M)))
    return tilted._replace(tilt_rad=min(tilted.tilt_rad, rng.uniform(0.5, 0.75)), height_m=height_m)


def rays_of(view: View, roll_rad: float, size: Size) -> Rays:
    down, right = ((np.arange(count, dtype="f4") + 0.5) / count - 0.5 for count in size)
    down, cos, sin = down[:, None] / view.aspect, math.cos(roll_rad), math.sin(roll_rad)
    places = np.dstack((cos * right - sin * down, (sin * right + cos * down) * view.aspect))
    ahead, left, up = np.moveaxis(view.directions(places), -1, 0)
    return Rays(np.arctan2(left, ahead), up / np.sqrt(ahead * ahead + left * left + 1e-3))


def smeared(light: Values, rng: Generator) -> Values:
    """Return the light as a soft lens gives it, on a car that may be turning."""
    per_width = light.shape[1] / 128
    soft_px = per_width * rng.exponential(0.4) + 0.1
    smear_px = per_width * rng.exponential(1.2) * (rng.random() < 0.4)
    return np.asarray(cv2.GaussianBlur(light, (0, 0), soft_px + smear_px, sigmaY=soft_px))


def with_own_nose(light: Values, rng: Generator) -> Values:
    """Return the light with a piece of the car itself along the bottom."""
    rows, columns = light.shape[:2]
    for _ in range(rng.integers(1, 4)):
        middle = int(columns * rng.normal(0.5, 0.15)), rows
        axes = int(columns * rng.uniform(0.05, 0.5)), int(rows * rng.uniform(0.03, 0.15))
        colour = light.mean() * np.exp(rng.normal(-1, 1) + rng.normal(0, 0.4, 3))
        cv2.ellipse(light, middle, axes, 0, 0, 360, colour.tolist(), cv2.FILLED)
    return light


def developed(light: Values, rng: Generator) -> Values:
    """Return [n, rows, columns, 3] light as RGB bytes, each by a sensor with faults of its own."""
    n, rows, columns, _ = light.shape

    def each(spread: float, mean: float = 0.0, share: float = 1.0, channels: int = 1) -> Values:
        values = rng.normal(mean, spread, (n, channels, 1, 1))
        return np.asarray(values * (rng.random((n, 1, 1, 1)) < share), np.float32)

    down, right = (np.linspace(-1, 1, count, dtype="f4") for count in (rows, columns))
    outward = (down[:, None] ** 2 + right**2) / 2
    # A lens darkens its corners, and one that doesn't suit the sensor colours them too.
    corners = each(0.5, -0.5, 0.6) + each(0.45, share=0.3, channels=3)
    planes = np.ascontiguousarray(light.transpose(0, 3, 1, 2), np.float32)
    planes *= np.exp(corners * outward + each(0.12, channels=3) + each(0.35, share=0.3, channels=3))
    planes *= np.exp(each(0.55, -1.6) + each(0.6, -1.2, 0.15)) / planes.mean(
        (1, 2, 3), keepdims=True
    )
    planes += np.exp(each(1.2, -5.5) + each(0.3, channels=3))  # stray light
    planes = np.exp(np.log(planes.clip(1e-5, 1)) * np.exp(each(0.2, -0.7)))
    grey = planes.mean(1, keepdims=True)
    has_colour = rng.random((n, 1, 1, 1)) > 0.08
    planes = grey + (planes - grey) * (np.exp(each(0.3)) * has_colour)
    planes += np.exp(each(0.8, -5.5)) * rng.standard_normal((n, 1, rows, columns), np.float32)
    return np.asarray((planes * 255 + 0.5).clip(0, 255), np.uint8).transpose(0, 2, 3, 1)

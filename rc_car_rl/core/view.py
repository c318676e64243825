"""How a camera sits on the car, and where each direction lands in its frame."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Values = NDArray[Any]

# A range along the floor falls into one of these bins, or into one more for all that is further.
RANGE_BINS, NEAREST_M, FURTHEST_M = 28, 0.17, 6.0
_EDGES_M = np.geomspace(NEAREST_M, FURTHEST_M, RANGE_BINS + 1)
RANGES_M = np.sqrt(_EDGES_M[1:] * _EDGES_M[:-1])
FAR_EDGES_M = _EDGES_M[1:]
# Marks say, for so many rows and columns of a frame, how surely each is not free floor.
MARKS_SIZE = 72, 64
_MOST_COLUMNS = 128
_WIDEST_RAD = 1.35  # to either side; little of use lies beyond, and lenses are at their worst there


def working_size(height: int, width: int) -> tuple[int, int]:
    """Return the (height, width) at which ranges are found in frames of that size."""
    columns = min(width, _MOST_COLUMNS)
    return max(16, round(height * columns / width)), columns


def bin_of(ranges_m: Values) -> Values:
    """Return each range's place among the bins, which is a whole number at a bin's near edge."""
    spans = np.log(np.maximum(ranges_m, 1e-3) / NEAREST_M) / math.log(FURTHEST_M / NEAREST_M)
    return np.asarray(RANGE_BINS * spans, np.float32)


class Lens(NamedTuple):
    """The part of a ``View`` that a camera's calibration gives."""

    focal: float
    bend: float
    aspect: float
    centre_right: float
    centre_down: float


class View(NamedTuple):
    """A place in the frame is (right, down) from its middle, in widths and in heights.

    A ray at the angle ``a`` from the lens's axis lands ``focal * a / (1 - bend * a**2 / 3)`` widths
    from the lens's centre. A direction is (ahead, left, up), level with the floor.
    """

    focal: float
    bend: float = 1.0  # 1 is a pinhole, and 0 an equidistant fisheye
    aspect: float = 16 / 9  # the frame's width over its height, before it was scaled
    centre_right: float = 0.0
    centre_down: float = 0.0
    tilt_rad: float = 0.0  # downward
    pan_rad: float = 0.0  # to the left
    height_m: float = 0.15
    ahead_m: float = 0.2  # of the rear axle
    delay_s: float = 0.0  # from a frame's capture until the readings that it comes with
    right_sign: float = 1.0  # -1 where left and right are swapped
    down_sign: float = 1.0  # -1 where up and down are swapped

    @classmethod
    def of_width(cls, view_deg: float, bend: float = 1.0, **others: float) -> "View":
        """Return a view that is so wide from the frame's left edge to its right."""
        half_rad = math.radians(view_deg) / 2
        return cls(0.5 * (1 - bend * half_rad**2 / 3) / half_rad, bend, **others)

    @property
    def half_view_rad(self) -> float:
        return float(self._angles_rad(np.array(0.5 / self.focal)))

    @property
    def used_rad(self) -> float:
        """Return how far to either side ranges are found."""
        return min(self.half_view_rad, _WIDEST_RAD)

    @property
    def horizon(self) -> float:
        """Return how far below the upright frame's middle the level direction ahead lands."""
        return self.down_sign * float(self.places(np.array((1.0, 0.0, 0.0)))[1])

    def with_horizon(self, horizon: float) -> "View":
        """Return this view, tilted to have that ``horizon``."""
        up = (self.centre_down - horizon) / self.focal / self.aspect
        return self._replace(tilt_rad=float(self._angles_rad(np.array(up))))

    def places(self, directions: Values) -> Values:
        """Return where [..., 3] directions land. One that the lens can't take is far outside."""
        axis, left, up = np.moveaxis(directions @ self._axes().T.astype(directions.dtype), -1, 0)
        off_axis = np.sqrt(left * left + up * up) + 1e-9
        angles_rad = np.arctan2(off_axis, axis)
        spread = np.maximum(1 - self.bend * angles_rad**2 / 3, 0.05)
        scale = self.focal * angles_rad / spread / off_axis
        right = self.centre_right - scale * left
        down = self.centre_down - scale * up * self.aspect
        return np.stack((self.right_sign * right, self.down_sign * down), -1)

    def directions(self, places: Values) -> Values:
        """Return the unit direction that lands at each of [..., 2] places."""
        left = (self.centre_right - self.right_sign * places[..., 0]) / self.focal
        up = (self.centre_down - self.down_sign * places[..., 1]) / self.focal / self.aspect
        radii = np.hypot(left, up) + 1e-9
        angles_rad = self._angles_rad(radii)
        scale = np.sin(angles_rad) / radii
        along_axes = np.stack((np.cos(angles_rad), scale * left, scale * up), -1)
        return np.asarray(along_axes @ self._axes().astype(along_axes.dtype))

    def bearings_rad(self, columns: int) -> Values:
        """Return the middles of so many equal slices of the view, from left to right."""
        return np.asarray(self.used_rad * (1 - (2 * np.arange(columns) + 1) / columns))

    def strip(self, columns: int, drops: Values) -> Values:
        """Return the places [drops, columns, 2] of a panorama in which upright things stay upright.

        A row's ray falls by its drop for each metre along the floor.
        """
        bearings_rad, up = np.meshgrid(self.bearings_rad(columns), -drops)
        return self.places(np.stack((np.cos(bearings_rad), np.sin(bearings_rad), up), -1))

    def _angles_rad(self, radii: Values) -> Values:
        root = np.sqrt(np.maximum(1 + 4 * self.bend * radii**2 / 3, 0.05))
        return np.asarray(2 * radii / (1 + root))

    def _axes(self) -> Values:
        """Return the lens's axis, its left and its up, as rows."""
        cos, sin = math.cos(self.tilt_rad), math.sin(self.tilt_rad)
        tilted = np.array(((cos, 0, -sin), (0, 1, 0), (sin, 0, cos)))
        cos, sin = math.cos(self.pan_rad), math.sin(self.pan_rad)
        return np.asarray(tilted @ np.array(((cos, sin, 0), (-sin, cos, 0), (0, 0, 1))))

"""How a body of the car's size would fare on the remembered floor."""

import math
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.odometry import arcs, composed, seen_from
from rc_car_rl.core.view import Values
from rc_car_rl.policy.hazard_map import BLOCKED, CELL_M, FREE, HazardMap

BLOCKED_FROM, _WARY_FROM = 0.35, 0.2
_FREE_FROM = 0.4
# A touch goes from impossible to certain over this much of the gap, from the margin inward.
_DOUBT_M = 0.05
_CLOSE_M = 0.2
_SQUEEZED_SHARE = 0.6
_ROUNDED_CORNER_M = 0.02
_TAIL_M = 0.03  # Some cars turn about their middle, so a disc is always behind the turning point.
_TRAIL_SLACK_M = 0.05  # since a trail is no wider than the car, and its cells are coarse
_LOOK_M = np.arange(1, 21) * 0.05
_SIDEWAYS_RAD = np.linspace(0.4, 2.0, 9)


class Care(Enum):
    USUAL = auto()
    WARY = auto()  # It heeds fainter things, such as a table's leg that is no longer in view.
    SQUEEZING = auto()  # It keeps less margin.


class Passage(NamedTuple):
    """Each is [paths, poses], from 0 to 1."""

    touch: Values  # the chance of one, at that pose
    closeness: Values
    unknown: Values  # how little has been seen of the floor under the nose


class Ground:
    """The body is three discs. Poses are the rear axle's, as seen from where the car is now.

    A disc that is inside the margin already may stay so, as long as it gets no nearer.
    """

    def __init__(self, hazards: HazardMap, config: Config, care: Care = Care.USUAL) -> None:
        self.hazards = hazards
        car = config.car
        self._radius_m = car.width_m / 2 + _ROUNDED_CORNER_M
        apart_m = max(car.length_m - car.width_m, 0) / 2 + _ROUNDED_CORNER_M / 2
        front_m, rear_m = hazards.centre_m + apart_m, min(hazards.centre_m - apart_m, -_TAIL_M)
        self._discs_m = np.array((front_m, (front_m + rear_m) / 2, rear_m), np.float32)
        self._middle = hazards.cells_of(hazards.pose[:2]).tolist()
        self._turn = math.cos(hazards.pose[2]) / CELL_M, math.sin(hazards.pose[2]) / CELL_M
        blocked_from = _WARY_FROM if care is Care.WARY else BLOCKED_FROM
        margin_m = config.planner.margin_m * (_SQUEEZED_SHARE if care is Care.SQUEEZING else 1)
        is_open = (hazards.layers[BLOCKED] < blocked_from).view(np.uint8)
        for x, y in np.rint(hazards.cells_of(hazards.crashes)).astype(int).tolist():
            cv2.circle(is_open, (x, y), 0, (0,))
        self._gaps_m = self._gaps_within(is_open)
        now_m = self._under_the_discs(self._gaps_m, np.zeros((1, 1, 3)))
        self._margins_m = np.minimum(now_m, margin_m + _DOUBT_M / 2)

    def passage(self, poses: Values) -> Passage:
        cells = self._cells(poses)
        gaps_m = self._read(self._gaps_m, cells)
        touch = ((self._margins_m - gaps_m).max(0) / _DOUBT_M).clip(0, 1)
        closeness = np.exp(-np.maximum(gaps_m.min(0), 0) / _CLOSE_M)
        known = self._read(self._known, cells[:, :1])[0]
        return Passage(touch, closeness, (1 - known / _FREE_FROM).clip(0, 1))

    def gaps_m(self, poses: Values) -> Values:
        """Return the gap between the body and the nearest thing, at [paths, poses, 3]."""
        return np.asarray(self._under_the_discs(self._gaps_m, poses).min(0))

    def along(self, poses: Values) -> Passage:
        """Return the worst of each step of [paths, steps, 3], between its ends as well."""
        between = poses / 2
        between[:, 1:] += poses[:, :-1] / 2
        both = self.passage(np.concatenate((between, poses), 1))
        steps = poses.shape[1]
        return Passage(*(np.maximum(values[:, :steps], values[:, steps:]) for values in both))

    def circling(self, paths_m: Values, crashed: Values) -> Values:
        """Return how little each of [paths, steps, 2] leads away from where the car came from.

        It is 0 for a path that leads straight away, and 1 for one that ends no further off. A
        path ends where it has ``crashed``.
        """
        hazards = self.hazards
        came_from = seen_from(hazards.pose, np.array((*hazards.came_from, 0))).tolist()
        x, y = places_m = np.zeros((2, paths_m.shape[1] + 1, len(paths_m)), paths_m.dtype)
        places_m[:, 1:] = paths_m.T
        away_m = np.sqrt((x - came_from[0]) ** 2 + (y - came_from[1]) ** 2)
        gains_m = ((away_m[1:] - away_m[:-1]) * (1 - crashed.T)).sum(0)
        lengths_m = np.sqrt((x[1:] - x[:-1]) ** 2 + (y[1:] - y[:-1]) ** 2).sum(0)
        return np.asarray(1 - gains_m / (lengths_m + 1e-6))

    def rooms_m(self, steers_rad: Values, way: int) -> Values:
        """Return how far the car can go at each angle, up to a metre. ``way`` is -1 in reverse.

        The camera looks forward, so in reverse the floor must be known to be free.
        """
        poses = arcs(self.hazards.steering.curvature(steers_rad)[:, None], way * _LOOK_M)
        is_barred = self.passage(poses).touch > 0.5
        if way < 0:
            is_barred |= self._under_the_discs(self._known_gaps_m, poses)[-1] < -_TRAIL_SLACK_M
        clear_m = _LOOK_M[is_barred.argmax(1)] - _LOOK_M[0]
        return np.asarray(np.where(is_barred.any(1), clear_m, _LOOK_M[-1]))

    def roomier_side(self) -> int:
        """Return 1 where a turn to the left would find more open floor, and otherwise -1."""
        bearings_rad = np.concatenate((_SIDEWAYS_RAD, -_SIDEWAYS_RAD))[:, None]
        ranges_m = 3 * _LOOK_M
        rays = np.cos(bearings_rad) * ranges_m, np.sin(bearings_rad) * ranges_m
        passage = self.passage(np.stack((*rays, bearings_rad + 0 * ranges_m), -1))
        is_open = np.maximum.accumulate(passage.touch[:, 3:], 1) < 0.5
        left, right = (is_open * (1 - passage.unknown[:, 3:] / 2)).reshape(2, -1).sum(1)
        return 1 if left >= right else -1

    def nose_m(self, ahead_m: float) -> Values:
        """Return the place that far in front of the bumper, as the map has it."""
        offset = np.array((self._discs_m[0] + self._radius_m + ahead_m, 0, 0))
        return composed(self.hazards.pose, offset)[:2]

    def strongest_near(self, place_m: Values, layer: int, within_m: float) -> float:
        """Return the most that a layer of the map has near that place."""
        cells = round(within_m / CELL_M)
        x, y = np.rint(self.hazards.cells_of(place_m)).astype(int) - cells
        near = self.hazards.layers[
            layer, max(y, 0) : y + 2 * cells + 1, max(x, 0) : x + 2 * cells + 1
        ]
        return float(near.max())

    @cached_property
    def _known(self) -> Values:
        return np.asarray(self.hazards.layers[BLOCKED] + self.hazards.layers[FREE])

    @cached_property
    def _known_gaps_m(self) -> Values:
        return self._gaps_within((self.hazards.layers[FREE] > _FREE_FROM).astype(np.uint8))

    def _gaps_within(self, is_open: Values) -> Values:
        """Return the gap between a disc at each cell and the nearest cell that is not open."""
        cells: Values = cv2.distanceTransform(is_open, cv2.DIST_L2, cv2.DIST_MASK_5)
        cv2.threshold(cells, 1000, 0, cv2.THRESH_TRUNC, cells)
        cells *= CELL_M
        cells -= CELL_M / 2 + self._radius_m
        return cells

    def _under_the_discs(self, layer: Values, poses: Values) -> Values:
        return self._read(layer, self._cells(poses))

    def _cells(self, poses: Values) -> Values:
        """Return [(x, y), discs, paths, poses]."""
        cos, sin = self._turn
        x, y, yaw = np.ascontiguousarray(poses.transpose(2, 0, 1), np.float32)
        yaw = yaw + float(self.hazards.pose[2] % math.tau)
        discs = self._discs_m[:, None, None] / CELL_M
        cells = np.empty((2, len(discs), *x.shape), np.float32)
        np.add(self._middle[0] + cos * x - sin * y, discs * np.cos(yaw), out=cells[0])
        np.add(self._middle[1] + sin * x + cos * y, discs * np.sin(yaw), out=cells[1])
        return cells

    @staticmethod
    def _read(layer: Values, cells: Values) -> Values:
        x, y = cells.reshape(2, -1, cells.shape[-1])
        read = cv2.remap(layer, x, y, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
        return np.asarray(read).reshape(cells.shape[1:])

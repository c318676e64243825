"""What the car remembers of the floor round it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

import cv2
import numpy as np

from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.observation import HEADING
from rc_car_rl.core.odometry import (
    Steering,
    arcs,
    camera_poses,
    composed,
    moves_of,
    poses_of,
    seen_from,
)
from rc_car_rl.core.view import FURTHEST_M, RANGE_BINS, RANGES_M, Values, View, bin_of
from rc_car_rl.policy.scan_evidence import add_scan

CELL_M, CELLS = 0.05, 200
BLOCKED, FREE, MOVED = range(3)

_RECENT_STATES = 64  # enough for the latest camera at the shortest step
# A frame counts for this much at these ranges, against all that was seen before.
_GAINS = np.interp(RANGES_M, (1.0, 4.0), (0.7, 0.3)).astype(np.float32)
_USUAL_STEP_M = 0.3  # A faster car gets fewer frames of each thing, so each counts for more.
_THICK_BINS = 2
# Things move, so what was seen fades with time too. Free floor is trusted for least long.
# A thing that has moved stays one until a frame shows the floor there again.
_FADES_IN_S = np.array((60.0, 45.0, np.inf), np.float32)
# Something has moved if it stands this deep in floor that was surely free. Ranges waver by less.
_SURELY_FREE, _DEEP_CELLS = 0.9, 9
_CRASH_PAST_THE_BUMPER_M = 0.03
_MOST_PLACES = 32
_ACROSS_THE_VIEW = np.linspace(-1, 1, 9)
_CORNERS = np.array([(1, 1, 0), (1, -1, 0), (-1, -1, 0), (-1, 1, 0)]) / 2
_TRAILS_BY_M = 5.0


def _no_places() -> Values:
    return np.zeros((0, 2))


@dataclass(frozen=True, eq=False)
class HazardMap:
    """A square of cells that keeps the car in its middle, and doesn't turn with it.

    Poses and places are in metres from where the rear axle was when the map began. Each method
    returns a new map.
    """

    states: Values  # [n, STATE_KEYS]: the latest, oldest first
    steering: Steering
    pose: Values = field(default_factory=lambda: np.zeros(3))
    moved_m: float = 0.0  # in the last step
    # [(BLOCKED, FREE, MOVED), y, x], each from 0 to 1. What is neither blocked nor free is unknown.
    layers: Values = field(default_factory=lambda: np.zeros((3, CELLS, CELLS), np.float32))
    crashes: Values = field(default_factory=_no_places)  # which no frame can take away
    checks: Values = field(default_factory=_no_places)  # where it crawled at a doubtful thing
    came_from: Values = field(default_factory=lambda: np.zeros(2))  # it trails the car

    @property
    def centre_m(self) -> float:
        return self.steering.centre_m

    def cells_of(self, places_m: Values) -> Values:
        """Return the (x, y) in cells of places [..., 2], with fractions."""
        return np.asarray(places_m / CELL_M - _first_cell(self.pose), np.float32)

    def driven_to(self, state: Values, config: Config) -> "HazardMap":
        """Return the map one step later, when the car is in that state."""
        states = np.concatenate((self.states[1 - _RECENT_STATES :], state[None]))
        moves = moves_of(states[-2:], self.steering, config.step_s)
        offset = poses_of(moves, self.steering, config.step_s)[-1]
        return self._carried(states, offset, float(moves.metres[0]), config)

    def reset_to(self, state: Values, metres: float, config: Config) -> "HazardMap":
        """Return the map after a reset that moved the car so far, and left it in that state."""
        turn_rad = math.remainder(state[HEADING] - self.states[-1, HEADING], math.tau)
        curvature = turn_rad / metres if metres else 0.0
        offset = arcs(np.array(curvature), np.array(metres))
        offset[2] = turn_rad
        return self._carried(state[None], offset, metres, config)

    def crashed(self, state: Values, way: int, config: Config) -> "HazardMap":
        """Return the map after a step that ended in a crash. ``way`` is -1 for one in reverse."""
        now = self.driven_to(state, config)
        bumper_m = self.centre_m + way * (config.car.length_m / 2 + _CRASH_PAST_THE_BUMPER_M)
        lefts_m = np.array((-1, 0, 1)) * config.car.width_m / 3
        places = composed(now.pose, np.array([(bumper_m, left_m, 0) for left_m in lefts_m]))
        return replace(now, crashes=np.vstack((self.crashes, places[:, :2]))[-3 * _MOST_PLACES :])

    def checked(self, place_m: Values) -> "HazardMap":
        return replace(self, checks=np.vstack((self.checks, place_m))[-_MOST_PLACES:])

    def having_scanned(self, scan: Values) -> "HazardMap":
        """Add the newest scan, as it is observed."""
        layers = self.layers.copy()
        origin = self.cells_of(composed(self.pose, np.array((self.centre_m, 0, 0)))[:2])
        add_scan(layers[BLOCKED], layers[FREE], scan, origin, self.pose[2], CELL_M)
        return replace(self, layers=layers)

    def having_seen(
        self, ranges: Values, view: View, step_s: float, *, only_adds: bool = False
    ) -> "HazardMap":
        """Add the newest frame's [columns, RANGE_BINS + 1] chances of the nearest thing's range.

        Beside a lidar it ``only_adds`` things, since a camera misses many that a lidar sees.
        """
        steering = self.steering
        moves = moves_of(self.states[-3 - int(view.delay_s / step_s) :], steering, step_s)
        now, then = poses_of(moves, steering, step_s), camera_poses(moves, view, steering, step_s)
        camera = composed(self.pose, seen_from(now[-1], then[-1]))
        rows, columns = self._span_of_view(camera, view)
        evidence = _evidence(ranges, view, self.moved_m)
        surface, clear = self._on_the_cells(evidence, camera, view, rows, columns)
        layers = self.layers.copy()
        blocked, free, moved = layers[:, rows, columns]
        deep_kernel = np.ones((_DEEP_CELLS, _DEEP_CELLS), np.uint8)
        was_free = cv2.erode((free > _SURELY_FREE).view(np.uint8), deep_kernel)
        np.maximum(moved * (free < _SURELY_FREE), was_free * surface, out=moved)
        both = surface + clear
        blocked += surface - blocked * (surface if only_adds else both)
        free += clear - free * both
        return replace(self, layers=layers)

    def _span_of_view(self, camera: Values, view: View) -> tuple[slice, slice]:
        """Return the rows and the columns of cells that the camera may see."""
        eye = self.cells_of(camera[:2]).tolist()
        angles_rad = camera[2] + view.used_rad * _ACROSS_THE_VIEW
        spans = []
        for axis, along in ((1, np.sin), (0, np.cos)):
            rim = (FURTHEST_M / CELL_M * along(angles_rad)).tolist()
            first, last = eye[axis] + min(*rim, 0), eye[axis] + max(*rim, 0) + 2
            spans.append(slice(int(min(max(first, 0), CELLS - 2)), int(min(max(last, 2), CELLS))))
        return spans[0], spans[1]

    def _on_the_cells(
        self, evidence: Values, camera: Values, view: View, rows: slice, columns: slice
    ) -> Sequence[Values]:
        """Read [2, bins, columns] as the camera saw it at each of those cells."""
        x_m, y_m = (np.arange(CELLS, dtype="f4") - self.cells_of(camera[:2])[:, None]) * CELL_M
        x_m, y_m = x_m[columns], y_m[rows, None]
        cos, sin = math.cos(camera[2]), math.sin(camera[2])
        # These point backwards, so that the angles wrap round behind the camera.
        range_m, angle_rad = cv2.cartToPolar(-cos * x_m - sin * y_m, sin * x_m - cos * y_m)
        per_rad = evidence.shape[2] / 2 / view.used_rad
        across = (math.pi + view.used_rad - angle_rad) * per_rad - 0.5
        bins = bin_of(range_m) - 0.5
        return [cv2.remap(kind, across, bins, cv2.INTER_LINEAR) for kind in evidence]

    def _carried(
        self, states: Values, offset: Values, metres: float, config: Config
    ) -> "HazardMap":
        """Move the car by ``offset``. Odometry drifts, so the map fades with the metres driven."""
        pose, memory_m = composed(self.pose, offset), config.planner.memory_m
        kept = math.exp(-abs(metres) / memory_m) if memory_m else 0.0
        fades = np.array((kept, kept, 1), np.float32) * np.exp(-config.step_s / _FADES_IN_S)
        layers = np.zeros(self.layers.shape, np.float32)
        x, y = (_first_cell(pose) - _first_cell(self.pose)).clip(-CELLS, CELLS).astype(int).tolist()
        layers[:, _overlap(-y), _overlap(-x)] = self.layers[:, _overlap(y), _overlap(x)]
        layers *= fades[:, None, None]
        # Beyond the map's edge, drift has moved a place too far for it to mean anything.
        crashes, checks = (
            places[abs(places - pose[:2]).max(1) < bool(memory_m) * CELLS * CELL_M / 2]
            for places in (self.crashes, self.checks)
        )
        catches_up = -math.expm1(-abs(metres) / _TRAILS_BY_M)
        came_from = self.came_from + catches_up * (pose[:2] - self.came_from)
        after = HazardMap(states, self.steering, pose, metres, layers, crashes, checks, came_from)
        # Ground that the body has crossed is free, whatever a frame said.
        car, both = config.car, np.array((self.pose, pose))[:, None]
        corners = _CORNERS * (car.length_m - CELL_M, car.width_m - CELL_M, 0) + (
            self.centre_m,
            0,
            0,
        )
        cells = after.cells_of(composed(both, corners)[..., :2]).reshape(-1, 2)
        swept = cv2.convexHull(np.rint(cells).astype(np.int32))
        cv2.fillConvexPoly(layers[BLOCKED], swept, (0.0,))
        cv2.fillConvexPoly(layers[FREE], swept, (1.0,))
        return after


def _evidence(ranges: Values, view: View, moved_m: float) -> Values:
    """Return [(surface, clear), bins, columns], each weighed by how far a frame is believed."""
    nearer = ranges[:, :RANGE_BINS].cumsum(1).T
    surface, clear = nearer.copy(), 1 - nearer
    surface[_THICK_BINS:] -= nearer[:-_THICK_BINS]
    clear *= _is_in_the_frame(view, len(ranges))  # or else it has not been seen to be clear
    gains = 1 - (1 - _GAINS) ** max(abs(moved_m) / _USUAL_STEP_M, 1)
    return np.ascontiguousarray(np.array((surface, clear)) * gains[:, None], np.float32)


@lru_cache(maxsize=4)
def _is_in_the_frame(view: View, columns: int) -> Values:
    return np.asarray((abs(view.strip(columns, view.height_m / RANGES_M)) < 0.5).all(-1))


def _first_cell(pose: Values) -> Values:
    return np.asarray(np.rint(pose[:2] / CELL_M) - CELLS // 2)


def _overlap(shift: int) -> slice:
    return slice(max(shift, 0), CELLS + min(shift, 0))

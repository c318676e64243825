"""The encoder of a car with no camera."""

import math
from typing import NamedTuple

import numpy as np

from rc_car_rl.core.config.learning import ModelConfig
from rc_car_rl.core.config.observation import ObservationConfig
from rc_car_rl.core.observation import Inputs
from rc_car_rl.core.odometry import Steering
from rc_car_rl.core.sectors import RANGE, RETURN, SCAN_REACH_M, SECTOR_RAD, SECTORS
from rc_car_rl.core.view import Values
from rc_car_rl.inference.layers import Linear, log_sum_exp, relu
from rc_car_rl.inference.motion import PACE, USUAL_STEP_M, Track
from rc_car_rl.inference.weights import Weights

COLUMNS, PARTS = 40, 8  # that the sectors are gathered into, and those for the summary
# These are from the body's centre, which is where a scan is seen from.
BUMPER_M = [(0.25, left_m) for left_m in (-0.14, -0.07, 0.0, 0.07, 0.14)]
SOFT_M, MOST_SOFTS = 0.1, 6.0


class ScanScene(NamedTuple):
    summary: Values  # [n, hidden]
    columns: Values  # [n, columns, hidden], from the left of straight behind, clockwise
    ranges_m: Values  # [n, SECTORS]: to the nearest return in each sector or beside it


class ScanEncoder:
    def __init__(self, weights: Weights, model: ModelConfig, observation: ObservationConfig):
        features = model.frames * 2 * SECTORS // COLUMNS
        self._column = Linear(weights / "column.0", features, model.hidden)
        self._summary = Linear(weights / "summary", PARTS * model.hidden, model.hidden)
        self._constants = (weights.take("constants", 2) * PACE).tolist()
        assert model.wheelbase_m
        self._centre_m = model.wheelbase_m / 2
        guess = (*Steering(1 / model.wheelbase_m, model.delay_s), 0)
        measured = weights.take("measured", len(guess), untrained=guess)
        *steering, steps = measured.tolist()
        self.steering, self.measured_steps = Steering(*steering), round(steps)

    def look(self, inputs: Inputs) -> Values:
        """Return the scans' features, as [n, columns, features]."""
        scans = np.roll(inputs["scan"], SECTORS // 2 - 1, 2)[:, :, ::-1]
        ranges_m = scans[..., RANGE]
        both = np.stack((scans[..., RETURN] / (ranges_m + 0.5), ranges_m == 0), -1)
        return both.transpose(0, 2, 1, 3).reshape(len(scans), COLUMNS, -1)

    def scene(self, features: Values, inputs: Inputs) -> ScanScene:
        columns, scan = relu(self._column(features)), inputs["scan"][:, -1]
        parts = columns.reshape(len(scan), PARTS, COLUMNS // PARTS, -1).mean(2)
        ranges_m = np.where(scan[..., RETURN] > 0, scan[..., RANGE], np.float32(SCAN_REACH_M))
        nearest_m = np.min([np.roll(ranges_m, shift, 1) for shift in (-1, 0, 1)], 0)
        return ScanScene(self._summary(parts.reshape(len(scan), -1)), columns, nearest_m)

    def crash_logits(self, scene: ScanScene, actions: Values, track: Track) -> Values:
        gain, bias = self._constants
        bumper_m = np.add(BUMPER_M, (self._centre_m, 0))
        across, range_m = self.sight_lines(scene, *track.places(bumper_m))
        sectors = np.rint(-across * math.pi / SECTOR_RAD).astype(np.intp) % SECTORS
        past_m = range_m - scene.ranges_m[np.arange(len(actions))[:, None], sectors]
        logits = log_sum_exp(gain * (past_m / SOFT_M).clip(-MOST_SOFTS, MOST_SOFTS / 3) + bias)
        exposure = np.log(np.maximum(track.step_m, 0) / USUAL_STEP_M + 1e-3)
        return np.asarray(logits.reshape(exposure.shape) + exposure)

    def sight_lines(self, scene: ScanScene, x_m: Values, y_m: Values) -> tuple[Values, Values]:
        """Return where places on the floor are across the columns, and their ranges."""
        ahead_m = x_m - self._centre_m
        return -np.arctan2(y_m, ahead_m) / math.pi, np.sqrt(ahead_m * ahead_m + y_m * y_m)

"""The default encoder: how far the floor is clear in each direction."""

import math
from typing import NamedTuple

import numpy as np

from rc_car_rl.core.calibration import Calibration
from rc_car_rl.core.config.learning import ModelConfig
from rc_car_rl.core.config.observation import ObservationConfig
from rc_car_rl.core.observation import SPEED, STEER, Inputs
from rc_car_rl.core.odometry import Steering
from rc_car_rl.core.view import (
    FURTHEST_M,
    NEAREST_M,
    RANGE_BINS,
    RANGES_M,
    Values,
    View,
    working_size,
)
from rc_car_rl.inference.inputs import frames_as_channels
from rc_car_rl.inference.layers import (
    Convolution,
    LayerNorm,
    Linear,
    averaging,
    log_sum_exp,
    pooled,
    read_between,
    relu,
    running_sums,
    softplus,
)
from rc_car_rl.inference.motion import PACE, USUAL_STEP_M, Track
from rc_car_rl.inference.weights import Weights

# Above the rows on the floor are these, which fall so far for each metre.
_UPPER_DROPS = 0.01, -0.01, -0.04, -0.08, -0.13, -0.2, -0.28, -0.4
_BUMPER_LEFTS_M = -0.16, -0.08, 0.0, 0.08, 0.16
_BUMPER_PAST_THE_AXLE_M = 0.08

ROWS_A_FEATURE = 4
FEATURE_ROWS = (RANGE_BINS + len(_UPPER_DROPS)) // ROWS_A_FEATURE
NEIGHBOUR_COLUMNS = 2  # apart
SECTORS = 8  # that the columns are averaged into, for the summary
FIRST_LOGIT = -6.0  # so that an untrained model sees a clear floor
SOFT_LOGIT = 20.0
# These turn ranges into crashes: a gain, a bias, and the log-odds of a place out of view.
FIRST_CONSTANTS = np.array((1.0, -1.0, -3.0), np.float32) / PACE
MARKED = "marked"  # among the inputs, what a floor finder says in the place of FIRST_LOGIT


class RangeScene(NamedTuple):
    summary: Values  # [n, hidden]
    ranges: Values  # [n, columns, RANGE_BINS + 1]: the log of each range's chance
    blocked: Values  # [n, columns, RANGE_BINS]: the log-odds of something this near or nearer
    columns: Values  # [n, columns, hidden]
    states: Values


def guessed_calibration(model: ModelConfig) -> Calibration:
    assert model.wheelbase_m
    steering = Steering(1 / model.wheelbase_m, model.delay_s)
    return Calibration(View.of_width(model.view_deg), steering)


def strip_of(view: View, columns: int) -> Values:
    """Return where each place of the redrawn frame is in the frame, from -1 to 1."""
    strip = 2 * view.strip(columns, np.append(view.height_m / RANGES_M, _UPPER_DROPS))
    return np.pad(strip, ((0, 0), (2, 2), (0, 0)), "edge")  # for the two convolutions


def bumper_of(calibration: Calibration) -> list[tuple[float, float]]:
    """Return places along the front bumper, in metres ahead of the rear axle and to its left."""
    view, steering, _ = calibration
    nose_m = min(1 / max(abs(steering.turn_per_m), 1.0), view.ahead_m + 0.15)
    return [(nose_m + _BUMPER_PAST_THE_AXLE_M, left_m) for left_m in _BUMPER_LEFTS_M]


class RangeEncoder:
    def __init__(self, weights: Weights, model: ModelConfig, observation: ObservationConfig):
        planes, channels = model.frames * observation.shape[2], model.hidden // 4
        hidden, convolutions = model.hidden, weights / "convolutions"
        self._size = working_size(observation.height, observation.width)
        self._first = Convolution(convolutions / 0, (planes, channels), (4, 3), (2, 1), (1, 0))
        self._second = Convolution(convolutions / 2, (channels, channels), (3, 3), (2, 1), (1, 0))
        self._column = Linear(weights / "column.0", channels * FEATURE_ROWS, hidden)
        self._norm = LayerNorm(weights / "column.1", hidden)
        self._neighbours = Linear(weights / "neighbours.0", 3 * hidden, hidden)
        self._by_column = Linear(weights / "by_column", hidden, RANGE_BINS)
        self._by_row = Linear(weights / "by_row", channels, ROWS_A_FEATURE)
        self._summary = Linear(weights / "summary", SECTORS * hidden, hidden)
        self._constants = (weights.take("constants", 3, untrained=FIRST_CONSTANTS) * PACE).tolist()
        guess = guessed_calibration(model).numbers()
        measured = weights.take("measured", len(guess), untrained=guess)
        self.calibration = Calibration.of(measured.tolist())
        self.steering = self.calibration.steering
        self._bumper_m = np.array(bumper_of(self.calibration))
        height, width = self._size
        across, down = np.moveaxis(strip_of(self.calibration.view, width).astype("f4"), -1, 0)
        self._strip_shape = across.shape
        self._rows = ((down.ravel() + 1) * height - 1) / 2
        self._columns = ((across.ravel() + 1) * width - 1) / 2
        column = np.arange(width)[:, None] + np.array((0, -1, 1)) * NEIGHBOUR_COLUMNS
        self._beside = column.clip(0, width - 1)

    def look(self, inputs: Inputs) -> Values:
        """Return the frames' features, as [n, columns, features]."""
        n, frames, _, _, colours = inputs["image"].shape
        pixels = pooled(frames_as_channels(inputs["image"]).astype(np.float32), self._size)
        planes = pixels.transpose(0, 3, 1, 2).reshape(-1, *self._size)
        rows = read_between(planes, self._rows[None], self._columns[None])
        logs = (4 * (np.log(rows + 12) - 4.8)).reshape(n, frames, colours, -1)
        logs = (3 * logs - 2 / colours * logs.sum(2, keepdims=True)).reshape(
            n, -1, *self._strip_shape
        )
        features = relu(self._second(relu(self._first(logs.transpose(0, 2, 3, 1)))))
        return features.transpose(0, 2, 1, 3).reshape(n, self._size[1], -1)

    def scene(self, features: Values, inputs: Inputs) -> RangeScene:
        n, width, _ = features.shape
        own = relu(self._norm(self._column(features)))
        columns = relu(self._neighbours(own.take(self._beside, 1).reshape(n, width, -1)))
        rows = self._by_row(features.reshape(n, width, FEATURE_ROWS, -1)).reshape(n, width, -1)
        logits = self._by_column(columns) + rows[..., :RANGE_BINS] + inputs.get(MARKED, FIRST_LOGIT)
        clear = -running_sums(softplus(logits))
        ranges = np.concatenate((clear + logits, clear[..., -1:]), 2)
        blocked = np.log(1e-6 - np.expm1(clear)) - clear
        blocked /= np.sqrt(1 + np.abs(blocked) / SOFT_LOGIT)
        sectors = (averaging(width, SECTORS) @ columns).transpose(0, 2, 1).reshape(n, -1)
        return RangeScene(self._summary(sectors), ranges, blocked, columns, inputs["state"])

    def crash_logits(self, scene: RangeScene, actions: Values, track: Track) -> Values:
        gain, bias, unseen = self._constants
        across, range_m = self.sight_lines(scene, *track.places(self._bumper_m))
        bins = np.log(np.maximum(range_m, 1e-3) / NEAREST_M)
        bins = bins * (RANGE_BINS / math.log(FURTHEST_M / NEAREST_M)) - 1
        half_width = self._size[1] / 2
        read = read_between(scene.blocked, across * half_width + (half_width - 0.5), bins)
        is_seen = (np.abs(across) <= 1) | (range_m < 2 * NEAREST_M)
        logits = log_sum_exp(np.where(is_seen, gain * read + bias, np.float32(unseen)))
        exposure = np.log(np.maximum(track.step_m, 0) / (USUAL_STEP_M * 5) + 1e-3)
        return np.asarray(logits.reshape(exposure.shape) + exposure)

    def sight_lines(self, scene: RangeScene, x_m: Values, y_m: Values) -> tuple[Values, Values]:
        """Return where [places, n, poses] on the floor are across the columns, and their ranges."""
        view, steering, _ = self.calibration
        since_m = scene.states[:, SPEED, None] * view.delay_s
        turn_rad = since_m * steering.turn_per_m * np.tan(scene.states[:, STEER, None])
        ahead_m = x_m - turn_rad * y_m + (since_m - view.ahead_m)
        left_m = y_m + turn_rad * x_m
        across = np.arctan2(left_m, ahead_m) / -view.used_rad
        return across, np.sqrt(ahead_m * ahead_m + left_m * left_m)

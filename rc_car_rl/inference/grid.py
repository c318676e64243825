"""The grid encoder: a map of hazard on the floor round the car, read along each track."""

import math
from typing import NamedTuple

import numpy as np

from rc_car_rl.core.config.learning import ModelConfig
from rc_car_rl.core.config.observation import ObservationConfig
from rc_car_rl.core.observation import Inputs
from rc_car_rl.core.view import Values
from rc_car_rl.inference.inputs import frames_as_channels, scale_pixels
from rc_car_rl.inference.layers import Convolution, LayerNorm, Linear, pooled, read_between, relu
from rc_car_rl.inference.motion import PACE, USUAL_STEP_M, Track
from rc_car_rl.inference.weights import Weights

GRID_ROWS, GRID_COLUMNS = 9, 32
DEPTHS = 12  # that each column rates
SECTORS = 8  # that the columns are averaged into, for the summary
RINGS, BEARINGS = 18, 65  # of the map on the floor
WIDEST_RAD = 2.0
# Distances are spaced evenly in log(distance + OFFSET_M): finely near the car.
OFFSET_M = 0.2
NEAREST, FURTHEST = math.log(0.25), math.log(8.2)

_BESIDE = (np.arange(GRID_COLUMNS)[:, None] + (-1, 0, 1)).clip(0, GRID_COLUMNS - 1)


class GridScene(NamedTuple):
    summary: Values  # [n, hidden]
    hazards: Values  # [n, rings, bearings]: the log-odds of a crash in a step that ends there
    columns: Values  # [n, columns, hidden]


class GridEncoder:
    def __init__(self, weights: Weights, model: ModelConfig, observation: ObservationConfig):
        planes, channels = model.frames * observation.shape[2], model.hidden // 4
        hidden, convolutions = model.hidden, weights / "convolutions"
        self._first_half_view = math.tan(math.radians(model.view_deg / 2))
        self._first = Convolution(convolutions / 0, (planes, channels), (4, 4), (2, 2), (1, 1))
        self._second = Convolution(convolutions / 2, (channels, channels), (3, 3), (2, 1), (1, 1))
        self._column = Linear(weights / "column.0", channels * GRID_ROWS, hidden)
        self._norm = LayerNorm(weights / "column.1", hidden)
        self._neighbours = Linear(weights / "neighbours.0", 3 * hidden, hidden)
        self._depths = Linear(weights / "depths", hidden, DEPTHS)
        self._summary = Linear(weights / "summary", SECTORS * hidden, hidden)

        # How columns fall on the floor depends on the weights alone.
        half_view, reach_m, spread = np.exp(weights.take("constants", 3) * PACE)
        rings_m = np.exp(np.linspace(NEAREST, FURTHEST, RINGS)) - OFFSET_M
        bearings_rad = np.linspace(-WIDEST_RAD, WIDEST_RAD, BEARINGS)
        lefts = 1 - (2 * np.arange(GRID_COLUMNS) + 1) / GRID_COLUMNS
        columns_rad = np.arctan(lefts * half_view)
        depths = share_of_range(np.cos(columns_rad)[:, None] * rings_m) * (DEPTHS - 1)
        apart = depths[:, None] - np.arange(DEPTHS)[:, None]
        self._to_rings = np.maximum(1 - abs(apart), 0).astype(np.float32)
        chords = 2 * np.sin((bearings_rad - columns_rad[:, None]) / 2)
        sharpness = (rings_m / (reach_m + spread * rings_m)) ** 2 / 2
        self._nearness = np.exp(-np.minimum(sharpness[:, None, None] * chords**2, 25), dtype="f4")
        places = np.stack(np.meshgrid(rings_m / 2, 2 * abs(bearings_rad), indexing="ij"), -1)
        unseen = relu(Linear(weights / "unseen.0", 2, 16)(places.astype(np.float32)))
        unseen = Linear(weights / "unseen.2", 16, 1)(unseen)[..., 0]
        self._unseen = np.exp((2 * unseen - 6).clip(-15, 15))

    def look(self, inputs: Inputs) -> Values:
        """Return the frames' features, as [n, columns, features]."""
        pixels = scale_pixels(frames_as_channels(inputs["image"]))
        features = pooled(relu(self._second(relu(self._first(pixels)))), (GRID_ROWS, GRID_COLUMNS))
        return features.transpose(0, 2, 1, 3).reshape(len(pixels), GRID_COLUMNS, -1)

    def scene(self, features: Values, inputs: Inputs) -> GridScene:
        n = len(features)
        own = relu(self._norm(self._column(features)))
        columns = relu(self._neighbours(own.take(_BESIDE, 1).reshape(n, GRID_COLUMNS, -1)))
        sectors = columns.reshape(n, SECTORS, GRID_COLUMNS // SECTORS, -1).mean(2).reshape(n, -1)
        by_ring = (3 * self._depths(columns) - 4).transpose(1, 0, 2) @ self._to_rings
        odds = np.ascontiguousarray(np.exp(by_ring.clip(-20, 15)).transpose(2, 1, 0))
        hazards = np.log((odds @ self._nearness).transpose(1, 0, 2) + self._unseen)
        return GridScene(self._summary(sectors), hazards, columns)

    def crash_logits(self, scene: GridScene, actions: Values, track: Track) -> Values:
        x_m, y_m = (values.reshape(len(values), -1) for values in track[:2])
        bearings = (np.arctan2(y_m, x_m) / WIDEST_RAD + 1) * ((BEARINGS - 1) / 2)
        rings = share_of_range(np.sqrt(x_m * x_m + y_m * y_m)) * (RINGS - 1)
        hazards = read_between(scene.hazards, rings, bearings).reshape(track.x_m.shape)
        return np.asarray(hazards + np.log(np.abs(track.step_m) / USUAL_STEP_M + 1e-3))

    def sight_lines(self, scene: GridScene, x_m: Values, y_m: Values) -> tuple[Values, Values]:
        """Return where places on the floor are across the columns, and how deep they are."""
        x_m = np.maximum(x_m, 1e-3)
        return -y_m / x_m / self._first_half_view, x_m


def share_of_range(distance_m: Values) -> Values:
    return np.asarray((np.log(distance_m + OFFSET_M) - NEAREST) / (FURTHEST - NEAREST)).clip(0, 1)

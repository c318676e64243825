"""The pretrained network that marks the free floor in a frame from any camera."""

from typing import NamedTuple

import numpy as np

from rc_car_rl.core.view import MARKS_SIZE, Values
from rc_car_rl.inference.layers import Convolution, Linear, pooled, relu
from rc_car_rl.inference.weights import Weights

SIZE = 36, 64  # Every frame is scaled to this.
WIDTHS = 32, 64, 96  # at a half, a quarter and an eighth of that size
COARSEST_ROWS, CONTEXT = 5, 128
CELL = 4, 2  # the marks' rows and columns for each place at half size
DARK = 6  # grey levels, below which a frame is mostly noise


class Found(NamedTuple):
    marks: Values  # [n, *MARKS_SIZE]: the log-odds that each cell is not free floor
    horizons: Values  # [n], as ``View.horizon``
    spreads: Values  # [n]: how far off each horizon may be


class FloorFinder:
    def __init__(self, weights: Weights) -> None:
        def square(
            name: str, inputs: int, outputs: int, side: int = 3, step: int = 1
        ) -> Convolution:
            return Convolution(
                weights / name, (inputs, outputs), (side, side), (step, step), (1, 1)
            )

        half, quarter, eighth = WIDTHS
        self._down = [
            (square("down.0.0", 3, half, 4, 2), square("down.0.2", half, half)),
            (square("down.1.0", half, quarter, step=2), square("down.1.2", quarter, quarter)),
            (square("down.2.0", quarter, eighth, step=2), square("down.2.2", eighth, eighth)),
        ]
        self._context = Linear(weights / "context", COARSEST_ROWS * eighth, CONTEXT)
        self._by_row = Linear(weights / "by_row", CONTEXT, COARSEST_ROWS * eighth)
        self._horizon = Linear(weights / "horizon", CONTEXT, 2)
        self._narrow = [
            Linear(weights / "narrow.0", eighth, quarter),
            Linear(weights / "narrow.1", quarter, half),
        ]
        self._up = [square("up.0.0", quarter, quarter), square("up.1.0", half, half)]
        self._marks = Linear(weights / "marks", half, CELL[0] * CELL[1])

    def __call__(self, frames: Values) -> Found:
        """Look at upright frames [n, height, width, 1 or 3]."""
        n = len(frames)
        logs = np.log(pooled(frames.astype(np.float32), SIZE).clip(0) + DARK)
        logs = np.broadcast_to(logs - logs.mean((1, 2), keepdims=True), (n, *SIZE, 3))
        scales = [3 * logs - 2 * logs.mean(3, keepdims=True)]
        for first, second in self._down:
            scales.append(relu(second(relu(first(scales[-1])))))
        features = scales.pop()
        context = relu(self._context(features.mean(2).reshape(n, -1)))
        features = relu(features + self._by_row(context).reshape(n, COARSEST_ROWS, 1, -1))
        for narrow, convolution in zip(self._narrow, self._up, strict=True):
            finer = scales.pop()
            doubled = narrow(features).repeat(2, 1).repeat(2, 2)[:, : finer.shape[1]]
            features = relu(convolution(finer + doubled))
        cells = self._marks(features).reshape(*features.shape[:3], *CELL)
        horizons, log_spreads = self._horizon(context).T
        marks = cells.transpose(0, 1, 3, 2, 4).reshape(n, *MARKS_SIZE)
        return Found(marks, horizons / 4, np.exp(log_spreads) / 4)

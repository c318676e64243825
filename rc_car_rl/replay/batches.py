"""The batch for each update."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rc_car_rl.core.calibration import Calibration
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.observation import SIDE, stacked_bytes
from rc_car_rl.replay.draws import Draws, bootstrap_counts
from rc_car_rl.replay.examples import Examples, examples_at
from rc_car_rl.replay.labellers import Labellers
from rc_car_rl.replay.pool import Pool
from rc_car_rl.replay.range_labels import RangeLabels

_MOST_BATCHES_A_DRAW = 32
_MOST_BYTES_A_DRAW = 1 << 24


class Batches:
    """Draws many batches at once, since each update leaves the CPU's caches cold."""

    def __init__(self, config: Config, labellers: Labellers) -> None:
        self._config = config
        self._labellers = labellers
        self._size = config.trainer.batch_size
        batch_bytes = self._size * config.model.frames * stacked_bytes(config.observation)
        self._at_once = min(_MOST_BATCHES_A_DRAW, math.ceil(_MOST_BYTES_A_DRAW / batch_bytes))
        self._draws = Draws(config)
        self._drawn_for: tuple[Pool, int, Calibration | None] | None = None
        self._ranges: RangeLabels | None = None

    def batch(self, pool: Pool, update: int, calibration: Calibration | None = None) -> Examples:
        """Return an update's batch. A resumed run gets the same one as an unbroken run would.

        With the model's ``calibration``, the batch also has labels of the frames' ranges.
        """
        draw, index = divmod(update, self._at_once)
        if self.must_draw(pool, update, calibration):
            self._draw(pool, draw, calibration)
        self._rows = slice(index * self._size, (index + 1) * self._size)
        batch = self._drawn.part(self._rows)
        if not (self._ranges and self._config.trainer.parallax_weight):
            return batch
        ranges, is_mirrored = self._ranges.of(pool, self._steps[self._rows]), batch.inputs[SIDE] < 0
        ranges[is_mirrored] = ranges[is_mirrored, ::-1]
        return replace(batch, ranges=ranges)

    def must_draw(self, pool: Pool, update: int, calibration: Calibration | None) -> bool:
        """Say whether this batch begins a new draw. Surprises must be noted before that."""
        return self._drawn_for != (pool, update // self._at_once, calibration)

    def note(self, surprises: NDArray[Any]) -> None:
        """Note how wrong the model was about the last few batches, as [batches, examples]."""
        if surprises.size:
            end = self._rows.stop
            self._draws.note(self._steps[end - surprises.size : end], surprises.ravel())

    def _draw(self, pool: Pool, draw: int, calibration: Calibration | None) -> None:
        config = self._config
        rng = np.random.default_rng((config.seed, draw))
        count = self._size * self._at_once
        members = config.model.members
        self._steps, weights = self._draws.draw(pool, count, draw * self._at_once, rng)
        if calibration != (self._ranges and self._ranges.calibration):
            self._ranges = RangeLabels(calibration, config) if calibration else None
        scrapes = self._ranges.scrapes if self._ranges else None
        self._drawn = examples_at(pool, self._steps, config, self._labellers, rng, scrapes)
        self._drawn.weights[:] = weights[:, None]
        if members > 1 and config.replay.bootstrap:
            ids = (pool.entries[episode].summary.id for episode in pool.episodes_of(self._steps))
            self._drawn.weights[:] *= [bootstrap_counts(bag_id, members) for bag_id in ids]
        self._drawn.mirror(slice(1, None, 2), pool.specs, config.model)
        self._drawn_for = pool, draw, calibration

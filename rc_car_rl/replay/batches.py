"""The batch for each update."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.observation import stacked_bytes
from rc_car_rl.replay.draws import Draws, bootstrap_counts
from rc_car_rl.replay.examples import Examples, examples_at
from rc_car_rl.replay.labellers import Labellers
from rc_car_rl.replay.pool import Pool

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
        self._drawn_for: tuple[Pool, int] | None = None

    def batch(self, pool: Pool, update: int) -> Examples:
        """Return an update's batch. A resumed run gets the same one as an unbroken run would."""
        draw, index = divmod(update, self._at_once)
        if self._drawn_for != (pool, draw):
            self._draw(pool, draw)
        self._rows = slice(index * self._size, (index + 1) * self._size)
        return self._drawn.part(self._rows)

    def note(self, surprises: NDArray[Any]) -> None:
        """Note how wrong the model was about each example of the last batch."""
        self._draws.note(self._steps[self._rows], surprises)

    def _draw(self, pool: Pool, draw: int) -> None:
        config = self._config
        rng = np.random.default_rng((config.seed, draw))
        count = self._size * self._at_once
        members = config.model.members
        self._steps, weights = self._draws.draw(pool, count, draw * self._at_once, rng)
        self._drawn = examples_at(pool, self._steps, config, self._labellers, rng)
        self._drawn.weights[:] = weights[:, None]
        if members > 1 and config.replay.bootstrap:
            ids = (pool.entries[episode].summary.id for episode in pool.episodes_of(self._steps))
            self._drawn.weights[:] *= [bootstrap_counts(bag_id, members) for bag_id in ids]
        self._drawn.mirror(slice(1, None, 2), pool.specs, config.model)
        self._drawn_for = pool, draw

"""The batch for each update."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rc_car_rl.core.config.sections import Config
from rc_car_rl.replay.draws import Draws, bootstrap_counts
from rc_car_rl.replay.examples import Examples, examples_at
from rc_car_rl.replay.labellers import Labellers
from rc_car_rl.replay.pool import Pool

_MOST_AT_ONCE, _MOST_BYTES = 32, 1 << 24


class Batches:
    """Draws many at once, since an update leaves the CPU's caches cold and the disk idle."""

    def __init__(self, config: Config, labellers: Labellers) -> None:
        self._config, self._size, self._labellers = config, config.trainer.batch_size, labellers
        each = self._size * config.model.frames * math.prod(config.observation.shape)
        self._at_once = min(_MOST_AT_ONCE, math.ceil(_MOST_BYTES / each))
        self._draws = Draws(config)
        self._drawn_for: tuple[Pool, int] | None = None

    def batch(self, pool: Pool, update: int) -> Examples:
        """By its number, so that a resumed run draws what an unbroken one would."""
        draw, index = divmod(update, self._at_once)
        if self._drawn_for != (pool, draw):
            self._draw(pool, draw)
        self._rows = slice(index * self._size, (index + 1) * self._size)
        return self._drawn.part(self._rows)

    def note(self, surprises: NDArray[Any]) -> None:
        """How wrong the model was about each example of the last batch."""
        self._draws.note(self._steps[self._rows], surprises)

    def _draw(self, pool: Pool, draw: int) -> None:
        config, rng = self._config, np.random.default_rng((self._config.seed, draw))
        count, members = self._size * self._at_once, config.model.members
        self._steps, weights = self._draws.draw(pool, count, draw * self._at_once, rng)
        self._drawn = examples_at(pool, self._steps, config, self._labellers, rng)
        self._drawn.weights[:] = weights[:, None]
        if members > 1 and config.replay.bootstrap:
            ids = (pool.entries[episode].summary.id for episode in pool.episodes_of(self._steps))
            self._drawn.weights[:] *= [bootstrap_counts(bag_id, members) for bag_id in ids]
        self._drawn.mirror(slice(1, None, 2), config.model)
        self._drawn_for = pool, draw

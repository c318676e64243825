"""The batch for each update."""

import math

import numpy as np

from rc_car_rl.core.config import Config
from rc_car_rl.replay.pool import Pool, Windows

_MOST_AT_ONCE, _MOST_BYTES = 32, 1 << 24


class Batches:
    """Draws many at once, since an update leaves the CPU's caches cold and the disk idle."""

    def __init__(self, config: Config) -> None:
        self._config, self._size = config, config.trainer.batch_size
        each = self._size * config.model.frames * math.prod(config.observation.shape)
        self._at_once = min(_MOST_AT_ONCE, math.ceil(_MOST_BYTES / each))
        self._drawn_for: tuple[Pool, int] | None = None
        self._drawn: list[Windows] = []

    def batch(self, pool: Pool, update: int) -> Windows:
        """By its number, so that a resumed run draws what an unbroken one would."""
        draw, index = divmod(update, self._at_once)
        if self._drawn_for != (pool, draw):
            rng = np.random.default_rng((self._config.seed, draw))
            windows = pool.sample(self._size * self._at_once, self._config.model, rng)
            parts = (np.split(values, self._at_once) for values in vars(windows).values())
            self._drawn = [Windows(*arrays) for arrays in zip(*parts, strict=True)]
            self._drawn_for = pool, draw
            for batch in self._drawn:
                batch.mirror(self._size // 2)
        return self._drawn[index]

"""Which steps of a pool to learn from, and how much each then counts."""

import hashlib
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rc_car_rl.core.config.fields import scheduled
from rc_car_rl.core.config.sections import Config
from rc_car_rl.replay.pool import Pool

Array = NDArray[Any]

_LEAST_PRIORITY = 0.01


class Draws:
    """Draws steps by ``replay.mode``. Weights undo its bias, so predicted chances stay true."""

    def __init__(self, config: Config) -> None:
        self._config = config.replay
        self._before_a_crash = config.trainer.label_horizon or config.model.horizon
        self._pool: Pool | None = None
        self._priorities = np.empty(0, np.float32)  # of each step of that pool
        self._by_content: dict[str, Array] = {}  # views of them

    def draw(
        self, pool: Pool, count: int, update: int, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """Return steps drawn with replacement, and their weights."""
        if self._config.mode == "prioritised":
            return self._by_priority(pool, count, update, rng)
        steps = rng.integers(pool.steps, size=count)
        if self._config.mode == "uniform" or not pool.crashes.any():
            return steps, np.ones(count)
        # This counts each episode's steps that are shortly before a crash.
        near = np.where(pool.crashes, np.minimum(pool.ends - pool.starts, self._before_a_crash), 0)
        totals = near.cumsum()
        share = self._config.crash_share
        picks = rng.integers(totals[-1], size=count)
        episodes = np.searchsorted(totals, picks, "right")
        steps = np.where(
            rng.random(count) < share, pool.ends[episodes] - totals[episodes] + picks, steps
        )
        episodes = pool.episodes_of(steps)
        is_near = pool.ends[episodes] - steps <= near[episodes]
        return steps, 1 / (1 - share + np.where(is_near, share * pool.steps / totals[-1], 0))

    def note(self, steps: Array, surprises: Array) -> None:
        """Note the model's errors on steps of the last draw."""
        if self._config.mode == "prioritised":
            self._priorities[steps] = (surprises + _LEAST_PRIORITY) ** self._config.alpha

    def _by_priority(
        self, pool: Pool, count: int, update: int, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        if pool is not self._pool:
            self._renumber(pool)
        totals = self._priorities.cumsum(dtype=np.float64)
        steps = np.searchsorted(totals, rng.random(count) * totals[-1])
        over_even = self._priorities[steps] * pool.steps / totals[-1]
        weights = over_even ** -scheduled(self._config.beta, update)
        return steps, weights / weights.mean()

    def _renumber(self, pool: Pool) -> None:
        """Carry the priorities over to a new pool. New steps get the highest, to come soon."""
        highest = self._priorities.max() if len(self._priorities) else 1.0
        self._priorities = np.full(pool.steps, highest, np.float32)
        views = {}
        for entry, start, end in zip(pool.entries, pool.starts, pool.ends, strict=True):
            views[entry.content] = view = self._priorities[start:end]
            view[:] = self._by_content.get(entry.content, highest)
        self._pool = pool
        self._by_content = views


@lru_cache(maxsize=1 << 16)
def bootstrap_counts(bag_id: str, members: int) -> Array:
    """Return how often each member's resample holds an episode, whatever else is in the pool."""
    seed = int.from_bytes(hashlib.sha256(bag_id.encode()).digest(), "big")
    return np.random.default_rng(seed).poisson(size=members)

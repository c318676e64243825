"""A run's episodes and batches, for other people's code."""

from collections.abc import Iterator
from pathlib import Path
from typing import get_args

import numpy as np

from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.episode import Episode
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.replay.pool import Windows
from rc_car_rl.replay.pools import Pools
from rc_car_rl.run.directory import RunDir
from rc_car_rl.run.entry import Side


class Dataset:
    """The public view of what a run's pools hold when it is opened. It needs no ROS or torch.

    ``config`` replaces the run's ``observation`` and ``model`` settings, and never its split.
    """

    def __init__(self, run: str | Path, config: Config | None = None) -> None:
        folder = RunDir(run).checked()
        self._config = folder.own_config(config) if config else folder.load_config(None, [])
        if config:
            shapes = {"observation": config.observation, "model": config.model}
            self._config = self._config.model_copy(update=shapes)
        self._pools = Pools(folder, self._config, "guest")
        self._pools.refresh()
        self._rng = np.random.default_rng(self._config.seed)

    def episodes(self, side: Side | None = None) -> Iterator[Episode]:
        """Yield the episodes of one side, or of both, one at a time."""
        entries = self._pools.entries(side and _checked(side))
        return (self._pools.cache.episode(entry) for entry in entries)

    def batch(
        self, size: int, side: Side = "train", rng: np.random.Generator | None = None
    ) -> Windows:
        """Return windows that start at steps drawn evenly, with replacement."""
        pool = self._pools.pool(_checked(side))
        if not pool.steps or size < 1:
            raise RcCarError(f"can't draw {size} windows from a {side} pool of {pool.steps} steps")
        return pool.sample(size, self._config.model, rng or self._rng)


def _checked(side: Side) -> Side:
    if side not in get_args(Side):
        raise RcCarError(f"the side must be 'train' or 'holdout', not {side!r}")
    return side

"""A pool of episodes, and the windows that a model learns from."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rc_car_rl.core.config import ModelConfig
from rc_car_rl.core.episode import HEADING, STEER, Episode


@dataclass(frozen=True)
class Windows:
    images: NDArray[np.uint8]  # [n, frames, height, width, channels], oldest first
    states: NDArray[np.float32]  # [n, STATE_KEYS]
    actions: NDArray[np.float32]  # [n, horizon, (steer_rad, speed_mps)]
    crashed: NDArray[np.bool_]  # [n, horizon]: has crashed by the end of this action
    known: NDArray[np.bool_]  # [n, horizon]: False for a future that nobody saw

    def mirror(self, count: int) -> None:
        """Swap left and right in the first ``count``: a crash is a crash in a mirror too."""
        self.images[:count] = self.images[:count, :, :, ::-1]
        self.states[:count, [HEADING, STEER]] *= -1
        self.actions[:count, :, 0] *= -1


class Pool:
    """Keeps each frame once. Row i holds an observation and the action that was applied next."""

    def __init__(self) -> None:
        self.episodes = self.steps = self.collisions = 0
        self._columns: dict[str, NDArray[Any]] = {}

    def add(self, episode: Episode) -> None:
        steps, crashed = len(episode), episode.end == "collision"
        rows: dict[str, NDArray[Any]] = {
            "image": episode.images[:-1],
            "state": episode.states[:-1],
            "action": episode.applied,
            "before": np.arange(steps),
            "left": np.arange(steps, 0, -1),
            "crashes": np.full(steps, crashed),
        }
        total = self.steps + steps
        for name, values in rows.items():
            column = self._columns.get(name, values[:0])
            if total > len(column):
                grown = np.empty((total * 3 // 2, *values.shape[1:]), values.dtype)
                grown[: self.steps] = column[: self.steps]
                column = self._columns[name] = grown
            column[self.steps : total] = values
        self.episodes, self.steps = self.episodes + 1, total
        self.collisions += crashed

    def sample(self, count: int, model: ModelConfig, rng: np.random.Generator) -> Windows:
        return self.windows(rng.integers(self.steps, size=count), model, rng)

    def windows(self, rows: NDArray[Any], model: ModelConfig, rng: np.random.Generator) -> Windows:
        """The windows that start at ``rows``. None reaches into another episode."""
        columns, at = self._columns, rows[:, None]
        back = np.minimum(np.arange(model.frames)[::-1], columns["before"][at])
        ahead, left, crashes = np.arange(model.horizon), columns["left"][at], columns["crashes"][at]
        driven = ahead < left
        # Actions past the end are drawn from the pool: padding would give the crash away.
        drawn = rng.integers(self.steps, size=driven.shape)
        return Windows(
            images=columns["image"][at - back],
            states=columns["state"][rows],
            actions=columns["action"][np.where(driven, at + ahead, drawn)],
            crashed=crashes & (ahead >= left - 1),
            known=driven | crashes,
        )

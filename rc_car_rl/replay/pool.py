"""A pool of episodes, and the windows that a model learns from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rc_car_rl.core.config import ModelConfig
from rc_car_rl.core.episode import HEADING, STEER
from rc_car_rl.core.errors import BagError
from rc_car_rl.replay.cache import EpisodeCache
from rc_car_rl.replay.entry import Entry


@dataclass(frozen=True)
class Windows:
    images: NDArray[np.uint8]  # [n, frames, height, width, channels], oldest first
    states: NDArray[np.float32]  # [n, STATE_KEYS]
    actions: NDArray[np.float32]  # [n, horizon, (steer_rad, speed_mps)]
    driven: NDArray[np.bool_]  # [n, horizon]: False for an action past the episode's end
    crashed: NDArray[np.bool_]  # [n, horizon]: has crashed by the end of this action
    known: NDArray[np.bool_]  # [n, horizon]: False for a future that nobody saw

    def mirror(self, count: int) -> None:
        """Swap left and right in the first ``count``: a crash is a crash in a mirror too."""
        self.images[:count] = self.images[:count, :, :, ::-1]
        self.states[:count, [HEADING, STEER]] *= -1
        self.actions[:count, :, 0] *= -1


class Pool:
    """Numbers the steps of some episodes, which stay in the cache."""

    def __init__(self, cache: EpisodeCache, entries: Sequence[Entry] = ()) -> None:
        self._cache, self._entries = cache, entries
        self._places = [cache.place(entry.bag, entry.summary) for entry in entries]
        self._first_rows = np.array([place.row for place in self._places], np.int64)
        lengths = np.array([place.rows - 1 for place in self._places], np.int64)
        self._ends = np.cumsum(lengths)
        self._starts = self._ends - lengths
        self._crashes = np.array([entry.end == "collision" for entry in entries], bool)
        self._labelled = np.array([entry.labelled for entry in entries], bool)
        self._checked = np.zeros(len(entries), bool)
        self.steps = int(lengths.sum())

    def sample(self, count: int, model: ModelConfig, rng: np.random.Generator) -> Windows:
        return self.windows(rng.integers(self.steps, size=count), model, rng)

    def windows(self, steps: NDArray[Any], model: ModelConfig, rng: np.random.Generator) -> Windows:
        """The windows that start at ``steps``. None reaches into another episode."""
        at = steps[:, None]
        episodes = np.searchsorted(self._ends, at, "right")
        back = np.minimum(np.arange(model.frames)[::-1], at - self._starts[episodes])
        ahead, left = np.arange(model.horizon), self._ends[episodes] - at
        driven, crashes = ahead < left, self._crashes[episodes]
        while not (found := self._cache.images(self._rows(at - back)))[1].all():
            self._renew(episodes[np.argmin(found[1].all(axis=1)), 0])
        # Actions past the end are drawn from the pool: padding would give the crash away.
        drawn = rng.integers(self.steps, size=driven.shape)
        acted = self._rows(np.where(driven, at + ahead, drawn))
        return Windows(
            images=found[0],
            states=self._cache.rows["states"][acted[:, 0]],
            actions=self._cache.rows["applied"][acted],
            driven=driven,
            crashed=crashes & (ahead >= left - 1),
            known=(driven | crashes) & self._labelled[episodes],
        )

    def _rows(self, steps: NDArray[Any]) -> NDArray[Any]:
        """In the cache."""
        episodes = np.searchsorted(self._ends, steps, "right")
        for episode in set(episodes[~self._checked[episodes]].tolist()):
            if not self._cache.is_sound(self._places[episode]):
                self._renew(episode)
            self._checked[episode] = True
        return np.asarray(self._first_rows[episodes] + steps - self._starts[episodes])

    def _renew(self, episode: int) -> None:
        entry = self._entries[episode]
        try:
            self._first_rows[episode] = self._cache.renew(entry.bag, entry.summary).row
        except BagError as error:
            raise BagError(f"{entry.bag}: {error}. Move it aside, and start again.") from None

"""A pool of episodes, and the windows that a model learns from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rc_car_rl.bags.reader import decode_bag, naming
from rc_car_rl.core.config.learning import ModelConfig
from rc_car_rl.core.config.sections import ObservationConfig
from rc_car_rl.core.episode import Episode
from rc_car_rl.core.errors import BagError
from rc_car_rl.replay.cache import EpisodeCache
from rc_car_rl.run.entry import Entry


@dataclass(frozen=True)
class Windows:
    images: NDArray[np.uint8]  # [n, frames, height, width, channels], oldest first
    states: NDArray[np.float32]  # [n, STATE_KEYS]
    actions: NDArray[np.float32]  # [n, horizon, (steer_rad, speed_mps)]
    driven: NDArray[np.bool_]  # [n, horizon]: False for an action past the episode's end
    crashed: NDArray[np.bool_]  # [n, horizon]: has crashed by the end of this action
    known: NDArray[np.bool_]  # [n, horizon]: False for a future that nobody saw


class Pool:
    """Numbers the steps of some episodes, which stay in the cache."""

    def __init__(self, cache: EpisodeCache, entries: Sequence[Entry] = ()) -> None:
        self._cache, self.entries = cache, entries
        self._places = [cache.place(e.bag, e.summary, e.conversion) for e in entries]
        self._first_rows = np.array([place.row for place in self._places], np.int64)
        self._first_rows += np.array([entry.piece.first for entry in entries], np.int64)
        lengths = np.array([entry.steps for entry in entries], np.int64)
        self.ends = np.cumsum(lengths)
        self.starts = self.ends - lengths
        self.crashes = np.array([entry.end == "collision" for entry in entries], bool)
        self._labelled = np.array([entry.labelled for entry in entries], bool)
        self._checked = np.zeros(len(entries), bool)
        self.steps = int(lengths.sum())

    @property
    def image_shape(self) -> tuple[int, ...]:
        return self._cache.observation.shape

    def frames(self, index: int, observation: ObservationConfig) -> NDArray[np.uint8]:
        """An episode's. They come from its bag where the cache has them in another shape."""
        if observation.shape == self.image_shape:
            return self.episode(index).images
        entry = self.entries[index]
        with naming(entry.bag):
            return decode_bag(entry.bag, observation).images[entry.piece.first :][: entry.steps + 1]

    def sample(self, count: int, model: ModelConfig, rng: np.random.Generator) -> Windows:
        return self.windows(rng.integers(self.steps, size=count), model, rng)

    def windows(self, steps: NDArray[Any], model: ModelConfig, rng: np.random.Generator) -> Windows:
        """The windows that start at ``steps``. None reaches into another episode."""
        at = steps[:, None]
        episodes = self.episodes_of(at)
        ahead, left = np.arange(model.horizon), self.ends[episodes] - at
        driven, crashes = ahead < left, self.crashes[episodes]
        images = self.images(steps, np.zeros_like(steps), model.frames)
        # Actions past the end are drawn from the pool: padding would give the crash away.
        drawn = rng.integers(self.steps, size=driven.shape)
        acted = self._rows(np.where(driven, at + ahead, drawn))
        return Windows(
            images=images,
            states=self._cache.rows["states"][acted[:, 0]],
            actions=self._cache.rows["applied"][acted],
            driven=driven,
            crashed=crashes & (ahead >= left - 1),
            known=(driven | crashes) & self._labelled[episodes],
        )

    def episode(self, index: int) -> Episode:
        return self._cache.episode(self.entries[index])

    def episodes_of(self, steps: NDArray[Any]) -> NDArray[Any]:
        """Indexes of ``entries``."""
        return np.searchsorted(self.ends, steps, "right")

    def images(self, steps: NDArray[Any], later: NDArray[Any], frames: int) -> NDArray[np.uint8]:
        """[n, frames, ...] up to the observation ``later`` actions on, in the same episode."""
        episodes = self.episodes_of(steps)
        on = np.maximum(
            later[:, None] - np.arange(frames)[::-1], (self.starts[episodes] - steps)[:, None]
        )
        while not (found := self._cache.images(self._rows(steps)[:, None] + on))[1].all():
            self._renew(episodes[np.argmin(found[1].all(axis=1))])
        return found[0]

    def states(self, steps: NDArray[Any], later: NDArray[Any]) -> NDArray[np.float32]:
        """Likewise, for ``steps`` and ``later`` of any shapes that broadcast."""
        rows = self._rows(steps) + later  # first, since it may map the cache afresh
        return np.asarray(self._cache.rows["states"][rows])

    def _rows(self, steps: NDArray[Any]) -> NDArray[Any]:
        """In the cache."""
        episodes = self.episodes_of(steps)
        for episode in set(episodes[~self._checked[episodes]].tolist()):
            if not self._cache.is_sound(self._places[episode]):
                self._renew(episode)
            self._checked[episode] = True
        return np.asarray(self._first_rows[episodes] + steps - self.starts[episodes])

    def _renew(self, episode: int) -> None:
        entry = self.entries[episode]
        try:
            self._first_rows[episode] = self._cache.renew(entry).row + entry.piece.first
        except BagError as error:
            raise BagError(f"{entry.bag}: {error}. Move it aside, and start again.") from None

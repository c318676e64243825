"""A pool of episodes, and the windows that a model learns from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rc_car_rl.bags.reader import decode_bag, naming
from rc_car_rl.core.config.learning import ModelConfig
from rc_car_rl.core.config.observation import ObservationConfig
from rc_car_rl.core.episode import Episode
from rc_car_rl.core.errors import BagError
from rc_car_rl.core.observation import Inputs, images_in
from rc_car_rl.replay.cache import EpisodeCache
from rc_car_rl.run.entry import Entry


@dataclass(frozen=True)
class Windows:
    """What the car observed at some steps, and what followed each over the model's horizon."""

    inputs: Inputs  # each is [n, ...], or [n, frames, ...] with the oldest first if it is stacked
    actions: NDArray[np.float32]  # [n, horizon, (steer_rad, speed_mps)]
    driven: NDArray[np.bool_]  # [n, horizon]: False for an action past the episode's end
    crashed: NDArray[np.bool_]  # [n, horizon]: has crashed by the end of this action
    known: NDArray[np.bool_]  # [n, horizon]: False for a future that nobody saw

    @property
    def images(self) -> NDArray[np.uint8]:
        return images_in(self.inputs)

    @property
    def states(self) -> NDArray[np.float32]:
        return self.inputs["state"]


class Pool:
    """Numbers the steps of some episodes from 0, and reads them from the cache."""

    def __init__(self, cache: EpisodeCache, entries: Sequence[Entry] = ()) -> None:
        self.entries = entries
        self.specs = cache.specs
        lengths = np.array([entry.steps for entry in entries], np.int64)
        self.steps = int(lengths.sum())
        self.ends = np.cumsum(lengths)
        self.starts = self.ends - lengths
        self.crashes = np.array([entry.end == "collision" for entry in entries], bool)
        self._labelled = np.array([entry.labelled for entry in entries], bool)
        self._cache = cache
        self._places = [cache.place(e.bag, e.summary, e.conversion) for e in entries]
        self._first_rows = np.array([place.row for place in self._places], np.int64)
        self._first_rows += np.array([entry.piece.first for entry in entries], np.int64)
        self._checked = np.zeros(len(entries), bool)

    @property
    def shapes(self) -> str:
        """Return the shapes of the frames and the scans, as far as they are inputs."""
        return " ".join(str(spec.shape) for spec in self.specs.values() if spec.stacked)

    def sample(self, count: int, model: ModelConfig, rng: np.random.Generator) -> Windows:
        return self.windows(rng.integers(self.steps, size=count), model, rng)

    def windows(self, steps: NDArray[Any], model: ModelConfig, rng: np.random.Generator) -> Windows:
        """Return the windows that start at ``steps``. None reaches into another episode."""
        start, ahead = steps[:, None], np.arange(model.horizon)
        episodes = self.episodes_of(start)
        left = self.ends[episodes] - start
        driven = ahead < left
        inputs = self.inputs(steps, model.frames)
        # Actions past the end are drawn from the pool: padding would give the crash away.
        drawn = rng.integers(self.steps, size=driven.shape)
        action_rows = self._rows(np.where(driven, start + ahead, drawn))
        return Windows(
            inputs=inputs,
            actions=self._cache.rows["applied"][action_rows],
            driven=driven,
            crashed=self.crashes[episodes] & (ahead >= left - 1),
            known=(driven | self.crashes[episodes]) & self._labelled[episodes],
        )

    def inputs(self, steps: NDArray[Any], frames: int, later: NDArray[Any] | int = 0) -> Inputs:
        """Return what a model is shown ``later`` actions after each step, in the same episode."""
        episodes = self.episodes_of(steps)
        offsets = np.reshape(later, (-1, 1)) - np.arange(frames)[::-1]
        # An episode's first observation stands in for those before it.
        offsets = np.maximum(offsets, (self.starts[episodes] - steps)[:, None])
        while True:
            rows = self._rows(steps)[:, None] + offsets
            stacked, is_sound = self._cache.stacked_inputs(rows)
            if is_sound.all():
                break
            self._renew(episodes[np.argmin(is_sound.all(axis=1))])
        newest = self._cache.rows[rows[:, -1]]
        return stacked | {name: newest[name].copy() for name in self.specs if name not in stacked}

    def states(self, steps: NDArray[Any], later: NDArray[Any]) -> NDArray[np.float32]:
        """Return the states ``later`` actions after ``steps``, for any shapes that broadcast."""
        rows = self._rows(steps) + later  # This comes first, since it may map the cache afresh.
        return np.asarray(self._cache.rows["state"][rows])

    def states_up_to(self, steps: NDArray[Any], count: int, later: int = 0) -> NDArray[np.float32]:
        """Return [steps, count, STATE_KEYS]. An episode's ends stand in for what is past them."""
        episodes = self.episodes_of(steps)
        first, last = ((ends[episodes] - steps)[:, None] for ends in (self.starts, self.ends))
        return self.states(steps[:, None], np.clip(later - np.arange(count)[::-1], first, last))

    def has_step(self, steps: NDArray[Any], later: int) -> NDArray[np.bool_]:
        """Say whether each step's episode has an observation so many steps later, or earlier."""
        episodes = self.episodes_of(steps)
        then = steps + later
        return np.asarray((self.starts[episodes] <= then) & (then <= self.ends[episodes]))

    def frames_at(self, steps: NDArray[Any], later: int) -> NDArray[np.uint8]:
        """Return the frame so many steps after each, or else the nearest in its episode."""
        left = self.ends[self.episodes_of(steps)] - steps
        return self.inputs(steps, 1, np.minimum(later, left))["image"][:, 0]

    def episodes_of(self, steps: NDArray[Any]) -> NDArray[Any]:
        """Return the index in ``entries`` of each step's episode."""
        return np.searchsorted(self.ends, steps, "right")

    def episode(self, index: int) -> Episode:
        return self._cache.episode(self.entries[index])

    def frames(self, index: int, observation: ObservationConfig) -> NDArray[np.uint8]:
        """Return an episode's images, from its bag if the cache has them in another shape."""
        own = self._cache.observation
        if own.has_camera and observation.shape == own.shape:
            return self.episode(index).images
        entry = self.entries[index]
        with naming(entry.bag):
            return decode_bag(entry.bag, observation.for_the_network).images[entry.piece.first :][
                : entry.steps + 1
            ]

    def _rows(self, steps: NDArray[Any]) -> NDArray[Any]:
        """Return each step's row in the cache, checking an episode's rows on their first use."""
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

"""Cues that installed packages add to episodes."""

from collections.abc import Callable, Mapping
from importlib.metadata import entry_points
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rc_car_rl.core.episode import Episode
from rc_car_rl.core.errors import ConfigError, RcCarError
from rc_car_rl.core.learning_config import CueConfig
from rc_car_rl.replay.pool import Pool

GROUP = "rc_car_rl.cues"


class Labellers:
    """Each labels an episode when it is first drawn from, and the labels stay in memory."""

    def __init__(self, cues: Mapping[str, CueConfig]) -> None:
        self._cues = cues
        self._functions = {name: _installed(name) for name in cues}
        self._labels: dict[str, dict[str, NDArray[np.float32]]] = {}  # by the bag's digest

    def of(self, pool: Pool, index: int) -> dict[str, NDArray[np.float32]]:
        """A value for each observation of that episode, or NaN where it is unknown."""
        entry = pool.entries[index]
        if entry.summary.sha256 not in self._labels:
            self._labels[entry.summary.sha256] = {
                name: self._label(name, pool.episode(index), entry.name) for name in self._cues
            }
        return self._labels[entry.summary.sha256]

    def _label(self, name: str, episode: Episode, episode_name: str) -> NDArray[np.float32]:
        failed = f"the labeller of {name} failed on the episode {episode_name}"
        try:
            values = np.array(self._functions[name](episode), np.float32)
        except Exception as error:  # someone else's code
            raise RcCarError(f"{failed}: {error!r}") from error
        if values.shape != (wanted := (len(episode) + 1,)):
            raise RcCarError(f"{failed}: it gave the shape {values.shape}, and not {wanted}")
        if np.isinf(values).any():
            raise RcCarError(f"{failed}: it gave an infinite value; NaN stands for unknown")
        if self._cues[name].loss == "cross_entropy" and ((values < 0) | (values > 1)).any():
            raise RcCarError(f"{failed}: a cross_entropy cue must be from 0 to 1")
        return values


def _installed(name: str) -> Callable[[Episode], Any]:
    found = entry_points(group=GROUP)
    if name not in found.names:
        others = ", ".join(sorted(found.names)) or "none"
        raise ConfigError(
            f"model.cues has {name}, but no installed package has an entry point of that name in "
            f"{GROUP} (installed: {others})"
        )
    try:
        function: Callable[[Episode], Any] = found[name].load()
    except Exception as error:  # someone else's code
        raise ConfigError(f"can't load the labeller of {name}: {error!r}") from error
    return function

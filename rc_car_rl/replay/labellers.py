"""Cues that labellers add to episodes, and the cache of what they said."""

import base64
import hashlib
import sys
import threading
from collections.abc import Callable, Mapping
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rc_car_rl.core.config.learning import CueConfig
from rc_car_rl.core.errors import ConfigError, RcCarError
from rc_car_rl.replay.pool import Pool
from rc_car_rl.run.cache_log import CacheLog
from rc_car_rl.run.entry import Entry

_CUES_GROUP = "rc_car_rl.cues"

Labels = NDArray[np.float32]


class Labeller(NamedTuple):
    version: str  # changes whenever its labels may
    label: Callable[[Pool, int], Any]  # labels the pool's episode at that index


class Labellers:
    """Labels each episode once. A cue that is not ``given`` comes from an installed package."""

    def __init__(
        self,
        cues: Mapping[str, CueConfig],
        given: Mapping[str, Labeller] | None = None,
        cache: Path | None = None,
    ) -> None:
        self._cues = cues
        self.labelled: set[str] = set()  # the episodes that the cache didn't have
        self._labellers = {name: (given or {}).get(name) or _installed(name) for name in cues}
        self.versions = {
            name: hashlib.sha256(f"{cues[name].loss} {labeller.version}".encode()).hexdigest()[:16]
            for name, labeller in self._labellers.items()
        }
        self._logs = {n: CacheLog(cache / f"{n}-{v}") for n, v in self.versions.items() if cache}
        self._cached = {
            name: dict(line.split(b"\t") for line in log.new_lines())
            for name, log in self._logs.items()
        }
        self._labels: dict[bytes, dict[str, Labels]] = {}

    def of(self, pool: Pool, index: int) -> dict[str, Labels]:
        """Return each cue's value for each observation of an episode, or NaN where unknown."""
        entry = pool.entries[index]
        # The key covers all that a labeller is shown, with the user's edits and the image's size.
        key = f"{entry.content} {pool.shapes}".encode()
        if key not in self._labels:
            self._labels[key] = {name: self._label(name, key, pool, index) for name in self._cues}
        return self._labels[key]

    def label_all(self, pool: Pool, stop: threading.Event) -> None:
        """Label each episode of the pool now, so that no batch has to wait for a labeller."""
        for index in range(len(pool.entries)):
            if self._cues and not stop.is_set():
                self.of(pool, index)

    def _label(self, name: str, key: bytes, pool: Pool, index: int) -> Labels:
        entry = pool.entries[index]
        count = entry.steps + 1
        if text := self._cached.get(name, {}).pop(key, None):
            return self._checked(name, np.frombuffer(base64.b64decode(text), "<f4"), entry, count)
        try:
            values = np.array(self._labellers[name].label(pool, index), "<f4")
        except RcCarError:
            raise
        except Exception as error:  # someone else's code
            raise RcCarError(f"{_failed(name, entry)}: {error!r}") from error
        self._checked(name, values, entry, count)
        if log := self._logs.get(name):
            log.add(key + b"\t" + base64.b64encode(values.tobytes()))
        self.labelled.add(entry.name)
        return values

    def _checked(self, name: str, values: Labels, entry: Entry, count: int) -> Labels:
        failed = _failed(name, entry)
        if values.shape != (count,):
            raise RcCarError(f"{failed}: it gave the shape {values.shape}, and not {(count,)}")
        if np.isinf(values).any():
            raise RcCarError(f"{failed}: it gave an infinite value; NaN stands for unknown")
        if self._cues[name].loss == "cross_entropy" and ((values < 0) | (values > 1)).any():
            raise RcCarError(f"{failed}: a cross_entropy cue must be from 0 to 1")
        return values


def is_installed(name: str) -> bool:
    return name in entry_points(group=_CUES_GROUP).names


def _failed(name: str, entry: Entry) -> str:
    return f"the labeller of {name} failed on the episode {entry.name}"


def _installed(name: str) -> Labeller:
    """Load a package's labeller. Its source is part of its version, so that any edit counts."""
    found = entry_points(group=_CUES_GROUP)
    if name not in found.names:
        others = ", ".join(sorted(found.names)) or "none"
        raise ConfigError(
            f"model.cues has {name}, but no installed package has an entry point of that name in "
            f"{_CUES_GROUP} (installed: {others})"
        )
    point = found[name]
    try:
        function = point.load()
        source = Path(str(sys.modules[point.module].__file__)).read_bytes()
    except Exception as error:  # someone else's code
        raise ConfigError(f"can't load the labeller of {name}: {error!r}") from error
    version = point.value, point.dist and point.dist.version, getattr(function, "version", None)
    return Labeller(ascii((version, source)), lambda pool, index: function(pool.episode(index)))

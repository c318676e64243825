"""A run's episodes as pools to sample from."""

import os
import tempfile
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path

from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import BagError
from rc_car_rl.core.progress import OnProgress, no_progress
from rc_car_rl.replay.cache import EpisodeCache
from rc_car_rl.replay.pool import Pool
from rc_car_rl.run.catalog import Catalog, Role
from rc_car_rl.run.directory import RunDir
from rc_car_rl.run.entry import Entry, Side


class Pools:
    """Decodes a catalog's pooled episodes into the cache, and gives a ``Pool`` for each side."""

    def __init__(self, run: RunDir, config: Config, role: Role) -> None:
        self.catalog = Catalog(run, config, role)
        folder = run.cache
        if not os.access(folder if folder.exists() else run.path, os.W_OK):  # a read-only run
            self._scratch = tempfile.TemporaryDirectory()
            folder = Path(self._scratch.name)
        self.cache = EpisodeCache(folder, config.observation)
        weakref.finalize(self, self.cache.close)
        self._decoded: list[Entry] = []
        self._pools: dict[tuple[Side | None, bool], Pool] = {}

    def refresh(
        self, stop: threading.Event | None = None, on_progress: OnProgress = no_progress
    ) -> bool:
        """Take in new bags and edits, and say if there were any. A ``stop`` may leave some out."""
        changed = False
        while self.catalog.refresh(stop):  # again, if a bag was rejected
            changed = True
            self._decoded, self._pools = [], {}
            pooled = [entry for entry in self.catalog.entries if entry.status == "pooled"]
            for done, entry in enumerate(pooled, 1):
                if stop and stop.is_set() and not self.cache.has(entry.summary, entry.conversion):
                    continue
                try:
                    self.cache.place(entry.bag, entry.summary, entry.conversion)
                except BagError as error:
                    self.catalog.reject(entry, error)
                else:
                    self._decoded.append(entry)
                on_progress(done, len(pooled))
        return changed

    def entries(self, side: Side | None = None) -> Iterator[Entry]:
        return (entry for entry in self._decoded if side in (None, entry.side))

    def pool(self, side: Side | None = None, *, labelled_only: bool = False) -> Pool:
        """Return one side's pool, or with no side a pool of both."""
        if (key := (side, labelled_only)) not in self._pools:
            entries = [e for e in self.entries(side) if e.labelled or not labelled_only]
            self._pools[key] = Pool(self.cache, entries)
        return self._pools[key]

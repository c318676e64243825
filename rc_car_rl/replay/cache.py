"""Decoded episodes in memory-mapped files, which are safe to delete.

Nothing here is synced. Checksums are tested as rows are used, so opening reads none of them, and
an episode that fails one is decoded again.
"""

import fcntl
import math
import mmap
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest as checksum_of

from rc_car_rl.bags.format import Summary
from rc_car_rl.bags.reader import decode_bag, verify
from rc_car_rl.core.config.observation import ObservationConfig
from rc_car_rl.core.episode import Episode
from rc_car_rl.core.observation import COLLISION, Inputs, Specs, input_specs
from rc_car_rl.run.cache_log import CacheLog
from rc_car_rl.run.conversion import UNCHANGED, Conversion
from rc_car_rl.run.entry import Entry

# Raise this whenever decoding gives different arrays for the same bag, or the rows change.
_EPISODES_VERSION = 3
_ACTION_FIELDS = {
    "asked": "(2,)<f4",
    "applied": "(2,)<f4",
    "policy_versions": "<i8",
    "latencies_s": "<f8",
}


class CachedRows(NamedTuple):
    """Where a bag's rows are in the cache."""

    row: int
    rows: int
    checksum: int


class _Table:
    """A file of equal rows that only grows."""

    def __init__(self, file: Path, row: np.dtype[Any]) -> None:
        self.file = open(file, "r+b", opener=_open_or_create)  # noqa: SIM115
        self.rows: NDArray[Any] = np.empty(0, row)
        self._row = row

    def count_on_disk(self) -> int:
        return math.ceil(os.fstat(self.file.fileno()).st_size / self._row.itemsize)

    def write(self, row: int, values: NDArray[Any]) -> None:
        self.file.seek(row * self._row.itemsize)
        self.file.write(np.ascontiguousarray(values).data)
        self.file.flush()

    def has(self, count: int) -> bool:
        """Say whether there are that many rows, mapping the file again if it has grown."""
        if count > len(self.rows):
            whole = os.fstat(self.file.fileno()).st_size // self._row.itemsize
            if whole > len(self.rows):
                size = whole * self._row.itemsize
                mapping = mmap.mmap(self.file.fileno(), size, access=mmap.ACCESS_READ)
                mapping.madvise(mmap.MADV_RANDOM)
                self.rows = np.frombuffer(mapping, self._row)
        return count <= len(self.rows)

    def prefetch(self, row: int, count: int) -> None:
        """Start the disk on these rows. Page faults alone would fetch them one after another."""
        size = self._row.itemsize
        os.posix_fadvise(self.file.fileno(), row * size, count * size, os.POSIX_FADV_WILLNEED)


class EpisodeCache:
    """Holds each bag's episode under the bag's digest, once for each conversion of it.

    A row is an observation and the action that followed it. A stacked input is large, so it has a
    file of its own, and the row holds only its checksum.
    """

    def __init__(self, folder: Path, observation: ObservationConfig) -> None:
        self.observation = observation
        self.specs = input_specs(observation)
        folder = folder / _folder_name(self.specs)
        folder.mkdir(parents=True, exist_ok=True)
        types = {name: np.dtype((spec.dtype, spec.shape)) for name, spec in self.specs.items()}
        stacked = [name for name, spec in self.specs.items() if spec.stacked]
        fields = {name: kind for name, kind in types.items() if name not in stacked}
        checksums = {f"{name}_checksum": "<u8" for name in stacked}
        row = np.dtype([*fields.items(), *_ACTION_FIELDS.items(), *checksums.items()])
        self._rows = _Table(folder / "rows", row)
        self._stacked = {name: _Table(folder / f"{name}s", types[name]) for name in stacked}
        self._tables = [self._rows, *self._stacked.values()]
        self._log = CacheLog(folder / "places")
        self._places: dict[str, CachedRows] = {}

    @property
    def rows(self) -> NDArray[Any]:
        return self._rows.rows

    def has(self, summary: Summary, conversion: Conversion = UNCHANGED) -> bool:
        if (key := _key(summary, conversion)) not in self._places:
            for line in self._log.new_lines():
                known, *numbers = line.decode().split()
                self._places[known] = CachedRows(*map(int, numbers))
        return key in self._places

    def place(self, bag: Path, summary: Summary, conversion: Conversion = UNCHANGED) -> CachedRows:
        """Return the place of a verified bag, decoding it unless some process already has."""
        if not self.has(summary, conversion):
            self.add(summary, decode_bag(bag, self.observation), conversion)
        return self._places[_key(summary, conversion)]

    def renew(self, entry: Entry) -> CachedRows:
        """Decode an episode again, after its rows failed a checksum."""
        verify(entry.bag)
        place = self.add(entry.summary, decode_bag(entry.bag, self.observation), entry.conversion)
        if not self.is_sound(place):
            raise OSError(f"{self._rows.file.name} doesn't keep what is written to it")
        return place

    def add(
        self, summary: Summary, episode: Episode, conversion: Conversion = UNCHANGED
    ) -> CachedRows:
        arrays = conversion.of(episode).arrays()
        rows = np.zeros(len(episode) + 1, self.rows.dtype)
        for name, values in arrays.items():
            if name in self._stacked:
                rows[f"{name}_checksum"] = _checksums(values, len(rows))
            else:
                rows[name][: len(values)] = values
        fcntl.flock(self._rows.file, fcntl.LOCK_EX)
        try:
            first = max(table.count_on_disk() for table in self._tables)
            for name, table in self._stacked.items():
                table.write(first, arrays[name])
            self._rows.write(first, rows.view(np.uint8))
        finally:
            fcntl.flock(self._rows.file, fcntl.LOCK_UN)
        key = _key(summary, conversion)
        self._places[key] = place = CachedRows(first, len(rows), checksum_of(rows.tobytes()))
        self._log.add(" ".join(map(str, (key, *place))).encode())
        return place

    def is_sound(self, place: CachedRows) -> bool:
        """Say whether a place's rows are whole and unchanged. Ask before reading any of them."""
        end = place.row + place.rows
        if not all(table.has(end) for table in self._tables):
            return False
        self._rows.prefetch(place.row, place.rows)
        return checksum_of(self.rows[place.row : end].tobytes()) == place.checksum

    def stacked_inputs(self, rows: NDArray[Any]) -> tuple[Inputs, NDArray[np.bool_]]:
        """Copy the stacked inputs at ``rows``, and say which of the rows passed their checksums.

        Along its last axis, ``rows`` must rise without a hole.
        """
        inputs, is_sound = {}, np.ones(rows.shape, bool)
        for name, table in self._stacked.items():
            for first, last in rows.reshape(-1, rows.shape[-1])[:, [0, -1]].tolist():
                table.prefetch(first, last - first + 1)
            inputs[name] = table.rows[rows]
            found = _checksums(inputs[name], rows.size).reshape(rows.shape)
            is_sound &= found == self.rows[f"{name}_checksum"][rows]
        return inputs, is_sound

    def episode(self, entry: Entry) -> Episode:
        """Return a copy of an episode, with the user's edits applied."""
        place = self.place(entry.bag, entry.summary, entry.conversion)
        while True:
            numbers = place.row + entry.piece.first + np.arange(entry.steps + 1)
            if self.is_sound(place):
                inputs, is_sound = self.stacked_inputs(numbers)
                if is_sound.all():
                    break
            place = self.renew(entry)
        rows = self.rows[numbers]
        inputs |= {name: rows[name].copy() for name in self.specs if name not in inputs}
        if entry.is_marked or entry.end != entry.summary.end:
            inputs["state"][-1, COLLISION] = entry.end == "collision"
        actions = {name: rows[name][:-1].copy() for name in _ACTION_FIELDS}
        return Episode(inputs, **actions, end=entry.end, labelled=entry.labelled)

    def close(self) -> None:
        for table in self._tables:
            table.file.close()


def _folder_name(specs: Specs) -> str:
    """Name a cache for the shapes of its inputs, but for the two that every config has alike."""
    shapes = [spec.shape for name, spec in specs.items() if name not in ("state", "goal")]
    return "-".join([*("x".join(map(str, shape)) for shape in shapes), str(_EPISODES_VERSION)])


def _checksums(values: NDArray[Any], count: int) -> NDArray[np.uint64]:
    parts = np.ascontiguousarray(values).reshape(count, -1)
    return np.array([checksum_of(part.data) for part in parts], np.uint64)


def _key(summary: Summary, conversion: Conversion) -> str:
    if conversion == UNCHANGED:
        return summary.sha256
    return f"{summary.sha256}-{checksum_of(repr(conversion).encode()):x}"


def _open_or_create(file: str, flags: int) -> int:
    return os.open(file, flags | os.O_CREAT, 0o666)

"""Decoded episodes in two memory-mapped files, which are safe to delete.

Nothing here is synced. Checksums are tested as rows are used, so opening reads none of them, and
an episode that fails one is decoded again.
"""

import fcntl
import math
import mmap
import os
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest as checksum_of

from rc_car_rl.bags.format import Summary
from rc_car_rl.bags.reader import decode_bag, verify
from rc_car_rl.core.config.sections import ObservationConfig
from rc_car_rl.core.episode import COLLISION, STATE_KEYS, Episode
from rc_car_rl.run.cache_log import CacheLog
from rc_car_rl.run.conversion import UNCHANGED, Conversion
from rc_car_rl.run.entry import Entry

# Raise this whenever decoding gives different arrays for the same bag, or the rows change.
_CACHE_VERSION = 3
# An observation, and the action that followed it.
_ROW = np.dtype(
    [
        ("states", "<f4", len(STATE_KEYS)),
        ("goals", "<f4", 2),
        ("asked", "<f4", 2),
        ("applied", "<f4", 2),
        ("policy_versions", "<i8"),
        ("latencies_s", "<f8"),
        ("image_checksum", "<u8"),
    ]
)


class Place(NamedTuple):
    row: int
    rows: int
    checksum: int


class _Table:
    """A file of equal rows that only grows."""

    def __init__(self, file: Path, row: np.dtype[Any]) -> None:
        self.file, self._row = open(file, "r+b", opener=_creating), row  # noqa: SIM115
        self.rows: NDArray[Any] = np.empty(0, row)

    def count_on_disk(self) -> int:
        return math.ceil(os.fstat(self.file.fileno()).st_size / self._row.itemsize)

    def write(self, row: int, values: NDArray[Any]) -> None:
        self.file.seek(row * self._row.itemsize)
        self.file.write(np.ascontiguousarray(values).data)
        self.file.flush()

    def has(self, count: int) -> bool:
        """Maps the file again if it has grown."""
        if count > len(self.rows):
            whole = os.fstat(self.file.fileno()).st_size // self._row.itemsize
            if whole > len(self.rows):
                size = whole * self._row.itemsize
                mapping = mmap.mmap(self.file.fileno(), size, access=mmap.ACCESS_READ)
                mapping.madvise(mmap.MADV_RANDOM)
                self.rows = np.frombuffer(mapping, self._row)
        return count <= len(self.rows)

    def expect(self, row: int, count: int) -> None:
        """Starts the disk on these rows. Page faults alone would fetch them one after another."""
        size = self._row.itemsize
        os.posix_fadvise(self.file.fileno(), row * size, count * size, os.POSIX_FADV_WILLNEED)


class EpisodeCache:
    """An episode of T steps is T + 1 ``rows`` and as many ``images``, under its bag's digest.

    A bag that is converted is held once more, for each conversion.
    """

    def __init__(self, folder: Path, observation: ObservationConfig) -> None:
        for file in folder.glob("*.episode"):  # of the first version
            file.unlink(missing_ok=True)
        folder = folder / f"{'x'.join(map(str, observation.shape))}-{_CACHE_VERSION}"
        folder.mkdir(parents=True, exist_ok=True)
        self.observation, self._log = observation, CacheLog(folder / "places")
        self._images = _Table(folder / "images", np.dtype((np.uint8, observation.shape)))
        self._rows = _Table(folder / "rows", _ROW)
        self._places: dict[str, Place] = {}

    @property
    def rows(self) -> NDArray[Any]:
        return self._rows.rows

    def has(self, summary: Summary, conversion: Conversion = UNCHANGED) -> bool:
        if (key := _key(summary, conversion)) not in self._places:
            for line in self._log.new_lines():
                known, *numbers = line.decode().split()
                self._places[known] = Place(*map(int, numbers))
        return key in self._places

    def place(self, bag: Path, summary: Summary, conversion: Conversion = UNCHANGED) -> Place:
        """Decodes a verified bag, unless some process has."""
        if not self.has(summary, conversion):
            self.add(summary, decode_bag(bag, self.observation), conversion)
        return self._places[_key(summary, conversion)]

    def renew(self, entry: Entry) -> Place:
        verify(entry.bag)
        place = self.add(entry.summary, decode_bag(entry.bag, self.observation), entry.conversion)
        if not self.is_sound(place):
            raise OSError(f"{self._rows.file.name} doesn't keep what is written to it")
        return place

    def add(self, summary: Summary, episode: Episode, conversion: Conversion = UNCHANGED) -> Place:
        rows, arrays = np.zeros(len(episode) + 1, _ROW), conversion.of(episode).arrays()
        images = np.ascontiguousarray(arrays.pop("images"))
        rows["image_checksum"] = [checksum_of(image.data) for image in images]
        for name, values in arrays.items():
            rows[name][: len(values)] = values
        fcntl.flock(self._rows.file, fcntl.LOCK_EX)
        try:
            row = max(self._rows.count_on_disk(), self._images.count_on_disk())
            self._images.write(row, images)
            self._rows.write(row, rows.view(np.uint8))
        finally:
            fcntl.flock(self._rows.file, fcntl.LOCK_UN)
        key, place = _key(summary, conversion), Place(row, len(rows), checksum_of(rows.tobytes()))
        self._places[key] = place
        self._log.add(" ".join(map(str, (key, *place))).encode())
        return place

    def is_sound(self, place: Place) -> bool:
        """Ask before using its rows."""
        end = place.row + place.rows
        if not (self._rows.has(end) and self._images.has(end)):
            return False
        self._rows.expect(place.row, place.rows)
        return checksum_of(self.rows[place.row : end].tobytes()) == place.checksum

    def images(self, rows: NDArray[Any]) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
        """Copies, and which of them are sound. Each line of ``rows`` rises without a hole."""
        for line in rows.reshape(-1, rows.shape[-1])[:, [0, -1]].tolist():
            self._images.expect(line[0], line[1] - line[0] + 1)
        images = self._images.rows[rows]
        found = [checksum_of(image.data) for image in images.reshape(rows.size, -1)]
        expected = self.rows["image_checksum"][rows]
        return images, np.array(found, np.uint64).reshape(rows.shape) == expected

    def episode(self, entry: Entry) -> Episode:
        """A copy, after the user's edits."""
        episode = Episode(**self._arrays(entry), end=entry.end)
        if entry.is_marked or entry.end != entry.summary.end:
            episode.states[-1, COLLISION] = entry.end == "collision"
        return replace(episode, labelled=entry.labelled)

    def _arrays(self, entry: Entry) -> dict[str, Any]:
        place = self.place(entry.bag, entry.summary, entry.conversion)
        while True:
            numbers = place.row + entry.piece.first + np.arange(entry.steps + 1)
            if self.is_sound(place) and (found := self.images(numbers))[1].all():
                break
            place = self.renew(entry)
        rows = self.rows[numbers]
        arrays = {name: rows[name].copy() for name in ("states", "goals")}
        acted = ("asked", "applied", "policy_versions", "latencies_s")
        return {"images": found[0], **arrays, **{name: rows[name][:-1].copy() for name in acted}}

    def close(self) -> None:
        self._images.file.close()
        self._rows.file.close()


def _key(summary: Summary, conversion: Conversion) -> str:
    if conversion == UNCHANGED:
        return summary.sha256
    return f"{summary.sha256}-{checksum_of(repr(conversion).encode()):x}"


def _creating(file: str, flags: int) -> int:
    return os.open(file, flags | os.O_CREAT, 0o666)

"""Where a camera's frames are stored, so that they are known again however files are joined."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rc_car_rl.bags.format import Ranges, Source
from rc_car_rl.importing.drive import Times


class Digests(NamedTuple):
    """A recording's digests. ``known`` maps each that a run may hold to its files' indexes."""

    whole: str
    files: tuple[str, ...]
    known: dict[str, tuple[int, ...]]

    @classmethod
    def of_one(cls, digest: str) -> "Digests":
        return cls(digest, (digest,), {digest: (0,)})


@dataclass(frozen=True)
class Numbering:
    """A frame's number is its place in the recording as it is read.

    ``by_file`` has the numbers of each file's frames, in the order that they are stored in. It is
    None for a tub, and for one file that is read in its own order.
    """

    digests: Digests
    by_file: list[Times] | None = None

    def stored(self, first: int, last: int) -> dict[str, Ranges]:
        """Return where these frames are, as ``Source.stored`` has it."""
        if self.by_file is None:
            return {}
        files, in_file, in_whole = self._places[first : last + 1].T
        stored = {self.digests.whole: _ranges(in_whole)}
        for file in np.unique(files).tolist():
            stored[self.digests.files[file]] = _ranges(in_file[files == file])
        return stored

    def ranges_of(self, source: Source) -> Ranges:
        """Return the numbers that an earlier episode's frames have here."""
        places = source.places
        if self.by_file is None:
            return places.get(self.digests.whole, ())
        numbers = [np.empty(0, np.int64)]
        for digest in places.keys() & self.digests.known.keys():
            ours = np.concatenate([self.by_file[file] for file in self.digests.known[digest]])
            numbers += [ours[first : last + 1] for first, last in places[digest]]
        return _ranges(np.concatenate(numbers))

    @cached_property
    def _places(self) -> Times:
        """Return an array of [number, (file, index in that file, index in all the files)]."""
        assert self.by_file
        places, before = np.empty((sum(map(len, self.by_file)), 3), np.int64), 0
        for file in self.digests.known[self.digests.whole]:
            indexes = np.arange(len(numbers := self.by_file[file]))
            places[numbers] = np.stack((np.full_like(indexes, file), indexes, before + indexes), 1)
            before += len(numbers)
        return places


def _ranges(numbers: Times) -> Ranges:
    numbers = np.unique(numbers)
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1)
    return tuple((int(run[0]), int(run[-1])) for run in runs if len(run))

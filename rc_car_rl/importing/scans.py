"""A lidar's scans in another tool's bag, read as a camera's frames are."""

from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any

import numpy as np

from rc_car_rl.importing.bag import FrameTrack, SmallTrack
from rc_car_rl.importing.drive import Times


class ScanTrack(FrameTrack):
    """A lidar's topic, which can lead the steps of a drive in place of a camera's."""

    def __init__(self, scans: SmallTrack) -> None:
        super().__init__(scans.topic, count())
        self._scans = scans
        self.count, self.times_ns, self.ranks = scans.count, scans.times_ns, scans.ranks
        for data in scans.data():
            self._keep_stamp(data)

    def numbers_by_file(self) -> list[Times] | None:
        return self._scans.numbers_by_file()

    def frames(self, indexes: Iterable[int]) -> Iterator[Any]:
        unpack = self.unpacker()
        for data in self._scans.data_at(indexes):
            try:
                yield unpack(data)
            except ValueError as error:
                yield error


def newest_at(times_ns: Times, tick_ns: int, max_age_ns: int) -> int | None:
    """Return the index of the newest of these times that is fresh at the tick, if any is."""
    index = int(np.searchsorted(times_ns, tick_ns, "right")) - 1
    return index if index >= 0 and tick_ns - times_ns[index] <= max_age_ns else None

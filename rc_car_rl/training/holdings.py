"""What a run has taken already, so that nothing is ingested twice."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from rc_car_rl.bags.format import Source, Summary
from rc_car_rl.importing.convert import id_of
from rc_car_rl.importing.cuts import Cut
from rc_car_rl.importing.drive import Drive, Mask, Times


class Holdings:
    def __init__(self, summaries: Iterable[Summary]) -> None:
        self.digests: set[str] = set()
        self.salvaged: set[str] = set()
        self._by_recording: dict[str, list[Source]] = defaultdict(list)
        self._by_id: dict[str, list[Source]] = defaultdict(list)
        self._steps_to_come: dict[str, int] = {}
        for summary in summaries:
            self.add(summary)

    def add(self, summary: Summary) -> None:
        self.digests.add(summary.sha256)
        self.salvaged.add(summary.salvaged_from)
        if source := summary.source:
            left = self._steps_to_come.get(source.digest, source.steps)
            self._steps_to_come[source.digest] = left - summary.steps
            self._by_recording[source.digest].append(source)
            self._by_id[summary.id].append(source)

    def parts_of(self, digest: str) -> list[Source]:
        return self._by_recording.get(digest, [])

    def has_all_of(self, digest: str) -> bool:
        return self._steps_to_come.get(digest, 1) <= 0

    def has(self, summary: Summary) -> bool:
        if summary.sha256 in self.digests:
            return True
        if not (source := summary.source):
            return False
        parts = [part for part in self.parts_of(source.digest) if part.camera == source.camera]
        return not _lacks(parts, np.array(source.frames))

    def may_overlap(self, summary: Summary) -> bool:
        """With an episode that starts alike, from another file."""
        own = summary.source and summary.source.digest
        return any(part.digest != own for part in self._by_id.get(summary.id, ()))

    def lacks(self, digest: str, drive: Drive, cut: Cut) -> Mask:
        """For each step. It may have come from a copy that was converted, or cut short."""
        parts = [part for part in self.parts_of(digest) if part.camera == drive.frames.name]
        alike = self._by_id.get(id_of(drive, cut), ())
        parts += [part for part in alike if part.digest != digest and _ends_alike(part, drive)]
        return _lacks(parts, drive.frames.numbers[cut.frames])


def _ends_alike(part: Source, drive: Drive) -> bool:
    """Two simulated drives may start alike, and then part ways."""
    if part.frames[1] not in drive.frames.numbers:
        return drive.is_damaged
    return drive.frames.mark(part.frames[1]) == part.last_frame


def _lacks(parts: list[Source], numbers: Times) -> Mask:
    """For each step between two frames of these numbers."""
    starts, ends = numbers[:-1], numbers[1:]
    lacking = np.ones(len(starts), bool)
    lowest, highest = numbers.min(), numbers.max()
    for first, last in (part.frames for part in parts):
        if first <= highest and last >= lowest:
            overlaps = (starts < last) & (ends > first)
            lacking &= ~(overlaps | ((starts >= first) & (ends <= last)))
    return lacking

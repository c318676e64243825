"""What a run has taken already, so that nothing is ingested twice."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from rc_car_rl.bags.format import Summary
from rc_car_rl.importing.drive import Mask, Times


class Holdings:
    def __init__(self, summaries: Iterable[Summary]) -> None:
        self.digests: set[str] = set()
        self.salvaged: set[str] = set()
        self._steps_to_come: dict[str, int] = {}
        self._frames: dict[tuple[str, str], list[tuple[int, int]]] = defaultdict(list)
        for summary in summaries:
            self.add(summary)

    def add(self, summary: Summary) -> None:
        self.digests.add(summary.sha256)
        self.salvaged.add(summary.salvaged_from)
        if source := summary.source:
            left = self._steps_to_come.get(source.digest, source.steps)
            self._steps_to_come[source.digest] = left - summary.steps
            self._frames[source.digest, source.camera].append(source.frames)

    def has_all_of(self, digest: str) -> bool:
        return self._steps_to_come.get(digest, 1) <= 0

    def has_any_of(self, digest: str) -> bool:
        return digest in self._steps_to_come

    def has(self, summary: Summary) -> bool:
        if summary.sha256 in self.digests:
            return True
        source = summary.source
        return bool(
            source and not self.lacks(source.digest, source.camera, np.array(source.frames))
        )

    def lacks(self, digest: str, camera: str, numbers: Times) -> Mask:
        """For each step between two frames of these numbers."""
        starts, ends = numbers[:-1], numbers[1:]
        lacking = np.ones(len(starts), bool)
        lowest, highest = numbers.min(), numbers.max()
        for first, last in self._frames.get((digest, camera), ()):
            if first <= highest and last >= lowest:
                overlaps = (starts < last) & (ends > first)
                lacking &= ~(overlaps | ((starts >= first) & (ends <= last)))
        return lacking

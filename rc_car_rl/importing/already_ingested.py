"""What a run has taken already, so that nothing is ingested twice."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rc_car_rl.bags.format import Ranges, Source, Summary, started_ns
from rc_car_rl.importing.convert import id_of
from rc_car_rl.importing.cuts import Cut
from rc_car_rl.importing.drive import AlignedDrive, Frames, Mask, Times, true_runs
from rc_car_rl.importing.merged import EarlierEpisode, found_in
from rc_car_rl.importing.numbering import Digests, Numbering
from rc_car_rl.run.entry import Entry

# Parts that were read apart leave out no more steps than this at their joint.
_JOINT_STEPS = 2


@dataclass(eq=False)
class _Ingested:
    source: Source
    is_closed: bool  # it ends in a crash or is excluded, so no steps are wanted at its end


class FrameSpan(NamedTuple):
    """Frames that the run has, by their numbers in the recording that is being read."""

    first: int
    last: int
    is_closed: bool


class MissingSteps(NamedTuple):
    cut: Cut
    steps: Mask
    misses_crash: bool  # the run has the last step, and not as a crash


class AlreadyIngested:
    """Says which frames of a recording the run has, from the same files or from a copy."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self.digests: set[str] = set()
        self.salvaged: set[str] = set()
        self._by_digest: dict[str, list[_Ingested]] = defaultdict(list)
        self._by_id: dict[str, list[_Ingested]] = defaultdict(list)
        self._by_camera: dict[str, dict[EarlierEpisode, _Ingested]] = defaultdict(dict)
        self._steps_to_come: dict[str, int] = {}
        for last in {entry.summary.sha256: entry for entry in entries}.values():
            self.add(
                last.bag,
                last.summary,
                is_closed=last.crashed or last.status == "excluded",
            )

    def add(self, bag: Path, summary: Summary, *, is_closed: bool = False) -> None:
        """Note a bag. ``is_closed`` says that the user excluded its end, or put a crash there."""
        self.digests.add(summary.sha256)
        self.salvaged.add(summary.salvaged_from)
        if source := summary.source:
            left = self._steps_to_come.get(source.digest, source.steps)
            self._steps_to_come[source.digest] = left - summary.steps
            held = _Ingested(source, is_closed or summary.end == "collision")
            self._by_id[summary.id].append(held)
            for digest in source.places:
                self._by_digest[digest].append(held)
            if (start_ns := started_ns(bag)) is not None:
                length = source.frames[1] - source.frames[0]
                earlier = EarlierEpisode(
                    summary.id, start_ns, summary.steps, length, source.last_frame
                )
                self._by_camera[source.camera][earlier] = held

    def sources_in(self, digests: Digests) -> list[Source]:
        """Return the sources of the episodes that came from any of a recording's files."""
        return [held.source for held in self._from(digests.known)]

    def has_all_of(self, digests: Digests) -> bool:
        """Return whether the run has every step of a recording's files."""
        # Before format 6, files were read in their digests' order, which may have hidden steps.
        order = list(digests.known[digests.whole])
        if order != sorted(order) and not all(part.stored for part in self.sources_in(digests)):
            return False
        return self._steps_to_come.get(digests.whole, 1) <= 0

    def has(self, summary: Summary) -> bool:
        """Return whether the run has this bag, or any of its steps from the same files."""
        if summary.sha256 in self.digests:
            return True
        if not (source := summary.source):
            return False
        return any(
            _overlap(ours, theirs)
            for digest, theirs in source.places.items()
            for held in self._by_digest.get(digest, ())
            if held.source.camera == source.camera and (ours := held.source.places[digest])
        )

    def may_overlap(self, summary: Summary) -> bool:
        """Return whether the run has a bag's steps, or an episode that starts as it does."""
        own = summary.source and summary.source.digest
        alike = self._by_id.get(summary.id, ())
        return self.has(summary) or any(held.source.digest != own for held in alike)

    def spans(self, numbering: Numbering, frames: Frames) -> list[FrameSpan]:
        """Return the frames that the run has from these very files."""
        return [
            FrameSpan(first, last, held.is_closed)
            for held in self._from(numbering.digests.known)
            if held.source.camera == frames.name
            for first, last in numbering.ranges_of(held.source)
        ]

    def spans_of_copies(self, digests: Digests, drive: AlignedDrive, cut: Cut) -> list[FrameSpan]:
        """Return the cut's frames that came from a copy that was converted, or cut short."""
        alike = [
            held
            for held in self._by_id.get(id_of(drive, cut), ())
            if held.source.places.keys().isdisjoint(digests.known)
        ]
        return [
            FrameSpan(*held.source.frames, held.is_closed)
            for held in alike
            if _ends_alike(held.source, drive)
        ]

    def spans_of_parts(
        self, digests: Digests, drive: AlignedDrive, cuts_of: Callable[[AlignedDrive], list[Cut]]
    ) -> list[FrameSpan]:
        """Return the frames that came from other files, which this recording has merged."""
        held = self._by_camera.get(drive.frames.name, {})
        first_ns, last_ns = drive.frames.times_ns[[0, -1]].tolist()
        meanwhile = [
            episode
            for episode, each in held.items()
            if first_ns <= episode.started_ns <= last_ns
            and each.source.places.keys().isdisjoint(digests.known)
        ]
        return [
            FrameSpan(first, first + episode.length, held[episode].is_closed)
            for episode, first in found_in(drive, meanwhile, cuts_of)
        ]

    def _from(self, digests: Iterable[str]) -> Iterable[_Ingested]:
        return dict.fromkeys(held for digest in digests for held in self._by_digest.get(digest, ()))


def missing_steps(cut: Cut, frames: Frames, spans: list[FrameSpan]) -> MissingSteps:
    """Return which of a cut's steps lie outside the spans that the run has.

    The step at a joint between two spans would be an episode of its own, so only a crash is.
    """
    numbers = frames.numbers[cut.frames]
    lowest, highest = numbers.min(), numbers.max()
    spans = [span for span in spans if span.first <= highest and span.last >= lowest]
    lacking = _outside(spans, numbers)
    for start, end in true_runs(lacking):
        if start and end - start <= _JOINT_STEPS and end < len(cut):
            lacking[start:end] = False
    near_the_end = numbers[max(0, len(cut) - _JOINT_STEPS - 1)]
    if closed := [span.last for span in spans if span.is_closed and span.last > near_the_end]:
        lacking &= numbers[:-1] < min(closed)
    elif cut.end == "collision" and not lacking[-1]:
        newest = max(span.last for span in spans)
        if not (found := np.flatnonzero(frames.numbers == newest)).size or newest > numbers[-1]:
            return MissingSteps(cut, lacking, misses_crash=True)
        cut, lacking[-2:] = _crashing_from(cut, frames, int(found[0])), False
        lacking[-1] = True
    return MissingSteps(cut, lacking, misses_crash=False)


def _crashing_from(cut: Cut, frames: Frames, index: int) -> Cut:
    """Start the last step at a later frame, where the run's own steps end just before a crash."""
    indexes, ticks_ns = cut.frames.copy(), cut.ticks_ns.copy()
    indexes[-2], ticks_ns[-2] = index, max(ticks_ns[-2], frames.times_ns[index])
    return replace(cut, frames=indexes, ticks_ns=ticks_ns)


def _ends_alike(part: Source, drive: AlignedDrive) -> bool:
    """Two simulated drives may start alike, and then part ways."""
    if part.frames[1] not in drive.frames.numbers:
        return drive.is_damaged
    return drive.frames.digest(part.frames[1]) == part.last_frame


def _overlap(ours: Ranges, theirs: Ranges) -> bool:
    return any(first < end and last > start for first, last in ours for start, end in theirs)


def _outside(spans: list[FrameSpan], numbers: Times) -> Mask:
    """Return for each step between frames of these numbers whether it is outside every span."""
    starts, ends = numbers[:-1], numbers[1:]
    lacking = np.ones(len(starts), bool)
    for first, last, _ in spans:
        overlaps = (starts < last) & (ends > first)
        lacking &= ~(overlaps | ((starts >= first) & (ends <= last)))
    return lacking

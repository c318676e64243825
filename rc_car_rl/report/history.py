"""A run's rollouts in the order of their driving, after the user's edits."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from rc_car_rl.bags.format import read_summary
from rc_car_rl.bags.freed import has_summary
from rc_car_rl.bags.reader import verify
from rc_car_rl.bags.trace import Trace, Values, read_trace
from rc_car_rl.core.episode import ALSO_CRASHED
from rc_car_rl.core.errors import BagError
from rc_car_rl.core.progress import OnProgress
from rc_car_rl.run.catalog import Catalog
from rc_car_rl.run.directory import RunDir, bags_in
from rc_car_rl.run.entry import Entry


@dataclass(frozen=True)
class Driven:
    """One episode with its trace, and its place in the run's driving time."""

    entry: Entry
    trace: Trace
    is_own: bool  # it was not imported, so this run's policies drove it, if any did
    # Its numbers aren't the run's: it is simulated in a real car's run or the reverse, or is odd.
    is_unlike: bool
    start_min: float  # of the run's own training drives before it

    @property
    def steps(self) -> int:
        return self.entry.steps

    @property
    def minutes(self) -> float:
        return self.entry.seconds / 60

    @property
    def is_recording(self) -> bool:
        """Return whether another tool recorded it."""
        return self.entry.summary.source is not None

    @property
    def is_training(self) -> bool:
        """Return whether it counts as this run's driving time."""
        is_whole = self.entry.summary.kind == "train" and not self.is_clip
        return is_whole and self.is_own and not self.is_unlike

    @property
    def is_clip(self) -> bool:
        """Return whether it was kept only for how it ended, so that it belongs in no rate."""
        return self.entry.summary.is_clip

    @property
    def crashed(self) -> bool:
        return self.entry.crashed

    @property
    def ends_as_recorded(self) -> bool:
        """Return whether the user has neither corrected its ending nor marked a crash there."""
        entry = self.entry
        return entry.is_last and entry.end == entry.summary.end and not entry.is_marked

    @property
    def crashed_unobserved(self) -> bool:
        """Return whether it crashed in a step that was cut short, and so is not in the bag."""
        return self.ends_as_recorded and self.entry.summary.reason.endswith(ALSO_CRASHED)

    @property
    def rescues(self) -> int:
        """Return the bag's rescues for its first episode alone, since they came before that."""
        return 0 if self.entry.piece.first else self.entry.summary.rescues


@dataclass(frozen=True)
class History:
    """A run's episodes and evaluations with their traces, on the clock of its driving time."""

    rollouts: list[Driven]
    left_out: list[tuple[str, str]]  # a bag, and why

    @cached_property
    def training(self) -> list[Driven]:
        return [driven for driven in self.rollouts if driven.is_training]

    @cached_property
    def alike(self) -> list[Driven]:
        return [driven for driven in self.rollouts if not driven.is_unlike]

    @cached_property
    def watched(self) -> list[Driven]:
        """Return the rollouts that show timing and stops: the run's own, or else imported ones."""
        rollouts = [driven for driven in self.alike if not driven.is_recording]
        return [driven for driven in rollouts if driven.is_own] or rollouts

    @cached_property
    def minutes(self) -> float:
        return sum(driven.minutes for driven in self.training)

    @cached_property
    def versions(self) -> tuple[Values, Values]:
        """Return the minute and the policy of each step that the car drove by itself."""
        own = [d for d in self.training if not d.entry.summary.human]
        minutes = [d.start_min + np.arange(d.steps) * d.minutes / d.steps for d in own]
        versions = [driven.trace.versions for driven in own]
        return np.concatenate([[], *minutes]), np.concatenate([np.zeros(0, int), *versions])

    @cached_property
    def _first_policy_min(self) -> float:
        minutes, versions = self.versions
        return float(minutes[versions > 0][0]) if versions.any() else 0.0

    def minute_of(self, sampled_minutes: float) -> float:
        """Return where the curve is when the sampler had driven so long, less exclusions."""
        return sum(
            d.minutes
            for d in self.training
            if (d.entry.summary.steps_before + 0.5) * d.entry.summary.step_s / 60 < sampled_minutes
        )

    def first_minute_of(self, version: int) -> float:
        """Return when that policy or a later one first drove, or else the end of the driving."""
        minutes, _ = self.versions
        step = np.searchsorted(self._newest_versions, version)
        return float(minutes[step]) if step < len(minutes) else self.minutes

    @cached_property
    def _newest_versions(self) -> Values:
        return np.maximum.accumulate(self.versions[1])

    def random_steps(self, driven: Driven) -> Values:
        """Return for each step whether it was random, with no policy at the wheel."""
        trace = driven.trace
        if trace.has_intents:
            return np.asarray((trace.random == 1) & (trace.versions == 0) & np.isnan(trace.risks))
        # Older bags don't tell, but a run that learns starts with random steps.
        is_early = driven.is_own and driven.start_min < self._first_policy_min
        return np.asarray((trace.versions == 0) & (is_early and not driven.entry.summary.human))


def history_of(run: RunDir, catalog: Catalog, on_progress: OnProgress) -> History:
    left_out = [(bag.name, why) for bag, why in catalog.skipped if bag not in catalog.duplicates]
    entries = [entry for entry in catalog.entries if entry.status != "excluded"]
    for bag in bags_in(*run.learns_from, run.drives["eval"]):
        try:
            if not has_summary(bag):
                verify(bag)  # which says why
            elif bag.parent == run.drives["eval"] or (
                bag.parent == run.uploads and read_summary(bag).kind == "eval"
            ):
                entries.append(whole_entry(bag))
        except BagError as error:
            left_out.append((bag.name, str(error)))

    ours = [entry for entry in entries if not entry.summary.source]
    own = [entry for entry in ours if entry.bag.parent != run.imports]
    is_simulated = all(entry.summary.simulated for entry in own or ours)

    def group(entry: Entry) -> tuple[bool, bool]:
        """Return what it shares with the episodes that it would be in one rate with."""
        return entry.bag.parent == run.imports, bool(entry.summary.source)

    def is_other_kind(entry: Entry) -> bool:
        return not entry.summary.source and entry.summary.simulated != is_simulated

    # Where a whole group is odd, its numbers still agree with each other.
    usual = {
        group(entry)
        for entry in entries
        if entry.status != "odd" and entry.summary.kind == "train" and not is_other_kind(entry)
    }

    def place(entry: Entry) -> tuple[object, ...]:
        summary, is_own = entry.summary, entry.bag.parent != run.imports
        source = (summary.source.path, summary.source.frames) if summary.source else ()
        return is_own, not source, source, summary.steps_before, summary.id, entry.piece.first

    trace_of = lru_cache(1)(read_trace)  # a bag's episodes follow each other
    rollouts, minutes = [], 0.0
    for done, entry in enumerate(sorted(entries, key=place), 1):
        try:
            trace = trace_of(entry.bag).part(entry.piece.first, entry.steps)
        except (BagError, OSError) as error:  # the run may be in use
            left_out.append((entry.bag.name, str(error)))
            continue
        is_unlike = is_other_kind(entry) or (entry.status == "odd" and group(entry) in usual)
        is_own = entry.bag.parent != run.imports and not entry.summary.source
        driven = Driven(entry, trace, is_own, is_unlike, minutes)
        rollouts.append(driven)
        if driven.is_training:
            minutes += driven.minutes
        on_progress(done, len(entries))
    return History(rollouts, sorted(dict(left_out).items()))


def whole_entry(bag: Path) -> Entry:
    """Return the entry of an evaluation's bag, which no pool holds and no edit names."""
    return Entry.whole(bag, verify(bag))

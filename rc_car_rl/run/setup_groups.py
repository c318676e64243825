"""Grouping a run's bags by the setup that each was driven with."""

import json
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from functools import cache, lru_cache, partial
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rc_car_rl.bags.format import Summary
from rc_car_rl.bags.reader import decode_bag
from rc_car_rl.bags.setup import Setup
from rc_car_rl.bags.steps import open_own_bag
from rc_car_rl.core.config.observation import ObservationConfig
from rc_car_rl.core.errors import BagError
from rc_car_rl.core.observation import HEADING, SPEED
from rc_car_rl.run.cache_log import CacheLog
from rc_car_rl.run.directory import RunDir
from rc_car_rl.run.edited_bags import EditedBag
from rc_car_rl.run.entry import Entry
from rc_car_rl.run.odd_bags import Group, Maker, judge, kinds_of_car

_FIRST_WITH_ORIGIN = 4  # the bag format that first tells the simulator from the mock
_BAGS_FOR_TURNING = 5  # how many of a group's bags are decoded to see which way it turns
_MIN_CORRELATION, _LEAST_STEPS = 0.3, 16


class KnownBag(NamedTuple):
    """A verified bag of the run."""

    path: Path
    summary: Summary
    written_ns: int
    setup_json: bytes  # empty for a tub's and the simulator's, whose numbers need no setup

    @property
    def maker(self) -> Maker:
        if self.summary.source:
            return Maker.OTHER_TOOL
        if self.summary.simulated:
            return Maker.MOCK if self.setup_json else Maker.SIMULATOR
        return Maker.CAR

    @property
    def number(self) -> int:
        """Return its number among the rollouts of the run that drove it, or 0 for a recording."""
        number = self.summary.id.partition("-")[0]
        return int(number) if number.isdecimal() else 0

    @property
    def driven_with(self) -> tuple[Maker, bytes]:
        return self.maker, self.setup_json


class SetupGroups:
    """Reads each bag's setup once, and keeps it in the run's cache if ``may_write``."""

    def __init__(self, run: RunDir, *, may_write: bool) -> None:
        self._run, self._may_write = run, may_write
        self._log = CacheLog(run.cache / "setups")
        self._known: dict[str, bytes] = {}
        self._sums_log = CacheLog(run.cache / "turning")
        self._sums: dict[str, list[float]] = {}
        self._texts: dict[bytes, bytes] = {}  # so that many bags share one

    def setup_of(self, bag: Path, summary: Summary) -> bytes:
        """Return the bag's setup as JSON."""
        if source := summary.source:
            return self._shared(source.setup.model_dump_json().encode() if source.setup else b"")
        if summary.sha256 not in self._known:
            for line in self._log.new_lines():
                digest, _, text = line.partition(b"\t")
                self._known[digest.decode()] = self._shared(text)
        if summary.sha256 not in self._known:
            try:
                self._known[summary.sha256] = text = self._shared(_read_setup(bag))
            except Exception:  # decoding the bag will say what is wrong with it
                return b""
            if self._may_write:
                self._log.add(summary.sha256.encode() + b"\t" + text)
        return self._known[summary.sha256]

    def mark_odd_episodes(
        self, bags: list[KnownBag], episodes: list[Entry], edits: Mapping[str, EditedBag]
    ) -> int:
        """Set each episode's status and conversion. Return how many unlike cars stay pooled.

        The user's last word on one bag holds for all that were driven with the same setup.
        """
        setups = {bag.summary.sha256: bag.driven_with for bag in bags}
        groups = self._groups(bags, [entry for entry in episodes if entry.status != "excluded"])
        said = sorted(
            (*edited.belongs, bag.summary.sha256)
            for bag in bags
            if (edited := edits.get(bag.summary.copy_name)) and edited.belongs
        )
        belongs = {setups[digest]: word for _, word, digest in said}
        fits = judge(list(groups.values()))
        pooled = {}
        for entry in episodes:
            setup = setups[entry.summary.sha256]
            why, entry.conversion = fits[groups[setup]]
            if entry.status != "excluded":
                entry.why = "" if belongs.get(setup) else why
                entry.status = "odd" if entry.why else "pooled"
            if entry.status == "pooled":
                pooled[setup] = groups[setup]
        return kinds_of_car(list(pooled.values()))

    def _groups(self, bags: list[KnownBag], used: list[Entry]) -> dict[tuple[Maker, bytes], Group]:
        """Return the groups by ``KnownBag.driven_with``."""
        used_digests = {entry.summary.sha256 for entry in used}
        labelled_digests = {entry.summary.sha256 for entry in used if entry.labelled}
        alike: dict[tuple[Maker, bytes], list[KnownBag]] = defaultdict(list)
        for bag in bags:
            alike[bag.driven_with].append(bag)
        # A copy of a run has its files' times in any order, but the numbers of its own drives hold.
        own = [bag for some in alike.values() for bag in some if bag.path.parent == self._run.bags]
        own.sort(key=attrgetter("number"))
        own_ns = dict(zip((b.path for b in own), sorted(b.written_ns for b in own), strict=True))
        groups = {}
        for (maker, text), some in alike.items():
            digests = [bag.summary.sha256 for bag in some]
            sampled = [bag for bag in some if bag.path.parent != self._run.imports]
            groups[maker, text] = Group(
                maker,
                _parsed(text),
                came_ns=min(own_ns.get(bag.path, bag.written_ns) for bag in some),
                drove_ns=max((bag.written_ns for bag in sampled), default=0),
                numbers={bag.number for bag in some},
                own_numbers={bag.number for bag in some if bag.path in own_ns},
                is_used=not used_digests.isdisjoint(digests),
                is_labelled=not labelled_digests.isdisjoint(digests),
                began_ns=cache(partial(_began_ns, some)),
                turning=cache(partial(self._turning, some)),
            )
        return groups

    def _turning(self, bags: list[KnownBag]) -> int:
        longest = sorted(bags, key=lambda bag: bag.summary.steps)[-_BAGS_FOR_TURNING:]
        steps, both, steered, turned = np.sum([*map(self._sums_of, longest)], axis=0).tolist()
        if steps < _LEAST_STEPS or abs(both) <= _MIN_CORRELATION * (steered * turned) ** 0.5:
            return 0
        return 1 if both > 0 else -1

    def _sums_of(self, bag: KnownBag) -> list[float]:
        self._sums.update(map(json.loads, self._sums_log.new_lines()))
        if (digest := bag.summary.sha256) not in self._sums:
            self._sums[digest] = _turning_sums(bag.path)
            if self._may_write:
                self._sums_log.add(json.dumps((digest, self._sums[digest])).encode())
        return self._sums[digest]

    def _shared(self, text: bytes) -> bytes:
        return self._texts.setdefault(text, text)


def _read_setup(bag: Path) -> bytes:
    start = open_own_bag(bag).start
    if start.origin or (start.simulated and start.version < _FIRST_WITH_ORIGIN):
        return b""
    setup = Setup.of(start.profile, start.namespace, start.max_steer_rad)
    return setup.model_dump_json().encode()


@lru_cache(256)
def _parsed(text: bytes) -> Setup | None:
    return Setup.model_validate_json(text) if text else None


def _began_ns(bags: list[KnownBag]) -> int:
    """Return when the setup was first used. For recordings, that is their last ingest."""
    if bags[0].maker is Maker.OTHER_TOOL:
        return max(bag.written_ns for bag in bags)
    with suppress(BagError, StopIteration):
        return next(open_own_bag(min(bags, key=attrgetter("number")).path).messages).time_ns
    return 0


def _turning_sums(bag: Path) -> list[float]:
    """Return the steps, and the sums for a correlation of the steering with the turning."""
    with suppress(BagError):
        episode = decode_bag(bag, ObservationConfig(), or_scans=True)
        steered = episode.applied[:, 0] * episode.states[1:, SPEED]
        turned = np.diff(np.unwrap(episode.states[:, HEADING]))
        sums = steered @ turned, steered @ steered, turned @ turned
        return [len(episode), *(float(each) for each in sums)]
    return [0, 0, 0, 0]

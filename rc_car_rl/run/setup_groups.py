"""What each of a run's bags was driven with, and its bags in groups by that."""

import json
from collections import defaultdict
from collections.abc import Iterable, Set
from contextlib import suppress
from functools import cache, lru_cache, partial
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rc_car_rl.bags.format import Summary
from rc_car_rl.bags.reader import decode_bag
from rc_car_rl.bags.setup import Setup
from rc_car_rl.bags.steps import open_bag
from rc_car_rl.core.config.sections import ObservationConfig
from rc_car_rl.core.episode import HEADING, SPEED
from rc_car_rl.core.errors import BagError
from rc_car_rl.run.cache_log import CacheLog
from rc_car_rl.run.directory import RunDir
from rc_car_rl.run.odd_bags import Group, Maker

_FIRST_WITH_ORIGIN = 4  # the bag format that first tells the simulator from the mock
_WITNESSES = 5  # how many of a group's bags are asked which way the car turns
_CLEAR_CORRELATION, _LEAST_STEPS = 0.3, 16


class HeldBag(NamedTuple):
    bag: Path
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
        """It counts the rollouts of the run that drove it. Another tool's recording has 0."""
        number = self.summary.id.partition("-")[0]
        return int(number) if number.isdecimal() else 0

    @property
    def driven_with(self) -> tuple[Maker, bytes]:
        return self.maker, self.setup_json


class Setups:
    """A bag is opened only once for its setup, which the cache then keeps if ``may_write``."""

    def __init__(self, run: RunDir, *, may_write: bool) -> None:
        self._run, self._may_write = run, may_write
        self._cache_log, self._known = CacheLog(run.cache / "setups"), dict[str, bytes]()
        self._sums_cache_log, self._sums = CacheLog(run.cache / "turning"), dict[str, list[float]]()
        self._texts: dict[bytes, bytes] = {}  # so that many bags share one

    def of(self, bag: Path, summary: Summary) -> bytes:
        """Return the bag's setup as JSON."""
        if source := summary.source:
            return self._shared(source.setup.model_dump_json().encode() if source.setup else b"")
        if summary.sha256 not in self._known:
            for line in self._cache_log.new_lines():
                digest, _, text = line.partition(b"\t")
                self._known[digest.decode()] = self._shared(text)
        if summary.sha256 not in self._known:
            try:
                self._known[summary.sha256] = text = self._shared(_read_setup(bag))
            except Exception:  # decoding the bag will say what is wrong with it
                return b""
            if self._may_write:
                self._cache_log.add(summary.sha256.encode() + b"\t" + text)
        return self._known[summary.sha256]

    def groups(
        self, bags: Iterable[HeldBag], used: Set[str], labelled: Set[str]
    ) -> dict[tuple[Maker, bytes], Group]:
        """Return the groups by ``HeldBag.driven_with``. ``used`` and ``labelled`` hold digests."""
        alike: dict[tuple[Maker, bytes], list[HeldBag]] = defaultdict(list)
        for held in bags:
            alike[held.driven_with].append(held)
        # A copy of a run has its files' times in any order, but the numbers of its own drives hold.
        own = [
            held for some in alike.values() for held in some if held.bag.parent == self._run.bags
        ]
        own.sort(key=attrgetter("number"))
        own_ns = dict(zip((h.bag for h in own), sorted(h.written_ns for h in own), strict=True))
        groups = {}
        for (maker, text), some in alike.items():
            digests = [held.summary.sha256 for held in some]
            groups[maker, text] = Group(
                maker,
                _parsed(text),
                min(own_ns.get(held.bag, held.written_ns) for held in some),
                max((h.written_ns for h in some if h.bag.parent != self._run.imports), default=0),
                {held.number for held in some},
                {held.number for held in some if held.bag in own_ns},
                not used.isdisjoint(digests),
                not labelled.isdisjoint(digests),
                cache(partial(_began_ns, some)),
                cache(partial(self._turning, some)),
            )
        return groups

    def _turning(self, bags: list[HeldBag]) -> int:
        longest = sorted(bags, key=lambda held: held.summary.steps)[-_WITNESSES:]
        steps, both, steered, turned = np.sum([*map(self._sums_of, longest)], axis=0).tolist()
        if steps < _LEAST_STEPS or abs(both) <= _CLEAR_CORRELATION * (steered * turned) ** 0.5:
            return 0
        return 1 if both > 0 else -1

    def _sums_of(self, held: HeldBag) -> list[float]:
        self._sums.update(map(json.loads, self._sums_cache_log.new_lines()))
        if (digest := held.summary.sha256) not in self._sums:
            self._sums[digest] = _turning_sums(held.bag)
            if self._may_write:
                self._sums_cache_log.add(json.dumps((digest, self._sums[digest])).encode())
        return self._sums[digest]

    def _shared(self, text: bytes) -> bytes:
        return self._texts.setdefault(text, text)


def _read_setup(bag: Path) -> bytes:
    start = open_bag(bag).start
    if start.origin or (start.simulated and start.version < _FIRST_WITH_ORIGIN):
        return b""
    setup = Setup.of(start.profile, start.namespace, start.max_steer_rad)
    return setup.model_dump_json().encode()


@lru_cache(256)
def _parsed(text: bytes) -> Setup | None:
    return Setup.model_validate_json(text) if text else None


def _began_ns(bags: list[HeldBag]) -> int:
    """A recording's setup is that of its reading, so it counts from when it was last ingested."""
    if bags[0].maker is Maker.OTHER_TOOL:
        return max(held.written_ns for held in bags)
    with suppress(BagError, StopIteration):
        return next(open_bag(min(bags, key=attrgetter("number")).bag).messages).time_ns
    return 0


def _turning_sums(bag: Path) -> list[float]:
    """Return the steps, and the sums for a correlation of the steering with the turning."""
    with suppress(BagError):
        episode = decode_bag(bag, ObservationConfig())
        steered = episode.applied[:, 0] * episode.states[1:, SPEED]
        turned = np.diff(np.unwrap(episode.states[:, HEADING]))
        sums = steered @ turned, steered @ steered, turned @ turned
        return [len(episode), *(float(each) for each in sums)]
    return [0, 0, 0, 0]

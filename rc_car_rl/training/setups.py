"""What each of a run's bags was driven with, and its bags in groups by that."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rc_car_rl.bags.format import Summary, mcap_of
from rc_car_rl.bags.reader import decode_bag, open_mcap
from rc_car_rl.bags.setup import Setup
from rc_car_rl.core.config import ObservationConfig
from rc_car_rl.core.episode import HEADING, SPEED
from rc_car_rl.core.errors import BagError
from rc_car_rl.replay.ledger import Ledger
from rc_car_rl.training.belonging import Group, Maker
from rc_car_rl.training.run_dir import RunDir

_FIRST_WITH_ORIGIN = 4  # the bag format that first tells the simulator from the mock
_WITNESSES = 5  # how many of a group's bags are asked which way the car turns
_CLEAR_CORRELATION, _LEAST_STEPS = 0.3, 8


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
    def driven_with(self) -> tuple[Maker, bytes]:
        return self.maker, self.setup_json


class Setups:
    """A bag is opened only once for its setup, which the cache then keeps if ``may_write``."""

    def __init__(self, run: RunDir, *, may_write: bool) -> None:
        self._run, self._may_write = run, may_write
        self._ledger, self._known = Ledger(run.cache / "setups"), dict[str, bytes]()
        self._texts: dict[bytes, bytes] = {}  # so that many bags share one

    def of(self, bag: Path, summary: Summary) -> bytes:
        """Return the bag's setup as JSON."""
        if source := summary.source:
            return self._shared(source.setup.model_dump_json().encode() if source.setup else b"")
        if summary.sha256 not in self._known:
            for line in self._ledger.news():
                digest, _, text = line.partition(b"\t")
                self._known[digest.decode()] = self._shared(text)
        if summary.sha256 not in self._known:
            try:
                self._known[summary.sha256] = text = self._shared(_read_setup(bag))
            except Exception:  # decoding the bag will say what is wrong with it
                return b""
            if self._may_write:
                self._ledger.add(summary.sha256.encode() + b"\t" + text)
        return self._known[summary.sha256]

    def groups(self, bags: Iterable[HeldBag], labelled: set[str]) -> list[tuple[Group, list[str]]]:
        """Return each group with the digests of its bags. ``labelled`` holds digests too."""
        alike: dict[tuple[Maker, bytes], list[HeldBag]] = defaultdict(list)
        came_ns: dict[str, int] = {}
        by_car: dict[tuple[Path, str], list[HeldBag]] = defaultdict(list)
        for held in bags:
            alike[held.driven_with].append(held)
            by_car[held.bag.parent, held.summary.namespace].append(held)
        for some in by_car.values():  # a copy of a run has its files' times in any order
            times_ns = sorted(held.written_ns for held in some)
            digests = (held.summary.sha256 for held in sorted(some, key=self._recency))
            came_ns.update(zip(digests, times_ns, strict=True))
        groups = []
        for (maker, text), some in alike.items():
            digests_of_group = [held.summary.sha256 for held in some]
            group = Group(
                maker,
                _parsed(text),
                min(map(came_ns.__getitem__, digests_of_group)),
                max(map(self._recency, some)),
                not labelled.isdisjoint(digests_of_group),
                partial(_turning, some),
            )
            groups.append((group, digests_of_group))
        return groups

    def _recency(self, held: HeldBag) -> tuple[int, int, str]:
        """A run's own drives are newer than what it ingested, and their ids count upwards."""
        folder = held.bag.parent
        if folder == self._run.imports:
            return 0, held.written_ns, held.summary.id
        return 1 + (folder == self._run.bags), 0, held.summary.id

    def _shared(self, text: bytes) -> bytes:
        return self._texts.setdefault(text, text)


def _read_setup(bag: Path) -> bytes:
    start = open_mcap(mcap_of(bag))[0]
    if start.origin or (start.simulated and start.version < _FIRST_WITH_ORIGIN):
        return b""
    setup = Setup.of(start.profile, start.namespace, start.max_steer_rad)
    return setup.model_dump_json().encode()


@lru_cache(256)
def _parsed(text: bytes) -> Setup | None:
    return Setup.model_validate_json(text) if text else None


def _turning(bags: list[HeldBag]) -> int:
    longest = sorted(bags, key=lambda held: held.summary.steps)[-_WITNESSES:]
    sums = np.sum([_sums(held.bag, held.summary.sha256) for held in longest], axis=0)
    steps, both, steered, turned = sums.tolist()
    if steps < _LEAST_STEPS or abs(both) <= _CLEAR_CORRELATION * (steered * turned) ** 0.5:
        return 0
    return 1 if both > 0 else -1


@lru_cache(1024)
def _sums(bag: Path, digest: str) -> tuple[float, ...]:
    """Return the steps, and the sums for a correlation of the steering with the turning."""
    with suppress(BagError):
        episode = decode_bag(bag, ObservationConfig())
        steered = episode.applied[:, 0] * episode.states[1:, SPEED]
        turned = np.diff(np.unwrap(episode.states[:, HEADING]))
        sums = len(episode), steered @ turned, steered @ steered, turned @ turned
        return tuple(np.array(sums, float).tolist())
    return 0, 0, 0, 0

"""Which episodes a run holds, each once, and what becomes of each."""

import os
import threading
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal

from rc_car_rl.bags.files.mcap import BadChunk
from rc_car_rl.bags.format import Summary, is_finished
from rc_car_rl.bags.freed import FREED_FILE, Freed, is_freed, read_freed
from rc_car_rl.bags.reader import verify
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import BagError, DamagedBag
from rc_car_rl.core.files import stamp_of
from rc_car_rl.run.cache_log import CacheLog
from rc_car_rl.run.conversion import UNCHANGED
from rc_car_rl.run.directory import RunDir
from rc_car_rl.run.edited_bags import EditedBag, edited_bags
from rc_car_rl.run.edits import read_edits
from rc_car_rl.run.entry import Entry, side_of
from rc_car_rl.run.odd_bags import Maker
from rc_car_rl.run.quarantine import put_in_quarantine
from rc_car_rl.run.setup_groups import KnownBag, SetupGroups

HAS_IT = "the run has it already"
TOTALS = ("episodes", "steps", "collisions", "train_steps", "holdout_steps")
_ASIDE = ("unlabelled_steps", "excluded_steps", "dropped_steps", "odd_steps", "converted_steps")

# An owner puts damaged bags in quarantine. A guest only adds to the cache. A reader never writes.
Role = Literal["owner", "guest", "reader"]


class AlreadyInRun(BagError):
    """The run holds this bag or recording already."""


class Catalog:
    """The list of a run's episodes, each with its side and status after the user's edits.

    A bag is verified once, and again whenever the size or time of one of its files changes.
    """

    def __init__(self, run: RunDir, config: Config, role: Role) -> None:
        self._run, self._config, self._role = run, config, role
        self._log = CacheLog(run.cache / "bags")
        self._verified: dict[bytes, bytes] = {}  # a summary's JSON, by its files' sizes and times
        self._seen: dict[Path, set[str]] = {folder: set() for folder in run.learns_from}
        self._setups = SetupGroups(run, may_write=role != "reader")
        self._bags: dict[str, KnownBag] = {}  # by digest
        self._episodes: dict[str, list[Entry]] = {}  # by their bag's digest
        self._edits: dict[str, EditedBag] = {}  # by the bag's name
        self._edits_stamp: object = None
        self._bags_stamp: object = None
        self._is_stale = True
        self.freed_bags: dict[Path, Freed] = {}
        self.freed: list[Entry] = []  # the episodes of those, which take edits and have no arrays
        self.entries: list[Entry] = []  # in an order that doesn't depend on when they came
        self.cars: set[str] = set()  # the namespaces that have uploaded
        self.skipped: list[tuple[Path, str]] = []
        self.duplicates: set[Path] = set()  # those skipped because the run has them already
        self.totals = dict.fromkeys(TOTALS, 0)  # of the pools
        self.aside = dict.fromkeys(_ASIDE, 0)
        self.labelled_steps = 0  # with those that have been dropped
        self.kinds_of_car = 0  # in the pools, as far as their bags tell

    def refresh(self, stop: threading.Event | None = None) -> bool:
        """Take in finished bags and new edits, and return whether anything has changed."""
        if (bags_stamp := stamp_of(self._run.bags)) != self._bags_stamp:
            self._bags_stamp = bags_stamp
            self._find_freed_bags()
        for folder, seen in self._seen.items():
            names = set(os.listdir(folder)) if folder.is_dir() else set()  # noqa: PTH208
            for name in sorted(names - seen):
                if stop and stop.is_set():
                    break
                if not name.startswith(".") and is_finished(bag := folder / name):
                    self.admit(bag)
        stamp = None
        with suppress(FileNotFoundError):  # any other failure must not pass for "no edits"
            status = self._run.edits.stat()
            stamp = status.st_ino, status.st_size, status.st_mtime_ns
        if stamp != self._edits_stamp:
            self._edits = edited_bags(read_edits(self._run.edits))
            self._edits_stamp = stamp
            self._episodes.clear()
            self._is_stale = True
        if not self._is_stale:
            return False
        self._list_episodes()
        self._is_stale = False
        return True

    def admit(self, bag: Path, verified: Summary | None = None) -> None:
        """Take in a bag that lies in the run. It shows in ``entries`` after the next refresh."""
        self._seen[folder := bag.parent].add(bag.name)
        try:
            summary, written_ns = self._summary_of(bag, verified)
            if folder == self._run.uploads:
                self.cars.add(summary.namespace)
                if summary.kind == "eval":
                    return
            if summary.sha256 in self._bags:
                raise AlreadyInRun(HAS_IT)
            check_fits(summary, self._config)
            known = KnownBag(bag, summary, written_ns, self._setups.setup_of(bag, summary))
        except BagError as error:
            self._skip(bag, error)
            return
        self._bags[summary.sha256] = known
        self._is_stale = True

    def reject(self, entry: Entry, error: BagError) -> None:
        """Skip an episode's bag, which is as it was recorded and still can't be decoded."""
        if not self._bags.pop(entry.summary.sha256, None):  # it went with another of its episodes
            return
        self._episodes.pop(entry.summary.sha256, None)
        self._is_stale = True
        # An upload that came whole stays, or its car would send it again and again.
        came_whole = entry.bag.parent == self._run.uploads and not isinstance(error, BadChunk)
        self._skip(entry.bag, BagError(str(error)) if came_whole else error)

    def setup_of(self, entry: Entry) -> tuple[Maker, bytes]:
        """Return a value that is equal for episodes that were driven with the same setup."""
        return self._bags[entry.summary.sha256].driven_with

    def has_seen(self, bag: Path) -> bool:
        folder = bag.parent.resolve()
        return any(bag.name in seen and own.resolve() == folder for own, seen in self._seen.items())

    def _find_freed_bags(self) -> None:
        for bag in (file.parent for file in self._run.bags.glob(f"[!.]*/{FREED_FILE}")):
            if bag not in self.freed_bags and is_freed(bag):
                self._seen[bag.parent].add(bag.name)
                with suppress(BagError):  # The sampler warns of a note that is damaged.
                    self.freed_bags[bag] = read_freed(bag)
                    self._is_stale = True
        self._bags = {k: bag for k, bag in self._bags.items() if bag.path not in self.freed_bags}

    def _summary_of(self, bag: Path, summary: Summary | None) -> tuple[Summary, int]:
        """Return the bag's verified summary, and when the bag was last written to."""
        try:
            files = sorted((file.name, file.stat()) for file in os.scandir(bag))
        except OSError as error:
            raise BagError(f"can't read it: {error.strerror}") from None
        stamps = [(name, status.st_size, status.st_mtime_ns) for name, status in files]
        stamp = ascii((bag.name, stamps)).encode()
        written_ns = max(status.st_mtime_ns for _, status in files)
        if not summary and stamp not in self._verified:
            for line in self._log.new_lines():
                key, _, text = line.partition(b"\t")
                self._verified[key] = text
        if not summary and stamp in self._verified:
            with suppress(ValueError):  # another release may have written the line
                return Summary.model_validate_json(self._verified.pop(stamp)), written_ns
        summary = summary or verify(bag)
        if self._role != "reader":
            self._log.add(stamp + b"\t" + summary.model_dump_json().encode())
        return summary, written_ns

    def _skip(self, bag: Path, error: BagError) -> None:
        self.skipped.append((bag, str(error)))
        if isinstance(error, AlreadyInRun):
            self.duplicates.add(bag)
        if isinstance(error, DamagedBag) and self._role == "owner":
            put_in_quarantine(bag, error, self._run.quarantine)
            if not bag.exists():  # a whole copy may take its place
                self._seen[bag.parent].discard(bag.name)

    def _list_episodes(self) -> None:
        bags = [bag for bag in self._bags.values() if bag.summary.salvaged_from not in self._bags]
        bags.sort(key=lambda bag: (bag.written_ns, bag.path.name))
        episodes = [entry for bag in bags for entry in self._episodes_of(bag)]
        self.kinds_of_car = self._setups.mark_odd_episodes(bags, episodes, self._edits)
        self._fill_pools(episodes)
        self.entries = sorted(episodes, key=lambda entry: str(entry.bag))
        self.freed = [
            entry if entry.status == "excluded" else replace(entry, status="freed")
            for bag, note in sorted(self.freed_bags.items())
            for entry in self._edited(bag, note.summary)
        ]

    def _fill_pools(self, oldest_first: list[Entry]) -> None:
        """Drop the oldest episodes that the capacity has no room for, and count what is where."""
        totals: Counter[str] = Counter()
        room = self._config.trainer.capacity_steps
        for entry in reversed(oldest_first):
            if entry.status == "pooled":
                room -= entry.steps
                if entry.labelled:
                    totals["labelled_steps"] += entry.steps
                if room < 0 and totals["steps"]:
                    entry.status = "dropped"
            if entry.status != "pooled":
                totals[f"{entry.status}_steps"] += entry.steps
                continue
            totals["episodes"] += 1
            totals["steps"] += entry.steps
            totals[f"{entry.side}_steps"] += entry.steps
            totals["collisions"] += entry.crashed
            if not entry.labelled:
                totals["unlabelled_steps"] += entry.steps
            if entry.conversion != UNCHANGED:
                totals["converted_steps"] += entry.steps
        self.totals = {key: totals[key] for key in TOTALS}
        self.aside = {key: totals[key] for key in _ASIDE}
        self.labelled_steps = totals["labelled_steps"]

    def _episodes_of(self, bag: KnownBag) -> list[Entry]:
        if (digest := bag.summary.sha256) not in self._episodes:
            self._episodes[digest] = self._edited(bag.path, bag.summary)
        return self._episodes[digest]

    def _edited(self, bag: Path, summary: Summary) -> list[Entry]:
        side = side_of(summary.id, self._config.trainer.holdout_share)
        edited = self._edits.get(summary.copy_name) or EditedBag()
        return list(edited.entries(bag, summary, side))


def check_fits(summary: Summary, config: Config) -> None:
    """Raise BagError for a bag that a run with this config can't train on."""
    if summary.kind == "eval":
        raise BagError("it is an evaluation rollout, and those are never trained on")
    if summary.step_s != config.step_s:
        raise BagError(f"its step_s is {summary.step_s}, and the run's {config.step_s}")

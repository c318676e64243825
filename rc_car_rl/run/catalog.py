"""Which episodes a run holds, each once, and what becomes of each. No frame is decoded here."""

import os
import threading
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Literal

from rc_car_rl.bags.files.mcap import BadChunk
from rc_car_rl.bags.format import Summary, is_finished
from rc_car_rl.bags.reader import verify
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import BagError, DamagedBag
from rc_car_rl.run.cache_log import CacheLog
from rc_car_rl.run.conversion import UNCHANGED
from rc_car_rl.run.directory import RunDir
from rc_car_rl.run.edited_bags import EditedBag, edited_bags
from rc_car_rl.run.edits import read_edits
from rc_car_rl.run.entry import Entry, side_of
from rc_car_rl.run.odd_bags import Maker, judge, kinds_of_car
from rc_car_rl.run.setup_groups import HeldBag, Setups

HAS_IT = "the run has it already"
TOTALS = ("episodes", "steps", "collisions", "train_steps", "holdout_steps")
_ASIDE = ("unlabelled_steps", "excluded_steps", "dropped_steps", "odd_steps", "converted_steps")

# An owner puts damaged bags in quarantine. A guest only adds to the cache, and a reader not that.
Role = Literal["owner", "guest", "reader"]


class Catalog:
    """A bag is verified once, and again whenever the size or time of one of its files changes."""

    def __init__(self, run: RunDir, config: Config, role: Role) -> None:
        self._run, self._config, self._role = run, config, role
        self._cache_log = CacheLog(run.cache / "bags")
        self._verified: dict[bytes, bytes] = {}  # by stamp, a summary's JSON
        self._seen: dict[Path, set[str]] = {folder: set() for folder in run.learns_from}
        self._setups = Setups(run, may_write=role != "reader")
        self._held: dict[str, HeldBag] = {}  # by digest
        self._episodes: dict[str, list[Entry]] = {}  # likewise
        self._edits: dict[str, EditedBag] = {}  # by the bag's name
        self._edits_stamp: object = None
        self._is_settled = False
        self.entries: list[Entry] = []  # in an order that doesn't depend on when they came
        self.cars: set[str] = set()  # the namespaces that have uploaded
        self.skipped: list[tuple[Path, str]] = []
        self.totals = dict.fromkeys(TOTALS, 0)  # of the pools
        self.aside = dict.fromkeys(_ASIDE, 0)
        self.labelled_steps = 0  # with those that have been dropped
        self.kinds_of_car = 0  # in the pools, as far as their bags tell

    def refresh(self, stop: threading.Event | None = None) -> bool:
        """Whether anything has changed. An unfinished bag is left for a later call."""
        for folder, seen in self._seen.items():
            names = set(os.listdir(folder)) if folder.is_dir() else set()  # noqa: PTH208
            for name in sorted(names - seen):
                if stop and stop.is_set():
                    break
                if not name.startswith(".") and is_finished(bag := folder / name):
                    self.admit(bag)
        stamp = None
        with suppress(FileNotFoundError):
            status = self._run.edits.stat()
            stamp = status.st_ino, status.st_size, status.st_mtime_ns
        if stamp != self._edits_stamp:
            self._edits = edited_bags(read_edits(self._run.edits))
            self._edits_stamp, self._episodes, self._is_settled = stamp, {}, False
        if self._is_settled:
            return False
        self._settle()
        return True

    def admit(self, bag: Path, verified: Summary | None = None) -> None:
        """A bag in one of the run's folders. It shows in ``entries`` after the next refresh."""
        self._seen[folder := bag.parent].add(bag.name)
        try:
            summary, written_ns = self._summary_of(bag, verified)
            if folder == self._run.uploads:
                self.cars.add(summary.namespace)
                if summary.kind == "eval":
                    return
            if summary.sha256 in self._held:
                raise BagError(HAS_IT)
            check_fits(summary, self._config)
            held = HeldBag(bag, summary, written_ns, self._setups.of(bag, summary))
        except BagError as error:
            self._skip(bag, error)
            return
        self._held[summary.sha256], self._is_settled = held, False

    def reject(self, entry: Entry, error: BagError) -> None:
        """For a bag that is as it was recorded, and still can't be decoded."""
        if not self._held.pop(entry.summary.sha256, None):  # with another of its episodes
            return
        self._episodes.pop(entry.summary.sha256, None)
        self._is_settled = False
        # An upload that came whole stays, or its car would send it again and again.
        came_whole = entry.bag.parent == self._run.uploads and not isinstance(error, BadChunk)
        self._skip(entry.bag, BagError(str(error)) if came_whole else error)

    def setup_of(self, entry: Entry) -> tuple[Maker, bytes]:
        """Return a value that is equal for episodes that were driven with the same setup."""
        return self._held[entry.summary.sha256].driven_with

    def has_seen(self, bag: Path) -> bool:
        folder = bag.parent.resolve()
        return any(bag.name in seen and own.resolve() == folder for own, seen in self._seen.items())

    def _summary_of(self, bag: Path, summary: Summary | None) -> tuple[Summary, int]:
        """And when the bag was last written to."""
        try:
            files = sorted((file.name, file.stat()) for file in os.scandir(bag))
        except OSError as error:
            raise BagError(f"can't read it: {error.strerror}") from None
        stamps = [(name, status.st_size, status.st_mtime_ns) for name, status in files]
        stamp, written_ns = ascii((bag.name, stamps)).encode(), max(ns for *_, ns in stamps)
        if not summary and stamp not in self._verified:
            for line in self._cache_log.new_lines():
                key, _, text = line.partition(b"\t")
                self._verified[key] = text
        if not summary and stamp in self._verified:
            with suppress(ValueError):  # another release may have written the line
                return Summary.model_validate_json(self._verified.pop(stamp)), written_ns
        summary = summary or verify(bag)
        if self._role != "reader":
            self._cache_log.add(stamp + b"\t" + summary.model_dump_json().encode())
        return summary, written_ns

    def _skip(self, bag: Path, error: BagError) -> None:
        self.skipped.append((bag, str(error)))
        if isinstance(error, DamagedBag) and self._role == "owner":
            self._run.put_in_quarantine(bag, error)
            if not bag.exists():  # a whole copy may take its place
                self._seen[bag.parent].discard(bag.name)

    def _settle(self) -> None:
        bags = [
            held for held in self._held.values() if held.summary.salvaged_from not in self._held
        ]
        bags.sort(key=lambda held: (held.written_ns, held.bag.name))
        episodes = [entry for held in bags for entry in self._episodes_of(held)]
        self._set_odd_ones_apart(bags, episodes)
        totals: Counter[str] = Counter()
        room = self._config.trainer.capacity_steps
        for entry in reversed(episodes):
            steps = entry.steps
            if entry.status in ("excluded", "odd"):
                totals[f"{entry.status}_steps"] += steps
                continue
            totals["labelled"] += steps * entry.labelled
            room -= steps
            if room < 0 and totals["steps"]:
                entry.status = "dropped"
                totals["dropped_steps"] += steps
                continue
            totals["episodes"] += 1
            totals["steps"] += steps
            totals[f"{entry.side}_steps"] += steps
            totals["collisions"] += entry.end == "collision"
            totals["unlabelled_steps"] += steps * (not entry.labelled)
            totals["converted_steps"] += steps * (entry.conversion != UNCHANGED)
        self.entries = sorted(episodes, key=lambda entry: str(entry.bag))
        self.totals = {key: totals[key] for key in TOTALS}
        self.aside = {key: totals[key] for key in _ASIDE}
        self.labelled_steps, self._is_settled = totals["labelled"], True

    def _episodes_of(self, held: HeldBag) -> list[Entry]:
        summary = held.summary
        if summary.sha256 not in self._episodes:
            side = side_of(summary.id, self._config.trainer.holdout_share)
            edited = self._edits.get(summary.copy_name) or EditedBag()
            self._episodes[summary.sha256] = list(edited.entries(held.bag, summary, side))
        return self._episodes[summary.sha256]

    def _set_odd_ones_apart(self, bags: list[HeldBag], episodes: list[Entry]) -> None:
        """The user's last word on one bag holds for all that were driven with the same setup."""
        used = [entry for entry in episodes if entry.status != "excluded"]
        groups = self._setups.groups(
            bags,
            {entry.summary.sha256 for entry in used},
            {entry.summary.sha256 for entry in used if entry.labelled},
        )
        words = sorted(
            (*edited.belongs, held.summary.sha256)
            for held in bags
            if (edited := self._edits.get(held.summary.copy_name)) and edited.belongs
        )
        belongs = {self._held[digest].driven_with: word for _, word, digest in words}
        verdicts, pooled = judge(list(groups.values())), {}
        for entry in episodes:
            setup = self._held[entry.summary.sha256].driven_with
            why, entry.conversion = verdicts[groups[setup]]
            if entry.status != "excluded":
                entry.why = "" if belongs.get(setup) else why
                entry.status = "odd" if entry.why else "pooled"
            if entry.status == "pooled":
                pooled[setup] = groups[setup]
        self.kinds_of_car = kinds_of_car(list(pooled.values()))


def check_fits(summary: Summary, config: Config) -> None:
    if summary.kind == "eval":
        raise BagError("it is an evaluation rollout, and those are never trained on")
    if summary.step_s != config.step_s:
        raise BagError(f"its step_s is {summary.step_s}, and the run's {config.step_s}")

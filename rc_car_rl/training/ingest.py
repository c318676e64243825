"""Bags into a run, and a run's bags into episodes, each exactly once."""

import logging
import os
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from rc_car_rl.bags.format import METADATA_FILE, Summary, is_finished, mcap_of
from rc_car_rl.bags.reader import verify
from rc_car_rl.core.config import Config
from rc_car_rl.core.config_file import load_config
from rc_car_rl.core.episode import Episode
from rc_car_rl.core.errors import BagError, ConfigError, DamagedBag, RcCarError
from rc_car_rl.core.files import sync
from rc_car_rl.core.progress import OnProgress, no_progress
from rc_car_rl.replay.cache import cached_episode
from rc_car_rl.replay.split import is_holdout
from rc_car_rl.training.run_dir import RunDir, bags_in

log = logging.getLogger(__name__)

_FOREIGN_SUFFIXES = (".bag", ".db3", ".mcap")
# A run's folders that are read only when they are named.
_SET_ASIDE = ("quarantine", "discarded")


class Intake:
    """Hands out each usable bag once, and tallies what it has handed out."""

    def __init__(self, run: RunDir, config: Config) -> None:
        self._run, self._config = run, config
        self._seen: set[Path] = set()
        self._digests: set[str] = set()
        self.cars: set[str] = set()  # the namespaces that have uploaded
        self.skipped: list[tuple[Path, str]] = []
        self.totals = Counter(episodes=0, steps=0, collisions=0, train_steps=0, holdout_steps=0)

    def new_episodes(self) -> Iterator[tuple[Episode, bool]]:
        """Each with whether it is holdout. An unfinished bag is left for a later call."""
        for bag in bags_in(*self._run.learns_from):
            if bag in self._seen or not is_finished(bag):
                continue
            self._seen.add(bag)
            summary = None
            try:
                summary = verify(bag)
                if bag.parent == self._run.uploads:
                    self.cars.add(summary.namespace)
                    if summary.kind == "eval":
                        continue
                yield self._count(summary, self._read(bag, summary))
            except BagError as error:
                # An upload that came whole stays, or its car would send it again and again.
                came_whole = summary and bag.parent == self._run.uploads
                self._skip(bag, BagError(str(error)) if came_whole else error)

    def add(self, bag: Path) -> None:
        """Copy a bag into the run, unless the run has it already."""
        try:
            if bag.is_file():
                raise BagError("it is a bare file; only bag folders from rc_car_rl can be read")
            summary = verify(bag)
            episode = self._read(bag, summary)
        except BagError as error:
            if bag.exists() and bag.resolve() not in map(Path.resolve, self._seen):
                self._skip(bag, error)
            return
        copy = self._run.imports / summary.copy_name
        if copy.exists():
            self._skip(bag, BagError(f"a damaged copy of it is in the way; move {copy} aside"))
            return
        _copy_whole(bag, copy)
        self._count(summary, episode)

    def _read(self, bag: Path, summary: Summary) -> Episode:
        if summary.sha256 in self._digests:
            raise BagError("the run has it already")
        if summary.kind == "eval":
            raise BagError("it is an evaluation rollout, and those are never trained on")
        if summary.step_s != self._config.step_s:
            raise BagError(f"its step_s is {summary.step_s}, and the run's {self._config.step_s}")
        return cached_episode(self._run.cache, bag, summary, self._config.observation)

    def _count(self, summary: Summary, episode: Episode) -> tuple[Episode, bool]:
        self._digests.add(summary.sha256)
        holdout = is_holdout(summary.id, self._config.trainer.holdout_share)
        self.totals.update(episodes=1, steps=len(episode), collisions=episode.end == "collision")
        self.totals["holdout_steps" if holdout else "train_steps"] += len(episode)
        return episode, holdout

    def _skip(self, bag: Path, error: BagError) -> None:
        self.skipped.append((bag, str(error)))
        if isinstance(error, DamagedBag):
            self._run.put_in_quarantine(bag, error)
            if not bag.exists():  # a whole copy may take its place
                self._seen.discard(bag)


def ingest(
    bags: list[Path], run: RunDir, config: Config, on_progress: OnProgress = no_progress
) -> Intake:
    with run.held_by("ingest"):
        run.adopt(config, drives=False)
        run.recover_bags()
        intake = Intake(run, config)
        for _ in intake.new_episodes():
            pass
        for done, bag in enumerate(bags, 1):
            intake.add(bag)
            on_progress(done, len(bags))
    return intake


def find_bags(paths: Iterable[Path]) -> list[Path]:
    """Everything at or below ``paths`` that looks like a recording, ours or not."""
    found: dict[Path, Path] = {}
    for path in paths:
        if not path.exists():
            raise RcCarError(f"{path}: no such file or folder")
        if path.is_file():
            bag = path.parent if is_finished(path.parent) else path
            found.setdefault(bag.resolve(), bag)
        walked = set()
        for name, folders, files in os.walk(path, followlinks=True):
            folder = Path(name)
            is_bag = METADATA_FILE in files or f"{folder.name}_0.mcap" in files
            if is_bag or folder.resolve() in walked:
                folders.clear()
            walked.add(folder.resolve())
            aside = _SET_ASIDE if RunDir(folder).config_file.name in files else ()
            folders[:] = sorted(n for n in folders if not n.startswith(".") and n not in aside)
            loose = [folder / file for file in sorted(files) if file.endswith(_FOREIGN_SUFFIXES)]
            for bag in [folder] if is_bag else loose:
                found.setdefault(bag.resolve(), bag)
    return list(found.values())


def config_behind(bags: Iterable[Path]) -> Path | None:
    """The config of the first run that these bags lie in: its speeds, limits and split fit them."""
    for folder in dict.fromkeys(bag.resolve().parent for bag in bags if is_finished(bag)):
        source = RunDir(folder.parent)
        if folder in source.learns_from and source.config_file.exists():
            try:
                load_config(source.config_file)
            except ConfigError as error:
                log.warning("not starting from this config: %s", error)
            else:
                log.info("starting from the config in %s", source.path)
                return source.config_file
    return None


def _copy_whole(bag: Path, copy: Path) -> None:
    draft = copy.with_name(f".{copy.name}")
    draft.mkdir(parents=True, exist_ok=True)
    for file in (mcap_of(bag), bag / METADATA_FILE):
        sync(Path(shutil.copyfile(file, draft / file.name)))
    sync(draft)
    draft.rename(copy)
    sync(copy.parent)

"""Taking recordings into a run, each exactly once."""

import logging
import math
import shutil
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import islice
from pathlib import Path

from rc_car_rl.bags.format import is_finished
from rc_car_rl.car.lens_file import file_lens
from rc_car_rl.core.config.load import load_config
from rc_car_rl.core.errors import BagError, ConfigError, DamagedBag
from rc_car_rl.core.files import sync, write_whole
from rc_car_rl.core.progress import OnProgress, no_progress
from rc_car_rl.core.workers import spread
from rc_car_rl.importing.already_ingested import AlreadyIngested
from rc_car_rl.importing.drive import ReadOptions
from rc_car_rl.importing.recordings import Recording
from rc_car_rl.importing.staging import Staged, Stager
from rc_car_rl.replay.pools import Pools
from rc_car_rl.run.catalog import HAS_IT, AlreadyInRun, Catalog
from rc_car_rl.run.directory import RunDir
from rc_car_rl.run.edits import merge_edits
from rc_car_rl.run.quarantine import put_in_quarantine

log = logging.getLogger(__name__)

_MAX_REMARKS, _MAX_ALIKE = 50, 3


@dataclass
class IngestReport:
    """What an ingest did. ``found`` counts the recordings that are not the run's own bags."""

    catalog: Catalog
    found: int = 0
    loaded: int = 0
    added_steps: int = 0
    duplicates: int = 0  # how many were skipped because the run has them already
    skipped: list[tuple[Path, str]] = field(default_factory=list)
    notes: list[tuple[Path, str]] = field(default_factory=list)

    def lines(self) -> list[str]:
        """Return the report as text, with a remark that is about many recordings said once."""
        lines = []
        for verb, remarks in (("note on", self.notes), ("skipped", self.skipped)):
            paths: dict[str, list[Path]] = defaultdict(list)
            for path, words in remarks:
                paths[words].append(path)
            for words, alike in islice(paths.items(), _MAX_REMARKS):
                more = f" and {len(alike) - _MAX_ALIKE} more" if len(alike) > _MAX_ALIKE else ""
                lines.append(f"{verb} {', '.join(map(str, alike[:_MAX_ALIKE]))}{more}: {words}")
            if len(paths) > _MAX_REMARKS:
                lines.append(f"and {len(paths) - _MAX_REMARKS} more, which --json lists")
        if self.found:
            had = f"; the run had {self.duplicates} already" if self.duplicates else ""
            share = self.loaded / self.found
            lines.append(
                f"Loaded {self.loaded} of {self.found} recordings ({share:.0%}), "
                f"adding {self.added_steps} steps{had}."
            )
        return lines


def ingest(
    recordings: list[Recording],
    run: RunDir,
    reading: ReadOptions,
    *,
    max_steps: float = math.inf,
    workers: int = 1,
    ray: str | None = None,
    stop: threading.Event | None = None,
    on_progress: OnProgress = no_progress,
) -> IngestReport:
    """Add the recordings that the run lacks.

    With ``max_steps`` there is one worker, so that what gets in doesn't depend on who is fastest.
    """
    file_lens(reading.config)  # A bad file is refused once, and before the run keeps its name.
    with run.held_by("ingest"):
        run.adopt(reading.config, drives=False)
        run.recover_bags()
        pools = Pools(run, reading.config, "owner")
        pools.refresh(stop, on_progress)
        catalog = pools.catalog
        outside = [r for r in recordings if not _is_in(catalog, r)]
        receiver = _Receiver(run, IngestReport(catalog, len(outside)))
        start = partial(Stager, run, reading, receiver.ingested)
        with _staging(run), closing(start()) as stager:
            stager.room = max_steps
            is_spread = (ray or min(workers, len(outside)) > 1) and max_steps == math.inf
            results = (
                spread(start, outside, workers, ray, run.staging)
                if is_spread
                else (stager(recording) for recording in outside)
            )
            with closing(results):
                for done, (recording, staged) in enumerate(zip(outside, results, strict=True), 1):
                    if is_spread and any(receiver.ingested.may_overlap(s) for _, s in staged.bags):
                        staged = stager(recording)  # a worker doesn't know what the others added
                    receiver.take(recording, staged)
                    stager.room = max_steps - receiver.report.added_steps
                    on_progress(done, len(outside))
                    if stop and stop.is_set():
                        break
        pools.refresh(stop)
    receiver.report.skipped[:0] = catalog.skipped
    receiver.report.duplicates += len(catalog.duplicates)
    return receiver.report


class _Receiver:
    """Moves staged bags into the run, and keeps the report."""

    def __init__(self, run: RunDir, report: IngestReport) -> None:
        self._run, self.report = run, report
        self.ingested = AlreadyIngested(report.catalog.entries)
        self._take_edits_of = cache(lambda folder: merge_edits(run, RunDir(folder).edits))

    def take(self, recording: Recording, staged: Staged) -> None:
        report, path = self.report, recording.path
        source = RunDir((folder := path.resolve().parent).parent)
        # The edits come before the bag, or a kill could let an excluded episode in.
        if folder in source.learns_from and source.path != self._run.path.resolve():
            self._take_edits_of(source.path)
        try:
            if staged.error:
                raise staged.error
            self._move_in(path, staged)
        except BagError as error:
            report.skipped.append((path, str(error)))
            if isinstance(error, AlreadyInRun):
                report.duplicates += 1
            if isinstance(error, DamagedBag) and path.is_dir():
                put_in_quarantine(path, error, self._run.quarantine)
        else:
            report.loaded += 1
            report.notes += [(path, note) for note in staged.notes]

    def _move_in(self, path: Path, staged: Staged) -> None:
        run = self._run
        # Another worker may have had a copy of the same recording.
        new = [(bag, summary) for bag, summary in staged.bags if not self.ingested.has(summary)]
        if not new:
            raise AlreadyInRun(HAS_IT)
        run.imports.mkdir(exist_ok=True)
        source = RunDir(path.resolve().parent.parent)
        if source.segmenter.is_file() and not run.segmenter.exists():  # its config's cues need it
            write_whole(run.segmenter, source.segmenter.read_bytes())
        for bag, summary in new:
            if (place := run.imports / summary.copy_name).exists():
                raise BagError(f"a damaged copy of it is in the way; move {place} aside")
            self.report.catalog.admit(bag.rename(place), summary)
            self.ingested.add(place, summary)
            self.report.added_steps += summary.steps
        sync(run.imports)


@contextmanager
def _staging(run: RunDir) -> Iterator[None]:
    shutil.rmtree(run.staging, ignore_errors=True)  # what a killed ingest left
    run.staging.mkdir()
    try:
        yield
    finally:
        shutil.rmtree(run.staging, ignore_errors=True)


def _is_in(catalog: Catalog, recording: Recording) -> bool:
    """Return whether a recording is one of the run's bags, or was until it went to quarantine."""
    is_gone = not (recording.problem or recording.path.exists())
    return is_gone or catalog.has_seen(recording.path.resolve())


def config_behind(recordings: Iterable[Recording]) -> Path | None:
    """Return the config of the first run that these bags lie in, since its limits fit them."""
    bags = (recording.path for recording in recordings if not recording.problem)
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

"""Turning one recording into bags that are ready to be moved into a run. Workers do this."""

import errno
import math
import os
import shutil
import tempfile
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from rc_car_rl.bags.files.mcap import BadChunk
from rc_car_rl.bags.format import (
    METADATA_FILE,
    Source,
    Summary,
    digest,
    mcap_of,
    read_summary,
)
from rc_car_rl.bags.reader import verify
from rc_car_rl.bags.recover import recover
from rc_car_rl.core.errors import BagError, DamagedBag, RcCarError
from rc_car_rl.core.files import lack_of_room, sync
from rc_car_rl.importing.align import align
from rc_car_rl.importing.already_ingested import AlreadyIngested, missing_steps
from rc_car_rl.importing.convert import Converter
from rc_car_rl.importing.cuts import Cut, cuts_in
from rc_car_rl.importing.drive import AlignedDrive, ReadOptions
from rc_car_rl.importing.from_bag import drives_in_bag
from rc_car_rl.importing.from_tub import drive_in_tub, identity_of
from rc_car_rl.importing.numbering import Digests, Numbering
from rc_car_rl.importing.recordings import Recording, Writers
from rc_car_rl.importing.tub import Tub, read_tub
from rc_car_rl.replay.cache import EpisodeCache
from rc_car_rl.run.catalog import HAS_IT, AlreadyInRun, check_fits
from rc_car_rl.run.directory import RunDir

BEING_WRITTEN = "it is still being written; ingest it again when it is finished"
NO_ROOM = "it doesn't fit under --max-steps; ingest again to add more"
_AFRESH = "to read it afresh, ingest it into a new run"
_READ_OTHERWISE = f"{HAS_IT}, read with another --profile or --rate or --trust flag; {_AFRESH}"
_KEEPS_OTHER = f"the run also keeps steps of it that were read with other flags; {_AFRESH}"
_DELETED_SINCE = f"records that were deleted since it was ingested are still in the run; {_AFRESH}"
_MISSED_CRASH = f"it shows a crash among steps that the run has without one; {_AFRESH}"
_HAD_PARTS = "the run had some of it already, which stays as it is; only the rest was added"
_MAX_PARTS_NAMED = 500  # in each episode's metadata, which has a limit on its size


@dataclass
class Staged:
    """What came of one recording: its bags and notes, or an error."""

    bags: list[tuple[Path, Summary]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    error: BagError | None = None


class Stager:
    """Stages each recording that it is called with. ``room`` is how many more steps may go in."""

    def __init__(self, run: RunDir, reading: ReadOptions, ingested: AlreadyIngested) -> None:
        self._run, self._reading, self._ingested = run, reading, ingested
        self._config = reading.config
        self._writers = Writers()
        self._cache = EpisodeCache(run.cache, reading.config.observation)
        self.room = math.inf

    def __call__(self, recording: Recording) -> Staged:
        staged = Staged()
        folder = Path(tempfile.mkdtemp(dir=self._run.staging))
        try:
            if recording.problem:
                raise BagError(recording.problem)
            # The disk catches up while the next episode is decoded.
            with ThreadPoolExecutor(1) as disk:
                syncs = []
                stage = self._copy if recording.is_ours() else self._convert
                for bag, summary in stage(recording, folder, staged.notes):
                    staged.bags.append((bag, summary))
                    syncs.append(disk.submit(_sync_bag, bag))
                for done in syncs:
                    done.result()
            return staged
        except BagError as error:
            failure = error
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise
            failure = BagError(f"can't read it: {error.strerror or error}")
        except RcCarError:
            raise
        except Exception as error:  # one file that nobody foresaw must not stop the rest
            failure = BagError(f"it can't be read ({type(error).__name__}: {error})")
        shutil.rmtree(folder)
        return Staged(error=_with_its_parts(failure, recording))

    def close(self) -> None:
        self._cache.close()

    def _copy(
        self, recording: Recording, folder: Path, notes: list[str]
    ) -> Iterator[tuple[Path, Summary]]:
        bag = folder / "bag"
        bag.mkdir()
        self._check_disk()
        try:
            summary, decodable = verify(recording.path), recording.path
        except BadChunk:  # it is as it was recorded, so it has no cut to be read up to
            raise
        except BagError as error:
            summary, decodable = self._salvage(recording, bag, error), bag
            notes.append(
                "it is cut short or has lost its metadata, so what could be read was taken"
            )
        if self._ingested.has(summary):
            raise AlreadyInRun(HAS_IT)
        check_fits(summary, self._config)
        if summary.steps > self.room:
            raise BagError(NO_ROOM)
        self._cache.place(decodable, summary)
        if decodable != bag:
            for file in (mcap_of(decodable), decodable / METADATA_FILE):
                shutil.copyfile(file, bag / file.name)
        yield bag, summary

    def _salvage(self, recording: Recording, bag: Path, error: BagError) -> Summary:
        """Recover a copy of a bag that is cut short, since input is never written to."""
        if len(recording.files) != 1:
            raise error
        if self._writers.are_writing(recording):
            raise BagError(BEING_WRITTEN)
        (file,) = recording.files
        original = digest(file)
        with suppress(BagError):
            original = read_summary(recording.path).sha256
        if original in self._ingested.digests | self._ingested.salvaged:
            raise AlreadyInRun(HAS_IT)
        copy = Path(shutil.copyfile(file, bag / "copy_0.mcap"))
        try:
            summary = recover(bag, original)
        except ValueError as failure:  # in a step that no checksum covers
            raise DamagedBag(f"it is damaged: {failure}") from None
        except DamagedBag as failure:
            raise (error if isinstance(error, DamagedBag) else failure) from None
        copy.with_suffix(".cut").unlink()
        return summary

    def _convert(
        self, recording: Recording, folder: Path, notes: list[str]
    ) -> Iterator[tuple[Path, Summary]]:
        if not self.room:
            raise BagError(NO_ROOM)
        if self._writers.are_writing(recording):
            raise BagError(BEING_WRITTEN)
        stamp = recording.stamp()
        with ExitStack() as stack:
            if recording.is_tub:
                tub = read_tub(recording.path)
                digests = Digests.of_one(identity_of(tub))
                drives = [drive_in_tub(tub, self._reading)]
                if _deleted_since(tub, self._ingested.sources_in(digests)):
                    notes.append(_DELETED_SINCE)
            elif self._ingested.has_all_of(digests := recording.digests()):
                raise self._refusal(digests, notes)
            else:
                drives = stack.enter_context(drives_in_bag(recording, self._reading, folder))
            cuts = [self._cuts(drive) for drive in drives]
            if not (steps := sum(len(cut) for some in cuts for cut in some)):
                raise BagError(_why_no_steps(drives[0]))
            source = Source(
                path=_text_of(recording.path),
                parts=tuple(_text_of(part.path) for part in recording.parts[:_MAX_PARTS_NAMED]),
                digest=digests.whole,
                steps=steps,
                reading=self._reading.digest,
            )
            if recording.parts:
                notes.append(_what_was_joined(recording))
            if recording.doubt:
                notes.append(recording.doubt)
            notes += [note for drive in drives for note in drive.notes]
            plans = list(zip(drives, cuts, strict=True))
            yield from self._write(plans, source, digests, folder, notes)
        if recording.stamp() != stamp:
            raise BagError(BEING_WRITTEN)

    def _cuts(self, drive: AlignedDrive) -> list[Cut]:
        config, vouched = self._config, self._reading.vouched
        stretches = align(drive, config.step_s)
        return [cut for steps in stretches for cut in cuts_in(steps, config, vouched=vouched)]

    def _write(
        self,
        plans: list[tuple[AlignedDrive, list[Cut]]],
        source: Source,
        digests: Digests,
        folder: Path,
        notes: list[str],
    ) -> Iterator[tuple[Path, Summary]]:
        ingested = self._ingested
        taken = left = 0
        why_bad = ""
        for number, (drive, cuts) in enumerate(plans):
            numbering = Numbering(digests, drive.frames.by_file)
            converter = Converter(drive, self._config, source, numbering, folder / f"car{number}")
            spans = ingested.spans(numbering, drive.frames)
            if drive.setup:  # a tub is never merged
                spans += ingested.spans_of_parts(digests, drive, self._cuts)
            for whole in cuts:
                copied = ingested.spans_of_copies(digests, drive, whole)
                cut, lacking, misses_crash = missing_steps(whole, drive.frames, spans + copied)
                if misses_crash and _MISSED_CRASH not in notes:
                    notes.append(_MISSED_CRASH)
                wanted = lacking & (np.cumsum(lacking) <= self.room - taken)
                left += int((lacking & ~wanted).sum())
                for bag, summary, episode in converter.convert(cut, wanted):
                    self._check_disk()
                    self._cache.add(summary, episode)
                    taken += summary.steps
                    yield bag, summary
            if converter.bad_frames:
                why_bad = converter.why_bad
                notes.append(f"skipped frames of {drive.frames.name}: {why_bad}")
        held = ingested.sources_in(digests)
        if not taken:
            raise self._refusal(digests, notes) if held or not why_bad else BagError(why_bad)
        if any(part.digest != digests.whole for part in held):
            notes.append(_HAD_PARTS)
        if any(part.reading != self._reading.digest for part in held):
            notes.append(_KEEPS_OTHER)
        if left:
            notes.append(f"--max-steps left {left} steps for a later ingest")

    def _refusal(self, digests: Digests, notes: list[str]) -> BagError:
        if any(part.reading != self._reading.digest for part in self._ingested.sources_in(digests)):
            return AlreadyInRun(_READ_OTHERWISE)
        but = next((note for note in (_DELETED_SINCE, _MISSED_CRASH) if note in notes), "")
        return AlreadyInRun(f"{HAS_IT}, but {but}" if but else HAS_IT)

    def _check_disk(self) -> None:
        if lack := lack_of_room(self._run.path, self._config.sampler.min_free_mb):
            raise RcCarError(f"{lack}. What was ingested is kept; make room and ingest again.")


def _text_of(path: Path) -> str:
    return os.fsencode(path.absolute()).decode(errors="replace")


def _with_its_parts(error: BagError, recording: Recording) -> BagError:
    if isinstance(error, AlreadyInRun):
        return error
    if recording.doubt:
        return BagError(f"{recording.doubt}. Alone, it can't be used: {error}")
    return BagError(f"{error} ({_what_was_joined(recording)})") if recording.parts else error


def _what_was_joined(recording: Recording) -> str:
    names = [part.path.name for part in recording.parts]
    shown = names if len(names) <= 4 else [*names[:2], "...", names[-1]]
    return f"joined {len(names)} bags into one drive, by their times: {', '.join(shown)}"


def _deleted_since(tub: Tub, parts: list[Source]) -> bool:
    deleted, spans = sorted(tub.deleted), (part.frames for part in parts)
    return any(bisect_left(deleted, first) < bisect_right(deleted, last) for first, last in spans)


def _why_no_steps(drive: AlignedDrive) -> str:
    frames_ns, speed = drive.frames.times_ns, drive.speed_mps
    if np.isnan(speed.at(frames_ns) + drive.steer_rad.at(frames_ns)).all():
        return "its steering and its motor are never known while its camera runs"
    if not (speed.values > 0).any():
        return "the car never drives forward in it; if it did, turn the drive's sign in a --profile"
    if len(drive.hits_ns):
        return (
            "the car never drives forward clear of a crash; check the profile's flags, and the "
            "thresholds under detect"
        )
    return "it has no whole step of driving forward between its gaps"


def _sync_bag(bag: Path) -> None:
    for path in (*bag.iterdir(), bag):
        sync(path)

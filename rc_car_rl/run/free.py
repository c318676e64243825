"""Freeing the car's disk of the bags that a trainer's run holds too.

No record is trusted. Each bag's bytes are compared with the trainer's just before it goes.
"""

import secrets
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from rc_car_rl.bags.format import METADATA_FILE, Summary, digest, is_finished, mcap_of, read_summary
from rc_car_rl.bags.freed import Freed, has_summary, is_freed, read_freed, summary_of, write_freed
from rc_car_rl.bags.steps import open_own_bag
from rc_car_rl.core.errors import BagError, RcCarError
from rc_car_rl.core.files import sync
from rc_car_rl.core.progress import OnProgress, no_progress
from rc_car_rl.run.directory import RunDir, bags_in
from rc_car_rl.run.record import with_stints
from rc_car_rl.run.remote_run import RemoteRun

_BAGS_AT_ONCE = 20
# A file of random bytes. If it shows at the trainer's too, the two folders are one.
_MARKER = ".this-folder"
_UNFINISHED = "it is being written, or has yet to be recovered"
_EVALUATION = "it is an evaluation"
_NOT_THERE = "the trainer has not taken it, or no longer has the same bytes"
_NO_COPY = "the trainer's is this very bag, through a link or a mount"


@dataclass
class Freeing:
    """What became of a run's bags, or what would in a dry run."""

    freed: list[Path] = field(default_factory=list)
    freed_bytes: int = 0
    kept: list[tuple[Path, str]] = field(default_factory=list)  # a bag, and why


class _Candidate(NamedTuple):
    bag: Path
    summary: Summary
    mcap: Path
    there: Path  # its folder within the trainer's run

    @property
    def files(self) -> list[Path]:
        """Return what was uploaded, but for metadata that a killed command has deleted."""
        return [self.bag / METADATA_FILE, self.mcap] if is_finished(self.bag) else [self.mcap]


def free_bags(
    run: RunDir, remote: RemoteRun, *, dry_run: bool, on_progress: OnProgress = no_progress
) -> Freeing:
    """Delete each training bag whose bytes are in the trainer's ``uploads/``, and leave a note."""
    refuse_trainers_run(run)
    result = Freeing(kept=[(bag, _EVALUATION) for bag in bags_in(run.drives["eval"])])
    with run.held_by("free"):
        candidates = list(_candidates(run, result))
        for start in range(0, len(candidates), _BAGS_AT_ONCE):
            some = candidates[start : start + _BAGS_AT_ONCE]
            same = _same_files(run, remote, some)
            for done, candidate in enumerate(some, start + 1):
                try:
                    note = _confirmed(run, candidate, same, remote)
                except BagError as error:
                    result.kept.append((candidate.bag, str(error)))
                else:
                    if not dry_run:
                        _free(candidate, note)
                    result.freed.append(candidate.bag)
                    result.freed_bytes += note.size_bytes
                on_progress(done, len(candidates))
    return result


def refuse_trainers_run(run: RunDir) -> None:
    if run.has_had("trainer") or run.checkpoint.exists():
        raise RcCarError(
            f"a trainer learns from the bags in {run.path} itself, so none of them can be freed"
        )


def summary_to_keep(run: RunDir, bag: Path) -> Summary:
    """Return what ``RunDir.driven`` is to say of a bag for ever. Its MCAP file is still there."""
    return with_stints(run, read_summary(bag))


def _candidates(run: RunDir, result: Freeing) -> Iterator[_Candidate]:
    names = set()
    for bag in bags_in(run.bags):
        if is_freed(bag) and not any(bag.glob("[!.]*.mcap")):
            continue
        try:
            if not has_summary(bag):
                raise BagError(_UNFINISHED)
            summary, mcap = summary_of(bag), mcap_of(bag)
            if summary.kind == "eval":
                raise BagError(_EVALUATION)
            if bag.is_symlink() or mcap.is_symlink():
                raise BagError("it is a link to something outside the run")
            if summary.copy_name in names:
                raise BagError("it is a copy of another bag of this run")
        except BagError as error:
            result.kept.append((bag, str(error)))
        else:
            names.add(summary.copy_name)
            yield _Candidate(bag, summary, mcap, Path(run.uploads.name, summary.copy_name))


def _same_files(run: RunDir, remote: RemoteRun, candidates: list[_Candidate]) -> set[Path]:
    """Return which of the candidates' files and markers the trainer has, by their paths there."""
    with (
        tempfile.TemporaryDirectory(prefix="rc_car_rl-") as links,
        _marked([run.path, *(candidate.bag for candidate in candidates)]),
    ):
        Path(links, _MARKER).symlink_to((run.path / _MARKER).absolute())
        for candidate in candidates:
            (folder := links / candidate.there).mkdir(parents=True)
            for file in (*candidate.files, candidate.bag / _MARKER):
                (folder / file.name).symlink_to(file.absolute())
        same = remote.same_files(Path(links))
    if Path(_MARKER) in same:
        raise RcCarError(f"{remote.place} is the car's own run, through a link or a mount")
    return same


@contextmanager
def _marked(folders: Iterable[Path]) -> Iterator[None]:
    with ExitStack() as stack:
        for folder in folders:
            stack.callback((folder / _MARKER).unlink, missing_ok=True)
            (folder / _MARKER).write_text(secrets.token_hex(16))
        yield


def _confirmed(run: RunDir, candidate: _Candidate, same: set[Path], remote: RemoteRun) -> Freed:
    """Return the note for a bag that may go, or raise BagError with why it must stay."""
    bag, summary, mcap, there = candidate
    if any(there / file.name not in same for file in candidate.files):
        raise BagError(_NOT_THERE)
    if there / _MARKER in same:
        raise BagError(_NO_COPY)
    with suppress(OSError):  # Only a trainer's run that is mounted here has such a path.
        if mcap.samefile(remote.place / there / mcap.name):
            raise BagError(_NO_COPY)
    try:
        if digest(mcap) != summary.sha256:
            raise BagError("it has changed since it was recorded, and so has the trainer's")
        if is_freed(bag):
            return read_freed(bag).model_copy(update={"to": remote.place})
        return Freed(
            to=remote.place,
            size_bytes=mcap.stat().st_size,
            has_origin=bool(open_own_bag(bag).start.origin),
            summary=summary_to_keep(run, bag),
        )
    except OSError as error:
        raise BagError(f"can't read it: {error.strerror}") from None


def _free(candidate: _Candidate, note: Freed) -> None:
    """In this order, a kill leaves either a whole bag or a freed one."""
    bag = candidate.bag
    write_freed(bag, note)
    (bag / METADATA_FILE).unlink(missing_ok=True)
    sync(bag)
    candidate.mcap.unlink()
    bag.parent.touch()  # A catalog that is open looks again when this folder changes.

"""What a user has changed about a run's episodes, as lines of a file. No bag is touched."""

import fcntl
import hashlib
import secrets
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationError

from rc_car_rl.core.config.fields import Section
from rc_car_rl.core.episode import End
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.core.files import write_whole
from rc_car_rl.run.directory import RunDir
from rc_car_rl.run.entry import Entry, Side

EDITS_VERSION = 2
_MAX_EDITS_BYTES = 256 * 1024 * 1024
_FIRST_KEYS = "excluded", "side", "end", "labelled"  # all that version 1 had
SENT_EDITS = ".edits"  # the folder of incoming/ in which cars leave theirs


class Point(Section):
    """An observation of a bag, by how far from the bag's start it is."""

    step: int = Field(ge=1)
    metres: float = Field(ge=0)
    frame: int | None = None  # its number in the recording that the bag was cut from


class MarkedCrash(Section):
    """A marked crash. The next episode starts at ``clear``, if the car ever gets clear."""

    at: Point
    clear: Point | None = None


class Edit(Section):
    """One line of the edits file. Where several set the same key, the latest counts."""

    version: int = Field(default=EDITS_VERSION, ge=1, le=EDITS_VERSION)
    episode: str
    steps: int | None = Field(default=None, ge=1)  # the episode's; None is to its bag's end
    excluded: bool | None = None
    side: Literal[Side, "auto"] | None = None
    end: End | None = None
    labelled: bool | None = None
    belongs: bool | None = None
    crash: MarkedCrash | None = None
    unmark: int | None = None  # the step of a marked crash
    origin: str | None = None  # the same in every run that the edit reaches

    @classmethod
    def of(cls, entry: Entry, **changes: Any) -> "Edit":
        """Return a new edit, which means the same steps in a run that has other marks."""
        steps = None if entry.is_last and not entry.is_marked else entry.steps
        return cls(episode=entry.name, steps=steps, origin=secrets.token_hex(8), **changes)


def read_edits(file: Path) -> list[Edit]:
    """Return the edits in a file, oldest first. A missing file has none."""
    edits = []
    for number, line in enumerate(_lines(file), 1):
        if not line.strip():
            continue
        try:
            edits.append(Edit.model_validate_json(line))
        except ValidationError as error:
            detail = error.errors()[0]
            is_later = any(
                (each["loc"], each["type"]) == (("version",), "less_than_equal")
                for each in error.errors()
            )
            cause = " ".join((*map(str, detail["loc"]), detail["msg"]))
            fix = (
                "is from a later release; upgrade rc_car_rl"
                if is_later
                else f"is no edit ({cause})"
            )
            raise RcCarError(f"{file}: line {number} {fix}") from None
    return edits


def add_edits(run: RunDir, edits: Iterable[Edit]) -> None:
    with _locked(run):
        _append(run, list(edits))


def merge_edits(run: RunDir, file: Path) -> None:
    """Add the edits in another run's file, each only once however often it comes.

    So an edit that has come before never overrides what was decided here since.
    """
    if not (theirs := read_edits(file)):
        return
    with _locked(run):
        ours = read_edits(run.edits)
        known = {edit.origin for edit in _with_origins(ours)}
        # Version 1 has no origins, and its ingest took edits along in other words.
        decided = {(e.episode, key) for e in ours if e.version == 1 for key in e.model_fields_set}
        news = []
        for written, edit in zip(theirs, _with_origins(theirs), strict=True):
            if edit.origin in known:
                continue
            keys = _FIRST_KEYS if written.version == 1 else ()
            stale = [key for key in keys if (edit.episode, key) in decided]
            news.append(edit.model_copy(update=dict.fromkeys(stale)))
        _append(run, news)


def take_sent_edits(run: RunDir) -> dict[Hashable, str]:
    """Merge the edits that cars have uploaded. Return what is wrong with each file that is left."""
    problems: dict[Hashable, str] = {}
    for file in sorted((run.incoming / SENT_EDITS).glob("[!.]*.jsonl")):
        try:
            merge_edits(run, file)
        except RcCarError as error:
            problems[file] = str(error)
        else:
            file.unlink()
    return problems


def _with_origins(edits: Iterable[Edit]) -> Iterator[Edit]:
    counts: Counter[str] = Counter()
    for edit in edits:
        content = edit.model_dump_json(exclude_none=True, exclude={"version"})
        counts[content] += 1
        origin = hashlib.sha256(f"{content} {counts[content]}".encode()).hexdigest()[:16]
        yield edit.model_copy(update={"version": EDITS_VERSION, "origin": edit.origin or origin})


@contextmanager
def _locked(run: RunDir) -> Iterator[None]:
    with (run.path / ".edits.lock").open("ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _append(run: RunDir, edits: list[Edit]) -> None:
    if edits:
        lines = [*_lines(run.edits), *(edit.model_dump_json(exclude_none=True) for edit in edits)]
        write_whole(run.edits, "".join(f"{line}\n" for line in lines).encode())


def _lines(file: Path) -> list[str]:
    if not file.exists():
        return []
    if file.stat().st_size > _MAX_EDITS_BYTES:
        raise RcCarError(f"{file}: over the limit of {_MAX_EDITS_BYTES >> 20} MiB")
    try:
        return file.read_text("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise RcCarError(f"{file}: not UTF-8 text; save it as UTF-8") from None

"""What a user has changed about a run's episodes. No bag is touched."""

import fcntl
from collections.abc import Iterable
from typing import Literal

from pydantic import Field, ValidationError

from rc_car_rl.core.episode import End
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.core.fields import Section
from rc_car_rl.core.files import write_whole
from rc_car_rl.replay.split import Side
from rc_car_rl.training.run_dir import RunDir

EDITS_VERSION = 1
MAX_BYTES = 256 * 1024 * 1024


class Edit(Section):
    """Of the keys that an episode's lines set, the latest counts."""

    version: int = Field(default=EDITS_VERSION, ge=1, le=EDITS_VERSION)
    episode: str
    excluded: bool | None = None
    side: Literal[Side, "auto"] | None = None
    end: End | None = None
    labelled: bool | None = None


def read_edits(run: RunDir) -> dict[str, Edit]:
    """By episode."""
    edits: dict[str, Edit] = {}
    for number, line in enumerate(_lines(run), 1):
        if not line.strip():
            continue
        try:
            edit = Edit.model_validate_json(line)
        except ValidationError as error:
            detail = error.errors()[0]
            is_later = detail["loc"] == ("version",) and detail["type"] == "less_than_equal"
            cause = " ".join((*map(str, detail["loc"]), detail["msg"]))
            fix = (
                "is from a later release; upgrade rc_car_rl"
                if is_later
                else f"is no edit ({cause})"
            )
            raise RcCarError(f"{run.edits}: line {number} {fix}") from None
        changes = edit.model_dump(exclude_none=True)
        edits[edit.episode] = edits.get(edit.episode, edit).model_copy(update=changes)
    return edits


def add_edits(run: RunDir, edits: Iterable[Edit]) -> None:
    with (run.path / ".edits.lock").open("ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        lines = [*_lines(run), *(edit.model_dump_json(exclude_none=True) for edit in edits)]
        write_whole(run.edits, "".join(f"{line}\n" for line in lines).encode())


def _lines(run: RunDir) -> list[str]:
    if not run.edits.exists():
        return []
    if run.edits.stat().st_size > MAX_BYTES:
        raise RcCarError(f"{run.edits}: over the limit of {MAX_BYTES >> 20} MiB")
    try:
        return run.edits.read_text("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise RcCarError(f"{run.edits}: not UTF-8 text; save it as UTF-8") from None

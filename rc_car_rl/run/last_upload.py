"""Where a run last uploaded to. That is only an address, and says nothing of what is there."""

from contextlib import suppress

from pydantic import BaseModel, Field

from rc_car_rl.core.errors import RcCarError
from rc_car_rl.core.files import write_whole
from rc_car_rl.run.directory import RunDir

LAST_UPLOAD_VERSION = 1


class _LastUpload(BaseModel):
    version: int = Field(ge=1, le=LAST_UPLOAD_VERSION)
    to: str = Field(min_length=1)


def note_upload(run: RunDir, to: str) -> None:
    # A run that is read-only or on a full disk must upload all the same.
    with suppress(OSError, ValueError):
        note = _LastUpload(version=LAST_UPLOAD_VERSION, to=to)
        write_whole(run.last_upload, note.model_dump_json().encode())


def last_upload(run: RunDir) -> str:
    """Return the trainer's run as rsync names it, or raise RcCarError."""
    fix = "name the trainer's run with --to"
    try:
        return _LastUpload.model_validate_json(run.last_upload.read_bytes()).to
    except FileNotFoundError:
        raise RcCarError(f"{run.path} has no record of an upload; {fix}") from None
    except ValueError:
        raise RcCarError(f"{run.last_upload} is damaged, or from a later release; {fix}") from None

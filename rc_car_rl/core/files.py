"""Files that appear whole, and locks that die with their process."""

import fcntl
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import BinaryIO

from rc_car_rl.core.errors import is_disk_full


def expanded(path: str | Path) -> Path:
    """Return the path with ``~`` filled in. As in a shell, ``~name`` of no user stays."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def sync(path: Path) -> None:
    """Push a file's content, or a folder's entries, to the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def aside(path: Path) -> Iterator[Path]:
    """Yield a hidden file name beside ``path``, which takes its place if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        yield draft
        sync(draft)
        draft.replace(path)
        sync(path.parent)
    except OSError as error:
        if is_disk_full(error) and not error.filename:  # A failed write names no file.
            error.filename = str(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


def write_whole(path: Path, data: bytes) -> None:
    with aside(path) as draft:
        draft.write_bytes(data)


def keep_numbered_copy(path: Path) -> None:
    """Copy ``name.ext`` to ``name.N.ext``, with the first N that is free."""
    names = (path.with_suffix(f".{number}{path.suffix}") for number in count(1))
    write_whole(next(name for name in names if not name.exists()), path.read_bytes())


def append_whole(file: BinaryIO, data: bytes) -> None:
    """Add ``data`` to the end of an unbuffered file, or none of it if the disk fills up."""
    size = file.seek(0, os.SEEK_END)
    try:
        while data:
            data = data[file.write(data) :]
    except OSError as error:
        with suppress(OSError):
            file.truncate(size)
        error.filename = file.name
        raise


def check_room(path: Path, size: int) -> None:
    """Raise OSError unless ``size`` bytes fit beside ``path``.

    Call this before using a library that hides a full disk, or that crashes on one.
    """
    with tempfile.TemporaryFile(dir=path.parent) as file:
        try:
            os.posix_fallocate(file.fileno(), 0, size)
        except OSError as error:
            error.filename = str(path)
            raise


def free_mb(folder: Path) -> float:
    """Return the free space on the disk where ``folder`` is, or would be."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    return shutil.disk_usage(existing).free / 1e6


def lack_of_room(folder: Path, min_free_mb: int) -> str:
    """Return the words that say that the disk is nearly full, or none where it is not."""
    if (free := free_mb(folder)) >= min_free_mb:
        return ""
    return f"the disk is nearly full: {free:.0f} MB free, and sampler.min_free_mb is {min_free_mb}"


def computers_folder() -> Path:
    """Return the folder for what belongs to this computer's cars, whichever run they drive for."""
    return expanded(os.environ.get("ROS_HOME") or "~/.ros") / "rc_car_rl"


def stamp_of(path: Path) -> tuple[int, int, int] | None:
    """Return a value that changes when the file does, or None where there is no file."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def try_lock(file: BinaryIO) -> bool:
    """Lock ``file`` until it is closed, or return False where someone else holds the lock."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True

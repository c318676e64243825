"""Which gates and mocks run on this computer, and where on ROS. Importing this needs no ROS.

Each holds a lock on a small file, in its run and under ROS_HOME. The lock dies with the process,
so a file that is left behind means nothing, and a frozen process still counts.
"""

import fcntl
import json
import logging
import os
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from rc_car_rl.core.files import computers_folder
from rc_car_rl.run.directory import RunDir

log = logging.getLogger(__name__)

GATE, MOCK = "safety_gate", "mock_car"

_FOLDER = ".running"


class Running(NamedTuple):
    node: str
    domain: int
    namespace: str
    own_domain: bool  # whether it is part of `demo` or mock.launch.xml
    run: str  # empty where it has none
    pid: int


@contextmanager
def announced(
    name: str, domain: int, namespace: str, run: str | Path, *, own_domain: bool
) -> Iterator[None]:
    """Note that a node runs, for as long as the block does. A disk's error is only logged."""
    folder = str(RunDir(run).path.absolute()) if run else ""
    node = Running(name, domain, namespace, own_domain, folder, os.getpid())
    with ExitStack() as stack:
        for place in (computers_folder(), Path(folder)) if folder else (computers_folder(),):
            try:
                stack.enter_context(_held(place / _FOLDER, node))
            except OSError as error:
                log.debug("can't note in %s that %s runs: %s", place, node.node, error)
        yield


def running(run: Path | None = None) -> set[Running]:
    """Return the nodes that run for this run, or with no run those of this user."""
    found = set()
    for path in _files_in(Path(RunDir(run).path if run else computers_folder(), _FOLDER)):
        with suppress(OSError, ValueError, TypeError), path.open("rb") as file:
            if _is_held(file):
                found.add(Running(**json.load(file)))
    return found


@contextmanager
def _held(folder: Path, node: Running) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    for path in _files_in(folder):
        with suppress(OSError), path.open("rb") as old:
            if not _is_held(old):
                path.unlink()
    draft = folder / uuid.uuid4().hex
    path = draft.with_suffix(".json")
    try:
        with draft.open("wb", buffering=0) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.write(json.dumps(node._asdict()).encode())
            draft.rename(path)
            yield
    finally:
        for own in (draft, path):
            with suppress(OSError):
                own.unlink()


def _files_in(folder: Path) -> list[Path]:
    try:
        return [path for path in folder.iterdir() if path.suffix == ".json"]
    except OSError:
        return []


def _is_held(file: BinaryIO) -> bool:
    """Return whether a node holds the file. It tries a shared lock, which other askers pass."""
    try:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    return False

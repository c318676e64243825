"""Finding the recordings in folders, and telling which are still being written."""

import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import xxhash

from rc_car_rl.bags.files.sqlite import log_of
from rc_car_rl.bags.format import METADATA_FILE, METADATA_ROOT
from rc_car_rl.core.files import try_lock

_ROSBAG2 = re.compile(r"(.*?)(?:_(\d+))?\.(?:db3|mcap)(\.zstd?)?", re.IGNORECASE)
_ROS1_SUFFIXES = (".bag", ".bag.active")
_ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz")
_TUB_FILE = re.compile(r"record_\d+\.json|catalog_\d+\.catalog", re.IGNORECASE)
# A run's folders that are searched only when they are named.
_SET_ASIDE = ("quarantine", "discarded", "cache")
_RUN_FILE = "config.yaml"


@dataclass(frozen=True)
class Recording:
    """A bag's ``files`` in their order, or a tub, or a ``problem`` that needs no reading."""

    path: Path
    files: tuple[Path, ...] = ()
    is_tub: bool = False
    problem: str = ""

    def stamp(self) -> list[tuple[int, int]]:
        """Changes whenever a bag's files do."""
        return [(status.st_size, status.st_mtime_ns) for status in map(os.stat, self._parts())]

    def digest(self) -> str:
        """Of a bag's bytes, whatever its name. SHA-256 would take longer than all the rest."""
        digest, block = xxhash.xxh3_128(), memoryview(bytearray(1 << 18))
        for file in self._parts():
            with file.open("rb", buffering=0) as stream:
                while size := stream.readinto(block):
                    digest.update(block[:size])
        return digest.hexdigest()

    def _parts(self) -> list[Path]:
        return [part for file in self.files for part in (file, log_of(file)) if part]


def find_recordings(paths: Iterable[Path]) -> list[Recording]:
    """At or below ``paths``, each once. A file that is part of a bag folder stands for the bag."""
    found: dict[str, Recording] = {}
    for path in paths:
        for recording in _walk(path) if path.is_dir() else [_named(path)]:
            found.setdefault(os.path.realpath(recording.path), recording)
    return list(found.values())


def as_recording(path: Path) -> Recording | None:
    """The one recording that ``path`` is. None for a folder that only holds some."""
    if not path.is_dir():
        return _named(path, alone=True)
    inside = _in_folder(path, [entry.name for entry in path.iterdir()])
    return next((recording for recording in inside if recording.path == path), None)


def _named(path: Path, *, alone: bool = False) -> Recording:
    if not path.is_file():
        return Recording(
            path, problem="it is not a file" if path.exists() else "no such file or folder"
        )
    if path.name.lower().endswith(_ARCHIVES):
        return Recording(path, problem="it is an archive; unpack it first")
    is_part = _ROSBAG2.fullmatch(path.name) and not alone and _has_metadata(path.parent)
    if is_part or path.name in (METADATA_FILE, "manifest.json", "meta.json"):
        return as_recording(path.parent) or Recording(path, (path,))
    return Recording(path, (path,))


def _walk(root: Path) -> Iterator[Recording]:
    walked: set[str] = set()
    errors: list[OSError] = []
    for name, folders, files in os.walk(root, onerror=errors.append, followlinks=True):
        if (real := os.path.realpath(name)) in walked:
            folders.clear()
            continue
        walked.add(real)
        aside = _SET_ASIDE if _RUN_FILE in files else ()
        folders[:] = sorted(n for n in folders if not n.startswith(".") and n not in aside)
        yield from _in_folder(Path(name), files)
    for error in errors:
        yield Recording(Path(error.filename), problem=f"can't read it: {error.strerror}")


def _in_folder(folder: Path, names: list[str]) -> Iterator[Recording]:
    names = sorted(name for name in names if not name.startswith("."))
    if any(map(_TUB_FILE.fullmatch, names)):
        yield Recording(folder, is_tub=True)
    present = set(names)
    parts = [
        part
        for part in map(_ROSBAG2.fullmatch, names)
        # Playing a compressed bag leaves a plain copy beside it.
        if part and not (part[3] and part[0].removesuffix(part[3]) in present)
    ]
    parts.sort(key=lambda part: (part[1], int(part[2] or 0)))
    files = tuple(file for part in parts if (file := folder / part[0]).is_file())
    is_split = len({part[1] for part in parts}) == 1 and parts[0][2] == "0"
    if is_split or _has_metadata(folder):
        missing = "" if files else "it has a metadata.yaml, but no .db3 or .mcap file"
        yield Recording(folder, files, problem=missing)
    else:
        yield from (Recording(file, (file,)) for file in files)
    for name in names:
        if name.lower().endswith((*_ROS1_SUFFIXES, *_ARCHIVES)) and not (folder / name).is_dir():
            yield _named(folder / name)


def _has_metadata(folder: Path) -> bool:
    with suppress(OSError), (folder / METADATA_FILE).open("rb") as file:
        return METADATA_ROOT.encode() in file.read(4096)
    return False


class Writers:
    """Other recorders hold no lock, so this looks for their open files, and for growth."""

    _QUIET_S = 1.0

    def __init__(self) -> None:
        self._open: set[str] = set()
        for link in Path("/proc").glob("[0-9]*/fd/*"):
            with suppress(OSError):
                if link.lstat().st_mode & 0o200:  # open for writing
                    self._open.add(str(link.readlink()))

    def are_writing(self, recording: Recording) -> bool:
        files = recording.files
        if recording.is_tub:  # version 2 keeps its newest catalog open
            files = tuple(recording.path.glob("*.catalog"))
        for file in files:
            with file.open("rb") as stream:
                if os.path.realpath(file) in self._open or not try_lock(stream):
                    return True
        # A writer on another machine, or of another user, shows only by what it changes.
        watched = (*files, recording.path)
        changed_s = max(path.stat().st_mtime for path in watched)
        age_s = time.time() - changed_s
        if not 0 <= age_s < self._QUIET_S or _has_metadata(recording.path):
            return False
        time.sleep(self._QUIET_S - age_s)
        return max(path.stat().st_mtime for path in watched) > changed_s

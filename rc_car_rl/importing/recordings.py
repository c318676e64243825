"""Finding the recordings in folders, and telling which are still being written."""

import glob
import os
import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import xxhash

from rc_car_rl.bags.files.sqlite import log_of
from rc_car_rl.bags.files.storage import Outline
from rc_car_rl.bags.format import METADATA_FILE, METADATA_ROOT, is_our_mcap, read_summary
from rc_car_rl.bags.freed import FREED_FILE, refuse_freed
from rc_car_rl.core.errors import BagError
from rc_car_rl.core.files import try_lock
from rc_car_rl.importing.bag import is_latched, outline_of
from rc_car_rl.importing.joining import drives_among, series_of
from rc_car_rl.importing.numbering import Digests
from rc_car_rl.importing.shared_messages import SharedMessages

_ROSBAG2 = re.compile(r"(.*?)(?:_(\d+))?\.(?:db3|mcap)(\.zstd?)?", re.IGNORECASE)
_ROS1_SUFFIXES = (".bag", ".bag.active")
_ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz")
_TUB_FILE = re.compile(r"record_\d+\.json|catalog_\d+\.catalog", re.IGNORECASE)
# These folders of a run are searched only when they are named.
_SET_ASIDE = ("quarantine", "discarded", "cache")
_RUN_FILE = "config.yaml"
_UNSURE = (
    "several bags were recorded beside it, and it isn't clear which belong together; give "
    "`ingest` only one car's bags at a time, and it joins them"
)


@dataclass(frozen=True)
class Recording:
    """A bag's ``files``, or a tub, or a ``problem`` that needs no reading.

    One that was joined from ``parts`` has the path of their folder, or of the first of them where
    that folder holds more. A ``doubt`` says why it was not joined with others.
    """

    path: Path
    files: tuple[Path, ...] = ()
    is_tub: bool = False
    problem: str = ""
    parts: tuple["Recording", ...] = ()
    doubt: str = ""

    def stamp(self) -> list[tuple[int, int]]:
        """Return a value that changes whenever a bag's files do."""
        statuses = (part.stat() for file in self.files for part in _with_log(file))
        return [(status.st_size, status.st_mtime_ns) for status in statuses]

    def is_ours(self) -> bool:
        return (len(self.files) == 1 and is_our_mcap(self.files[0])) or _has_summary(self.path)

    def digests(self) -> Digests:
        """Return the xxHash digests of a bag's bytes. SHA-256 would outlast all other work.

        A run may also know each file, each part, or the first files of a folder that has grown.
        """
        index = {file: number for number, file in enumerate(self.files)}
        groups = [self.files, *(part.files for part in self.parts), *zip(self.files)]
        hashes = {frozenset(group): (xxhash.xxh3_128(), list[int]()) for group in groups}
        hashes_of = defaultdict(list)
        for group, each in hashes.items():
            for file in group:
                hashes_of[file].append(each)
        known = {}
        block = memoryview(bytearray(1 << 18))
        for file in sorted(self.files, key=_digest_order):
            for part in _with_log(file):
                with part.open("rb", buffering=0) as stream:
                    while size := stream.readinto(block):
                        for digest, _ in hashes_of[file]:
                            digest.update(block[:size])
            for digest, indexes in hashes_of[file]:
                indexes.append(index[file])
                known[digest.hexdigest()] = tuple(indexes)
        whole, *files = (
            hashes[frozenset(group)][0].hexdigest() for group in (self.files, *zip(self.files))
        )
        return Digests(whole, tuple(files), known)


def find_recordings(paths: Iterable[Path]) -> list[Recording]:
    """Return each recording at or below ``paths`` once, with the parts of one drive joined.

    A file that is part of a bag folder stands for the bag.
    """
    found: dict[str, Recording] = {}
    searched = []
    for path in paths:
        if path.is_dir():
            searched.append(path.absolute())
        for recording in _walk(path) if path.is_dir() else [_named(path)]:
            found.setdefault(os.path.realpath(recording.path), recording)
    return _joined(list(found.values()), searched)


def as_recording(path: Path) -> Recording | None:
    """Return the recording that ``path`` is, or None for a folder with none or several."""
    if not path.is_dir():
        return _named(path, alone=True)
    inside = _in_folder(path, [entry.name for entry in path.iterdir()])
    itself = next((recording for recording in inside if recording.path == path), None)
    return itself or next((r for r in find_recordings([path]) if r.path == path), None)


def _joined(recordings: list[Recording], searched: list[Path]) -> list[Recording]:
    """Join the parts of each drive, which takes the place of its first part in the list."""
    bags = {r.path: r for r in recordings if _may_be_a_part(r)}
    if len(bags) < 2:
        return recordings
    shared = SharedMessages({path: bag.files for path, bag in bags.items()})
    drives, unsure = drives_among(_outlines(bags), shared.are_alike)
    below = Counter(f for r in recordings for f in (r.path.absolute(), *r.path.absolute().parents))
    changed: dict[Recording, Recording | None] = {}
    for paths in drives:
        parts = tuple(bags[path] for path in paths)
        drive = replace(parts[0], doubt=_UNSURE if paths[0] in unsure else "")
        if len(parts) > 1:
            files = tuple(file for part in parts for file in part.files)
            path = _folder_of(paths, below, searched) or drive.path
            drive = replace(drive, path=path, files=files, parts=parts)
        changed |= {**dict.fromkeys(parts), parts[0]: drive}
    return list(filter(None, (changed.get(recording, recording) for recording in recordings)))


def _outlines(bags: dict[Path, Recording]) -> dict[Path, Outline]:
    """Return each bag's outline, reading through those whose start may be a latched message."""
    outlines = {path: outline for path, bag in bags.items() if (outline := outline_of(bag.files))}
    starts = Counter((path.parent, outline.first_ns) for path, outline in outlines.items())
    for path, outline in outlines.items():
        if starts[path.parent, outline.first_ns] > 1 and any(map(is_latched, outline.topics)):
            outlines[path] = outline_of(bags[path].files, trusts_index=False) or outline
    return outlines


def _may_be_a_part(recording: Recording) -> bool:
    with suppress(OSError):  # The error is reported when the bag is read.
        return bool(recording.files) and not recording.is_ours()
    return False


def _folder_of(paths: list[Path], below: Counter[Path], searched: list[Path]) -> Path | None:
    """Return the parts' folder, as the user spelt it, if it is known to hold nothing else."""
    folder = Path(os.path.commonpath([path.absolute() for path in paths]))
    if below[folder] > len(paths) or not any(map(folder.is_relative_to, searched)):
        return None
    return next((f for f in (paths[0], *paths[0].parents) if f.absolute() == folder), folder)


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
    if FREED_FILE in names:
        try:
            refuse_freed(folder)
        except BagError as error:
            yield Recording(folder, problem=str(error))
            return
    if any(map(_TUB_FILE.fullmatch, names)):
        yield Recording(folder, is_tub=True)
    present = set(names)
    parts = [
        part
        for part in map(_ROSBAG2.fullmatch, names)
        # Playing a compressed bag leaves a plain copy beside it.
        if part and not (part[3] and part[0].removesuffix(part[3]) in present)
    ]
    parts.sort(key=lambda part: by_numbers(part[0]))
    files = tuple(file for part in parts if (file := folder / part[0]).is_file())
    numbers = {part[2] for part in parts}
    is_split = len({part[1] for part in parts}) == 1 and "0" in numbers and None not in numbers
    # A file that is named unlike the rest may be a converted or a recovered copy of one of them.
    series = {series_of(part[0].removesuffix(part[3] or "")) for part in parts}
    if (is_split or _has_metadata(folder)) and (len(series) < 2 or _has_summary(folder)):
        missing = "" if files else "it has a metadata.yaml, but no .db3 or .mcap file"
        yield Recording(folder, files, problem=missing)
    else:
        yield from (Recording(file, (file,)) for file in files)
    for name in names:
        if name.lower().endswith((*_ROS1_SUFFIXES, *_ARCHIVES)) and not (folder / name).is_dir():
            yield _named(folder / name)


def by_numbers(name: str) -> list[str | int]:
    return [int(piece) if n % 2 else piece for n, piece in enumerate(re.split(r"(\d+)", name))]


def _digest_order(file: Path) -> tuple[Path, str, int, str]:
    """Return a file's sort key for digests. Runs hold those, so it must never change."""
    part = _ROSBAG2.fullmatch(file.name)
    stem, number = (part[1], int(part[2] or 0)) if part else (file.name, 0)
    return file.parent, stem, number, file.name


def _with_log(file: Path) -> list[Path]:
    return [part for part in (file, log_of(file)) if part]


def _has_metadata(folder: Path) -> bool:
    with suppress(OSError), (folder / METADATA_FILE).open("rb") as file:
        return METADATA_ROOT.encode() in file.read(4096)
    return False


def _has_summary(folder: Path) -> bool:
    with suppress(BagError):
        return bool(read_summary(folder))
    return False


class Writers:
    """A check for recorders at work. They hold no lock, so it looks for open files and growth."""

    _QUIET_S = 1.0

    def __init__(self) -> None:
        self._open: set[str] = set()
        # Path.glob raises where a process ends while it is listed.
        for link in glob.iglob("/proc/[0-9]*/fd/*"):  # noqa: PTH207
            with suppress(OSError):
                if os.lstat(link).st_mode & 0o200:  # open for writing
                    self._open.add(str(Path(link).readlink()))

    def are_writing(self, recording: Recording) -> bool:
        files = recording.files
        if recording.is_tub:  # Version 2 keeps its newest catalog open.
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

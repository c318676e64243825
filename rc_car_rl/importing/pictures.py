"""Every picture in some files, folders, tubs and bags."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from rc_car_rl.bags.steps import open_own_bag
from rc_car_rl.car import topics
from rc_car_rl.car.frames import decode_frame, size_of
from rc_car_rl.core.config.observation import ObservationConfig
from rc_car_rl.core.errors import BagError, RcCarError
from rc_car_rl.core.pictures import PHOTO_SUFFIXES, read_photo
from rc_car_rl.core.view import Lens, Values
from rc_car_rl.importing.bag import FrameTrack, open_bag
from rc_car_rl.importing.binding import camera_name
from rc_car_rl.importing.lens import is_camera_info, recorded_lens
from rc_car_rl.importing.recordings import Recording, by_numbers, find_recordings
from rc_car_rl.importing.tub import read_tub

_LONGEST_SIDE = 640  # at which a picture is shown
_UNREAD_SUFFIXES = ".heic", ".heif", ".avif", ".dng"


class Picture(NamedTuple):
    path: Path  # its file, or its bag
    shown: Values  # RGB, in its own shape
    frame: Values  # as the observation has it
    lens: Lens | None = None
    topic: str = ""  # with ``number``, its place in a bag
    number: int = 0


class Skipped(NamedTuple):
    path: Path
    reason: str


def pictures_in(
    paths: Iterable[Path], wanted: ObservationConfig, leaving_out: Path | None = None
) -> Iterator[Picture | Skipped]:
    """Yield each path's pictures in order. Raise RcCarError at once for one that is absent.

    The folder ``leaving_out`` is one that fills with pictures meanwhile.
    """
    paths = list(paths)
    if absent := [path for path in paths if not path.exists()]:
        raise RcCarError(f"{absent[0]}: no such file or folder")
    return (picture for path in paths for picture in _in_path(path, wanted, leaving_out))


def _in_path(
    path: Path, wanted: ObservationConfig, leaving_out: Path | None
) -> Iterator[Picture | Skipped]:
    if path.is_file() and _is_photo(path):
        yield _photo(path, wanted)
        return
    recordings = find_recordings([path])
    for recording in recordings:
        try:
            if recording.problem:
                raise BagError(recording.problem)
            yield from (_in_tub if recording.is_tub else _in_bag)(recording, wanted)
        except BagError as error:
            yield Skipped(recording.path, str(error))
    tubs = {recording.path for recording in recordings if recording.is_tub}
    for name, folders, files in os.walk(path):
        folder = Path(name)
        if folder in tubs or (leaving_out and folder.resolve() == leaving_out.resolve()):
            folders.clear()
            continue
        folders[:] = sorted((own for own in folders if not own.startswith(".")), key=by_numbers)
        for file in (folder / own for own in sorted(files, key=by_numbers)):
            if _is_photo(file) and file.is_file() and not file.name.startswith("."):
                yield _photo(file, wanted)


def _is_photo(file: Path) -> bool:
    return file.suffix.lower() in (*PHOTO_SUFFIXES, *_UNREAD_SUFFIXES)


def _photo(file: Path, wanted: ObservationConfig) -> Picture | Skipped:
    if file.suffix.lower() in _UNREAD_SUFFIXES:
        return Skipped(file, f"a {file.suffix} file can't be read; save it as a JPEG")
    try:
        rgb = np.asarray(read_photo(file, _LONGEST_SIDE))
    except ValueError as error:
        return Skipped(file, str(error))
    height, width, _ = rgb.shape
    pixels = rgb if wanted.colour else cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    frame = cv2.resize(pixels, (wanted.width, wanted.height), interpolation=cv2.INTER_AREA)
    shown = cv2.resize(rgb, _shown_size(width, height), interpolation=cv2.INTER_AREA)
    return Picture(file, shown, frame.reshape(wanted.shape))


def _in_tub(recording: Recording, wanted: ObservationConfig) -> Iterator[Picture | Skipped]:
    tub = read_tub(recording.path)
    for record in tub.records:
        if record.image and record.number not in tub.deleted:
            yield _photo(tub.images / record.image, wanted)


def _in_bag(recording: Recording, wanted: ObservationConfig) -> Iterator[Picture | Skipped]:
    """Yield the frames of each camera. One that is on several topics counts once."""
    with open_bag(recording.files, is_camera_info) as bag:
        cameras = [t for t in bag.nonempty_tracks() if isinstance(t, FrameTrack)]
        cameras = [t for t in cameras if not t.topic.name.endswith(topics.ROLLOUT_IMAGE)]
        if not cameras:
            raise BagError("it has no topic of sensor_msgs/Image or CompressedImage")
        own = open_own_bag(recording.path).start.lens if recording.is_ours() else None
        read = set()
        for track in sorted(cameras, key=lambda track: (-track.count, track.topic.name)):
            if (name := camera_name(track.topic.name)) not in read:
                for found in _on_topic(
                    recording.path, track, own or recorded_lens(bag, track), wanted
                ):
                    if isinstance(found, Picture):
                        read.add(name)
                    yield found
        if bag.damage:
            yield Skipped(recording.path, bag.damage)


def _on_topic(
    path: Path, track: FrameTrack, lens: Lens | None, wanted: ObservationConfig
) -> Iterator[Picture | Skipped]:
    faults = []
    for number, message in enumerate(track.frames(range(track.count))):
        try:
            if isinstance(message, ValueError):
                raise message
            frame = decode_frame(message, wanted)
            width, height = _shown_size(*size_of(message))
            whole = ObservationConfig.model_construct(width=width, height=height)
            yield Picture(path, decode_frame(message, whole), frame, lens, track.topic.name, number)
        except ValueError as error:
            faults.append(str(error))
    if faults:
        yield Skipped(path, f"{len(faults)} frames of {track.topic.name}: {faults[0]}")


def _shown_size(width: int, height: int) -> tuple[int, int]:
    scale = min(1, _LONGEST_SIDE / max(width, height))
    return max(round(width * scale), 1), max(round(height * scale), 1)

"""The drive in a Donkeycar tub."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from rc_car_rl.bags.files.compression import MAX_RECORD_BYTES
from rc_car_rl.car import topics
from rc_car_rl.car.decode import MAX_SPEED_MPS
from rc_car_rl.car.messages import message_class
from rc_car_rl.car.watch import motor_per_mps
from rc_car_rl.core.car import to_ns
from rc_car_rl.core.errors import BagError
from rc_car_rl.importing.drive import Drive, Frames, Reading, Series, Values
from rc_car_rl.importing.timeline import Timeline
from rc_car_rl.importing.tub import CAMERA, Record, Tub

_CompressedImage = message_class(topics.COMPRESSED_IMAGE)
_RECORDS_IN_IDENTITY = 20
# A pilot's output can pass full lock a little. Beyond this, the numbers are in another unit.
_MAX_SHARE = 2.0


def identity_of(tub: Tub) -> str:
    """By its first records, since a tub grows with each drive, and is edited afterwards."""
    digest = hashlib.sha256()
    for record in tub.records[:_RECORDS_IN_IDENTITY]:
        digest.update(repr(tuple(record)).encode() + _picture(tub.images / record.image))
    return digest.hexdigest()[:32]


def drive_in_tub(tub: Tub, reading: Reading) -> Drive:
    config, gap_ns = reading.config, to_ns(reading.config.car.stale_s)
    _check(tub)
    times_ns = np.array([record.time_ns for record in tub.records], np.int64)
    timeline = Timeline(times_ns, np.arange(len(times_ns)), reading.rate_hz, gap_ns)
    order, times_ns = timeline.frames
    records = [tub.records[index] for index in order.tolist()]
    numbers, _, sessions, _, angles, throttles, speeds, human = map(
        np.array, zip(*records, strict=True)
    )
    deleted = np.isin(numbers, list(tub.deleted))
    breaks = (np.diff(numbers) != 1) | (sessions[1:] != sessions[:-1]) | deleted[:-1]
    files = {record.number: tub.images / record.image for record in records}
    pictured = np.array([has_image(tub, record) for record in records])
    if not (shown := pictured & ~deleted).any():
        raise BagError(f"its images are missing from {tub.images}, or are empty")

    def series(values: Values) -> Series:
        return Series(times_ns, values, gap_ns)

    def read(wanted: Iterable[int]) -> Iterator[Any]:
        for number in wanted:
            data = np.frombuffer(_picture(files[number]), np.uint8)
            yield _CompressedImage(None, "png" if data[1:4].tobytes() == b"PNG" else "jpeg", data)

    notes = [
        f"skipped {count} {what}"
        for count, what in (
            (tub.unreadable, "records that can't be read"),
            ((~pictured & ~deleted).sum(), "images that are empty or missing"),
            ((np.isnan(angles + throttles) & ~deleted).sum(), "records that lack what drove"),
        )
        if count
    ]
    stretches = np.cumsum(np.append(False, breaks))[shown]
    follows_break = np.diff(stretches, prepend=stretches[0]) > 0
    lock_rad = reading.profile.max_steer_rad if reading.profile else config.car.max_steer_rad
    measured = series(np.where(abs(speeds) <= MAX_SPEED_MPS, speeds, np.nan))
    return Drive(
        "/",
        lock_rad,
        Frames(CAMERA, times_ns[shown], numbers[shown], read, gap_ns, follows_break),
        steer_rad=series(-np.clip(angles, -1, 1) * lock_rad),
        speed_mps=series(np.clip(throttles, -1, 1) / motor_per_mps(config)),
        measured_mps=measured if np.isfinite(measured.values).mean() > 0.5 else None,
        human=series(human.astype(float)),
        notes=tuple(notes),
    )


def has_image(tub: Tub, record: Record) -> bool:
    return _size(tub.images / record.image) > 0


def _check(tub: Tub) -> None:
    kept = [record for record in tub.records if record.number not in tub.deleted]
    if len(kept) < 2:
        raise BagError(
            f"it has {len(tub.records)} records that can be read, and {len(kept)} of them are "
            "not deleted"
        )
    has = f"this tub has {', '.join(tub.keys[:20])}"
    if not any(record.image for record in kept):
        raise BagError(f"no {CAMERA}; {has}")
    shares = np.array([(record.angle, record.throttle) for record in kept])
    if np.isnan(shares).any(axis=1).all():
        raise BagError(f"no user/angle and user/throttle, or the pilot's where it drove; {has}")
    if (abs(shares) > _MAX_SHARE).any(axis=1).mean() > 0.2:
        raise BagError("its angles or throttles are far outside -1 to 1, as no Donkeycar's are")


def _size(file: Path) -> int:
    with suppress(OSError, ValueError):
        return file.stat().st_size if file.is_file() else 0
    return 0


def _picture(file: Path) -> bytes:
    with suppress(OSError):
        return file.read_bytes() if 0 < _size(file) <= MAX_RECORD_BYTES else b""
    return b""

"""The drive in a Donkeycar tub."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rc_car_rl.bags.files.compression import MAX_RECORD_BYTES
from rc_car_rl.car import topics
from rc_car_rl.car.detect import STANDING_MPS
from rc_car_rl.car.messages import message_class
from rc_car_rl.car.watch import motor_per_mps
from rc_car_rl.core.car import to_ns
from rc_car_rl.core.errors import BagError
from rc_car_rl.core.observation import MAX_SPEED_MPS
from rc_car_rl.importing.advice import DRIVES, INGEST_ANEW, Advice
from rc_car_rl.importing.drive import AlignedDrive, Frames, ReadOptions, Series, Values
from rc_car_rl.importing.signs import TRUST_SIGNS, backward_share, is_opposed
from rc_car_rl.importing.timeline import Timeline
from rc_car_rl.importing.tub import CAMERA, Tub, TubRecord

_CompressedImage = message_class(topics.COMPRESSED_IMAGE)
# A pilot's output can pass full lock a little. Beyond this, the numbers are in another unit.
_MAX_PILOT_SHARE = 2.0
# Reverse often needs far more throttle, so beyond this only a throttle's time counts.
_FIRM_MPS = 0.6


def identity_of(tub: Tub) -> str:
    """Return a digest of the tub's first records, since a tub grows and is edited later."""
    digest = hashlib.sha256()
    for record in tub.opening:
        digest.update(repr(tuple(record)).encode() + _picture(tub.images / record.image))
    return digest.hexdigest()[:32]


def drive_in_tub(tub: Tub, options: ReadOptions) -> AlignedDrive:
    config = options.config
    gap_ns = to_ns(config.car.stale_s)
    _check(tub)
    times_ns = np.array([record.time_ns for record in tub.records], np.int64)
    if tub.clock_remark and not (times_ns.any() or options.rate_hz):
        raise BagError(f"{tub.clock_remark}; give its frame rate with --rate HZ")
    timeline = Timeline(times_ns, np.arange(len(times_ns)), options.rate_hz, gap_ns)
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
    if tub.clock_remark and not options.rate_hz:
        notes.append(tub.clock_remark)
    stretches = np.cumsum(np.append(False, breaks))[shown]
    follows_break = np.diff(stretches, prepend=stretches[0]) > 0
    lock_rad = options.profile.max_steer_rad if options.profile else config.car.max_steer_rad
    commanded = series(np.clip(throttles, -1, 1) / motor_per_mps(config))
    if _forward_is_negative(
        series(np.where(deleted, np.nan, commanded.values)), options, lock_rad, notes
    ):
        commanded = series(-commanded.values)
    measured = _measured(series(speeds), commanded, notes)
    return AlignedDrive(
        "/",
        lock_rad,
        Frames(CAMERA, times_ns[shown], numbers[shown], read, gap_ns, follows_break),
        steer_rad=series(-np.clip(angles, -1, 1) * lock_rad),
        speed_mps=commanded,
        measured_mps=measured,
        human=series(human.astype(float)),
        notes=tuple(notes),
    )


def has_image(tub: Tub, record: TubRecord) -> bool:
    return _size(tub.images / record.image) > 0


def _forward_is_negative(
    commanded: Series, options: ReadOptions, lock_rad: float, notes: list[str]
) -> bool:
    """Return whether forward is negative. The profile must say so, and the tub must look it.

    That keeps the profile of a ROS car with such a motor from turning the usual tubs beside it.
    """
    profile = options.profile or options.config.car.profile
    share = backward_share(
        replace(commanded, values=np.clip(commanded.values, -_FIRM_MPS, _FIRM_MPS))
    )
    says_so = profile.commands.drive.sign < 0
    if options.trusts_signs:
        return says_so
    if share > 0.5 and not says_so:
        raise BagError(
            f"its throttle is negative for {share:.0%} of its driving. If forward is negative on "
            f"this car, turn the drive's sign with {Advice(profile, lock_rad).turned(DRIVES)}. If "
            f"it did back up that much, add {TRUST_SIGNS}"
        )
    if says_so and share > 0.5:
        notes.append("took negative throttle as forward, as the profile's commands.drive.sign says")
    elif says_so:
        notes.append(
            "took positive throttle as forward, since most of it is, though the profile's "
            f"commands.drive.sign is -1; to follow that, {INGEST_ANEW} with {TRUST_SIGNS}"
        )
    return says_so and share > 0.5


def _measured(speed: Series, commanded: Series, notes: list[str]) -> Series | None:
    values = np.where(abs(speed.values) <= MAX_SPEED_MPS, speed.values, np.nan)
    if np.isfinite(values).mean() <= 0.5:
        return None
    if not (abs(values) >= STANDING_MPS).any():
        notes.append("left out enc/speed, which never shows the car moving")
        return None
    if is_opposed(commanded, replace(speed, values=values)):
        notes.append("turned the sign of enc/speed, which is negative while the car drives forward")
        values = -values
    return replace(speed, values=values)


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
        raise BagError(
            "no user/angle and user/throttle, or the pilot's where it drove, or steering and "
            f"throttle; {has}"
        )
    if (abs(shares) > _MAX_PILOT_SHARE).any(axis=1).mean() > 0.2:
        raise BagError("its angles or throttles are far outside -1 to 1, as no Donkeycar's are")


def _size(file: Path) -> int:
    with suppress(OSError, ValueError):
        return file.stat().st_size if file.is_file() else 0
    return 0


def _picture(file: Path) -> bytes:
    with suppress(OSError):
        return file.read_bytes() if 0 < _size(file) <= MAX_RECORD_BYTES else b""
    return b""

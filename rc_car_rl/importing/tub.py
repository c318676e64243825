"""Donkeycar tubs, versions 1 and 2, as their records."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timezone
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import numpy as np

from rc_car_rl.core.car import to_ns
from rc_car_rl.core.errors import BagError
from rc_car_rl.importing.tub_clock import CLOCKS, choose_clock

MAX_TEXT_BYTES = 64 * 1024 * 1024
CAMERA = "cam/image_array"

_RECORDS_IN_OPENING = 20
_FILLER = "__empty__"  # The converter from version 1 adds this input.
_UNITS_US = dict(zip(CLOCKS, (1000, 1000, 10**6), strict=True))


class TubRecord(NamedTuple):
    """One record. ``angle`` is positive to the right. It and ``throttle`` are NaN if unknown."""

    number: int
    time_ns: int  # 0 where it has none
    session: str
    image: str
    angle: float
    throttle: float
    speed_mps: float
    human: bool


@dataclass
class Tub:
    """A tub's records. ``opening`` has the first few, by the usual keys and first clock alone.

    Runs know a tub by those, so how they are read must never change.
    """

    version: int
    images: Path
    records: list[TubRecord]
    deleted: set[int]
    unreadable: int
    keys: list[str]
    opening: list[TubRecord] = field(default_factory=list)
    clock_remark: str = ""


def read_tub(folder: Path) -> Tub:
    catalogs = _numbered(folder, r"catalog_(\d+)\.catalog")
    if catalogs:
        tub = Tub(2, folder / "images", [], _deleted_in_manifest(folder), 0, [])
        lines = _catalog_lines([file for _, file in catalogs])
    else:
        tub = Tub(1, folder, [], _excluded(folder / "exclude.json"), 0, [])
        lines = ((n, _text(file)) for n, file in _numbered(folder, r"record_(\d+)\.json"))
    keys: dict[str, None] = {}
    clocks_ns = []
    for number, line in lines:
        try:
            values = {key.lower(): value for key, value in json.loads(line).items()}
            times_ns = _times_ns(values)
            record = _record(number, values, next((t for t in times_ns if t is not None), 0))
            tub.records.append(_by_other_keys(record, values))
        except (ValueError, AttributeError, TypeError, OverflowError, RecursionError):
            tub.unreadable += 1
            continue
        keys.update(dict.fromkeys(values))
        times_ns[-1] = _in_any_unit_ns(values.get(CLOCKS[-1])) or times_ns[-1]
        # Round to a microsecond, since a time that went through a float is no finer.
        clocks_ns.append([round(time_ns or 0, -3) for time_ns in times_ns])
        if len(tub.opening) < _RECORDS_IN_OPENING:
            tub.opening.append(record)
    tub.keys = list(keys)
    chosen_ns, tub.clock_remark = choose_clock(
        np.array(clocks_ns, np.int64).reshape(-1, len(CLOCKS)),
        is_converted=bool(catalogs) and (_FILLER in keys or _lists_filler(folder)),
    )
    for index, time_ns in enumerate(chosen_ns.tolist()):
        if tub.records[index].time_ns != time_ns:
            tub.records[index] = tub.records[index]._replace(time_ns=time_ns)
    return tub


def _who_drives(values: dict[str, Any]) -> tuple[str, str]:
    """Return who steers, and who works the throttle. The stick is recorded in every mode."""
    mode = str(values.get("user/mode") or "user").strip().lower()
    steerer = "user" if mode == "user" else "pilot"
    return steerer, "user" if mode in ("user", "local_angle") else "pilot"


def _record(number: int, values: dict[str, Any], time_ns: int) -> TubRecord:
    steerer, throttler = _who_drives(values)
    if not 0 <= (number := int(values.get("_index", number))) < 2**40:
        raise ValueError("no such index")
    return TubRecord(
        number,
        time_ns,
        str(values.get("_session_id", "")),
        # Early tubs hold whole paths, of the car's computer. None leads out of this tub.
        PureWindowsPath(str(values.get(CAMERA) or "")).name,
        _number(values.get(f"{steerer}/angle")),
        _number(values.get(f"{throttler}/throttle")),
        _number(values.get("enc/speed")),
        steerer == "user",
    )


def _by_other_keys(record: TubRecord, values: dict[str, Any]) -> TubRecord:
    """Fill in what drove from the keys of other templates. A bare key is what the car was sent."""
    if not math.isnan(record.angle + record.throttle):
        return record
    angles = (
        values.get(key) for key in (f"{_who_drives(values)[0]}/steering", "steering", "angle")
    )
    return record._replace(
        angle=_first_number(record.angle, *angles),
        throttle=_first_number(record.throttle, values.get("throttle")),
    )


def _first_number(*values: Any) -> float:
    return next((n for n in map(_number, values) if not math.isnan(n)), math.nan)


def _number(value: Any) -> float:
    try:
        number = math.nan if value is None else float(value)
    except (TypeError, ValueError):
        return math.nan
    return number if math.isfinite(number) else math.nan


def _times_ns(values: dict[str, Any]) -> list[int | None]:
    """Return a record's time by each of CLOCKS, or None where it lacks that one."""
    times_ns: list[int | None] = []
    for key, unit_us in _UNITS_US.items():
        time_ns, value = None, values.get(key)
        if value is not None and not math.isnan(count := _number(value)):
            time_ns = round(count * unit_us) * 1000
        elif value is not None and key == "timestamp":
            with suppress(ValueError):
                time = datetime.fromisoformat(str(value))
                time_ns = to_ns(time.replace(tzinfo=time.tzinfo or timezone.utc).timestamp())
        times_ns.append(time_ns and min(max(time_ns, 0), 2**62))
    return times_ns


def _in_any_unit_ns(timestamp: Any) -> int | None:
    """Return a date that is counted in milliseconds or less, as its size shows, and else None."""
    count = _number(timestamp)
    return next((round(count * ns) for ns in (10**6, 1000, 1) if 1e18 < count * ns < 4e18), None)


def _lists_filler(folder: Path) -> bool:
    return f'"{_FILLER}"'.encode() in _text(folder / "manifest.json")


def _catalog_lines(files: list[Path]) -> Iterator[tuple[int, bytes]]:
    lines = (line for file in files for line in _text(file).splitlines() if line.strip())
    return enumerate(lines)


def _deleted_in_manifest(folder: Path) -> set[int]:
    try:
        text = _text(folder / "manifest.json").rstrip(b"\0")  # which a power cut leaves
        lines = [line for line in text.splitlines() if line.strip()]
        return set(map(int, json.loads(lines[-1])["deleted_indexes"]))
    except (FileNotFoundError, ValueError, LookupError, TypeError, OverflowError, RecursionError):
        raise BagError(
            "its manifest.json, which says what was deleted, is missing or damaged; to take "
            'every record, make {"deleted_indexes": []} its last line'
        ) from None


def _excluded(file: Path) -> set[int]:
    try:
        return set(map(int, json.loads(_text(file)))) if file.exists() else set()
    except (ValueError, TypeError, OverflowError, RecursionError):
        raise BagError(f"its {file.name} is not a list of numbers; mend or remove it") from None


def _numbered(folder: Path, pattern: str) -> list[tuple[int, Path]]:
    names = ((re.fullmatch(pattern, file.name, re.IGNORECASE), file) for file in folder.iterdir())
    return sorted((int(name[1]), file) for name, file in names if name and file.is_file())


def _text(file: Path) -> bytes:
    if file.stat().st_size > MAX_TEXT_BYTES:
        raise BagError(f"its {file.name} is over the limit of {MAX_TEXT_BYTES >> 20} MiB")
    return file.read_bytes()

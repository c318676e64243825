"""Donkeycar tubs, versions 1 and 2, as their records."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

from rc_car_rl.core.car import to_ns
from rc_car_rl.core.errors import BagError

MAX_TEXT_BYTES = 64 * 1024 * 1024
CAMERA = "cam/image_array"


class Record(NamedTuple):
    """``angle`` is positive to the right. It and ``throttle`` are NaN where they are unknown."""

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
    version: int
    images: Path
    records: list[Record]
    deleted: set[int]
    unreadable: int
    keys: list[str]


def read_tub(folder: Path) -> Tub:
    catalogs = _numbered(folder, r"catalog_(\d+)\.catalog")
    if catalogs:
        tub = Tub(2, folder / "images", [], _deleted_in_manifest(folder), 0, [])
        lines = _catalog_lines([file for _, file in catalogs])
    else:
        tub = Tub(1, folder, [], _excluded(folder / "exclude.json"), 0, [])
        lines = ((n, _text(file)) for n, file in _numbered(folder, r"record_(\d+)\.json"))
    keys: dict[str, None] = {}
    for number, line in lines:
        try:
            values = {key.lower(): value for key, value in json.loads(line).items()}
            tub.records.append(_record(number, values))
            keys.update(dict.fromkeys(values))
        except (ValueError, AttributeError, TypeError, OverflowError, RecursionError):
            tub.unreadable += 1
    tub.keys = list(keys)
    return tub


def _record(number: int, values: dict[str, Any]) -> Record:
    # In the other modes the stick's position is recorded, but the pilot drives.
    mode = str(values.get("user/mode") or "user").strip().lower()
    steerer = "user" if mode == "user" else "pilot"
    driver = "user" if mode in ("user", "local_angle") else "pilot"
    if not 0 <= (number := int(values.get("_index", number))) < 2**40:
        raise ValueError("no such index")
    return Record(
        number,
        min(max(_time_ns(values), 0), 2**62),
        str(values.get("_session_id", "")),
        # Early tubs hold whole paths, of the car's computer. None leads out of this tub.
        PureWindowsPath(str(values.get(CAMERA) or "")).name,
        _number(values.get(f"{steerer}/angle")),
        _number(values.get(f"{driver}/throttle")),
        _number(values.get("enc/speed")),
        mode == "user",
    )


def _number(value: Any) -> float:
    with suppress(TypeError, ValueError):
        return float(value) if math.isfinite(float(value)) else math.nan
    return math.nan


def _time_ns(values: dict[str, Any]) -> int:
    for key, unit_us in (("_timestamp_ms", 1000), ("milliseconds", 1000), ("timestamp", 10**6)):
        if not math.isnan(count := _number(values.get(key))):
            return round(count * unit_us) * 1000
    with suppress(ValueError):
        time = datetime.fromisoformat(str(values.get("timestamp")))
        return to_ns(time.replace(tzinfo=time.tzinfo or timezone.utc).timestamp())
    return 0


def _catalog_lines(files: list[Path]) -> Iterator[tuple[int, bytes]]:
    lines = (line for file in files for line in _text(file).splitlines() if line.strip())
    return enumerate(lines)


def _deleted_in_manifest(folder: Path) -> set[int]:
    try:
        lines = [line for line in _text(folder / "manifest.json").splitlines() if line.strip()]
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

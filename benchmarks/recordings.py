"""Bags for the benchmarks, as `ros2 bag record -a` would make them of the mock."""

import os
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "test" / "support"))

from foreign import Logged, drive_mock, write_mcap, write_ros1, write_sqlite
from rc_car_rl.core.car import to_ns

LAP_S, FPS, _STEP_LAP_S = 60, 30, 1200
_STEP_TOPICS = ("compressed", "steer", "motor", "encoder/both", "collision/all")
WRITERS = {
    "mcap": lambda file, messages: write_mcap(file, messages, "none"),
    "db3": write_sqlite,
    "bag": write_ros1,
}


@cache
def camera_lap() -> list[Logged]:
    """Every other topic is at 50 Hz. The car mostly steers well, and backs up after a crash."""
    return drive_mock(seconds=LAP_S, shape=(480, 640, 3), fps=FPS, care=0.8).messages


def write_camera_bags(folder: Path, bags: int, minutes: int, suffix: str = "mcap") -> Path:
    for number in range(bags):
        first = number * (minutes + 1)  # a pause, or they would be joined into one drive
        laps = range(first, first + minutes)
        _write(folder / f"drive{number}.{suffix}", _repeated(camera_lap(), laps, LAP_S))
    os.sync()
    return folder


@cache
def _step_lap() -> list[Logged]:
    drive = drive_mock(seconds=_STEP_LAP_S, hz=4, fps=4, care=0.98)
    return [message for message in drive.messages if message.topic.endswith(_STEP_TOPICS)]


def write_step_bags(folder: Path, numbers: Iterable[int]) -> Path:
    """With small frames, and only the messages that a step needs."""
    for number in numbers:
        messages = _repeated(_step_lap(), [number], _STEP_LAP_S + LAP_S)  # with a pause, likewise
        _write(folder / f"drive{number}.mcap", messages)
    return folder


def _repeated(lap: list[Logged], numbers: Iterable[int], lap_s: int) -> Iterator[Logged]:
    """Each at a time of its own, so that none is a duplicate."""
    for number in numbers:
        shift_ns = to_ns(number * lap_s)
        yield from (message._replace(time_ns=message.time_ns + shift_ns) for message in lap)


def _write(file: Path, messages: Iterable[Logged]) -> None:
    WRITERS[file.suffix[1:]](file, messages)
    os.utime(file, (1.7e9, 1.7e9))  # or ingest would wait to see whether it still grows

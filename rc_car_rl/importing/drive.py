"""What one car did in a recording, in our units and on one clock, whatever the source."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh32_hexdigest

from rc_car_rl.bags.setup import Setup
from rc_car_rl.car.frames import decode_frame
from rc_car_rl.core.car import to_ns
from rc_car_rl.core.config.observation import ObservationConfig
from rc_car_rl.core.config.profile import Lidar, Profile
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.view import Lens

Times = NDArray[np.int64]
Values = NDArray[np.float64]
Mask = NDArray[np.bool_]

# A topic with fewer messages, or longer between them, is taken to be sent only on a change.
_STEADY_COUNT, _STEADY_S = 8, 1.5


@dataclass(frozen=True)
class ReadOptions:
    """How recordings are to be read. With no ``profile``, one that fits is looked for."""

    config: Config
    profile: Profile | None = None
    rate_hz: float | None = None
    vouched: bool = False  # The user says that no crash went unrecorded.
    trusts_stamps: bool = False  # The camera's stamps are from the clock of the other topics.
    trusts_signs: bool = False  # The profile's signs are right, whatever contradicts them.

    @cached_property
    def digest(self) -> str:
        """Return a digest of --profile, --rate, --trust-stamps and --trust-signs, if given."""
        settings = (
            self.profile and self.profile.model_dump_json(exclude_defaults=True),
            self.rate_hz,
        )
        trusts = (self.trusts_stamps, self.trusts_signs)
        given = (*settings, *trusts) if any(trusts) else settings
        return xxh32_hexdigest(repr(given).encode()) if any(given) else ""


@dataclass(frozen=True)
class Series:
    """A number over time. It is NaN before its first message, and ``max_age_ns`` after each.

    A command holds from its message on. A report tells of the time before its message.
    """

    times_ns: Times
    values: Values
    max_age_ns: float = math.inf
    is_report: bool = False

    def at(self, ticks_ns: Times) -> Values:
        """Return the newest message's value at each tick."""
        if not len(self.times_ns):
            return np.full(len(ticks_ns), np.nan)
        newest = np.searchsorted(self.times_ns, ticks_ns, "right") - 1
        is_fresh = (newest >= 0) & (ticks_ns - self.times_ns[newest] <= self.max_age_ns)
        return np.where(is_fresh, self.values[newest], np.nan)

    def mean(self, starts_ns: Times, ends_ns: Times) -> Values:
        """Return the mean over each span, which uses no message after the span's end."""
        times = self.times_ns
        first = np.searchsorted(times, starts_ns, "right")
        last = np.searchsorted(times, ends_ns, "right" if self.is_report else "left")
        if self.is_report:
            means = self.at(ends_ns)
            for index in np.flatnonzero(last > first).tolist():
                means[index] = self.values[first[index] : last[index]].mean()
            return means
        means = np.where(np.isnan(self.at(ends_ns - 1)), np.nan, self.at(starts_ns))
        for index in np.flatnonzero((last > first) & ~np.isnan(means)).tolist():
            start, end = starts_ns[index], ends_ns[index]
            edges = np.concatenate(((start,), times[first[index] : last[index]], (end,)))
            held = self.values[first[index] - 1 : last[index]]
            means[index] = held @ ((edges[1:] - edges[:-1]) / (end - start))
        return means


def max_age_ns(times_ns: Times, stale_s: float) -> float:
    """Return how long a topic's newest message counts. Only a steady topic can have gaps."""
    if len(times_ns) < _STEADY_COUNT:
        return math.inf
    usual_ns = float(np.median(np.diff(times_ns)))
    return max(to_ns(stale_s), 3 * usual_ns) if usual_ns <= to_ns(_STEADY_S) else math.inf


def true_runs(mask: Mask) -> list[tuple[int, int]]:
    """Return the first index of each run of True, and the index after its last."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def is_scan(frame: Any) -> bool:
    return hasattr(frame, "ranges")


def data_of(frame: Any) -> NDArray[Any]:
    """Return what a frame or a scan holds, without its header."""
    return np.asarray(frame.ranges if is_scan(frame) else frame.data)


def picture_of(frame: Any, size: ObservationConfig) -> NDArray[np.uint8]:
    """Decode what ``Frames.read`` gave, or raise the ValueError that says why it is no picture."""
    if isinstance(frame, ValueError):
        raise frame
    if is_scan(frame):
        raise ValueError("a scan is no picture")
    return decode_frame(frame, size)


@dataclass(frozen=True)
class Frames:
    """A camera's frames, or a lidar's scans.

    ``read`` turns numbers into messages, or into ValueErrors for bad ones.
    """

    name: str
    times_ns: Times
    numbers: NDArray[np.int64]
    read: Callable[[Iterable[int]], Iterator[Any]]
    max_age_ns: int
    follows_break: Mask | None = None  # breaks that the times don't show
    by_file: list[Times] | None = None  # as ``Numbering`` has it

    def content(self, number: int) -> bytes:
        """Return a frame's data without its header, or no bytes where it is damaged."""
        (frame,) = self.read([number])
        return b"" if isinstance(frame, ValueError) else data_of(frame).tobytes()

    def digest(self, number: int) -> str:
        return xxh32_hexdigest(self.content(number))


@dataclass(frozen=True)
class AlignedDrive:
    namespace: str
    lock_rad: float
    frames: Frames  # which lead the steps; the scans, where the camera is no input
    steer_rad: Series  # With the speed, this is the action.
    speed_mps: Series
    measured_mps: Series | None = None
    heading_rad: Series | None = None
    human: Series | None = None  # 1 while a person drives
    obeys: Series | None = None  # NaN while the car ignores its commands
    # [n, (from_ns, until_ns)] of each flag or detector that was raised
    hits_ns: Times = field(default_factory=lambda: np.empty((0, 2), np.int64))
    crash_signals: tuple[Series, ...] = ()  # While one of these is a number, a crash would show.
    notes: tuple[str, ...] = ()
    is_damaged: bool = False  # A damaged one may be a part of another recording.
    setup: Setup | None = None  # None for a tub
    lens: Lens | None = None  # by the CameraInfo that was recorded with it
    scans: Frames | None = None  # where they are an input
    lidar: Lidar | None = None  # that took those

"""The clock by which a bag's car lived, where that is not the recorder's.

A simulator that runs slow, or a bag that is played at another speed and recorded again, stretches
the log times. ``/clock``, or the stamps of two topics, then tell the car's own time.
"""

from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

import numpy as np

from rc_car_rl.bags.files.storage import Topic
from rc_car_rl.car.messages import stamp_ns
from rc_car_rl.core.car import to_ns
from rc_car_rl.importing.advice import INGEST_ANEW
from rc_car_rl.importing.bag import FrameTrack, SmallTrack, TopicTrack
from rc_car_rl.importing.drive import Times

# A stamp that is further behind its log time than this is taken to be from another clock.
LONGEST_DELAY_NS = to_ns(10)
# An earlier time is no date: it counts from a boot, or from the start of a simulator.
YEAR_2001_NS = to_ns(1e9)

_CLOCK = "rosgraph_msgs/msg/Clock"
_DRIFT_NS = to_ns(0.25)
_RESET_NS = to_ns(60)
_OTHER_PACE = 0.05
_SAMPLES, _FRAME_SAMPLES = 64, 5


class Stamps(NamedTuple):
    """The log times and the stamps of some of a topic's messages."""

    name: str
    logged_ns: Times
    stamped_ns: Times

    @property
    def pace(self) -> float:
        """Return the usual stamped seconds for each second of log time, or NaN if stamps stand."""
        every = len(self.stamped_ns) // 16 + 1
        stamped_ns, logged_ns = np.diff(self.stamped_ns[::every]), np.diff(self.logged_ns[::every])
        runs = (stamped_ns > 0) & (logged_ns > 0)
        if runs.sum() <= max(1, len(runs) // 2):
            return np.nan
        return float(np.median(stamped_ns[runs] / logged_ns[runs]))


class BagClock:
    """The recorder's own clock. If it ``is_simulated``, every node takes its stamps from it."""

    def __init__(self, note: str = "", *, is_simulated: bool = False) -> None:
        self.note, self.is_simulated = note, is_simulated

    def time_at(self, logged_ns: Times) -> Times:
        """Return what the clock said at these log times, to compare stamps with."""
        return logged_ns

    def steady(self, logged_ns: Times) -> Times:
        """Return the times to drive by. They start as the log's do, and a reset is a gap."""
        return logged_ns


class _StampClock(BagClock):
    """A clock that follows a topic's stamps, and not the log time."""

    def __init__(self, stamps: Stamps, source: str, *, is_simulated: bool) -> None:
        self._logged_ns, firsts = np.unique(stamps.logged_ns, return_index=True)
        self._told_ns = stamps.stamped_ns[firsts]
        logged_ns, stamped_ns = np.diff(self._logged_ns), np.diff(self._told_ns)
        resets = stamped_ns < -_DRIFT_NS
        since_ns = np.cumsum(np.append(0, np.where(resets, _RESET_NS, stamped_ns)))
        self._since_ns = np.maximum.accumulate(since_ns)
        self._pace = float(stamped_ns[~resets].sum() / max(1, logged_ns[~resets].sum()))
        self.drifts = np.ptp(np.cumsum(np.append(0, (stamped_ns - logged_ns)[~resets]))) > _DRIFT_NS
        note = f"took its times from {source}, where a second of log time is {self._pace:.2g} s"
        super().__init__(note, is_simulated=is_simulated)

    def time_at(self, logged_ns: Times) -> Times:
        newest = np.maximum(np.searchsorted(self._logged_ns, logged_ns, "right") - 1, 0)
        return np.asarray(self._told_ns[newest] + self._since(logged_ns) - self._since_ns[newest])

    def steady(self, logged_ns: Times) -> Times:
        return np.where(logged_ns > 0, self._logged_ns[0] + self._since(logged_ns), 0)

    def is_followed_by(self, stamps: Stamps) -> bool:
        """Return whether these stamps keep closer to this clock than to the log time."""
        own, logged = (
            np.ptp(np.percentile(times_ns - stamps.stamped_ns, (10, 90)))
            for times_ns in (self.time_at(stamps.logged_ns), stamps.logged_ns)
        )
        return bool(own < logged / 2)

    def _since(self, logged_ns: Times) -> Times:
        first_ns, last_ns = self._logged_ns[[0, -1]]
        inside_ns = np.clip(logged_ns, first_ns, last_ns)
        since_ns = np.interp(inside_ns - first_ns, self._logged_ns - first_ns, self._since_ns)
        return np.array(np.rint(since_ns + self._pace * (logged_ns - inside_ns)), np.int64)


def is_clock(topic: Topic) -> bool:
    return topic.type == _CLOCK


def clock_of(
    tracks: Iterable[TopicTrack], camera: Stamps, *, trusts_stamps: bool = False
) -> BagClock:
    """Return the clock that the car ran by. ``camera`` holds each frame that has a stamp."""
    small = sorted((t for t in tracks if isinstance(t, SmallTrack)), key=lambda t: -t.count)
    clock_track = next((track for track in small if is_clock(track.topic)), None)
    ticks = stamps_of(clock_track, every=1) if clock_track else None
    if not ticks and not abs(camera.pace - 1) > _OTHER_PACE:
        return BagClock()
    sampled = {track: stamps_of(track) for track in small if not is_clock(track.topic)}
    stamped = {track: sample for track, sample in sampled.items() if sample.pace > 0}
    if ticks and _can_be_clock(ticks, camera):
        clock = _StampClock(ticks, ticks.name, is_simulated=True)
        if not clock.drifts:
            return BagClock(is_simulated=bool(ticks.stamped_ns[-1] < YEAR_2001_NS))
        running = [sample for sample in (camera, *stamped.values()) if sample.pace > 0]
        if not running or any(map(clock.is_followed_by, running)):
            return clock
        return BagClock(f"kept the log time, since no topic's stamps follow {ticks.name}")
    if not abs(camera.pace - 1) > _OTHER_PACE:
        return BagClock()
    for track, sample in stamped.items():
        if abs(sample.pace / camera.pace - 1) < _OTHER_PACE < abs(sample.pace - 1):
            clock_by = stamps_of(track, every=1)
            if _can_be_clock(clock_by, camera):
                clock = _StampClock(clock_by, f"the stamps of {sample.name}", is_simulated=False)
                if clock.drifts and clock.is_followed_by(camera):
                    return clock
    may_be_late = abs(camera.logged_ns[0] - camera.stamped_ns[0]) <= LONGEST_DELAY_NS
    if stamped or may_be_late or not _can_be_clock(camera, camera):
        return BagClock()
    if trusts_stamps:
        return _StampClock(camera, f"the stamps of {camera.name}", is_simulated=False)
    return BagClock(
        f"kept the log time, though the stamps of {camera.name} run at {camera.pace:.2g} times its "
        f"pace; if they are a simulator's, {INGEST_ANEW} with --trust-stamps"
    )


def stamps_of(track: SmallTrack, every: int | None = None) -> Stamps:
    """Return the stamps of each ``every``-th message, or of a sample, if they have any."""
    every = every or track.count // _SAMPLES + 1
    unpack = track.unpacker()
    pairs = []
    for logged_ns, data in islice(zip(track.times_ns, track.data(), strict=True), 0, None, every):
        try:
            message = unpack(data)
            stamped_ns = stamp_ns(message.clock if is_clock(track.topic) else message.header.stamp)
        except ValueError:
            continue
        except AttributeError:
            break
        if logged_ns > 0 and stamped_ns > 0:
            pairs.append((logged_ns, stamped_ns))
    return Stamps(track.topic.name, *np.array(pairs, np.int64).reshape(-1, 2).T)


def frame_stamps_ns(camera: FrameTrack) -> Times:
    """Return each frame's stamp, or 0.

    Frames that are compressed as messages are all read only where a few of them are off their time.
    """

    def read(indexes: Iterable[int]) -> Times:
        frames = camera.frames(indexes)
        stamps = [0 if isinstance(f, ValueError) else stamp_ns(f.header.stamp) for f in frames]
        return np.array(stamps, np.int64)

    if (stamped_ns := camera.stamps_ns).any():
        return stamped_ns
    indexes = np.linspace(0, camera.count - 1, _FRAME_SAMPLES).astype(int)
    sample_ns = read(indexes.tolist())
    is_off = abs(np.asarray(camera.times_ns)[indexes] - sample_ns) > _DRIFT_NS / 4
    return read(range(camera.count)) if (is_off & (sample_ns > 0)).any() else stamped_ns


def stamped_frames(camera: FrameTrack, stamped_ns: Times) -> Stamps:
    logged_ns = np.asarray(camera.times_ns)
    both = (logged_ns > 0) & (stamped_ns > 0)
    return Stamps(camera.topic.name, logged_ns[both], stamped_ns[both])


def _can_be_clock(stamps: Stamps, camera: Stamps) -> bool:
    """Return whether the stamps run through most of the drive, in a log that never jumps back."""
    if len(stamps.stamped_ns) < 2 or not np.ptp(stamps.stamped_ns):
        return False
    frames_ns = np.ptp(camera.logged_ns) if len(camera.logged_ns) else 0
    is_long = np.ptp(stamps.logged_ns) > frames_ns / 2
    return bool(is_long and (np.diff(stamps.logged_ns) > -_DRIFT_NS).all())

"""A bag's usable topics on one even grid of times."""

import re
from typing import NamedTuple, TypeVar

import numpy as np

from rc_car_rl.car import topics
from rc_car_rl.core.car import SECOND_NS
from rc_car_rl.core.errors import BagError
from rc_car_rl.importing.bag import ROS_ENCODINGS, Bag, FrameTrack, SmallTrack, TimedTrack
from rc_car_rl.importing.clocks import BagClock, clock_of, is_clock, stamped_frames
from rc_car_rl.importing.drive import Times, Values
from rc_car_rl.importing.timeline import Timeline
from rc_car_rl.importing.video import unread_cameras
from rc_car_rl.suggest.series import TICK_S, ticks
from rc_car_rl.suggest.signals import Kind, Signal, signals_in
from rc_car_rl.suggest.suggestions import Suggestions, listed

LONGEST_S = 600

_ROS_NAME = re.compile(r"/?[A-Za-z_]\w*(/[A-Za-z_]\w*)*", re.ASCII)
_LONGEST_TOPIC = 200

Timed = TypeVar("Timed", bound=TimedTrack)


class Placed(NamedTuple):
    """The indexes of a topic's messages in the order of time, and their times."""

    indexes: Times
    times_s: Values

    def thinned(self, rate_hz: float) -> "Placed":
        """Return at most one message for each period of this rate."""
        kept = np.unique(np.round(self.times_s * rate_hz), return_index=True)[1]
        return Placed(self.indexes[kept], self.times_s[kept])


class GriddedBag:
    """A bag's cameras, scans and signals. Raises BagError where it has no ROS messages."""

    def __init__(self, bag: Bag, found: Suggestions) -> None:
        nonempty = bag.nonempty_tracks()
        if all(track.topic.encoding not in ROS_ENCODINGS for track in nonempty):
            encoding = nonempty[0].topic.encoding or "nothing known"
            raise BagError(f"its messages are encoded as {encoding}, and only ROS's can be read")
        self.topics = [track.topic for track in nonempty]
        unread = unread_cameras(nonempty)
        self.camera_faults = [f"{track.topic.name}: {fault}" for track, fault in unread.items()]
        timed = [t for t in nonempty if isinstance(t, TimedTrack) and t not in unread]
        timed = [track for track in timed if not is_clock(track.topic)]
        tracks = [track for track in timed if _is_valid(track.topic.name)]
        cameras = sorted((t for t in tracks if isinstance(t, FrameTrack)), key=lambda t: -t.count)
        self._clock = BagClock()
        if cameras:
            self._clock = clock_of(nonempty, stamped_frames(cameras[0], cameras[0].stamps_ns))
        self._timeline = _timeline(cameras, self._clock)
        times_ns = [times for track in tracks if len(times := self._times_ns(track)[1])]
        times_ns = times_ns or [np.zeros(1, np.int64)]
        # A latched message may be far older than the drive.
        self._start_ns = int(max(times_ns, key=len)[0])
        length_s = (max(int(times[-1]) for times in times_ns) - self._start_ns) / SECOND_NS
        self.grid_s: Values = np.arange(ticks(min(length_s, LONGEST_S)) + 2, dtype=float) * TICK_S
        small = self._placed([track for track in tracks if isinstance(track, SmallTrack)])
        self.cameras = self._placed([track for track in tracks if isinstance(track, FrameTrack)])
        self.scans = {track: at for track, at in small.items() if track.topic.type == topics.SCAN}
        self._signals = [
            signal
            for track, at in small.items()
            if track not in self.scans
            for signal in signals_in(track, at.indexes, at.times_s, self.grid_s)
        ]
        gaps = [bag.damage] if bag.damage else []
        if length_s > LONGEST_S:
            gaps.append(f"Only the first {LONGEST_S // 60} minutes were read")
        if misnamed := [track.topic.name for track in timed if track not in tracks]:
            gaps.append(f"These are no valid ROS 2 names, so remap them: {listed(misnamed)}")
        if gaps:
            found.unknown["bag"] = " ".join(f"{gap}." for gap in gaps)

    def signals(self, *kinds: Kind) -> list[Signal]:
        """Return the signals of these kinds, in the order of ``kinds``."""
        return [signal for kind in kinds for signal in self._signals if signal.kind == kind]

    def _times_ns(self, track: TimedTrack) -> tuple[Times, Times]:
        times_ns = self._clock.steady(np.asarray(track.times_ns))
        if self._timeline:
            return self._timeline.place(times_ns, np.asarray(track.ranks))
        order = np.argsort(times_ns, kind="stable")
        order = order[times_ns[order] > 0] if times_ns.any() else order
        return order, times_ns[order]

    def _placed(self, tracks: list[Timed]) -> dict[Timed, Placed]:
        placed = {}
        for track in tracks:
            indexes, times_ns = self._times_ns(track)
            times_s = (times_ns - float(self._start_ns)) / SECOND_NS
            if (inside := times_s <= self.grid_s[-1]).any():
                placed[track] = Placed(indexes[inside], times_s[inside])
        return placed


def _is_valid(name: str) -> bool:
    return len(name) < _LONGEST_TOPIC and bool(_ROS_NAME.fullmatch(name))


def _timeline(cameras: list[FrameTrack], clock: BagClock) -> Timeline | None:
    """Return the timeline that `ingest` would use, which mends a clock that jumps back."""
    for camera in cameras:
        times_ns = clock.steady(np.asarray(camera.times_ns))
        try:
            return Timeline(times_ns, np.asarray(camera.ranks), None, SECOND_NS)
        except BagError:
            continue
    return None

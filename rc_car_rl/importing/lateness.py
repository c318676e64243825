"""When a camera's frames were taken, where their stamps say that they were logged late.

A stamp that is half a second old may be a late frame's, or may come from a clock that is half a
second behind. So a lasting delay is used only where something else bears it out.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rc_car_rl.core.car import SECOND_NS, to_ns
from rc_car_rl.importing.advice import INGEST_ANEW
from rc_car_rl.importing.clocks import LONGEST_DELAY_NS, BagClock, stamps_of
from rc_car_rl.importing.drive import Frames, Times
from rc_car_rl.importing.picture_motion import SURE_PAN_R, Pans, Turning
from rc_car_rl.importing.tracks import Tracks

_LATE_NS = to_ns(0.095)  # Every camera is a little late, also while a policy drives by it.
_MOSTLY = 0.9
_CROWDED = 0.6
_LONGEST_STALL_S = 3
_BETTER_PAN_R, _FAR_BETTER_PAN_R = 0.05, 0.15
_ENDS_APART_NS = to_ns(0.06)


@dataclass(frozen=True)
class Lateness:
    """A camera's delay. ``stamps_ns`` is by frame number, and ``turning`` is the car's."""

    tracks: Tracks
    clock: BagClock
    stamps_ns: Times
    turning: Turning
    trusts_stamps: bool

    def corrected(self, frames: Frames) -> tuple[Frames, str]:
        """Return the frames at the times at which they were taken, as far as known, and a note."""
        stamps_ns = self.stamps_ns[frames.numbers]
        if (np.diff(stamps_ns) > 0).mean() < 0.5:  # A driver may leave them empty.
            return frames, ""
        assert self.tracks.car.camera
        logged_ns = np.asarray(self.tracks.car.camera.times_ns)[frames.numbers]
        delays_ns = self.clock.time_at(logged_ns) - stamps_ns
        delays_ns[stamps_ns == 0] = np.median(delays_ns[stamps_ns > 0])
        if abs(delays_ns).max() < _LATE_NS:
            return frames, ""
        delays_ns -= self._shared_ns(int(np.median(delays_ns)))
        if (possible := (delays_ns > -_LATE_NS) & (delays_ns <= LONGEST_DELAY_NS)).mean() > _MOSTLY:
            delays_ns[~possible] = np.median(delays_ns)
        stalls_ns = _stalls_ns(frames.times_ns, delays_ns)
        stamps = f"the stamps of {frames.name}"
        note = f"kept the log time, since {stamps} are from another clock"
        if possible.mean() > _MOSTLY and not _goes_back(frames.times_ns - delays_ns):
            lasting_ns = delays_ns - stalls_ns
            if (lasting_ns >= _LATE_NS).mean() < 1 - _MOSTLY:
                note = ""
            else:
                late = f"{np.median(lasting_ns[lasting_ns >= _LATE_NS]) / SECOND_NS:.2g} s"
                if (is_late := self._is_late(frames, delays_ns)) is None:
                    note = (
                        f"kept the log time, though {stamps} are {late} older. If the frames came "
                        f"that late, and the camera has no clock of its own, {INGEST_ANEW} with "
                        "--trust-stamps"
                    )
                elif is_late:
                    return _earlier(frames, delays_ns), f"took {stamps}, which came {late} late"
        if not stalls_ns.any():
            return frames, note
        stalled = f"spaced the frames that came in bursts by {stamps}"
        return _earlier(frames, stalls_ns), f"{stalled}, and else {note}" if note else stalled

    def _shared_ns(self, delay_ns: int) -> int:
        """Return how far the stamps of the car's other topics are off too.

        They are where a bag was played and recorded again, or was recorded on another computer.
        """
        parts, offsets_ns = self.tracks.car.parts, {}
        for track in dict.fromkeys(track for _, track in parts.values()):
            if (sample := stamps_of(track)).pace > 0:
                offsets_ns[track] = int(
                    np.median(self.clock.time_at(sample.logged_ns) - sample.stamped_ns)
                )
        steering = [track for key, (_, track) in parts.items() if key.endswith("steer")]
        ranked = [*(offsets_ns[t] for t in steering if t in offsets_ns), 0, *offsets_ns.values()]
        return next((ns for ns in ranked if -_LATE_NS < delay_ns - ns <= LONGEST_DELAY_NS), 0)

    def _is_late(self, frames: Frames, delays_ns: Times) -> bool | None:
        """Return whether the frames came late, or None where it may as well be another clock."""
        if self.trusts_stamps:
            return True
        pans = Pans(frames, self.turning, delays_ns >= _LATE_NS)
        taken_ns = frames.times_ns - delays_ns
        by_stamps, by_log = (abs(pans.follow(self.turning, t)) for t in (taken_ns, frames.times_ns))
        if by_stamps >= max(SURE_PAN_R, by_log + _BETTER_PAN_R):
            return True
        if by_log >= max(SURE_PAN_R, by_stamps + _FAR_BETTER_PAN_R):
            return False
        return self.clock.is_simulated or self._ends_with_the_rest(taken_ns, delays_ns) or None

    def _ends_with_the_rest(self, taken_ns: Times, delays_ns: Times) -> bool:
        """Return whether frames went on coming after all else had stopped, for just their delay."""
        others = [t for key in self.tracks.car.parts if len(t := self.tracks.times_ns(key)) > 1]
        if not others:
            return False
        first_ns, last_ns = min(t[0] for t in others), max(t[-1] for t in others)
        period_ns = min(np.median(np.diff(times_ns)) for times_ns in others)
        return bool(
            abs(taken_ns.min() - first_ns) < max(delays_ns[0] / 3, _ENDS_APART_NS)
            and abs(taken_ns.max() - last_ns) < delays_ns[-1] / 3
            and delays_ns[-1] > 2 * period_ns
        )


def _stalls_ns(times_ns: Times, delays_ns: Times) -> Times:
    """Return the part of each delay that soon passes, which no other clock explains.

    It is all zero unless it is large, and the frames are far more evenly spaced without it.
    """
    usual_ns = max(np.median(np.diff(times_ns - delays_ns)), SECOND_NS / 100)
    reach = int(to_ns(_LONGEST_STALL_S) / usual_ns) + 1

    # The highest of the lowest follows a clock's steps and its drift, but no peak.
    lowest_ns = sliding_window_view(np.pad(delays_ns, reach, "edge"), reach + 1).min(axis=1)
    stalls_ns: Times = delays_ns - sliding_window_view(lowest_ns, reach + 1).max(axis=1)
    apart_ns, corrected_ns = np.diff(times_ns), np.diff(times_ns - stalls_ns)
    changes = abs(apart_ns - corrected_ns) > usual_ns / 2
    before, after = (abs(ns[changes] - np.median(ns)).sum() for ns in (apart_ns, corrected_ns))
    is_real = _LATE_NS <= stalls_ns.max() <= LONGEST_DELAY_NS and after < before / 2
    return stalls_ns if is_real else np.zeros_like(stalls_ns)


def _goes_back(times_ns: Times) -> bool:
    """Return whether the clock jumps back. Frames that only overtook each other sort evenly."""
    if not (np.diff(times_ns) < -_LATE_NS).any():
        return False
    apart_ns = np.diff(np.sort(times_ns))
    return bool(apart_ns.min() <= _CROWDED * np.median(apart_ns))


def _earlier(frames: Frames, delays_ns: Times) -> Frames:
    # Round to a microsecond, since a stamp that went through a float is no finer.
    times_ns = frames.times_ns - delays_ns.round(-3)
    order = np.argsort(times_ns, kind="stable")
    return replace(frames, times_ns=times_ns[order], numbers=frames.numbers[order])

"""Rollouts, opened for scrubbing. Their frames wait in a temporary file, not in memory."""

import math
import os
import tempfile
from collections import OrderedDict
from contextlib import suppress
from pathlib import Path

from rc_car_rl.bags.freed import refuse_freed
from rc_car_rl.bags.steps import StoredStep, open_own_bag
from rc_car_rl.core.config.fields import finite
from rc_car_rl.core.episode import Pace
from rc_car_rl.core.errors import BagError, RcCarError
from rc_car_rl.core.observation import SPEED
from rc_car_rl.dashboard.pictures import jpeg_of, jpeg_of_scan
from rc_car_rl.report.pace_words import LABELS
from rc_car_rl.run.conversion import Line
from rc_car_rl.run.entry import Entry

_MAX_OPEN_BAGS = 3
_OBSERVED = "speed_mps", "source_frame"  # the other numbers are of the action that follows

Numbers = dict[str, float | str | None]


class NotFound(RcCarError):
    """The run has no such rollout, or the rollout no such frame."""


class BagFrames:
    """A bag's T + 1 frames, and in ``steps`` the numbers of each and of the action after it."""

    def __init__(self, bag: Path) -> None:
        refuse_freed(bag)
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._ends = [0]
        self.steps: list[Numbers] = []
        try:
            for step in open_own_bag(bag).steps():
                self._add(step)
            self._file.flush()
        except Exception as error:  # zstd, CDR and OpenCV each have errors of their own
            self.close()
            raise BagError(f"can't read {bag}: {error}") from None

    def frame(self, number: int) -> bytes:
        """Return a frame as a JPEG."""
        if not 0 <= number < len(self.steps):
            raise NotFound("the bag has no such frame")
        start, end = self._ends[number], self._ends[number + 1]
        return os.pread(self._file.fileno(), end - start, start)

    def close(self) -> None:
        with suppress(OSError):  # what a full disk would not take is no longer wanted
            self._file.close()

    def _add(self, stored: StoredStep) -> None:
        step, intent = stored.decode(stored.start.least_observation), stored.intent
        scan = step.inputs.get("scan")
        jpeg = jpeg_of(stored.frame()) if scan is None else jpeg_of_scan(scan)
        self._ends.append(self._ends[-1] + self._file.write(jpeg))
        if self.steps and step.applied is not None:
            self.steps[-1].update(
                risk=_rounded(intent.risk if intent else math.nan),
                steer_rad=_rounded(step.applied[0]),
                policy_version=step.policy_version,
            )
            if intent and intent.pace is not Pace.CRUISING:
                self.steps[-1]["pace"] = LABELS[intent.pace]
        speed_mps = _rounded(step.state[SPEED])
        self.steps.append(
            {"speed_mps": speed_mps, "source_frame": stored.source_frame, "risk": None}
        )


class FrameCache:
    """Keeps open the few bags that were last asked for. Only one thread at a time may use it."""

    def __init__(self) -> None:
        self._open: OrderedDict[Path, BagFrames] = OrderedDict()

    def steps(self, entry: Entry) -> list[Numbers]:
        """Return the numbers of each of an episode's frames. No action follows its last."""
        *acted, last = self._frames_of(entry.bag).steps[entry.piece.first :][: entry.steps + 1]
        acted = [_converted(numbers, entry.conversion.steer) for numbers in acted]
        return [*acted, {"risk": None, **{key: last[key] for key in _OBSERVED}}]

    def frame(self, bag: Path, number: int) -> bytes:
        return self._frames_of(bag).frame(number)

    def close(self, kept: int = 0) -> None:
        while len(self._open) > kept:
            self._open.popitem(last=False)[1].close()

    def _frames_of(self, bag: Path) -> BagFrames:
        if bag not in self._open:
            self.close(kept=_MAX_OPEN_BAGS - 1)
            self._open[bag] = BagFrames(bag)
        self._open.move_to_end(bag)
        return self._open[bag]


def _converted(numbers: Numbers, steer: Line) -> Numbers:
    """Give the steering as the trainer takes it, or a corrected sign would show mirrored."""
    if not isinstance(steer_rad := numbers.get("steer_rad"), float):
        return numbers
    return numbers | {"steer_rad": round(steer_rad * steer.gain + steer.shift, 3)}


def _rounded(value: float) -> float | None:
    return finite(round(float(value), 3))

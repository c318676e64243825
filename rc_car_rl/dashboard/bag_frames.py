"""Rollouts, opened for scrubbing. Their frames wait in a temporary file, not in memory."""

import math
import os
import tempfile
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from rc_car_rl.bags.format import FRAME_NUMBER, IMPORT_STATE, mcap_of
from rc_car_rl.bags.reader import decode_messages, open_mcap
from rc_car_rl.car import topics
from rc_car_rl.car.codec import MessageCodec, codec_of
from rc_car_rl.car.decode import newest_frame
from rc_car_rl.car.messages import numbers_in, unpack
from rc_car_rl.core.car import Message
from rc_car_rl.core.config.fields import finite
from rc_car_rl.core.config.sections import ObservationConfig
from rc_car_rl.core.episode import SPEED, Step
from rc_car_rl.core.errors import BagError, RcCarError
from rc_car_rl.dashboard.pictures import jpeg_of
from rc_car_rl.run.conversion import Line
from rc_car_rl.run.entry import Entry

_UNSEEN = ObservationConfig(width=16, height=16)
_OPEN_REELS = 3
_OBSERVED = "speed_mps", "source_frame"  # the other numbers are of the action that follows


class NotFound(RcCarError):
    """The run has no such rollout, or the rollout no such frame."""


class BagFrames:
    """T + 1 frames. ``steps`` has as many of each number: an action goes with the frame before."""

    def __init__(self, bag: Path) -> None:
        self._file, self._ends = tempfile.TemporaryFile(), [0]  # noqa: SIM115
        self._risks: list[float] = []
        self._source_frames: list[float] = []
        try:
            start, messages = open_mcap(mcap_of(bag))
            spooled = self._spooling(messages, codec_of(start.profile))
            steps, _ = decode_messages(spooled, start, _UNSEEN)
            self._file.flush()
        except Exception as error:  # mcap, zstd, CDR and OpenCV each have errors of their own
            self.close()
            raise BagError(f"can't read {bag}: {error}") from None
        risks = [*self._risks[1:], math.nan]
        rows = map(_numbers, steps, [*steps[1:], None], risks, self._source_frames)
        self.steps = [{key: finite(round(value, 3)) for key, value in row.items()} for row in rows]

    def frame(self, number: int) -> bytes:
        """A JPEG."""
        if not 0 <= number < len(self.steps):
            raise NotFound("the bag has no such frame")
        start, end = self._ends[number], self._ends[number + 1]
        return os.pread(self._file.fileno(), end - start, start)

    def close(self) -> None:
        with suppress(OSError):  # what a full disk would not take is no longer wanted
            self._file.close()

    def _spooling(self, messages: Iterable[Message], codec: MessageCodec) -> Iterator[Message]:
        """So that one pass over the bag serves for the frames and the numbers."""
        step: list[Message] = []
        source_frame = math.nan
        for message in messages:
            step.append(message)
            if message.topic == IMPORT_STATE:
                state = numbers_in(codec.unpack(message.topic, message.body))
                source_frame = state.get(FRAME_NUMBER, math.nan)
            if message.topic == topics.ROLLOUT_STEP:
                frame, step = newest_frame(step, codec), []
                jpeg = jpeg_of(codec.unpack(frame.topic, frame.body))
                self._ends.append(self._ends[-1] + self._file.write(jpeg))
                record = numbers_in(unpack(message.topic, message.body))
                self._risks.append(record.get("risk", math.nan))
                self._source_frames.append(source_frame)
            yield message


class Reels:
    """The few that were last asked for. For one thread at a time."""

    def __init__(self) -> None:
        self._open: OrderedDict[Path, BagFrames] = OrderedDict()

    def steps(self, entry: Entry) -> list[dict[str, float | None]]:
        """Return the numbers of each of an episode's frames. No action follows its last."""
        *acted, last = self._reel(entry.bag).steps[entry.piece.first :][: entry.steps + 1]
        acted = [_converted(numbers, entry.conversion.steer) for numbers in acted]
        return [*acted, {"risk": None, **{key: last[key] for key in _OBSERVED}}]

    def frame(self, bag: Path, number: int) -> bytes:
        return self._reel(bag).frame(number)

    def close(self, kept: int = 0) -> None:
        while len(self._open) > kept:
            self._open.popitem(last=False)[1].close()

    def _reel(self, bag: Path) -> BagFrames:
        if bag not in self._open:
            self.close(kept=_OPEN_REELS - 1)
            self._open[bag] = BagFrames(bag)
        self._open.move_to_end(bag)
        return self._open[bag]


def _converted(numbers: dict[str, float | None], steer: Line) -> dict[str, float | None]:
    """Give the steering as the trainer takes it, or a corrected sign would show mirrored."""
    if (steer_rad := numbers.get("steer_rad")) is None:
        return numbers
    return numbers | {"steer_rad": round(steer_rad * steer.gain + steer.shift, 3)}


def _numbers(
    seen: Step, following: Step | None, risk: float, source_frame: float
) -> dict[str, float]:
    numbers = {"speed_mps": float(seen.state[SPEED]), "source_frame": source_frame, "risk": risk}
    if following and following.applied is not None:
        numbers["steer_rad"] = float(following.applied[0])
        numbers["policy_version"] = following.policy_version
    return numbers

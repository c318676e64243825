"""The rccar's serial protocol: frames from the board, and commands to it."""

import math
import struct
from typing import NamedTuple

from rc_car_rl.core.car import to_ns

BAUD = 115_200

_FRAME = struct.Struct("<c18fc")
_NEUTRAL = 5000
_AUTONOMOUS = 2
_REPEAT_NS = to_ns(0.05)
# The sketch drops a line that doesn't end as a command does.
_CANCEL = b"-\n"


class BoardFrame(NamedTuple):
    mode: float
    steer: float
    motor: float
    battery_v: tuple[float, ...]  # a, b
    wheels_mps: tuple[float, ...]  # left, right; never negative
    orientation: tuple[float, ...]  # w, x, y, z
    acceleration: tuple[float, ...]
    gyro: tuple[float, ...]
    bumper: float


def command_bytes(steer: float, motor: float) -> bytes:
    """Return the board's command for steering and a motor value, each from -1 to 1."""
    numbers = (min(9999, max(1, round(_NEUTRAL * (1 + share)))) for share in (steer, motor))
    return b"(%04d%04d)" % tuple(numbers)


class CommandWriter:
    """Says what to write to the board, and when.

    The sketch obeys only the first of the commands that have waited for it, so each is repeated,
    and a stop again after each frame that shows the motor on. Ending each with a newline would be
    worse: once the sketch's buffer has overflowed, it would read a cut command as full reverse.
    """

    def __init__(self) -> None:
        self._written, self._repeat_ns = b"", 0
        self._mode: float | None = None
        self._is_driving = self._must_cancel = False

    def hear(self, frame: BoardFrame) -> None:
        # In its other modes the sketch reads nothing, and would obey what waits on its return.
        self._must_cancel |= self._mode == _AUTONOMOUS != frame.mode
        self._mode = frame.mode
        self._is_driving = frame.mode == _AUTONOMOUS and frame.motor != 0

    def due(self, steer: float, motor: float, now_ns: int) -> bytes:
        if self._mode not in (None, _AUTONOMOUS):
            steer = motor = 0
        command = command_bytes(steer, motor)
        cancel = _CANCEL if self._must_cancel else b""
        is_stop_lost = self._is_driving and not motor
        self._is_driving = self._must_cancel = False
        if command == self._written and now_ns < self._repeat_ns and not is_stop_lost:
            return cancel
        self._written, self._repeat_ns = command, now_ns + _REPEAT_NS
        return cancel + command


class FrameReader:
    """Frames have no checksum, and their numbers may hold the bytes ``<`` and ``>``.

    So a frame counts only if its numbers are ones that the board could have sent.
    """

    def __init__(self) -> None:
        self._waiting = b""
        self.skipped = 0

    def read(self, data: bytes) -> list[BoardFrame]:
        data = self._waiting + data
        frames = []
        at = 0
        while len(data) - at >= _FRAME.size:
            if data[at] == ord("<") and (frame := _frame_at(data, at)):
                frames.append(frame)
                at += _FRAME.size
            else:
                at += 1
                self.skipped += 1
        self._waiting = data[at:]
        return frames


def _frame_at(data: bytes, at: int) -> BoardFrame | None:
    _, *numbers, end = _FRAME.unpack_from(data, at)
    n = tuple(numbers)
    frame = BoardFrame(n[0], n[1], n[2], n[3:5], n[5:7], n[7:11], n[11:14], n[14:17], n[17])
    plausible = (
        end == b">"
        and all(abs(number) < 1e5 for number in numbers)
        and frame.mode in (0, 1, 2)
        and max(abs(frame.steer), abs(frame.motor)) <= 2
        and all(0 <= value < 100 for value in (*frame.battery_v, *frame.wheels_mps))
        and math.hypot(*frame.orientation) < 1.1
    )
    return frame if plausible else None

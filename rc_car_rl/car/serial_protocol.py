"""The rccar's serial protocol: frames from the board, and commands to it."""

import math
import struct
from typing import NamedTuple

BAUD = 115_200

_FRAME = struct.Struct("<c18fc")
_NEUTRAL = 5000


class Frame(NamedTuple):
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
    """Each from -1 to 1."""
    numbers = (min(9999, max(1, round(_NEUTRAL * (1 + share)))) for share in (steer, motor))
    return b"(%04d%04d)" % tuple(numbers)


class FrameReader:
    """Frames have no checksum, and their numbers may hold the bytes ``<`` and ``>``.

    So a frame counts only if its numbers are ones that the board could have sent.
    """

    def __init__(self) -> None:
        self._waiting = b""
        self.skipped = 0

    def read(self, data: bytes) -> list[Frame]:
        data, frames, at = self._waiting + data, [], 0
        while len(data) - at >= _FRAME.size:
            if data[at] == ord("<") and (frame := _frame_at(data, at)):
                frames.append(frame)
                at += _FRAME.size
            else:
                at += 1
                self.skipped += 1
        self._waiting = data[at:]
        return frames


def _frame_at(data: bytes, at: int) -> Frame | None:
    _, *numbers, end = _FRAME.unpack_from(data, at)
    n = tuple(numbers)
    frame = Frame(n[0], n[1], n[2], n[3:5], n[5:7], n[7:11], n[11:14], n[14:17], n[17])
    plausible = (
        end == b">"
        and all(abs(number) < 1e5 for number in numbers)
        and frame.mode in (0, 1, 2)
        and max(abs(frame.steer), abs(frame.motor)) <= 2
        and all(0 <= value < 100 for value in (*frame.battery_v, *frame.wheels_mps))
        and math.hypot(*frame.orientation) < 1.1
    )
    return frame if plausible else None

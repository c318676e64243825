"""A ``Sight`` on a camera's messages, at a cost that the gate can bear."""

from collections import deque
from contextlib import suppress
from typing import Any

from rc_car_rl.car.codec import MessageCodec
from rc_car_rl.car.frames import decode_frame, size_of
from rc_car_rl.car.messages import stamp_ns
from rc_car_rl.car.sight.picture import Grey, working_size
from rc_car_rl.car.sight.sight import SHORTEST_GAP_S, Sight
from rc_car_rl.core.car import SECOND_NS
from rc_car_rl.core.config.observation import ObservationConfig
from rc_car_rl.core.config.sections import Config

STUCK, JOLT, FLIP = "stuck by picture", "jolt by picture", "flip by picture"

_CHECK_GAP_S = 0.19  # between the frames that only check a car's odometry
_LONGEST_QUEUE_S = 0.3
_DRIFT = 0.005  # a frame's share in how late frames are taken to arrive


class FrameClock:
    """Frames are spaced by their stamps, which may be on any clock, and placed by their arrival."""

    def __init__(self, longest_queue_s: float) -> None:
        self._longest_queue_ns = longest_queue_s * SECOND_NS
        self._stamp_ns = self._late_ns = 0

    def time_ns(self, stamped_ns: int, arrival_ns: int) -> int:
        queued_ns = arrival_ns - stamped_ns - self._late_ns
        is_sound = stamped_ns > self._stamp_ns and 0 <= queued_ns <= self._longest_queue_ns
        self._late_ns += round(_DRIFT * queued_ns) if is_sound else queued_ns
        self._stamp_ns = stamped_ns
        return stamped_ns + self._late_ns


class CameraWatch:
    """Frames wait until ``look``, which takes only the newest few, so a backlog costs nothing.

    On a car with odometry it only ``checks``: a few frames a second, and only for being stuck.
    """

    def __init__(self, codec: MessageCodec, config: Config, *, checks: bool) -> None:
        self._codec, self._config, self._checks = codec, config, checks
        self.sight = Sight(config)
        self._waiting: deque[tuple[bytes, int]] = deque(maxlen=1)
        self._clock = FrameClock(max(_LONGEST_QUEUE_S, 1.2 * config.step_s))
        self._origin_ns: int | None = None
        self._pixels = b""
        self._has_shown_motion = False

    def keep(self, frames: int) -> None:
        """Have each look take so many. A fast mock waits for the gate, so none need be dropped."""
        self._waiting = deque(maxlen=frames)

    def hear(self, body: bytes, arrival_ns: int) -> None:
        self._waiting.append((body, arrival_ns))

    def look(self) -> dict[str, bool]:
        """Take the frames that wait, and return whether any of them raised each detector."""
        raised: dict[str, bool] = {}
        while self._waiting:
            with suppress(ValueError):  # Sight goes blind if none is a picture.
                self._see(*self._waiting.popleft())
            raised = {
                name: is_so or raised.get(name, False) for name, is_so in self._raised().items()
            }
        return raised or self._raised()

    def seconds(self, time_ns: int) -> float:
        """Return a time on the clock of ``sight``."""
        self._origin_ns = time_ns if self._origin_ns is None else self._origin_ns
        return (time_ns - self._origin_ns) / SECOND_NS

    def _raised(self) -> dict[str, bool]:
        sight = self.sight
        if not self._checks:
            return {STUCK: sight.is_stuck, JOLT: sight.is_jolted, FLIP: sight.handling.is_flipped}
        # A test card never moves, and says nothing of the wheels.
        self._has_shown_motion |= sight.crashes.has_moved
        has_stood = sight.crashes.still_s >= self._config.detect.stuck_s - 0.01
        return {STUCK: self._has_shown_motion and has_stood and sight.is_stuck}

    def _see(self, body: bytes, arrival_ns: int) -> None:
        sight, camera = self.sight, self._codec.sensors.camera
        assert camera
        waited_s = self.seconds(arrival_ns) - sight.seen_s
        if self._checks and not (sight.is_driving and waited_s >= _CHECK_GAP_S):
            return
        message = self._codec.unpack(camera.topic, body)
        time_s = self.seconds(self._clock.time_ns(stamp_ns(message.header.stamp), arrival_ns))
        pixels, earlier = message.data.tobytes(), self._pixels
        is_repeated = pixels == earlier and self._config.detect.frozen_camera
        if is_repeated or time_s - sight.seen_s < SHORTEST_GAP_S:
            return
        sight.see(grey_of(message), time_s)
        self._pixels = pixels


def grey_of(message: Any) -> Grey:
    """Decode a frame at the size at which it is compared, or raise ValueError."""
    width, height = size_of(message)
    width, height = working_size(max(width, 1), height)
    return decode_frame(message, ObservationConfig(width=width, height=height, colour=False))[
        ..., 0
    ]

"""How fast the car goes during a move, by its own sensor or else by its picture."""

import math
from collections import deque
from contextlib import suppress
from statistics import median

from rc_car_rl.car import topics
from rc_car_rl.car.codec import codec_of
from rc_car_rl.car.sight.camera_watch import grey_of
from rc_car_rl.car.sight.measuring import motion_in
from rc_car_rl.car.sight.odometry import first_view
from rc_car_rl.car.sight.picture import Grey
from rc_car_rl.core.car import SECOND_NS, Message
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.view import View

_KEPT = 4
# A picture that can't tell counts as this fast, so that nothing speeds a blind car up.
_UNSEEN_MPS = 0.6


class Speedometer:
    """``speed_mps`` has no sign, since that may not be known yet.

    The gate's own speed is no use here: where the picture tells little, it goes by the commands.
    """

    def __init__(self, config: Config) -> None:
        self._config, self._codec = config, codec_of(config.car.profile)
        stream = self._codec.sensors.speed or self._codec.sensors.camera
        assert stream
        self._topic, self._name = stream.topic, topics.full_name(config.car.namespace, stream.topic)
        # Until the camera has been measured, frames are read upright and upside down in turn.
        self._readings = deque(
            deque([0.0], _KEPT) for _ in range(1 if self._codec.sensors.speed else 2)
        )
        self._before: tuple[Grey, float] | None = None
        self._is_turned = False
        self.view: View | None = None  # of the camera, once that has been measured

    @property
    def speed_mps(self) -> float:
        return max(map(_speed_in, self._readings))

    def hear(self, messages: list[Message]) -> None:
        """Take the messages of one of the gate's periods."""
        own, speed = [m for m in messages if m.topic == self._name], self._codec.sensors.speed
        with suppress(ValueError, IndexError):
            mps = self._codec.value(speed, own[-1].body) if speed else self._by_picture(own[-1])
            self._readings[0].append(abs(mps))
            self._readings.rotate()
            self._is_turned = not self._is_turned

    def _by_picture(self, message: Message) -> float:
        grey = grey_of(self._codec.unpack(self._topic, message.body))
        before, self._before = self._before, (grey, message.time_ns / SECOND_NS)
        if not before:
            return 0.0
        frames, times_s = (before[0], self._before[0]), (before[1], self._before[1])
        view = self.view or first_view(self._config, grey.shape[1] / grey.shape[0])
        if self._is_turned and not self.view:
            view = view._replace(right_sign=-view.right_sign, down_sign=-view.down_sign)
        return float(motion_in(frames, times_s, view)[0][1])


def _speed_in(readings: deque[float]) -> float:
    seen = [mps for mps in readings if math.isfinite(mps)]
    return median(seen) if seen else _UNSEEN_MPS

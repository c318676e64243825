"""Converts a profile's messages to metres, seconds and radians, and back."""

import math
import struct
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np
from rosbags.serde import SerdeError

from rc_car_rl.car import layout, topics
from rc_car_rl.car.messages import stamp
from rc_car_rl.core.car import Command
from rc_car_rl.core.config.profile import (
    FLAGS,
    YAW_RATES,
    Accelerometer,
    Channel,
    Commands,
    Flag,
    Profile,
    Stream,
    Teleop,
)
from rc_car_rl.core.errors import ConfigError

_FIXED_TYPES = {
    "sensors.camera": (topics.IMAGE, topics.COMPRESSED_IMAGE),
    "sensors.scan": (topics.SCAN,),
    "commands.speed_loop_off": (topics.EMPTY,),
}


class MessageCodec:
    """One profile's codec. Making it raises ConfigError for an unknown type or field."""

    def __init__(self, profile: Profile) -> None:
        self.profile, self.sensors = profile, profile.sensors
        streams = profile.streams()
        self.types = topics.TYPES | {stream.topic: stream.type for stream in streams.values()}
        # Where a bag has a JPEG in place of a heavy frame. image_transport would name it so.
        self.jpeg_topic = ""
        if camera := self.sensors.camera:
            self.jpeg_topic = camera.topic + ("/compressed" if camera.type == topics.IMAGE else "")
            self.types.setdefault(self.jpeg_topic, topics.COMPRESSED_IMAGE)
        self.flags: dict[str, Flag] = {
            name: flag for name in FLAGS if (flag := getattr(self.sensors, name))
        }
        self.flag_topics: dict[str, list[tuple[str, Flag]]] = {}
        for name, flag in self.flags.items():
            self.flag_topics.setdefault(flag.topic, []).append((name, flag))
        self._blanks: dict[str, Any] = {}
        # A step holds over a hundred flags, and nearly all are the same bytes.
        self._is_raised_in = lru_cache(64)(self._raised_flags)
        key = ""
        try:
            self.store = layout.typestore(profile.definitions)
            for key, stream in streams.items():
                self._check(key, stream)
            key = "commands"
            self._check_extremes()
        except (ValueError, RecursionError) as error:
            where = f"car.profile: {key}" if key else "car.profile"
            raise ConfigError(f"{where}: {error}") from None

    @property
    def heard(self) -> dict[str, Stream]:
        """Return the streams that the car itself publishes, by topic."""
        streams = self.profile.streams()
        own = [s for key, s in streams.items() if key.startswith(("sensors", "record"))]
        return {stream.topic: stream for stream in reversed(own)}

    @property
    def written(self) -> dict[str, Stream]:
        """Return the streams that the gate publishes, by topic."""
        return {stream.topic: stream for _, stream in self.profile.commands if stream}

    @property
    def obeyed(self) -> list[str]:
        """Return the topics that move the car: the gate's, and its own speed loop's."""
        has_loop = self.profile.commands.speed_loop_off
        return [*self.written, *((topics.LOOP_SPEED, topics.LOOP_ON) if has_loop else ())]

    def pack(self, topic: str, body: Any) -> bytes:
        if isinstance(body, bytes):
            return body
        return bytes(self.store.serialize_cdr(body, self.types[topic]))

    def unpack(self, topic: str, body: Any) -> Any:
        """Return the message, or raise ValueError where its bytes don't fit its definition."""
        if not isinstance(body, bytes):
            return body
        try:
            return self.store.deserialize_cdr(body, self.types[topic])
        except (SerdeError, struct.error) as error:
            raise ValueError(f"{topic} doesn't fit its definition: {error}") from None

    def value(self, channel: Channel, body: Any) -> float:
        """Return the channel's number, or a quaternion's yaw. A missing field is a ValueError."""
        raw = layout.field_of(self.unpack(channel.topic, body), channel.field)
        if hasattr(raw, "w"):
            return channel.sign * yaw_of(raw)
        return (float(raw) - channel.offset) * channel.factor

    def is_raised(self, flag: Flag, body: Any) -> bool:
        value = self.value(flag, body)
        return value != 0 if flag.above is None else value > flag.above

    def raised_flags(self, topic: str, body: Any) -> tuple[str, ...]:
        """Return the names of the crash flags that a message raises."""
        if topic not in self.flag_topics:
            return ()
        return (self._is_raised_in if isinstance(body, bytes) else self._raised_flags)(topic, body)

    def acceleration(self, channel: Accelerometer, body: Any) -> tuple[float, float]:
        """Return the acceleration's size in the level plane and its upward part, in m/s²."""
        vector = layout.field_of(self.unpack(channel.topic, body), channel.field)
        parts = {axis: getattr(vector, axis) * channel.factor for axis in "xyz"}
        up = parts.pop(channel.up[-1])
        return math.hypot(*parts.values()), -up if channel.up[0] == "-" else up

    def steer_rad(self, channel: Channel, body: Any, lock_rad: float, speed_mps: float) -> float:
        """Return the wheels' angle that a message asks for or reports, with the trim."""
        value = self.value(channel, body)
        if channel.unit in YAW_RATES:
            value = math.atan(value * self.profile.wheelbase_m / speed_mps) if speed_mps else 0.0
        elif channel.unit == "share":
            value *= lock_rad
        return value + self.profile.trim_rad

    def motor(self, share: float) -> float:
        """Return how far a share of full motor, as it is on a topic, goes past the dead band."""
        return math.copysign(max(abs(share) - self._dead_band(share), 0.0), share)

    def drive_values(
        self, pair: Commands | Teleop, command: Command, lock_rad: float
    ) -> list[tuple[Channel, Any]]:
        """Return a command's values for ``encode``. The drive is first, since it stops the car."""
        steer, speed_mps, motor = command.steer_rad, command.speed_mps or 0.0, command.motor
        if trim_rad := self.profile.trim_rad:
            steer = min(max(steer - trim_rad, -lock_rad), lock_rad)
        if pair.steer.unit in YAW_RATES:
            steer = speed_mps * math.tan(steer) / self.profile.wheelbase_m
        elif pair.steer.unit == "share":
            steer /= lock_rad
        if motor:
            motor = math.copysign(min(abs(motor) + self._dead_band(motor), 1.0), motor)
        return [
            (pair.drive, motor if pair.drive.unit == "share" else speed_mps),
            (pair.steer, steer),
        ]

    def encode(self, values: Iterable[tuple[Channel, Any]], time_ns: int) -> dict[str, bytes]:
        """Return a message for each topic. A number that is to fill a quaternion is its yaw."""
        messages = {}
        for channel, value in values:
            message = self._blanks.get(channel.topic) or self._blank(channel)
            old = layout.field_of(message, channel.field)
            if hasattr(old, "w"):
                half = channel.sign * value / 2
                old.z, old.w = math.sin(half), math.cos(half)
            elif isinstance(value, tuple):
                old.x, old.y, old.z = (part / channel.factor for part in value)
            else:
                layout.set_field(message, channel.field, value / channel.factor + channel.offset)
            if hasattr(message, "header"):
                message.header.stamp = stamp(time_ns)
            messages[channel.topic] = message
        return {topic: self.pack(topic, message) for topic, message in messages.items()}

    def _dead_band(self, direction: float) -> float:
        return self.profile.dead_motor if direction > 0 else self.profile.dead_reverse_motor

    def _raised_flags(self, topic: str, body: Any) -> tuple[str, ...]:
        return tuple([name for name, flag in self.flag_topics[topic] if self.is_raised(flag, body)])

    def _blank(self, stream: Stream) -> Any:
        if stream.topic not in self._blanks:
            self._blanks[stream.topic] = layout.blank(self.store, stream.type)
        return self._blanks[stream.topic]

    def _check_extremes(self) -> None:
        profile = self.profile
        for sign in (-1, 1):
            extreme = Command(sign * profile.max_steer_rad, sign * profile.max_speed_mps, sign)
            try:
                self.encode(self.drive_values(profile.commands, extreme, profile.max_steer_rad), 0)
            except (struct.error, OverflowError):
                raise ValueError(
                    "full lock or speed doesn't fit its field; set offset and scale"
                ) from None

    def _check(self, key: str, stream: Stream) -> None:
        if stream.type not in _FIXED_TYPES.get(key, (stream.type,)):
            raise ValueError(f"its type must be {' or '.join(_FIXED_TYPES[key])}")
        if stream.topic.startswith(("gate/", "rollout/", "operator/", "mock/")):
            raise ValueError(f"{stream.topic} is a name that rc_car_rl keeps for itself")
        message = self._blank(stream)
        if not isinstance(stream, Channel):
            return
        try:
            found = layout.make_room(message, stream.field)
        except ValueError as error:  # the field may come from a base, so it is named
            raise ValueError(f"its field is {stream.field}, and in {stream.type} {error}") from None
        kind = getattr(found, "__msgtype__", None)
        if isinstance(stream, Accelerometer):
            if kind != topics.VECTOR:
                raise ValueError(f"the field {stream.field} must be a Vector3")
        elif key == "sensors.heading" and kind == topics.QUATERNION:
            pass
        elif not isinstance(found, int | float | np.number):
            raise ValueError(f"the field {stream.field!r} is not a number")
        elif key == "sensors.heading" and not stream.unit:
            raise ValueError("its unit must be rad or deg")


def codec_of(profile: Profile) -> MessageCodec:
    """Return the profile's codec. Callers share it, so only one thread may ``encode``."""
    return _codec_of(profile.model_dump_json())


@lru_cache(16)
def _codec_of(profile: str) -> MessageCodec:
    return MessageCodec(Profile.model_validate_json(profile))


def yaw_of(q: Any) -> float:
    return math.atan2(2 * (q.w * q.z + q.x * q.y), q.w * q.w + q.x * q.x - q.y * q.y - q.z * q.z)

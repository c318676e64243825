"""Each number in a bag that could play a part in a profile, over time."""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Literal

import numpy as np

from rc_car_rl.bags.files.storage import Topic
from rc_car_rl.car import layout, topics
from rc_car_rl.car.codec import yaw_of
from rc_car_rl.core.car import SECOND_NS
from rc_car_rl.importing.bag import SmallTrack
from rc_car_rl.importing.drive import Mask, Times, Values, max_age_ns
from rc_car_rl.suggest.series import TICK_S

# A kind is what the type says of a field. A "number" may be anything; a "vector" has 3 parts.
Kind = Literal["number", "drive", "steer", "speed", "slip", "turn", "yaw", "vector", "volts"]

_NUMBER_TYPES = re.compile(r"std_msgs/msg/(Bool|Float(32|64)|U?Int(8|16|32|64))(MultiArray)?")
_ARRAY_PARTS = 8
_LARGEST = 1e9
_SILENT_S = 0.5


def _inside(path: str, fields: dict[str, Kind]) -> dict[str, Kind]:
    return {f"{path}.{field}".rstrip("."): kind for field, kind in fields.items()}


_TWIST: dict[str, Kind] = {"linear.x": "drive", "angular.z": "steer"}
_MEASURED: dict[str, Kind] = {
    "twist.twist.linear.x": "speed",
    "twist.twist.linear.y": "slip",
    "twist.twist.angular.z": "turn",
}
_ACKERMANN_DRIVE: dict[str, Kind] = {"speed": "drive", "steering_angle": "steer"}
_VECTOR: dict[str, Kind] = {"": "vector", "x": "number", "y": "number", "z": "number"}
_GYRO: dict[str, Kind] = {"z": "turn", "y": "turn", "x": "turn"}
_ACCEL: dict[str, Kind] = {"linear": "vector", **_inside("angular", _GYRO)}
_KINDS_BY_TYPE: dict[str, dict[str, Kind]] = {
    "geometry_msgs/msg/Twist": _TWIST,
    "geometry_msgs/msg/TwistStamped": _inside("twist", _TWIST),
    "geometry_msgs/msg/TwistWithCovarianceStamped": _MEASURED,
    "ackermann_msgs/msg/AckermannDrive": _ACKERMANN_DRIVE,
    "ackermann_msgs/msg/AckermannDriveStamped": _inside("drive", _ACKERMANN_DRIVE),
    "nav_msgs/msg/Odometry": {**_MEASURED, "pose.pose.orientation": "yaw"},
    "sensor_msgs/msg/Imu": {
        "linear_acceleration": "vector",
        "orientation": "yaw",
        **_inside("angular_velocity", _GYRO),
    },
    "geometry_msgs/msg/Accel": _ACCEL,
    "geometry_msgs/msg/AccelStamped": _inside("accel", _ACCEL),
    topics.VECTOR: _VECTOR,
    "geometry_msgs/msg/Vector3Stamped": _inside("vector", _VECTOR),
    topics.QUATERNION: {"": "yaw"},
    "geometry_msgs/msg/QuaternionStamped": {"quaternion": "yaw"},
    "sensor_msgs/msg/BatteryState": {"voltage": "volts"},
}


@dataclass(frozen=True, eq=False)
class Signal:
    """One field over time. ``raw`` has a value for each of ``times_s``, the rest for ``grid_s``."""

    topic: Topic
    field: str
    kind: Kind
    times_s: Values
    raw: Values
    grid_s: Values

    def __str__(self) -> str:
        return self.topic.name if self.field in ("", "data") else f"{self.topic.name} {self.field}"

    @cached_property
    def held(self) -> Values:
        """Return the values as a command's, of which each lasts until the next."""
        return self.raw[np.maximum(self._newest, 0)]

    @cached_property
    def interpolated(self) -> Values:
        """Return the values as a measurement's, which holding would delay by half a period."""
        return np.interp(self.grid_s, self.times_s, self.raw)

    @cached_property
    def fresh(self) -> Mask:
        lasts_s = max_age_ns((self.times_s * SECOND_NS).astype(np.int64), _SILENT_S) / SECOND_NS
        return (self._newest >= 0) & (self.grid_s - self.times_s[self._newest] <= lasts_s)

    def angle_rate(self, unit_rad: float = 1.0) -> Values:
        """Return how fast the values change on the grid, in rad/s, if they are angles."""
        angles = np.unwrap(self.raw * unit_rad)
        return np.gradient(np.interp(self.grid_s, self.times_s, angles), TICK_S)

    @property
    def period_s(self) -> float:
        return float(np.median(np.diff(self.times_s))) if len(self.times_s) > 1 else math.inf

    @property
    def _newest(self) -> Times:
        return np.searchsorted(self.times_s, self.grid_s, "right") - 1


def is_readable(kind: str, definitions: dict[str, str]) -> bool:
    return kind in (*_KINDS_BY_TYPE, *definitions) or bool(_NUMBER_TYPES.fullmatch(kind))


def signals_in(track: SmallTrack, kept: Times, times_s: Values, grid_s: Values) -> list[Signal]:
    """Return a topic's signals from its readable ``kept`` messages, which are at ``times_s``."""
    unpack = track.unpacker()
    fields = _KINDS_BY_TYPE.get(track.topic.type) or _first_fields(track, unpack)
    columns = [
        f"{path}.{axis}".strip(".")
        for path, kind in fields.items()
        for axis in ("xyz" if kind == "vector" else [""])
    ]

    @lru_cache(256)  # Flags and commands repeat their bytes.
    def row(data: bytes) -> list[float]:
        try:
            message = unpack(data)
            parts = [layout.field_of(message, path) for path in columns]
        except ValueError:
            return [math.nan] * len(columns)
        return [yaw_of(part) if hasattr(part, "w") else float(part) for part in parts]

    wanted = set(kept.tolist())
    rows = {index: row(data) for index, data in enumerate(track.data()) if index in wanted}
    table = np.array([rows[index] for index in kept.tolist()]).reshape(len(kept), len(columns))
    signals, column = [], 0
    for path, kind in fields.items():
        width = 3 if kind == "vector" else 1
        raw, column = table[:, column : column + width], column + width
        if (valid := (abs(raw) < _LARGEST).all(axis=1)).any():
            values = raw[valid] if kind == "vector" else raw[valid, 0]
            signals.append(Signal(track.topic, path, kind, times_s[valid], values, grid_s))
    return signals


def _first_fields(track: SmallTrack, unpack: Callable[[bytes], Any]) -> dict[str, Kind]:
    for data in track.data():
        with suppress(ValueError):
            return dict(_walk(unpack(data), ""))
    return {}


def _walk(part: Any, path: str) -> Iterator[tuple[str, Kind]]:
    if isinstance(part, int | float):
        yield path, "number"
    elif isinstance(part, np.ndarray) and len(part) <= _ARRAY_PARTS:
        yield from ((f"{path}[{index}]", "number") for index in range(len(part)))
    elif (kind := getattr(part, "__msgtype__", "")) in _KINDS_BY_TYPE:
        yield from _inside(path, _KINDS_BY_TYPE[kind]).items()
    elif kind:
        for name in part.__dataclass_fields__:
            if name.islower() and name[0] != "_" and name not in ("header", "layout", "stamp"):
                yield from _walk(getattr(part, name), f"{path}.{name}".lstrip("."))

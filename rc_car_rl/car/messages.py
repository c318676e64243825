"""ROS messages without ROS: building them, and turning them into CDR bytes and back."""

import struct
from collections.abc import Mapping
from typing import Any

import numpy as np
from rosbags.typesys import Stores, get_typestore

from rc_car_rl.car import topics
from rc_car_rl.core.car import SECOND_NS, Command

TYPESTORE = get_typestore(Stores.ROS2_JAZZY)
_CLASSES: Mapping[str, Any] = TYPESTORE.types

Time = _CLASSES["builtin_interfaces/msg/Time"]
Header = _CLASSES["std_msgs/msg/Header"]
Float32 = _CLASSES[topics.FLOAT]
Int32 = _CLASSES[topics.INT]
String = _CLASSES[topics.TEXT]
Vector3 = _CLASSES["geometry_msgs/msg/Vector3"]
_JointState = _CLASSES[topics.NAMED]
_NO_NUMBERS = np.empty(0)
SEEN_SPEED, SEEN_HEADING = "seen_mps", "seen_heading_rad"
_ON_TIME_S = 0.02
# A stamp that is further from now is on another clock.
LONGEST_DELAY_S = 60.0


def message_class(name: str) -> Any:
    return _CLASSES[name]


def unpack(topic: str, body: Any) -> Any:
    """Return a message on one of the nodes' own topics. A MessageCodec unpacks the car's."""
    if isinstance(body, bytes):
        return TYPESTORE.deserialize_cdr(body, topics.TYPES[topic])
    return body


def unpack_joy(data: bytes) -> Any:
    return TYPESTORE.deserialize_cdr(data, topics.JOY)


def stamp(time_ns: int) -> Any:
    return Time(*divmod(time_ns, SECOND_NS))


def stamp_ns(time: Any) -> int:
    return int(time.sec * SECOND_NS + time.nanosec)


def named(time_ns: int, numbers: Mapping[str, float], note: str = "") -> Any:
    values = np.array(list(numbers.values()), np.float64)
    return _JointState(Header(stamp(time_ns), note), list(numbers), values, *[_NO_NUMBERS] * 2)


def numbers_in(message: Any) -> dict[str, float]:
    return dict(zip(message.name, message.position.tolist(), strict=False))


def request_message(
    time_ns: int, command: Command, note: str = "", *, freed: bool = False, fault: bool = False
) -> Any:
    """Return a request to the gate.

    ``note`` is for the diagnostics, and ``fault`` says that it names a fault that holds the car.
    ``freed`` passes on a person's word that the car is free.
    """
    drive = (
        {"motor": command.motor} if command.speed_mps is None else {"speed_mps": command.speed_mps}
    )
    raised = {name: 1.0 for name, is_so in (("freed", freed), ("fault", fault)) if is_so}
    return named(time_ns, {"steer_rad": command.steer_rad, **drive, **raised}, note)


def sent_at(request: Any, system_ns: int) -> Any:
    """Return the request with ``late_s``, where it goes out at another time than its stamp's.

    A repeated one does, and so do all once the system's clock has been set.
    """
    time_ns = stamp_ns(request.header.stamp)
    if abs(late_s := (system_ns - time_ns) / SECOND_NS) < _ON_TIME_S:
        return request
    return named(time_ns, numbers_in(request) | {"late_s": late_s}, request.header.frame_id)


def request_age_s(request: Any, system_ns: int) -> float:
    """Return how old a request is. One with no stamp counts as new."""
    if not (time_ns := stamp_ns(request.header.stamp)):
        return 0.0
    return (system_ns - time_ns) / SECOND_NS - numbers_in(request).get("late_s", 0.0)


def frame_delay_s(frame: bytes, system_ns: int) -> float | None:
    """Return a serialised frame's age, or None where its stamp is not on this computer's clock."""
    if len(frame) < 12:
        return None
    seconds, nanoseconds = struct.unpack_from("<iI" if frame[1] & 1 else ">iI", frame, 4)
    delay_s = (system_ns - seconds * SECOND_NS - nanoseconds) / SECOND_NS
    return delay_s if seconds and abs(delay_s) <= LONGEST_DELAY_S else None


def requested_command(message: Any) -> Command:
    """Return the command in a gate request. A missing number is NaN, which the gate refuses."""
    numbers = numbers_in(message)
    steer_rad = numbers.get("steer_rad", np.nan)
    if "speed_mps" in numbers:
        return Command(steer_rad, numbers["speed_mps"])
    return Command(steer_rad, None, numbers.get("motor", np.nan))


def applied_message(
    request_ns: int,
    applied: Command,
    stop_reason: str = "",
    seen: tuple[float, float] | None = None,
) -> Any:
    """Return what the gate let through, under the stamp of the request that it answers.

    ``seen`` is the speed and the heading that it tells from the picture, on a car with no odometry.
    """
    numbers = {
        "steer_rad": applied.steer_rad,
        "speed_mps": applied.speed_mps or 0.0,
        "motor": applied.motor,
    }
    if seen:
        numbers[SEEN_SPEED], numbers[SEEN_HEADING] = seen
    return named(request_ns, numbers, stop_reason)

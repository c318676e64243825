"""Messages of any type, by their definitions: blank ones, and their fields by path."""

import difflib
import re
from functools import cache, lru_cache
from typing import Any

import numpy as np
from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, TypesysError, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

_DTYPES = {"byte": "uint8", "octet": "uint8", "char": "uint8"}
_ACKERMANN = {
    "ackermann_msgs/msg/AckermannDrive": "float32 steering_angle\nfloat32 steering_angle_velocity\n"
    "float32 speed\nfloat32 acceleration\nfloat32 jerk",
    "ackermann_msgs/msg/AckermannDriveStamped": "std_msgs/Header header\nAckermannDrive drive",
}


def typestore(definitions: dict[str, str], *, ros1: bool = False) -> Typestore:
    """Return the standard types, ackermann_msgs, and ``definitions`` as .msg files give them."""
    return _typestore(tuple((_ACKERMANN | definitions).items()), ros1)


@lru_cache(16)
def _typestore(definitions: tuple[tuple[str, str], ...], ros1: bool) -> Typestore:
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_JAZZY)
    for name, text in definitions:
        try:
            store.register(get_types_from_msg(text, name))
        except TypesysError as error:
            raise ValueError(f"definitions.{name}: {str(error).splitlines()[0]}") from None
    return store


def blank(store: Typestore, type_name: str) -> Any:
    """Return a message of zeros, or raise ValueError where a type in it is unknown."""
    if type_name not in store.fielddefs:
        nearest = difflib.get_close_matches(type_name, store.fielddefs, n=1, cutoff=0)[0]
        raise ValueError(
            f"the type {type_name} is unknown; add its .msg text under definitions, "
            f"unless you meant {nearest}"
        )
    fields = store.fielddefs[type_name][1]
    return store.types[type_name](**{name: _blank(store, *kind) for name, kind in fields})


def _blank(store: Typestore, node: Nodetype, details: Any) -> Any:
    if node == Nodetype.NAME:
        return blank(store, details)
    if node == Nodetype.BASE:
        name = details[0]
        return "" if "string" in name else np.zeros((), _DTYPES.get(name, name)).item()
    (inner, inner_details), length = details
    if node != Nodetype.ARRAY:
        length = 0
    if inner == Nodetype.BASE and "string" not in inner_details[0]:
        return np.zeros(length, _DTYPES.get(inner_details[0], inner_details[0]))
    return [_blank(store, inner, inner_details) for _ in range(length)]


@cache
def _parts(path: str) -> list[str | int]:
    return [int(part) if part.isdigit() else part for part in re.findall(r"\w+", path)]


def field_of(message: Any, path: str) -> Any:
    """Return what is at ``path``, or raise ValueError where an array is too short for it."""
    if path == "data":  # nearly every number of a step is read here
        return message.data
    try:
        for part in _parts(path):
            message = message[part] if isinstance(part, int) else getattr(message, part)
    except IndexError:
        raise ValueError(f"the message has no {path}") from None
    return message


def make_room(message: Any, path: str) -> Any:
    """Lengthen a blank message's array so that it has ``path``, and return what is there."""
    parts = _parts(path)
    for part, following in zip(parts, [*parts[1:], None], strict=False):
        if isinstance(part, int):
            if not isinstance(message, np.ndarray):
                raise ValueError(f"{path} indexes something that is not an array of numbers")
            message = message[part]
            continue
        names = [name for name in getattr(message, "__dataclass_fields__", ()) if name[0] != "_"]
        if part not in names:
            raise ValueError(f"there is no field {part}, only {', '.join(names) or 'a value'}")
        value = getattr(message, part)
        if isinstance(following, int) and isinstance(value, np.ndarray) and len(value) <= following:
            setattr(message, part, value := np.zeros(following + 1, value.dtype))
        message = value
    return message


def set_field(message: Any, path: str, value: Any) -> None:
    """Set what is at ``path``, rounding the value for a field of whole numbers."""
    *parents, last = _parts(path)
    for part in parents:
        message = getattr(message, str(part))
    if isinstance(last, int):
        message[last] = value if message.dtype.kind == "f" else round(value)
    else:
        kind = type(getattr(message, last))
        setattr(message, last, kind(round(value)) if kind in (int, bool) else value)

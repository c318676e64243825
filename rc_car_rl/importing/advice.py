"""Advice on a profile, as a flag that can be pasted."""

import math
import shlex
from collections.abc import Iterable
from typing import Any, NamedTuple

import yaml

from rc_car_rl.core.config.profile import Channel, Profile
from rc_car_rl.core.config.profile_file import SHIPPED, shipped

INGEST_ANEW = "ingest it into a new run"
STEERS = ("commands.steer", "sensors.steer", "teleop.steer")
DRIVES = ("commands.drive", "sensors.motor", "teleop.drive")

_LONGEST_FLAG = 300


class Advice(NamedTuple):
    """Advice for a recording that is read with the ``current`` profile and lock."""

    current: Profile
    lock_rad: float

    def turned(self, keys: Iterable[str]) -> str:
        """Return the words of ``profile`` that turn the sign of each of ``keys`` that it has."""
        streams = self.current.streams()
        channels = {key: s for key in keys if isinstance(s := streams.get(key), Channel)}
        return self.profile({f"{key}.sign": -channel.sign for key, channel in channels.items()})

    def profile(self, changes: dict[str, Any]) -> str:
        """Return the words that ask for the current profile with ``changes``, by dotted key.

        They follow "with" in a message. They are a whole ``--profile`` flag, unless the profile is
        far from every shipped one.
        """
        keys = self.current.model_dump(mode="json") | {"max_steer_rad": self.lock_rad}
        for key, value in changes.items():
            set_dotted(keys, key, value)
        flags = []
        for name in SHIPPED:
            inline = {"base": name, **_differences(shipped(name).model_dump(mode="json"), keys)}
            text = yaml.safe_dump(inline, default_flow_style=True, sort_keys=False, width=math.inf)
            flags.append(f"--profile {shlex.quote(text.strip())}")
        if len(flag := min(flags, key=len)) <= _LONGEST_FLAG:
            return flag
        listed = " and ".join(f"{key}: {value}" for key, value in changes.items())
        return f"{listed} in your profile"


def set_dotted(keys: dict[str, Any], dotted: str, value: Any) -> None:
    *sections, leaf = dotted.split(".")
    for section in sections:
        keys = keys.setdefault(section, {})
    keys[leaf] = value


def _differences(base: dict[str, Any], keys: dict[str, Any]) -> dict[str, Any]:
    """Return those of ``keys`` that differ from ``base``."""
    return {
        key: _differences(base[key], value)
        if isinstance(value, dict) and isinstance(base.get(key), dict)
        else value
        for key, value in keys.items()
        if value != base.get(key)
    }

"""The mux and the gamepad teleop that F1TENTH and MuSHR ship, for the mock."""

import math
from pathlib import Path
from typing import Any, NamedTuple

from rc_car_rl.car.codec import MessageCodec
from rc_car_rl.core.config.yaml_file import read_mapping
from rc_car_rl.core.errors import ConfigError

# These are from each stack's joy_teleop.yaml and mux.yaml.
_LB, _RB, _SPEED_AXIS, _STEER_AXIS = 4, 5, 1, 2
_FULL_STICK_MPS = {"f1tenth": 5.0, "mushr": 2.0}
_FULL_STICK_RAD = 0.34
_TIMEOUT_S = 0.2
_ZEROS, _ZEROS_HZ = "default", 6  # MuSHR's lowest input


class _Input(NamedTuple):
    priority: int
    timeout_s: float = _TIMEOUT_S


class StockMux:
    """It passes on a message as it arrives, or drops it, and never sends one of its own.

    ``file`` is what F1TENTH's launch takes as ``mux_config``.
    """

    def __init__(self, codec: MessageCodec, file: Path | None) -> None:
        profile, commands = codec.profile, codec.profile.commands
        assert profile.stack and profile.teleop and commands.override
        self._codec, self._teleop, self._stack = codec, profile.teleop, profile.stack
        drive, teleop = commands.drive.topic, profile.teleop.drive.topic
        if self._stack == "mushr":
            priorities = {commands.override.topic: 10, teleop: 5, drive: 1, _ZEROS: 0}
        else:
            priorities = {teleop: 100, drive: 10}
        self._inputs = _read(file) if file else {t: _Input(n) for t, n in priorities.items()}
        self._heard_s = dict.fromkeys(self._inputs, -math.inf)
        self._chosen = ""
        self._zeros_due_s = 0.0 if _ZEROS in self._inputs else math.inf

    def has_input(self, topic: str) -> bool:
        return topic in self._inputs

    def passes(self, topic: str, now_s: float) -> bool:
        """Take note of a message on an input, and return whether it comes out."""
        if topic not in self._inputs:
            return False
        self._heard_s[topic] = now_s
        # MuSHR's compares it only with the input that it last chose.
        rivals = [self._chosen or topic] if self._stack == "mushr" else list(self._inputs)
        for rival in rivals:
            priority, timeout_s = self._inputs[rival]
            is_live = not timeout_s or now_s - self._heard_s[rival] <= timeout_s
            if is_live and priority > self._inputs[topic].priority:
                return False
        self._chosen = topic
        return True

    def passes_own_zeros(self, now_s: float) -> bool:
        """Return whether a message from MuSHR's input of zeros comes out now."""
        if now_s < self._zeros_due_s:
            return False
        self._zeros_due_s = (math.floor(now_s * _ZEROS_HZ) + 1) / _ZEROS_HZ
        return self.passes(_ZEROS, now_s)

    def teleop_for(self, joy: Any, time_ns: int) -> bytes | None:
        """Return what their teleop sends for a Joy message, if anything."""
        down = set(joy.buttons.nonzero()[0].tolist())
        if self._stack == "mushr":  # It matches the whole set of buttons that are down.
            drives, is_silent = down == {_LB}, down == {_RB}
        else:
            drives, is_silent = _LB in down, bool(down)
        if not drives:
            return None if is_silent else self.message(0.0, 0.0, time_ns)
        axes = dict(enumerate(joy.axes.tolist()))
        steer_rad = axes.get(_STEER_AXIS, 0.0) * _FULL_STICK_RAD
        speed_mps = axes.get(_SPEED_AXIS, 0.0) * _FULL_STICK_MPS[self._stack]
        return self.message(steer_rad, speed_mps, time_ns)

    def message(self, steer_rad: float, speed_mps: float, time_ns: int) -> bytes:
        """Return a command as their software writes it, which knows nothing of our signs."""
        steer, drive = self._teleop.steer, self._teleop.drive
        values = (drive, speed_mps * drive.sign), (steer, steer_rad * steer.sign)
        return self._codec.encode(values, time_ns)[drive.topic]


def _read(file: Path) -> dict[str, _Input]:
    try:
        inputs = read_mapping(file)["ackermann_mux"]["ros__parameters"]["topics"].values()
        return {i["topic"]: _Input(int(i["priority"]), float(i["timeout"])) for i in inputs}
    except (KeyError, TypeError, ValueError, AttributeError):
        raise ConfigError(f"{file}: it is not a parameter file for ackermann_mux") from None

"""The wiring and calibration in a Donkeycar's myconfig.py, of versions 3 to 5, as profile keys."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rc_car_rl.car.python_settings import UNKNOWN, Setting, Settings
from rc_car_rl.core.config.profile_file import shipped
from rc_car_rl.core.config.pwm import PwmBoard
from rc_car_rl.core.config.yaml_file import validate
from rc_car_rl.core.errors import ConfigError
from rc_car_rl.core.files import expanded

_BASE = "donkeycar"
_TRAIN, _BY_PINS, _BY_CHANNELS = "DRIVE_TRAIN_TYPE", "PWM_STEERING_THROTTLE", "I2C_SERVO"
_BY_CHANNELS_BEFORE_4_3 = "SERVO_ESC"
# Donkeycar always runs the chip at 60 Hz, and its pulses are counts of ticks at that rate.
_TICK_US = PwmBoard(frequency_hz=60).tick_us
_PULSES = {
    "left_us": "STEERING_LEFT_PWM",
    "right_us": "STEERING_RIGHT_PWM",
    "forward_us": "THROTTLE_FORWARD_PWM",
    "stop_us": "THROTTLE_STOPPED_PWM",
    "reverse_us": "THROTTLE_REVERSE_PWM",
}
_CHANNELS = {"steer_channel": "STEERING", "drive_channel": "THROTTLE"}
_LARGEST = 1e6
_PIN = re.compile(r"PCA9685\.(\d{1,3}):(?:0x)?([0-9a-fA-F]{1,2})\.(\d{1,2})")


@dataclass
class DonkeyConfig:
    """Each key of the wiring and the pulses is in ``sources`` or in ``unknown``, by dotted name.

    An unknown key is left out of ``keys``, so it has the base's value, which may not suit the car.
    """

    keys: dict[str, Any] = field(default_factory=lambda: {"base": _BASE, "pwm": {}})
    sources: dict[str, str] = field(default_factory=dict)  # where each value came from
    unknown: dict[str, str] = field(default_factory=dict)  # why the file doesn't tell
    notes: list[str] = field(default_factory=list)  # sentences for the car's owner


class _Untold(Exception):
    """The files don't tell a value, for this reason."""


class _Undrivable(Exception):
    """pwm_car can't drive this car, for this reason."""


def read_donkey_config(path: str | Path) -> DonkeyConfig:
    """Read a myconfig.py, or the one in a folder, over the config.py beside it. Neither is run.

    Raise ConfigError for a file that can't be read, and for a car that pwm_car can't drive.
    """
    path = expanded(path)
    if path.is_dir():
        path /= "config.py"
    if path.name == "config.py" and (path.with_name("myconfig.py").exists() or not path.exists()):
        path = path.with_name("myconfig.py")
    try:
        found = _Reader(path).read()
    except _Undrivable as error:
        raise ConfigError(f"{path}: {error}") from None
    base = shipped(_BASE).model_dump()["pwm"]
    validate(PwmBoard, base | found.keys["pwm"], f"{path}: as the profile's pwm")
    return found


class _Reader:
    def __init__(self, path: Path) -> None:
        beside = path.with_name("config.py")
        self._defaults = Settings(beside) if beside != path and beside.is_file() else None
        # Donkeycar runs each file alone, and then lays the one's names over the other's.
        self._own = Settings(path, {"config": self._defaults} if self._defaults else {})
        self._found = DonkeyConfig()
        self._by_pins = False
        self._table: Setting | None = None

    def read(self) -> DonkeyConfig:
        found, keys = self._found, ("bus", "address", *_CHANNELS, *_PULSES)
        if not any(map(self._top, (_TRAIN, _BY_PINS, *_PULSES.values()))):
            raise _Undrivable(
                "it sets no steering or throttle, and nor does a config.py beside it. Give the "
                "myconfig.py in the car's own folder"
            )
        for key in keys:
            try:
                self._choose_drive_train()
                value, source = self._pulse(key) if key in _PULSES else self._wiring(key)
            except _Untold as reason:
                found.unknown[f"pwm.{key}"] = str(reason)
            else:
                found.keys["pwm"][key], found.sources[f"pwm.{key}"] = value, source
        if not self._top(_TRAIN):
            train = _BY_PINS if self._by_pins else _BY_CHANNELS
            found.notes.append(f"No {_TRAIN} is set, so it was taken to be {train}.")
        ignored = [name for name in _PULSES.values() if self._table and self._own.get(name)]
        if ignored and found.sources:
            found.notes.append(
                f"{', '.join(ignored)}: Donkeycar reads these only inside {_BY_PINS}, so the "
                "values outside it were not used."
            )
        return found

    def _choose_drive_train(self) -> None:
        if not self._top(_TRAIN):
            self._by_pins = bool(self._top(_BY_PINS) or self._top("PWM_STEERING_PIN"))
        else:
            train, source = _told(_TRAIN, self._top(_TRAIN))
            if train not in (_BY_PINS, _BY_CHANNELS, _BY_CHANNELS_BEFORE_4_3):
                raise _Undrivable(f"{source}. pwm_car drives only a servo and an ESC on a PCA9685")
            self._by_pins = train == _BY_PINS
        # Version 4.3 has the names of this dict at the top of the file.
        self._table = self._top(_BY_PINS) if self._by_pins else None

    def _wiring(self, key: str) -> tuple[int, str]:
        if self._by_pins:
            return self._pin_part(key)
        if key in _CHANNELS:
            return self._whole(f"{_CHANNELS[key]}_CHANNEL")
        if key == "address":
            address, source = self._whole("PCA9685_I2C_ADDR")
            return address, source.replace(f" is {address} ", f" is {address:#x} ")
        bus, source = self._get("PCA9685_I2C_BUSNUM")
        if bus is None:
            return 1, f"{source}, which on a Raspberry Pi is bus 1"
        return self._whole("PCA9685_I2C_BUSNUM")

    def _pin_part(self, key: str) -> tuple[int, str]:
        values = set()
        for part in [_CHANNELS[key]] if key in _CHANNELS else _CHANNELS.values():
            pin, source = self._get(f"PWM_{part}_PIN")
            if not (isinstance(pin, str) and (match := _PIN.fullmatch(pin))):
                raise _Undrivable(f"{source}. pwm_car needs a PCA9685's, such as PCA9685.1:40.1")
            board = {"bus": int(match[1]), "address": int(match[2], 16)}
            values.add(int(match[3]) if key in _CHANNELS else board[key])
        if len(values) > 1:
            raise _Undrivable("the servo and the ESC are on two boards, and pwm_car drives one")
        return values.pop(), source

    def _pulse(self, key: str) -> tuple[float, str]:
        name = _PULSES[key]
        ticks, source = self._number(name)
        if key == "reverse_us" and ticks < 0:
            raise _Undrivable(
                f"{source}, which is for an H-bridge, as on Waveshare's JetRacer and PiRacer AI "
                "kits. pwm_car drives only an ESC"
            )
        if self._by_pins:
            part = name.partition("_")[0]
            is_inverted, where = self._get(f"PWM_{part}_INVERTED")
            if is_inverted:
                raise _Undrivable(f"{where}. pwm_car makes no inverted pulses")
            scale, _ = self._number(f"PWM_{part}_SCALE")
            if scale != 1:
                ticks, source = ticks * scale, f"{source}, scaled by {scale:g}"
        return round(int(ticks) * _TICK_US, 2), source

    def _whole(self, name: str) -> tuple[int, str]:
        value, source = self._number(name)
        if not isinstance(value, int):
            raise _Undrivable(f"{source}, which is not a whole number")
        return value, source

    def _number(self, name: str) -> tuple[float, str]:
        value, source = self._get(name)
        if type(value) not in (int, float) or not abs(value) < _LARGEST:
            raise _Undrivable(f"{source}, which is not a number that Donkeycar could use")
        return value, source

    def _get(self, name: str) -> tuple[Any, str]:
        if not self._table:
            return _told(name, self._top(name))
        table, _ = _told(_BY_PINS, self._table)
        if not isinstance(table, dict) or name not in table:
            raise _Untold(f"{_BY_PINS}, on {self._table.place}, has no {name}")
        return _told(name, table[name])

    def _top(self, name: str) -> Setting | None:
        return self._own.get(name) or (self._defaults.get(name) if self._defaults else None)


def _told(name: str, setting: Setting | None) -> tuple[Any, str]:
    """Return the value, and a phrase that says where it is set."""
    if not setting:
        raise _Untold(f"{name} is not set, in this file or in a config.py beside it")
    if setting.value is UNKNOWN:
        raise _Untold(f"only running {setting.place} could tell {name}")
    value = setting.value
    is_huge = isinstance(value, int) and abs(value) > _LARGEST
    shown = "something else" if is_huge or isinstance(value, dict) else repr(value)[:60]
    return value, f"{name} is {shown} on {setting.place}"

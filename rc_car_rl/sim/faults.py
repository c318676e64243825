"""The mock's faults, which are asked for by name or drawn at the config's rates."""

import math

import numpy as np

from rc_car_rl.core.config.sections import MOCK_FAULTS, Config
from rc_car_rl.core.errors import ConfigError, RcCarError
from rc_car_rl.sim.simulator import HasLidar, Simulator, StagesAccidents, require

# A person who takes over finds the way by lidar.
_NEEDS = {"flip": StagesAccidents, "wedge": StagesAccidents, "takeover": HasLidar}


class Faults:
    def __init__(self, config: Config, simulator: Simulator) -> None:
        self._config, self._simulator = config, simulator
        self._rng = np.random.default_rng((config.seed, 2))
        self._now_s = 0.0
        self._ends_s = dict.fromkeys(MOCK_FAULTS, 0.0)
        self._new: list[str] = []
        self._due_s = {name: self._gap_s(name) for name in MOCK_FAULTS}
        for name in MOCK_FAULTS:
            if getattr(config.faults, name) and (lack := self._lack(name)):
                raise ConfigError(f"faults.{name}: {lack}")

    def __contains__(self, name: str) -> bool:
        return self._now_s < self._ends_s[name]

    @property
    def is_quiet(self) -> bool:
        return not any(name in self for name in MOCK_FAULTS)

    def ask_for(self, name: str) -> str:
        """Begin a fault at the next ``advance``, or return why this car can't show it."""
        if not (lack := self._lack(name)):
            self._new.append(name)
        return lack

    def advance(self, duration_s: float) -> list[str]:
        """Let time pass, and return the faults that begin now."""
        self._now_s += duration_s
        begun, self._new = self._new, []
        for name, due_s in self._due_s.items():
            if due_s <= self._now_s:
                self._due_s[name] = due_s + self._gap_s(name)
                begun.append(name)
        for name in begun:
            self._ends_s[name] = self._now_s + self._config.faults.duration_s
        return begun

    def _gap_s(self, name: str) -> float:
        per_hour = getattr(self._config.faults, name)
        return float(self._rng.exponential(3600 / per_hour)) if per_hour else math.inf

    def _lack(self, name: str) -> str:
        if name in _NEEDS:
            try:
                require(self._simulator, _NEEDS[name], "this fault")
            except RcCarError as error:
                return str(error)
        profile = self._config.car.profile
        sensors = profile.sensors
        ways = {
            "pulse": (
                sensors.jolt or sensors.bumper or sensors.collision or sensors.acceleration,
                "a collision flag or an accelerometer",
            ),
            "low_battery": (sensors.battery_low or sensors.battery, "battery_low or battery"),
            "takeover": (
                profile.teleop or (sensors.mode and sensors.mode.radio is not None),
                "teleop, or a radio mode",
            ),
        }
        has_a_way, needed = ways.get(name, (True, ""))
        return "" if has_a_way else f"to show this, the car's profile needs {needed}"

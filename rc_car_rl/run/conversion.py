"""How two setups of a car differ, and converting older drives to a corrected profile."""

import math
from dataclasses import replace
from typing import NamedTuple

from rc_car_rl.bags.setup import (
    DRIVE_KEY,
    HEADING_KEY,
    MOTOR_KEY,
    SENSED_STEER_KEY,
    SPEED_KEY,
    STEER_KEY,
    Setup,
    Wire,
)
from rc_car_rl.core.config.profile import YAW_RATES
from rc_car_rl.core.episode import Episode
from rc_car_rl.core.observation import HEADING, MOTOR, STEER

# Cars are alike within the first share. A setting has not really changed within the second.
ALIKE_SHARE, SAME_SHARE = 0.2, 0.05


class Line(NamedTuple):
    """A recorded value stands for ``value * gain + shift``."""

    gain: float = 1.0
    shift: float = 0.0

    def then(self, other: "Line") -> "Line":
        return Line(self.gain * other.gain, self.shift * other.gain + other.shift)


class Conversion(NamedTuple):
    """A change of an episode's signs, scales and offsets. The default changes nothing."""

    steer: Line = Line()
    sensed_steer: Line = Line()
    heading_sign: float = 1.0
    motor_sign: float = 1.0

    @property
    def turn(self) -> int:
        """Return -1 where this changes whether the heading goes with the steering, and else 1."""
        return int(math.copysign(1, self.steer.gain) * self.heading_sign)

    def signs(self) -> "Conversion":
        """Return this conversion without its scales and offsets."""
        steer, sensed_steer = (
            Line(math.copysign(1, line.gain)) for line in (self.steer, self.sensed_steer)
        )
        return self._replace(steer=steer, sensed_steer=sensed_steer)

    def then(self, other: "Conversion") -> "Conversion":
        return Conversion(
            self.steer.then(other.steer),
            self.sensed_steer.then(other.sensed_steer),
            self.heading_sign * other.heading_sign,
            self.motor_sign * other.motor_sign,
        )

    def of(self, episode: Episode) -> Episode:
        """Return the episode with its numbers converted."""
        if self == UNCHANGED:
            return episode
        names = "states", "goals", "asked", "applied"
        states, goals, asked, applied = (getattr(episode, name).copy() for name in names)
        for actions in (asked, applied):
            actions[:, 0] = actions[:, 0] * self.steer.gain + self.steer.shift
        states[:, STEER] = states[:, STEER] * self.sensed_steer.gain + self.sensed_steer.shift
        states[:, HEADING] *= self.heading_sign
        states[:, MOTOR] *= self.motor_sign
        goals[:, 1] *= self.heading_sign
        return replace(episode.with_inputs(state=states, goal=goals), asked=asked, applied=applied)


UNCHANGED = Conversion()


class Difference(NamedTuple):
    """Words for each way in which two setups are of unlike cars. They are empty where alike."""

    commands: str
    wheelbase: str
    lock: str

    @classmethod
    def of(cls, one: Setup, two: Setup) -> "Difference":
        places = (
            (key, *(setup.wires[key].place.rpartition("/")[2] for setup in (one, two)))
            for key in (STEER_KEY, DRIVE_KEY)
        )
        return cls(
            next((f"its {key} is {a}, not {b}" for key, a, b in places if a != b), ""),
            _unlike("wheelbase", one.wheelbase_m, two.wheelbase_m, "m"),
            _unlike("lock", one.lock_rad, two.lock_rad, "rad"),
        )

    @property
    def words(self) -> str:
        return self.commands or self.wheelbase or self.lock


def conversion_between(old: Setup, new: Setup) -> Conversion:
    steer = _line(old, new, STEER_KEY)
    return Conversion(
        steer,
        _line(old, new, SENSED_STEER_KEY) if SENSED_STEER_KEY in old.wires else steer,
        math.copysign(1, _line(old, new, HEADING_KEY).gain),
        math.copysign(1, _line(old, new, MOTOR_KEY).gain),
    )


def inexact_change(old: Setup, new: Setup, share: float, *, only_signs: bool) -> str:
    """Return a key that has changed by over ``share`` in a way that no conversion makes good.

    With ``only_signs``, the steering's scale and offset are not converted either. Nor are they
    where it is a yaw rate, which is no angle.
    """
    is_twist = new.wires[STEER_KEY].unit in YAW_RATES
    if not math.isclose(
        old.wheelbase_m, new.wheelbase_m, rel_tol=share if is_twist else ALIKE_SHARE
    ):
        return "wheelbase_m"
    for key in (STEER_KEY, DRIVE_KEY, SPEED_KEY, HEADING_KEY, MOTOR_KEY):
        gain, shift = _line(old, new, key)
        if key in (STEER_KEY, HEADING_KEY, MOTOR_KEY):
            gain = abs(gain)
        if key == HEADING_KEY:  # its zero means nothing
            shift = 0.0
        is_converted = key == STEER_KEY and not (only_signs or is_twist)
        if not is_converted and not (math.isclose(gain, 1, rel_tol=share) and abs(shift) <= share):
            return key
    return ""


def _unlike(name: str, one: float, two: float, unit: str) -> str:
    is_alike = math.isclose(one, two, rel_tol=ALIKE_SHARE)
    return "" if is_alike else f"its {name} is {one:g} {unit}, not {two:g}"


def _line(old: Setup, new: Setup, key: str) -> Line:
    """Return what a value of ``old`` is in ``new``. A sensor that was swapped tells nothing."""
    was, now = old.wires.get(key), new.wires.get(key)
    if not (was and now) or (was.place != now.place and key not in (STEER_KEY, DRIVE_KEY)):
        return Line()

    def factor(wire: Wire, setup: Setup) -> float:
        is_share_of_lock = wire.unit == "share" and key in (STEER_KEY, SENSED_STEER_KEY)
        return wire.factor * setup.lock_rad if is_share_of_lock else wire.factor

    return Line(factor(now, new) / factor(was, old), (was.offset - now.offset) * factor(now, new))

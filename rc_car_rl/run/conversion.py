"""An episode's numbers as they would be under a profile that was corrected since."""

import math
from dataclasses import replace
from typing import NamedTuple

from rc_car_rl.core.episode import HEADING, MOTOR, STEER, Episode


class Line(NamedTuple):
    """A recorded value stands for ``value * gain + shift``."""

    gain: float = 1.0
    shift: float = 0.0

    def then(self, other: "Line") -> "Line":
        return Line(self.gain * other.gain, self.shift * other.gain + other.shift)


class Conversion(NamedTuple):
    """The default changes nothing."""

    steer: Line = Line()
    sensed_steer: Line = Line()
    heading_sign: float = 1.0
    motor_sign: float = 1.0

    @property
    def turn(self) -> int:
        """It is -1 where this changes whether the heading goes with the steering, and else 1."""
        return int(math.copysign(1, self.steer.gain) * self.heading_sign)

    def signs(self) -> "Conversion":
        """Return it without its scales and offsets."""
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
        return replace(episode, states=states, goals=goals, asked=asked, applied=applied)


UNCHANGED = Conversion()

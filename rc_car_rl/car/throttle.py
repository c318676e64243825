"""From a command to what the wheels get: the caps on speed and acceleration, and the speed loop."""

import math

from rc_car_rl.car.watch import motor_per_mps, speed_of
from rc_car_rl.core.car import Command
from rc_car_rl.core.config import Config

# A speed loop overshoots a little, and cutting the motor for that would make it stutter.
_OVERSHOOT = 1.2
_BACKING_OFF = 0.8
_LONGEST_INTEGRATION_S = 0.1


class Throttle:
    """``period_s`` is how long an output lasts, if no request comes sooner."""

    def __init__(self, config: Config, period_s: float) -> None:
        self._config, self._gains, self._period_s = config, config.gate, period_s
        self.limit_mps = min(config.gate.max_speed_mps, config.car.profile.max_speed_mps)
        self._top_mps = self.limit_mps
        self._takes_motor = config.car.profile.commands.drive.unit == "share"
        self._integral = self._reached_mps = self._allowed_mps = 0.0
        self._ceiling_mps, self._was_slower = math.inf, False

    def cap(self, speed_mps: float) -> None:
        if (top_mps := min(speed_mps, self.limit_mps)) != self._top_mps:
            # What was learned about a motor value was learned for the previous cap.
            self._top_mps, self._ceiling_mps, self._was_slower = top_mps, math.inf, False

    def top_mps(self, direction: float) -> float:
        return self._top_mps if direction >= 0 else min(self._top_mps, self._gains.max_reverse_mps)

    def output(self, command: Command, measured_mps: float, elapsed_s: float) -> Command:
        """With both a signed speed and a motor value, for either kind of car."""
        config, gains = self._config, self._gains
        by_speed = bool(command.speed_mps)
        motor = _limit(command.motor, gains.max_motor)
        wanted_mps = speed_of(command._replace(motor=motor), config)
        top_mps = self.top_mps(wanted_mps)
        # What a motor value does is only a guess, so there the measured speed is the cap.
        capped = by_speed or not self._takes_motor or not top_mps
        if capped or wanted_mps * self._allowed_mps <= 0:
            self._ceiling_mps, self._was_slower = math.inf, False
        ceiling_mps = top_mps if capped else self._ceiling_mps
        speed_mps = self._ramp(_limit(wanted_mps, ceiling_mps), elapsed_s)
        if by_speed and speed_mps and self._takes_motor:
            motor = self._speed_loop(speed_mps, measured_mps, elapsed_s)
        else:
            self._integral = 0.0
            if by_speed or speed_mps != wanted_mps:
                motor = speed_mps * motor_per_mps(config)
        if abs(measured_mps) <= top_mps * (_OVERSHOOT if capped else 1):
            self._was_slower = True
        else:
            motor, speed_mps = 0.0, speed_mps if self._takes_motor else 0.0
            # Until the next stop, or the same motor value would be back with the next output.
            if self._was_slower:  # else the speed is left over from an earlier command
                self._ceiling_mps = abs(self._allowed_mps) * _BACKING_OFF
        steer_rad = _limit(command.steer_rad, config.car.max_steer_rad)
        return Command(steer_rad, speed_mps, _limit(motor, gains.max_motor))

    def _ramp(self, wanted_mps: float, elapsed_s: float) -> float:
        """Rises by time, however often requests come. It falls at once."""
        rate = self._gains.max_acceleration_mps2
        reached = min(self._reached_mps + rate * elapsed_s, abs(self._allowed_mps))
        self._reached_mps = reached if wanted_mps * self._allowed_mps > 0 else 0.0
        allowed = min(abs(wanted_mps), self._reached_mps + rate * self._period_s)
        self._allowed_mps = math.copysign(allowed, wanted_mps)
        return self._allowed_mps

    def _speed_loop(self, target_mps: float, measured_mps: float, elapsed_s: float) -> float:
        gains = self._gains
        error = target_mps - measured_mps
        motor = gains.motor_per_mps * target_mps + gains.speed_kp * error + self._integral
        # No integrating into a limit: a car that was held would leap away when let go.
        if (motor < gains.max_motor or error < 0) and (motor > 0 or error > 0):
            self._integral += gains.speed_ki * error * min(elapsed_s, _LONGEST_INTEGRATION_S)
        return max(motor, 0.0)


def _limit(value: float, limit: float) -> float:
    return min(limit, max(-limit, value))

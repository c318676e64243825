"""From a command to what the wheels get: the caps on speed and acceleration, and the speed loop."""

import math

from rc_car_rl.car.detect import DRIVING_MPS
from rc_car_rl.car.second_pulse import SecondPulse
from rc_car_rl.car.watch import motor_per_mps, speed_of
from rc_car_rl.core.car import Command
from rc_car_rl.core.config.sections import Config

# A speed loop overshoots a little, and cutting the motor for that would make it stutter.
_OVERSHOOT = 1.2
# A car takes about this long to follow its motor.
_MOTOR_LAG_S = 0.2
_LONGEST_INTEGRATION_S = 0.1
# A picture may show too little speed, so the motor gets no more than this times the first guess.
_MOST_BY_PICTURE = 1.25
# A near wall looks like a fast floor, and a motor that was cut for it would hide the crash.
_LEAST_BY_PICTURE, _OVERSHOOT_BY_PICTURE = 0.6, 2.0


class Throttle:
    """``period_s`` is how long an output lasts, if no request comes sooner."""

    def __init__(self, config: Config, period_s: float) -> None:
        self._config, self._gains, self._period_s = config, config.gate, period_s
        self.limit_mps = min(config.gate.max_speed_mps, config.car.profile.max_speed_mps)
        self._top_mps = self.limit_mps
        self._takes_motor = config.car.profile.commands.drive.unit == "share"
        self._integral = self._reached_mps = self._allowed_mps = 0.0
        self._motor = self._recent_motor = 0.0
        profile = config.car.profile
        is_ours_to_pulse = profile.reverse == "second_pulse" and not profile.pwm  # pwm_car does it
        self._goes_by_picture = not profile.sensors.speed
        self._pulses = SecondPulse() if is_ours_to_pulse else None

    def cap(self, speed_mps: float) -> None:
        top_mps = min(speed_mps, self.limit_mps)
        if top_mps < self._top_mps:
            # What held the old speed would carry a weak car past the cap, or stall a strong one.
            self._recent_motor = _limit(self._recent_motor, top_mps * motor_per_mps(self._config))
            self._integral = max(self._integral, 0.0)
        self._top_mps = top_mps

    def top_mps(self, direction: float) -> float:
        return self._top_mps if direction >= 0 else min(self._top_mps, self._gains.max_reverse_mps)

    def output(self, command: Command, measured_mps: float, elapsed_s: float) -> Command:
        """Return the command with a signed speed and a motor value, for either kind of car."""
        config, gains = self._config, self._gains
        per_mps = motor_per_mps(config)
        motor = _limit(command.motor, gains.max_motor)
        wanted_mps = speed_of(command._replace(motor=motor), config)
        top_mps = self.top_mps(wanted_mps)
        ceiling = self._motor_ceiling(wanted_mps, measured_mps, elapsed_s)
        is_raw = self._takes_motor and not command.speed_mps
        speed_mps = self._ramp(
            _limit(wanted_mps, ceiling / per_mps if is_raw else top_mps), elapsed_s
        )
        has_loop = self._takes_motor and not is_raw and speed_mps
        if not has_loop or speed_mps * self._motor < 0:
            self._integral = 0.0
        overshoot = _OVERSHOOT_BY_PICTURE if self._goes_by_picture else _OVERSHOOT
        if abs(measured_mps) > top_mps * overshoot:
            motor = 0.0
            speed_mps = speed_mps if self._takes_motor else 0.0
        elif has_loop:
            # Many encoders count up in reverse too.
            along_mps = measured_mps if speed_mps > 0 else abs(measured_mps)
            ceiling = min(ceiling, self._most_motor(speed_mps))
            motor = self._speed_loop(abs(speed_mps), along_mps, elapsed_s, ceiling)
            motor = math.copysign(max(motor, self._least_motor(speed_mps)), speed_mps)
        elif command.speed_mps or speed_mps != wanted_mps:
            motor = speed_mps * per_mps
        self._motor = _limit(motor, gains.max_motor)
        steer_rad = _limit(command.steer_rad, config.car.max_steer_rad)
        if self._pulses and not self._pulses.output(self._motor or speed_mps, elapsed_s):
            return Command(steer_rad, 0.0, 0.0)
        return Command(steer_rad, _limit(speed_mps, top_mps), self._motor)

    def _motor_ceiling(self, direction: float, measured_mps: float, elapsed_s: float) -> float:
        """Return the motor value that gave the present speed, plus a guess at the rest to the cap.

        What a motor value does is only a guess. This one creeps up until a weak or a stiff car
        has reached the cap, and falls as a strong one nears it.
        """
        followed = -math.expm1(-max(elapsed_s, 0.0) / _MOTOR_LAG_S)
        self._recent_motor += followed * (self._motor - self._recent_motor)
        holding = abs(self._recent_motor) if self._recent_motor * direction > 0 else 0.0
        room_mps = self.top_mps(direction) - abs(measured_mps)
        ceiling = holding + room_mps * motor_per_mps(self._config)
        return min(max(ceiling, 0.0), self._most_motor(self.top_mps(direction)))

    def _most_motor(self, speed_mps: float) -> float:
        if not self._goes_by_picture:
            return self._gains.max_motor
        most = _MOST_BY_PICTURE * abs(speed_mps) * motor_per_mps(self._config)
        return min(most, self._gains.max_motor)

    def _least_motor(self, speed_mps: float) -> float:
        if not self._goes_by_picture:
            return 0.0
        rolling_mps = 1.05 * max(DRIVING_MPS, self._config.car.profile.least_mps)
        least_mps = min(abs(speed_mps), max(_LEAST_BY_PICTURE * abs(speed_mps), rolling_mps))
        return least_mps * motor_per_mps(self._config)

    def _ramp(self, wanted_mps: float, elapsed_s: float) -> float:
        """Return the speed allowed now, which rises by time alone and falls at once."""
        rate = self._gains.max_acceleration_mps2
        reached = min(self._reached_mps + rate * elapsed_s, abs(self._allowed_mps))
        self._reached_mps = reached if wanted_mps * self._allowed_mps > 0 else 0.0
        allowed = min(abs(wanted_mps), self._reached_mps + rate * self._period_s)
        self._allowed_mps = math.copysign(allowed, wanted_mps)
        return self._allowed_mps

    def _speed_loop(
        self, target_mps: float, measured_mps: float, elapsed_s: float, ceiling: float
    ) -> float:
        gains = self._gains
        error = target_mps - measured_mps
        motor = gains.motor_per_mps * target_mps + gains.speed_kp * error + self._integral
        # The integral stops at a limit, or a car that was held would leap away when let go.
        if (motor < ceiling or error < 0) and (motor > 0 or error > 0):
            self._integral += gains.speed_ki * error * min(elapsed_s, _LONGEST_INTEGRATION_S)
        return min(max(motor, 0.0), ceiling)


def _limit(value: float, limit: float) -> float:
    return min(limit, max(-limit, value))

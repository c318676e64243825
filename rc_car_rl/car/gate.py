"""The gate's rules and its speed loop. Silence means stop."""

import math

from rc_car_rl.core.car import SECOND_NS, STOP, Command, to_ns
from rc_car_rl.core.config import Config

PERIOD_S = 0.05


class Gate:
    def __init__(self, config: Config) -> None:
        self._config = config.gate
        self._max_steer_rad = config.car.max_steer_rad
        self._speed_stale_ns = to_ns(config.car.stale_s)
        self._command, self._command_ns = STOP, -math.inf
        self._speed_mps, self._speed_ns = 0.0, -math.inf
        self._integral, self._output_ns = 0.0, 0

    def request(self, command: Command, arrival_ns: int) -> None:
        self._command, self._command_ns = command, arrival_ns

    def measure(self, speed_mps: float, arrival_ns: int) -> None:
        if math.isfinite(speed_mps):
            self._speed_mps, self._speed_ns = speed_mps, arrival_ns

    def output(self, now_ns: int) -> tuple[Command, str]:
        """What to send to the car now, with its motor value, and the reason if that is a stop."""
        elapsed_s = min((now_ns - self._output_ns) / SECOND_NS, 2 * PERIOD_S)
        self._output_ns = now_ns
        reason = self._stop_reason(now_ns)
        steer_rad, speed_mps, motor = STOP if reason else self._command
        if speed_mps:
            speed_mps = min(speed_mps, self._config.max_speed_mps)
            motor = self._speed_loop(speed_mps, elapsed_s)
        else:
            self._integral = 0.0
        steer_rad = _limit(steer_rad, self._max_steer_rad)
        return Command(steer_rad, speed_mps, _limit(motor, self._config.max_motor)), reason

    def _stop_reason(self, now_ns: int) -> str:
        steer_rad, speed_mps, motor = self._command
        if now_ns - self._command_ns >= to_ns(self._config.timeout_s):
            return "stale command"
        if not math.isfinite(steer_rad + (speed_mps or 0.0) + motor) or (speed_mps or 0.0) < 0:
            return "invalid command"
        if speed_mps and now_ns - self._speed_ns > self._speed_stale_ns:
            return "stale speed"
        return ""

    def _speed_loop(self, target_mps: float, elapsed_s: float) -> float:
        gains = self._config
        error = target_mps - self._speed_mps
        motor = gains.motor_per_mps * target_mps + gains.speed_kp * error + self._integral
        # No integrating into a limit: a car that was held would leap away when let go.
        if (motor < gains.max_motor or error < 0) and (motor > 0 or error > 0):
            self._integral += gains.speed_ki * error * elapsed_s
        return max(motor, 0.0)


def _limit(value: float, limit: float) -> float:
    return min(limit, max(-limit, value))

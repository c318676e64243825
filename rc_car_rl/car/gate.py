"""The gate's rules. Silence means stop."""

import math
from typing import NamedTuple

from rc_car_rl.car import reasons
from rc_car_rl.car.aftermath import Aftermath
from rc_car_rl.car.dialect import dialect_of
from rc_car_rl.car.switches import Switches
from rc_car_rl.car.throttle import Throttle
from rc_car_rl.car.watch import Watch, motor_per_mps, speed_of
from rc_car_rl.core.car import SECOND_NS, STOP, Command, to_ns
from rc_car_rl.core.config import Config

PERIOD_S = 0.05
# A gate that has written nothing for this long counts as frozen.
FROZEN_AFTER_S = 0.3
# From a scan's capture until the wheels have stopped.
_STOPPING_S = 0.3
# A full lock that has been through float32 is still a full lock.
_ROUNDING = 1e-3


class Output(NamedTuple):
    command: Command  # for the car
    applied: Command  # what drives the wheels: a person's command, where that overrides ours
    reasons: list[str]  # why that is not the request


class Gate:
    def __init__(self, config: Config, switches: Switches, period_s: float = PERIOD_S) -> None:
        self._config, self.switches = config, switches
        self.watch = Watch(dialect_of(config.car.profile), config)
        self._throttle = Throttle(config, period_s)
        self.limit_mps = self._throttle.limit_mps
        self._aftermath = Aftermath(config.gate)
        self._command, self.expires_ns = STOP, 0
        self._output_ns, self._armings = 0, switches.armings
        self.last_hits: set[str] = set()

    def request(self, command: Command, arrival_ns: int, *, freed: bool = False) -> None:
        self._command = command
        self.expires_ns = arrival_ns + to_ns(self._config.gate.timeout_s)
        if freed:
            self._aftermath.clear()

    def output(self, now_ns: int) -> Output:
        watch, switches, aftermath = self.watch, self.switches, self._aftermath
        elapsed_s, self._output_ns = (now_ns - self._output_ns) / SECOND_NS, now_ns
        if self._armings != switches.armings:
            self._armings = switches.armings
            aftermath.clear()
        self._throttle.cap(switches.speed_cap_mps)
        hits, stale = watch.take_hits(), watch.stale(now_ns)
        self.last_hits = hits or self.last_hits
        measured_mps = 0.0 if "speed" in stale else watch.speed_mps
        aftermath.update(bool(hits), measured_mps, elapsed_s)

        stops = switches.stop_reasons(now_ns)
        human, sticks = watch.human(now_ns), switches.sticks(now_ns)
        wanted = STOP
        if human or sticks:
            if sticks and not (human or stops):
                wanted = self._by_joystick(*sticks)
            stops += [reasons.TAKEOVER + (human[0] if human else "joystick")]
            stops += [reasons.COLLISION] * bool(hits)
        else:
            stops += self._car_reasons(stale) + self._request_reasons(now_ns)
            direction = 0.0 if stops else speed_of(self._command, self._config)
            refusal = aftermath.refusal(direction) or self._lidar_refusal(direction)
            stops += [refusal] * bool(refusal)
            wanted = STOP if stops else self._command

        command = applied = self._throttle.output(wanted, measured_mps, elapsed_s)
        if human:
            applied = human[1]
        elif not sticks and wanted.speed_mps is None:
            applied = command._replace(speed_mps=None)
        watch.drive(applied)
        aftermath.drove(speed_of(human[1] if human else wanted, self._config))
        return Output(command, applied, stops)

    def _car_reasons(self, stale: list[str]) -> list[str]:
        watch = self.watch
        found = [reasons.LOCKED] * watch.is_locked + [reasons.FLIP] * watch.flipped
        found += [reasons.LOW_BATTERY] * watch.battery_is_low
        return found + [reasons.STALE + key for key in stale]

    def _request_reasons(self, now_ns: int) -> list[str]:
        if now_ns >= self.expires_ns:
            return [reasons.STALE_COMMAND]
        steer_rad, speed_mps, motor = self._command
        car = self._config.car
        # Written so that NaN fails.
        in_range = (
            abs(steer_rad) <= car.max_steer_rad + _ROUNDING
            and abs(motor) <= 1
            and 0 <= (speed_mps or 0.0) <= car.profile.max_speed_mps + _ROUNDING
        )
        return [] if in_range else [reasons.INVALID_COMMAND]

    def _lidar_refusal(self, speed_mps: float) -> str:
        if speed_mps >= 0 or not self.watch.scan:
            return ""
        stopping_m = min(-speed_mps, self._throttle.top_mps(speed_mps)) * _STOPPING_S
        room_m = self.watch.scan.room_behind_m()
        too_near = room_m < self._config.gate.rear_clearance_m + stopping_m
        return reasons.OBSTACLE_BEHIND if too_near else ""

    def _by_joystick(self, steer: float, speed: float) -> Command:
        """By motor value, so that a person can bring the car home with its odometry dead."""
        config = self._config
        motor = abs(speed) * self._throttle.top_mps(speed) * motor_per_mps(config)
        return Command(steer * config.car.max_steer_rad, None, math.copysign(motor, speed))

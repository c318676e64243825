"""The gate's rules. Silence means stop."""

import math
from typing import NamedTuple

from rc_car_rl.car import reasons
from rc_car_rl.car.codec import codec_of
from rc_car_rl.car.latch import LONGEST_FAULT_S, Latch
from rc_car_rl.car.reasons import Takeover
from rc_car_rl.car.reverse_limit import ReverseLimit
from rc_car_rl.car.stock import Sticks, StockTeleop
from rc_car_rl.car.switches import Switches
from rc_car_rl.car.throttle import Throttle
from rc_car_rl.car.watch import FLIPS, Override, Watch, motor_per_mps, speed_of
from rc_car_rl.core.car import SECOND_NS, STOP, Command, to_ns
from rc_car_rl.core.config.sections import Config

PERIOD_S = 0.05
# A gate that has written nothing for this long counts as frozen.
FROZEN_AFTER_S = 0.3
# An arming that comes this soon after a freeze may have waited all that time.
_BACKLOG_NS = to_ns(0.2)
_OTHER_GATE_NS = to_ns(1.0)
# This long passes from a scan's capture until the wheels have stopped.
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
        self.watch = Watch(codec_of(config.car.profile), config)
        self._throttle = Throttle(config, period_s)
        self.limit_mps = self._throttle.limit_mps
        self._reverse_limit = ReverseLimit(config.gate)
        self.latch = Latch()
        self._stock = StockTeleop(config.car, switches) if config.car.profile.stock_teleop else None
        self.overrides = False  # whether the last output must outrank the car's own teleop
        switches.least_mps = config.car.profile.least_mps
        # It grows with a fast mock's period, and with a longer timeout for a busy computer.
        self._frozen_after_s = max(FROZEN_AFTER_S, 5 * period_s, 0.75 * config.gate.timeout_s)
        self._command = STOP
        self._drivers_fault = ""
        self.expires_ns = self.output_ns = 0
        self._armings = switches.armings
        self._thawing_ns = self._other_gate_ns = 0
        self._was_armed = False
        self.is_watched = True  # whether something else could stop the car, if this froze
        self.last_hits: set[str] = set()

    def request(
        self, command: Command, arrival_ns: int, *, freed: bool = False, fault: str = ""
    ) -> None:
        """Take a request. ``fault`` names one that the driver found, and holds the car for."""
        self._command, self._drivers_fault = command, fault
        self.expires_ns = arrival_ns + to_ns(self._config.gate.timeout_s)
        if freed:
            self._reverse_limit.clear()

    def hear_another_gate(self, now_ns: int) -> None:
        self._other_gate_ns = now_ns + _OTHER_GATE_NS

    def hazards(self, now_ns: int, *, by_picture: bool = True) -> list[str]:
        """Return what disarms the gate at once, for as long as it lasts."""
        watch = self.watch
        flipped = watch.flipped if by_picture else watch.is_felt_flipped
        lifted = watch.lift.is_lifted if by_picture else watch.lift.is_felt
        found = {
            reasons.FLIP: flipped,
            reasons.LIFTED: lifted and not flipped,
            reasons.LOW_BATTERY: watch.battery_is_low,
            reasons.OTHER_GATE: now_ns < self._other_gate_ns,
        }
        return [reason for reason, is_so in found.items() if is_so]

    def refusal_to_arm(self, now_ns: int) -> str:
        """Return why an arming would not last, in words, or nothing where it would."""
        if self.is_frozen(now_ns) or now_ns < self._thawing_ns:
            return "it was frozen when you asked, so ask again"
        hazards = self.hazards(now_ns, by_picture=False)  # An arming overrules the picture.
        if self.latch.is_known(hazards, by_gamepad=bool(self.switches.sticks(now_ns))):
            return ""
        question = self.watch.battery.question
        return question or reasons.joined(map(reasons.in_words, hazards))

    def is_frozen(self, now_ns: int) -> bool:
        """A disarmed gate has no car to lose hold of, but an arming can wait too long for it."""
        limit_s = max(self._frozen_after_s, 0.0 if self._was_armed else LONGEST_FAULT_S)
        return bool(self.output_ns) and now_ns - self.output_ns > to_ns(limit_s)

    def output(self, now_ns: int) -> Output:
        watch, switches, reverse_limit = self.watch, self.switches, self._reverse_limit
        stock = self._stock
        # Only a mock's gate is armed with no arming, and a fast mock's clock leaps at first.
        if self.is_frozen(now_ns) and (switches.armings or self.latch.has_moved):
            self._thawing_ns = now_ns + _BACKLOG_NS
        elapsed_s = (now_ns - self.output_ns) / SECOND_NS
        self.output_ns = now_ns
        if self._armings != switches.armings:
            watch.take_as_upright()
        hits, stale = watch.take_hits(), watch.stale(now_ns)
        self._throttle.cap(switches.speed_cap_mps)
        human, sticks, teleop = self._people(now_ns)
        if self._armings != switches.armings:
            self._armings = switches.armings
            reverse_limit.clear()
            self.latch.restart(self._car_faults(stale, now_ns) if sticks else [])
        self.last_hits = hits or self.last_hits
        measured_mps = 0.0 if "speed" in stale else watch.speed_mps
        reverse_limit.update(bool(hits), measured_mps, elapsed_s)

        faults = [reasons.NO_WATCHDOG] if switches.armed and not (self.is_watched or human) else []
        if not (human or sticks):
            faults += self._car_faults(stale, now_ns) + self._request_reasons(now_ns)
        self._disarm_if_due(faults, hits, elapsed_s, by_gamepad=bool(sticks))
        stops = switches.stop_reasons(now_ns) + faults
        wanted = STOP
        if human or sticks:
            if sticks and not (human or stops):
                wanted = self._by_joystick(*sticks)
            stops.append((human.by if human else Takeover.JOYSTICK).value)
            if hits:
                stops.append(reasons.COLLISION)
        else:
            if stock and stock.holds_back(teleop, now_ns) and reasons.DEADMAN not in stops:
                stops.append(reasons.DEADMAN)
            direction = 0.0 if stops else speed_of(self._command, self._config)
            is_planned_backup = direction < 0 and bool(self._command.speed_mps)
            if is_planned_backup:
                reverse_limit.bound()
            refusal = reverse_limit.refusal(direction) or self._lidar_refusal(direction)
            if refusal:
                stops.append(refusal)
            # A car with no flags of its own has only this to end its rollout in a crash.
            if is_planned_backup and reverse_limit.hit_behind:
                stops.append(reasons.COLLISION)
            wanted = STOP if stops else self._command

        command = applied = self._throttle.output(wanted, measured_mps, elapsed_s)
        self.overrides = bool(stock and stock.overrides(command, teleop, bool(sticks), now_ns))
        if human:
            applied = human.command
        elif not sticks and wanted.speed_mps is None:
            applied = command._replace(speed_mps=None)
        watch.drive(applied)
        reverse_limit.drove(
            driven_mps := speed_of(human.command if human else wanted, self._config)
        )
        if driven_mps:
            self.latch.moved(on_request=not (human or sticks))
        return Output(command, applied, stops)

    def _people(self, now_ns: int) -> tuple[Override | None, Sticks | None, Command | None]:
        """Return who drives past the gate, who drives through it, and what a stock teleop sends."""
        human = self.watch.human(now_ns)
        teleop = human.command if human and human.by is Takeover.MUX else None
        if teleop:
            self.switches.note_mask(now_ns)
        if not self._stock:
            return human, self.switches.sticks(now_ns), None
        sticks = self._stock.sticks(teleop, self._throttle.top_mps, now_ns)
        return None if teleop else human, sticks, teleop

    def _disarm_if_due(
        self, faults: list[str], hits: set[str], elapsed_s: float, *, by_gamepad: bool
    ) -> None:
        switches, latch, now_ns = self.switches, self.latch, self.output_ns
        causes = (
            reasons.THAWED if now_ns < self._thawing_ns else "",
            latch.hazard(self.hazards(now_ns), by_gamepad=by_gamepad),
            reasons.FLIP if hits & FLIPS and not self.watch.flipped else "",  # and upright again
            latch.long_fault(
                switches.stop_reasons(now_ns) + faults, self._drivers_fault, elapsed_s
            ),
        )
        for cause in filter(None, causes):
            switches.trip(cause)
        self._was_armed = switches.armed

    def _car_faults(self, stale: list[str], now_ns: int) -> list[str]:
        found = [reasons.LOCKED] if self.watch.is_locked else []
        return found + self.hazards(now_ns) + [reasons.stale(key) for key in stale]

    def _request_reasons(self, now_ns: int) -> list[str]:
        if now_ns >= self.expires_ns:
            return [reasons.STALE_COMMAND]
        steer_rad, speed_mps, motor = self._command
        car = self._config.car
        # These comparisons are written so that NaN fails them.
        in_range = (
            abs(steer_rad) <= car.max_steer_rad + _ROUNDING
            and abs(motor) <= 1
            and abs(speed_mps or 0.0) <= car.profile.max_speed_mps + _ROUNDING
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
        """Return a motor value, so that a person can drive the car home with its odometry dead."""
        config = self._config
        motor = abs(speed) * self._throttle.top_mps(speed) * motor_per_mps(config)
        return Command(steer * config.car.max_steer_rad, None, math.copysign(motor, speed))

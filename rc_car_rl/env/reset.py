"""Getting a car from wherever its last rollout ended to a fresh start."""

import logging
import math

import numpy as np
from numpy.typing import ArrayLike

from rc_car_rl.core.car import SECOND_NS, STOP, Car, Command, StepReading, to_ns
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import Interruption

log = logging.getLogger(__name__)

# A backup that the wheels say was shorter than this was blocked.
_MIN_BACKUP_M = 0.1
# Wheels that have not turned after this long won't, and the gate allows only so much reversing.
_BLOCKED_AFTER_S = 0.7
_BLOCKED_BELOW_MPS = 0.03
# A car has got away from a crash once it has driven this much further than it backed up.
_AWAY_M = 0.5


class Resetter:
    """Backs a car up after a crash, and calls a person after too many failed attempts.

    An attempt fails when the backup is blocked, or when the car crashes again before it has got
    past the place that it backed away from.
    """

    def __init__(self, car: Car, config: Config) -> None:
        self._car = car
        self._config = config.reset
        self._step_s, self._step_ns = config.step_s, to_ns(config.step_s)
        self._max_steer_rad = config.car.max_steer_rad
        # With no backup to vary, more attempts would only ram the same wall again.
        self._attempts = config.reset.attempts if config.reset.backup_s else 1
        self.rescues = 0
        self.forget()

    def forget(self) -> None:
        self._crashed = self._blocked = self._retraced = self._was_reversing = False
        self._failures = 0
        self._steer = self._driven_steer = 0.0
        self._owed_m = -math.inf  # to be driven before it has got away from its last crash
        self.moved_m: float | None = None  # forwards since the last step, where that is known

    def note_step(
        self, steps: int, collision: bool, command: Command, speed_mps: float | None
    ) -> None:
        """Note how a step went. ``steps`` is how many its rollout has had.

        ``speed_mps`` is None for a step that was interrupted.
        """
        self._crashed = collision
        self._blocked = self._retraced = False
        self._driven_steer = command.steer_rad / self._max_steer_rad
        if command.speed_mps:
            self._was_reversing = command.speed_mps < 0
        self.moved_m = None if speed_mps is None else 0.0
        if not collision:
            self._owed_m -= self._way * abs(speed_mps or 0.0) * self._step_s
        if steps > self._config.short_steps and self._owed_m <= 0:
            self._failures, self._owed_m = 0, -math.inf
        elif collision:
            self._failures += 1

    def note_stuck(self) -> None:
        """Have the next reset call a person."""
        self._failures = self._attempts

    def note_person(self) -> None:
        """Forget the last crash, since a person has driven the car away from it."""
        if self._failures >= self._attempts:
            self.rescues += 1
        self.forget()

    def reset(self, rng: np.random.Generator) -> StepReading:
        """Leave the car healthy, at rest and touching nothing, and return its first reading."""
        self._car.drive(STOP)
        while True:
            self._await_health()
            if self._failures >= self._attempts:
                self._ask_for_help()
            elif self._crashed and self._config.backup_s > 0 and not self._was_reversing:
                if not self._back_up(rng):
                    problems, flipped, _ = self._car.status()
                    if not (problems or flipped):
                        self._failures += 1
                    continue
                self._crashed = False
            self._hold(STOP, self._config.settle_s)
            if self._config.wait_for_operator:
                self.moved_m = None
                self._car.call_operator("ready")
            self._await_health()
            # The first reading still holds whatever the car touched while it backed up.
            self._sense()
            reading = self._sense()
            self._crashed = reading.collision
            if not self._crashed:
                return reading
            self._failures += 1

    def put(self, state: ArrayLike) -> StepReading:
        """Put the car in a state instead of resetting it. No time passes, so it keeps its speed."""
        self._car.put(state)
        self._car.drive(STOP)
        self.forget()
        return self._car.sense(self._car.now_ns())

    def _await_health(self) -> None:
        give_up_ns = self._car.now_ns() + to_ns(self._config.health_timeout_s)
        was_flipped = False
        last_warning = ""
        while True:
            problems, flipped, _ = self._car.status()
            waiting_for = "; ".join(problems)
            if flipped and not problems:
                waiting_for = "the car is on its back"
            if not waiting_for and not was_flipped:
                return
            self.moved_m = None
            if problems and self._car.now_ns() > give_up_ns:
                raise Interruption("fault", f"the car is not ready: {waiting_for}")
            if waiting_for and waiting_for != last_warning:
                log.warning("waiting: %s", waiting_for)
                last_warning = waiting_for
                # The operator may have it in their hands, and must not get a backup unasked.
                if self._config.wait_for_operator:
                    self._crashed = False
            was_flipped = flipped
            # After a flip, the pause lets whoever turned the car over take their hands away.
            pause_ns = self._step_ns if waiting_for else to_ns(self._config.upright_s)
            self._car.drive(STOP)
            self._car.sleep_until(self._car.now_ns() + pause_ns)

    def _back_up(self, rng: np.random.Generator) -> bool:
        """Reverse, and return whether the car moved.

        Each failure makes the backup longer, at full lock to the other side. After a blocked one
        the car first tries the way that it came, which was free a moment ago.
        """
        config = self._config
        if self._failures == 0:
            self._steer = rng.uniform(-config.backup_steer, config.backup_steer)
        elif self._blocked and not self._retraced:
            self._steer = self._driven_steer
            self._retraced = True
        else:
            self._steer = -1.0 if self._steer > 0 else 1.0
        steer_rad = self._steer * self._max_steer_rad
        if self._blocked:  # This lets the wheels turn before the car rolls.
            self._hold(Command(steer_rad), self._step_ns / SECOND_NS)
        duration_s = config.backup_s * (1 + self._failures / 4)
        metres = self._hold(Command(steer_rad, None, config.backup_motor), duration_s)
        self._car.drive(STOP)
        self._owed_m = metres + _AWAY_M
        self._blocked = metres < _MIN_BACKUP_M * min(duration_s, 1.0)
        return not self._blocked

    def _ask_for_help(self) -> None:
        self._car.call_operator("wedged")
        self.rescues += 1
        self.forget()

    def _hold(self, command: Command, duration_s: float) -> float:
        """Keep sending a command, so that the gate keeps passing it. Return the metres driven."""
        car = self._car
        metres = 0.0
        way = -1 if command.motor or (self.moved_m or 0.0) < 0 else self._way
        end_ns = car.now_ns() + to_ns(duration_s)
        blocked_ns = car.now_ns() + to_ns(_BLOCKED_AFTER_S)
        while (start_ns := car.now_ns()) < end_ns:
            car.drive(command)
            car.sleep_until(min(start_ns + self._step_ns, end_ns))
            problems, flipped, speed_mps = car.status()
            is_blocked = car.now_ns() > blocked_ns and abs(speed_mps) < _BLOCKED_BELOW_MPS
            if command.motor and (problems or flipped or is_blocked):
                break
            metres += abs(speed_mps) * (car.now_ns() - start_ns) / SECOND_NS
        if self.moved_m is not None:
            self.moved_m += way * metres
        return metres

    @property
    def _way(self) -> int:
        return -1 if self._was_reversing else 1

    def _sense(self) -> StepReading:
        self._car.drive(STOP)
        return self._car.sense(self._car.now_ns() + 1)

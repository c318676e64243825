"""The moves on the floor. Each goes out and comes back the same way."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from rc_car_rl.core.car import Command
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.core.view import View
from rc_car_rl.setup.bench import Owner
from rc_car_rl.setup.moves import MOVING_MPS, Mover, Plan
from rc_car_rl.setup.progress import Progress
from rc_car_rl.setup.recording import Recording

CRUISE_MPS, _SEEMS_SLOW_MPS = 0.45, 0.25
OUT_M = 1.2
# Each of these is the steering, as a share of full lock, for equal parts of the way out.
TURNS = {
    "curve to the left": (1.0,),
    "curve to the right": (-1.0,),
    "weave left and right": (0.5, -0.5),
    "weave right and left": (-0.5, 0.5),
    "drive straight, and swerve": (0.0, 0.0, 1.0, -1.0),
}
_RUNG_S, _REST_S, _LONGEST_LEG_S = 0.9, 1.0, 3.2
_MOTOR_RUNG, _SPEED_RUNG_MPS = 0.015, 0.07
# The floor takes more motor than blocks do, but a speed sensor that has died must not get it all.
_BELOW_BLOCKS, _MOST_FOR_LOAD = 0.6, 0.2
_SMALL_GAIN_MPS = 0.07
_WONT_MOVE = (
    "the car did not move on the floor, though its wheels turned on blocks. Charge its battery, "
    "see that it stands free in good light, and run setup again"
)


def drive_floor(
    mover: Mover, owner: Owner, progress: Progress, recording: Recording, look: Callable[[], View]
) -> None:
    """``look`` measures the camera in the moves so far, for a car that has no odometry."""
    floor = _Floor(mover, progress.levels, pulses=progress.profile.reverse == "second_pulse")
    back = ", and then back" if progress.levels[1] else ""

    def drive(words: str, plan: Callable[[], Plan]) -> None:
        mover.move(f"The car will {words}{back}. Go?", plan, recording=recording)
        if not floor.forward:
            raise RcCarError(_WONT_MOVE)
        if not floor.back:
            owner.tell("Carry the car back to where it started.")

    turns = [
        (f"{name} for {OUT_M:g} m", partial(floor.out_and_back, locks))
        for name, locks in TURNS.items()
    ]
    if not mover.config.car.profile.sensors.speed:
        # Until the camera is measured, the car may be much faster than its picture seems to say.
        drive("creep ahead until its picture moves", partial(floor.seek, _SEEMS_SLOW_MPS))
        for _ in range(2):
            drive(*turns.pop(0))
        del turns[0]  # With its second creep, one weave is enough.
        owner.tell("Measuring the camera.")
        mover.speedometer.view = look()
    drive(f"creep up to {1.5 * OUT_M:.1f} m ahead, ever faster", partial(floor.seek, CRUISE_MPS))
    for turn in turns:
        drive(*turn)


class _Floor:
    def __init__(self, mover: Mover, levels: tuple[float, float], *, pulses: bool) -> None:
        self._mover, self._levels, self._needs_pulses = mover, levels, pulses
        self.forward = self.back = 0.0  # the levels at which it cruises
        self._cruise_mps = CRUISE_MPS
        self._stood = {1: 0.0, -1: 0.0}  # the most that has not moved it, each way

    def seek(self, cruise_mps: float) -> Iterator[Command]:
        self.forward = self.back = 0.0
        self._cruise_mps = cruise_mps
        for level in self._climb(1, self._levels[0]):
            yield from self._mover.hold(level, _RUNG_S)
        if self.forward and self._levels[1]:
            yield from self._mover.hold(0, _REST_S)
            out_m = self._mover.metres
            yield from self._into_reverse(self._levels[1], 0.0)
            for level in self._climb(-1, self._levels[1]):
                yield from self._mover.hold(level, _RUNG_S)
            if self.back:
                yield from self._leg(-self.back, [0.0], 2 * out_m - self._mover.metres)

    def out_and_back(self, locks: Sequence[float]) -> Iterator[Command]:
        mover = self._mover
        yield from mover.hold(0, _REST_S / 2, locks[0])
        yield from self._leg(self.forward, locks, OUT_M)
        if self.back:
            yield from mover.hold(0, _REST_S, locks[-1])
            yield from self._into_reverse(self.back, locks[-1])
            yield from self._leg(-self.back, locks[::-1], OUT_M)

    def _climb(self, sign: int, on_blocks: float) -> Iterator[float]:
        """Yield rising levels, until the car cruises or has gone far enough."""
        mover, gate = self._mover, self._mover.config.gate
        rung = _MOTOR_RUNG if mover.takes_motor else _SPEED_RUNG_MPS
        top = (
            min(gate.max_motor, on_blocks + _MOST_FOR_LOAD)
            if mover.takes_motor
            else gate.max_speed_mps
        )
        level = max(_BELOW_BLOCKS * on_blocks, self._stood[sign])
        start_m, before_mps = mover.metres, 0.0
        while True:
            yield sign * level
            is_moving = mover.speed_mps > MOVING_MPS
            self._stood[sign] = self._stood[sign] if is_moving or before_mps > MOVING_MPS else level
            is_far = mover.metres - start_m > OUT_M
            if mover.speed_mps >= self._cruise_mps or is_far or level >= top:
                break
            if is_moving and before_mps > MOVING_MPS:
                rung *= 2 if mover.speed_mps - before_mps < _SMALL_GAIN_MPS else 1
            level, before_mps = min(level + rung, top), mover.speed_mps
        if sign > 0:
            self.forward = level if is_moving else 0.0
        else:
            self.back = level if is_moving else 0.0

    def _into_reverse(self, level: float, lock: float) -> Iterator[Command]:
        if self._needs_pulses:
            yield from self._mover.pulses(-level, lock)

    def _leg(self, level: float, locks: Sequence[float], metres: float) -> Iterator[Command]:
        """A speed that is read too low can't make a leg long, since its time is limited too."""
        mover, start_m = self._mover, self._mover.metres
        for part, lock in enumerate(locks, 1):
            for request in mover.hold(level, _LONGEST_LEG_S / len(locks), lock):
                if mover.metres - start_m < metres * part / len(locks):
                    yield request

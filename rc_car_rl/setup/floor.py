"""The moves on the floor. Each goes out and comes back the same way."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from rc_car_rl.core.car import Command
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.core.view import View
from rc_car_rl.setup.bench import NO, YES, Owner
from rc_car_rl.setup.creep import FURTHEST_M, Creep
from rc_car_rl.setup.moves import Mover, Plan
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
_REST_S, _LONGEST_LEG_S = 1.0, 3.2
_WONT_MOVE = (
    "the car did not move on the floor, though its wheels turned on blocks. Charge its battery, "
    "see that it stands free, and run setup again"
)
_UNSEEN = "the car moved, and its {} did not show it. {}, and run setup again"


class Floor:
    def __init__(
        self, mover: Mover, owner: Owner, progress: Progress, recording: Recording
    ) -> None:
        self._mover, self._owner, self._recording = mover, owner, recording
        self._needs_pulses = progress.profile.reverse == "second_pulse"
        ahead, back = progress.levels
        self._brake = back
        self._ahead, self._back = Creep(mover, 1, ahead), Creep(mover, -1, back) if back else None

    @property
    def reverses(self) -> bool:
        return bool(self._back and self._back.level)

    def drive(self, look: Callable[[], View]) -> None:
        """``look`` measures the camera in the moves so far, for a car that has no odometry."""
        turns = list(TURNS)
        if not self._mover.config.car.profile.sensors.speed:
            # Until the camera is measured, the car may be much faster than its picture says.
            self._find_levels(_SEEMS_SLOW_MPS)
            self._turn(turns[:2])
            self._owner.tell("Measuring the camera.")
            self._mover.speedometer.view = look()
            turns = turns[3:]  # With its second creep, one weave is enough.
        self._find_levels(CRUISE_MPS)
        self._turn(turns)

    def _find_levels(self, cruise_mps: float) -> None:
        if not self._creep(self._ahead, "ahead", partial(self._ahead.plan, cruise_mps)):
            raise RcCarError(_WONT_MOVE)
        if back := self._back:
            out_m = self._mover.metres

            def plan() -> Iterator[Command]:
                yield from self._into_reverse(self._brake, 0.0)
                yield from back.plan(cruise_mps)
                if back.level:
                    yield from self._leg(-back.level, [0.0], out_m - self._mover.metres)

            self._creep(back, "back", plan)

    def _creep(self, creep: Creep, way: str, plan: Callable[[], Plan]) -> bool:
        """Return whether the car moved. Only on the owner's word is a still car given more."""
        while not creep.is_spent:
            words = f"The car will creep {way}, ever faster, for about {FURTHEST_M:g} m. Go?"
            self._mover.move(words, plan, recording=self._recording)
            if creep.level:
                return True
            if self._owner.ask("moved", "Did it move?", (YES, NO)) == YES:
                if self._mover.config.car.profile.sensors.speed:
                    raise RcCarError(_UNSEEN.format("speed sensor", "Mend that, or set it to null"))
                raise RcCarError(_UNSEEN.format("picture", "Give it light and a patterned floor"))
        return False

    def _turn(self, names: Sequence[str]) -> None:
        for name in names:
            if not self.reverses:
                self._owner.tell("Carry the car back to where it started.")
            words = f"The car will {name} for {OUT_M:g} m{', and back' if self.reverses else ''}."
            plan = partial(self._out_and_back, TURNS[name])
            self._mover.move(f"{words} Go?", plan, recording=self._recording)

    def _out_and_back(self, locks: Sequence[float]) -> Iterator[Command]:
        mover = self._mover
        yield from mover.hold(0, _REST_S / 2, locks[0])
        yield from self._leg(self._ahead.level, locks, OUT_M)
        if self._back and self._back.level:
            yield from mover.hold(0, _REST_S, locks[-1])
            yield from self._into_reverse(self._back.level, locks[-1])
            yield from self._leg(-self._back.level, locks[::-1], OUT_M)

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

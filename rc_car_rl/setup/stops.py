"""Trying each stop, on blocks, while the wheels turn."""

from collections.abc import Callable, Iterator
from itertools import repeat

from rc_car_rl.car import reasons
from rc_car_rl.core.car import Command
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.setup.bench import NO, YES, Bench, Owner
from rc_car_rl.setup.cautious import cautious_config
from rc_car_rl.setup.moves import MOVING_MPS, Mover, Stopped, ticks
from rc_car_rl.setup.progress import Progress

_SPIN_UP_S, _FOR_A_PRESS_S, _TO_STOP_S, _TO_LIFT_S = 1.2, 10.0, 3.0, 10.0
_TO_WATCH_S = 1.5
_COASTING = 0.25  # Wheels in the air may still have this much of their speed.
_LIFTED = (reasons.LIFTED, reasons.FLIP, reasons.COLLISION, reasons.DISARMED, reasons.DEADMAN)
_UNSAFE = "Do not put this car on the floor until that is mended."


def try_stops(bench: Bench, progress: Progress, owner: Owner) -> None:
    """Raise RcCarError where a stop leaves the wheels turning."""
    config = cautious_config(progress, on_blocks=True)
    mover = Mover(bench, owner, config)
    has_sensor = bool(config.car.profile.sensors.speed) and progress.senses_on_blocks
    stops = _Stops(mover, owner, progress.levels[0], has_sensor=has_sensor)
    if "joystick" not in progress.found.unknown:
        stops.by_button("Back", reasons.DISARMED)
        stops.by_button("B", reasons.ESTOP)
        if owner.ask("release", "Release the e-stop?", (YES, NO)) == NO:
            raise Stopped
        bench.switch("release")
    stops.by_silence()
    sensors = config.car.profile.sensors
    if (sensors.acceleration or not sensors.speed) and not stops.by_lifting():
        progress.found.unknown["detect.lift_deg"] = (
            "The gate did not notice the car being lifted, so press B before you pick it up."
        )
    stops.by_killing(bench.kill_gate)


class _Stops:
    def __init__(self, mover: Mover, owner: Owner, level: float, *, has_sensor: bool) -> None:
        self._mover, self._owner, self._level = mover, owner, level
        self._has_sensor = has_sensor
        self._was_heard = False
        self._spun_mps = self._ended_mps = 0.0

    def by_button(self, button: str, reason: str) -> None:
        def plan() -> Iterator[Command | None]:
            yield from self._spin_up()
            self._owner.tell(f"Press {button} now.")
            for request in self._mover.hold(self._level, _FOR_A_PRESS_S):
                if reason not in self._mover.reasons:
                    yield request
            self._was_heard = reason in self._mover.reasons
            # The requests go on, so that nothing but the button can have stopped the wheels.
            yield from self._until_stopped(self._mover.command(self._level))

        words = f"The wheels will turn. Stop them with {button}. Go?"
        # To a stock teleop, a second button beside RB is as if RB had been let go.
        self._mover.move(words, plan, expected=(reason, reasons.DEADMAN))
        if not self._was_heard:
            raise RcCarError(f"the gate did not hear {button}. Run setup again, and press it")
        self._judge(f"{button} did not stop the wheels")

    def by_silence(self) -> None:
        def plan() -> Iterator[Command | None]:
            yield from self._spin_up()
            self._was_heard = False
            for request in self._until_stopped(None):
                yield request
                self._was_heard |= reasons.STALE_COMMAND in self._mover.reasons

        # A long silence also disarms the gate. Any other stop would spoil the trial.
        words = "The wheels will turn, and the commands will cease. Go?"
        self._mover.move(words, plan, expected=(reasons.STALE_COMMAND, reasons.DISARMED))
        if not self._was_heard:
            raise RcCarError(
                "the gate did not stop by itself when commands ceased; run setup again"
            )
        self._judge("the wheels went on turning with no command")

    def by_killing(self, kill: Callable[[], None]) -> None:
        def plan() -> Iterator[Command | None]:
            yield from self._spin_up()
            kill()
            yield from self._until_stopped(None)

        has_deadman = self._mover.config.car.profile.stock_teleop
        words = "The wheels will turn, and the gate will be killed."
        self._mover.move(f"{words}{' Keep holding RB.' if has_deadman else ''} Go?", plan)
        self._judge("the wheels went on turning with no gate")

    def by_lifting(self) -> bool:
        """Return whether the gate notices. The wheels stand still, since hands are near them."""

        def plan() -> Iterator[Command]:
            self._owner.tell("Lift its nose now.")
            self._was_heard = False
            for request in self._mover.hold(0, _TO_LIFT_S):
                if not self._was_heard:
                    yield request
                    self._was_heard = bool({reasons.LIFTED, reasons.FLIP} & {*self._mover.reasons})

        words = "The wheels will stand still. Lift the car's nose until it is nearly upright. Go?"
        self._mover.move(words, plan, expected=_LIFTED)
        self._owner.tell("Put it back on its blocks.")
        return self._was_heard

    def _spin_up(self) -> Iterator[Command]:
        yield from self._mover.hold(self._level, _SPIN_UP_S)
        self._spun_mps = self._mover.speed_mps

    def _until_stopped(self, request: Command | None) -> Iterator[Command | None]:
        for each in repeat(request, ticks(_TO_STOP_S if self._has_sensor else _TO_WATCH_S)):
            if not self._has_sensor or self._mover.speed_mps > MOVING_MPS / 2:
                yield each
        self._ended_mps = self._mover.speed_mps

    def _judge(self, failure: str) -> None:
        if self._has_sensor and self._spun_mps <= MOVING_MPS:
            raise RcCarError("the wheels did not turn, so the stop was not tried; run setup again")
        if self._has_sensor:
            has_stopped = self._ended_mps <= max(MOVING_MPS / 2, _COASTING * self._spun_mps)
        else:
            question = "Did the wheels turn, and then stop within a second or so?"
            has_stopped = self._owner.ask("stopped", question, (YES, NO)) == YES
        if not has_stopped:
            raise RcCarError(f"{failure}. Cut the motor's power. {_UNSAFE}")
        self._owner.tell("The wheels stopped.")

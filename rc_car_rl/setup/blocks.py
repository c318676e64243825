"""The moves on blocks: what turns the wheels, which way they go, and how the ESC reverses."""

from collections.abc import Iterator, Sequence
from functools import partial

from rc_car_rl.core.car import Command
from rc_car_rl.core.config.profile import YAW_RATES
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.setup.bench import NO, UNSURE, YES, Bench, Owner
from rc_car_rl.setup.cautious import cautious_config
from rc_car_rl.setup.moves import MOVING_MPS, Mover
from rc_car_rl.setup.progress import PROFILE, Progress
from rc_car_rl.setup.signs import DRIVE, STEER, settle_sign

FORWARD, BACKWARD, STILL, LEFT, RIGHT = "forward", "backward", "still", "left", "right"
MOTORS = (0.06, 0.1, 0.14, 0.19, 0.25, 0.32, 0.4, 0.5)
SPEEDS_MPS = (0.3, 0.45, 0.6, 0.75, 0.9)
_SEEN_S, _RUNG_S = 1.5, 0.8
NO_REVERSE = "It can't back up, so it waits for you after each crash. Turn the ESC's reverse on."
_SWAP_WIRES = (
    "the ESC takes the car's forward for its own reverse, and brakes in place of driving off. Swap "
    "the motor's two wires (any two of a brushless motor's three), and run setup again"
)
_WONT_TURN = (
    "the wheels never turned. See that the ESC is on and has beeped, that the motor's battery is "
    "charged, and that nothing else, such as a radio or a mux, has the car. Then run setup again"
)


def on_blocks(bench: Bench, progress: Progress, owner: Owner) -> None:
    wheels = _Wheels(Mover(bench, owner, cautious_config(progress, on_blocks=True)), owner)
    words = "The wheels will turn slowly. Go?"
    level, way = wheels.seek(1, wheels.levels, words)
    # Odometry from a lidar or a camera reads nothing on blocks, nor do wheels that aren't driven.
    if not level and wheels.has_sensor and owner.ask("moved", "Did they turn?", (YES, NO)) == YES:
        wheels.has_sensor = False
        level, way = wheels.seek(1, wheels.levels, words)
    progress.senses_on_blocks = wheels.has_sensor
    if not level:
        raise RcCarError(_WONT_TURN)
    # Until the gate is started anew, a turned sign is made up for in the requests.
    ahead = -1 if way == BACKWARD else 1
    other = wheels.least(-1, near=level)
    level, back = (level, other) if ahead > 0 else (other, level)
    if not level:
        raise RcCarError(_WONT_TURN)
    pointed = wheels.point(ahead * level)
    if ahead < 0 and progress.profile.commands.steer.unit in YAW_RATES:
        # The gate took that for reversing, in which the same steering is the opposite rate.
        pointed = {LEFT: RIGHT, RIGHT: LEFT}.get(pointed, pointed)
    words = "The wheels will turn forward, pause, and turn slowly backward. Go?"
    at_once = back and wheels.seek(-ahead, [back], words, after=ahead * level, pulses=False)[0]
    board = progress.profile.pwm
    if back and (ahead < 0 or (board and board.forward_us < board.stop_us)):
        words = "The wheels will turn backward, pause, and turn forward. Go?"
        if not wheels.seek(ahead, [level], words, after=-ahead * back, pulses=False)[0]:
            raise RcCarError(_SWAP_WIRES)
    progress.levels = level, back
    progress.seen = [key for key, said in ((DRIVE, way), (STEER, pointed)) if said != UNSURE]
    settle_sign(progress, DRIVE, turn=ahead < 0, why="you saw the wheels turn forward")
    settle_sign(progress, STEER, turn=pointed == RIGHT, why="you saw the wheels point left")
    if back and not wheels.are_seen:
        doubt = "Nobody saw the wheels reverse. This way works with every ESC that has a reverse."
        progress.add(f"{PROFILE}reverse", "second_pulse", "most ESCs first brake", doubt)
    elif back:
        why = "the wheels reversed at once" if at_once else "the ESC first brakes"
        progress.add(f"{PROFILE}reverse", "at_once" if at_once else "second_pulse", why)
    else:
        progress.add("reset.backup_s", 0, "the car did not reverse", NO_REVERSE)


class _Wheels:
    def __init__(self, mover: Mover, owner: Owner) -> None:
        self._mover, self._owner = mover, owner
        gate = mover.config.gate
        top = gate.max_motor if mover.takes_motor else gate.max_speed_mps
        usual = MOTORS if mover.takes_motor else SPEEDS_MPS
        self.levels = [level for level in usual if level <= top] or [top]
        self.has_sensor = bool(mover.config.car.profile.sensors.speed)
        self._turned_at, self.are_seen = 0.0, True

    def seek(
        self, sign: int, levels: Sequence[float], words: str, after: float = 0, pulses: bool = True
    ) -> tuple[float, str]:
        """Return the first of the levels that turns the wheels, or 0, and the way that they went.

        A speed sensor finds it in one move. Without one, the owner is asked after each level.
        """
        for tried in [levels] if self.has_sensor else [[level] for level in levels]:
            self._mover.move(words, partial(self._climb, sign, tried, after, pulses))
            if self.has_sensor and (after or not self._turned_at):
                return self._turned_at, UNSURE
            question = f"Which way did they turn{' at the end' if after else ''}?"
            choices = FORWARD, BACKWARD, STILL, UNSURE
            if (way := self._owner.ask("turned", question, choices)) != STILL:
                self.are_seen &= self.has_sensor or way != UNSURE
                return self._turned_at or tried[-1], way
        return 0.0, STILL

    def least(self, sign: int, near: float) -> float:
        """Return the lowest level that turns the wheels that way, or 0.

        On the floor the car starts from the level below it, so that one must leave them still.
        """
        words = "Now they will turn the other way, or try to. Go?"
        if self.has_sensor:
            self._mover.move(words, partial(self._climb, sign, self.levels, 0, True))
            return self._turned_at
        lower = [level for level in self.levels if level < near]
        found = 0.0
        while lower and self.seek(sign, lower[-1:], words)[0]:
            found = lower.pop()
        return found or self.seek(sign, [level for level in self.levels if level >= near], words)[0]

    def point(self, level: float) -> str:
        """Return where the wheels point for a turn to the left. A Twist steers only at a speed."""
        words = "The wheels will turn, and steer to one side. Stand behind the car. Go?"
        self._mover.move(words, lambda: self._mover.hold(level, _SEEN_S, lock=0.8))
        question = "Seen from behind the car, where did the front wheels point?"
        return self._owner.ask("pointed", question, (LEFT, RIGHT, UNSURE))

    def _climb(
        self, sign: int, levels: Sequence[float], after: float, pulses: bool
    ) -> Iterator[Command]:
        mover, self._turned_at = self._mover, 0.0
        if after:
            yield from mover.hold(after, _RUNG_S)
            yield from mover.hold(0, _SEEN_S)
            for request in mover.hold(0, 4):  # Wheels in the air coast for long.
                if self.has_sensor and mover.speed_mps > MOVING_MPS / 2:
                    yield request
        for level in levels:
            if pulses:  # Which way is the ESC's reverse is not known yet.
                yield from mover.pulses(-level) if sign < 0 else _mirrored(mover.pulses(-level))
            yield from mover.hold(sign * level, _RUNG_S)
            if not self.has_sensor or mover.speed_mps > MOVING_MPS:
                self._turned_at = level if self.has_sensor else 0.0
                yield from mover.hold(sign * level, _SEEN_S - _RUNG_S)
                return


def _mirrored(requests: Iterator[Command]) -> Iterator[Command]:
    for steer_rad, speed_mps, motor in requests:
        yield Command(steer_rad, speed_mps and -speed_mps, -motor)

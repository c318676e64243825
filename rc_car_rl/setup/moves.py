"""One short move through the gate, on the owner's word."""

from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import islice, repeat

from rc_car_rl.car import reasons, topics
from rc_car_rl.car.gate import PERIOD_S
from rc_car_rl.car.messages import unpack
from rc_car_rl.car.second_pulse import SecondPulse
from rc_car_rl.core.car import STOP, Command, Message
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.setup.bench import IN_PERSON, NO, YES, Bench, Owner
from rc_car_rl.setup.recording import Recording
from rc_car_rl.setup.speedometer import Speedometer

# A plan yields each period's request, or None for silence.
Plan = Iterable[Command | None]

MOVING_MPS = 0.06
_TRIES = 3
_LONGEST_S, _PATIENCE_S, _BEFORE_S, _AFTER_S = 60.0, 30.0, 0.4, 1.0


class Stopped(RcCarError):
    """The owner has said not to go on."""

    def __init__(self) -> None:
        super().__init__("Stopped. The same command carries on from this stage.")


def ticks(seconds: float) -> int:
    return round(seconds / PERIOD_S)


class Mover:
    """It starts a gate with the config. That is armed for each move, and for nothing else."""

    def __init__(self, bench: Bench, owner: Owner, config: Config) -> None:
        self._bench, self._owner, self.config = bench, owner, config
        self.speedometer = Speedometer(config)
        self.takes_motor = config.car.profile.commands.drive.unit == "share"
        self._answers = topics.full_name(config.car.namespace, topics.GATE_APPLIED)
        self.metres = 0.0  # of this move, whichever way
        self.reasons: list[str] = []
        self._heard: list[Message] = []
        self._is_stopped_by_hand = False
        bench.start_gate(config)

    @property
    def speed_mps(self) -> float:
        return self.speedometer.speed_mps

    def command(self, level: float, lock: float = 0.0) -> Command:
        """``level`` is a motor value, or m/s if the car takes that. ``lock`` is a share."""
        steer_rad = lock * self.config.car.max_steer_rad
        return Command(steer_rad, None, level) if self.takes_motor else Command(steer_rad, level)

    def hold(self, level: float, seconds: float, lock: float = 0.0) -> Iterator[Command]:
        return repeat(self.command(level, lock), ticks(seconds))

    def pulses(self, level: float, lock: float = 0.0) -> Iterator[Command]:
        """Yield what gets an ESC that first brakes into reverse."""
        pulse = SecondPulse()
        while not pulse.is_in_reverse:
            yield self.command(pulse.output(level, PERIOD_S), lock)

    def move(
        self,
        words: str,
        plan: Callable[[], Plan],
        *,
        expected: Collection[str] = (),
        recording: Recording | None = None,
    ) -> None:
        """Drive the plan, and again on the owner's word if it is cut short."""
        for _ in range(_TRIES):
            if self._owner.ask("go", words, (YES, NO)) == NO:
                raise Stopped
            self._is_stopped_by_hand = False
            self._heard = []
            try:
                trouble = self._get_ready() or self._drive(plan(), expected, recording)
            finally:
                self._bench.tick(STOP)
                self._bench.switch("disarm")
            if not trouble:
                if recording:
                    recording.add(self._heard)
                return
            again = " Stand the car where it started." if recording else ""
            self._owner.tell(f"The move was cut short: {trouble}.{again}")
            if self._is_stopped_by_hand:
                self._ask_in_person("Go on with setup?")
        raise RcCarError(f"{_TRIES} moves in a row were cut short: {trouble}")

    def _ask_in_person(self, question: str) -> None:
        if self._owner.ask(IN_PERSON, question, (YES, NO)) == NO:
            raise Stopped

    def _trouble(self, expected: Collection[str]) -> str:
        """Return why the move must end, if it must."""
        found = [reason for reason in self.reasons if reason not in expected]
        by_key = self._owner.says_stop()
        by_pad = {reasons.ESTOP, reasons.DISARMED} & set(found) or reasons.is_takeover(found)
        self._is_stopped_by_hand = bool(by_key or by_pad)
        return "you stopped it" if by_key else reasons.joined(map(reasons.in_words, found))

    def _get_ready(self) -> str:
        """Arm the gate, and wait until it would pass a request. Return why it never would."""
        self._bench.forget()
        self.reasons, told = [reasons.DISARMED], {reasons.DISARMED, reasons.STALE_COMMAND}
        self._tick(STOP)
        if reasons.ESTOP in self.reasons:
            self._ask_in_person("The e-stop is latched. Release it, and go on?")
            self._bench.forget()
            if refusal := self._bench.switch("release"):
                return refusal
        if refusal := self._bench.switch("arm"):
            return refusal
        for tick in range(ticks(_PATIENCE_S)):
            self._tick(STOP, freed=True)
            is_off = tick >= ticks(1) and {reasons.DISARMED, reasons.ESTOP} & set(self.reasons)
            if not self.reasons or is_off:
                break
            if trouble := self._trouble(self.reasons):
                return trouble
            for reason in set(self.reasons) - told if tick >= ticks(1) else ():
                self._owner.tell(f"Waiting, since {reasons.in_words(reason)}.")
                told.add(reason)
        return self._trouble(())

    def _drive(self, plan: Plan, expected: Collection[str], recording: Recording | None) -> str:
        self.metres = 0.0
        for part in (self.hold(0, _BEFORE_S if recording else 0), islice(plan, ticks(_LONGEST_S))):
            for request in part:
                self._tick(request, recording)
                if trouble := self._trouble(expected):
                    return trouble
                # A move must not last longer on a slow computer.
                for _ in islice(part, self._bench.missed_periods()):
                    self.metres += self.speed_mps * PERIOD_S
        for tick, request in enumerate(self.hold(0, _AFTER_S)):
            if tick >= ticks(_BEFORE_S) and not recording and self.speed_mps < MOVING_MPS / 2:
                break
            self._tick(request, recording)
            if trouble := self._trouble([*expected, *self.reasons]):
                return trouble
        return ""

    def _tick(
        self, request: Command | None, recording: Recording | None = None, *, freed: bool = False
    ) -> None:
        messages = self._bench.tick(request, freed=freed)
        answers = [
            unpack(topics.GATE_APPLIED, m.body) for m in messages if m.topic == self._answers
        ]
        if answers:
            self.reasons = sorted({r for answer in answers for r in reasons.reasons_in(answer)})
        if recording or self.config.car.profile.sensors.speed:  # On blocks a picture says nothing.
            self.speedometer.hear(messages)
        self.metres += self.speed_mps * PERIOD_S
        if recording:
            self._heard += recording.shrunk(messages)

"""A car on ROS 2 topics, driven through the gate."""

import logging
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress

import numpy as np
from numpy.typing import ArrayLike

from rc_car_rl.car import reasons, topics
from rc_car_rl.car.decode import decode_step, scan_age_message
from rc_car_rl.car.detect import DRIVING_MPS
from rc_car_rl.car.messages import SEEN_SPEED, numbers_in, request_message, stamp_ns
from rc_car_rl.car.watch import Watch
from rc_car_rl.core.car import (
    SECOND_NS,
    STOP,
    Command,
    Message,
    Request,
    Status,
    StepReading,
    to_ns,
)
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import Interruption, PersonIsDriving, RcCarError
from rc_car_rl.core.observation import SPEED
from rc_car_rl.core.view import Lens
from rc_car_rl.ros.camera_lens import CameraLens
from rc_car_rl.ros.claim import claim
from rc_car_rl.ros.clocks import MockClock, clock_for
from rc_car_rl.ros.feed import Feed
from rc_car_rl.ros.health import Health
from rc_car_rl.ros.link import DISCOVERY_S, Link
from rc_car_rl.ros.questions import Questions
from rc_car_rl.ros.requester import Requester

log = logging.getLogger(__name__)

_DRAIN_EVERY_NS = to_ns(0.05)
# Drains are closer while a frame is awaited, so that little is left when it comes.
_DRAIN_BEFORE_FRAME_NS = to_ns(0.008)
# A driver that has just died may have a request on its way.
_LAST_REQUEST_S = 1.0
_CALLS = {"wedged": "the car is wedged and needs help; free it", "ready": "the car is ready"}


class RosCar:
    """A car behind a running ``safety_gate``. ``use_sim_time`` follows a mock that runs faster."""

    def __init__(
        self, config: Config, *, use_sim_time: bool = False, _link: Link | None = None
    ) -> None:
        self.config, self.profile = config, config.car.profile
        config.observation.require_sensors(self.profile)
        self._opened = ExitStack()
        try:
            self._open(_link or self._opened.enter_context(closing(Link("sampler"))), use_sim_time)
        except BaseException:
            self._opened.close()
            raise

    def _open(self, link: Link, use_sim_time: bool) -> None:
        self._link, config = link, self.config
        link.use_car(config.car)
        self._lens = CameraLens(link, config)
        self._opened.enter_context(claim(link, "driver", self._another_driver()))
        self._codec = link.codec
        # Steps wait for this topic: the camera's if that is an input, and else the lidar's.
        self._leading: str = getattr(self.profile.sensors, config.observation.inputs[0]).topic
        # The clock is first, since a starting mock refuses to arm beside anyone's requests.
        self._clock = self._opened.enter_context(closing(clock_for(link, use_sim_time)))
        self._stale_ns, self._step_ns = to_ns(config.car.stale_s), to_ns(config.step_s)
        self._feed = Feed(link, self._clock)
        self._health = Health(link, self._feed, config)
        self._gate_finds_crashes = Watch(link.codec, config).derives
        self._requests = Requester(link, config, lockstep=use_sim_time)
        self._opened.callback(self._requests.close)
        self.questions = Questions(link, self._gate_reasons)
        self._command, self._commanded_ns = STOP, self.now_ns()
        self.note = ""  # the fault for which the car is being held, which the gate counts
        self._waiting_for = ""
        self._is_unreadable = self._is_closed = False
        self.hands_over = False  # whether a reset raises PersonIsDriving, or waits for them
        self.operator_says_go: Callable[[], bool] = lambda: False  # besides the service
        # Discovery takes a moment, which is no news to the operator.
        give_up_s = time.monotonic() + DISCOVERY_S
        with suppress(Interruption):
            while not self._hears_all() and time.monotonic() < give_up_s:
                self._pass(self._step_ns // (1 if use_sim_time else 10))
            self._refuse_another_driver()
        self._lens.poll()  # The fit takes milliseconds, which are best spent before the car moves.

    @property
    def lens(self) -> Lens | None:
        return self._lens.poll()

    @property
    def is_simulated(self) -> bool:
        return bool(self._link.node.count_publishers(self._link.name_of(topics.MOCK_POSE)))

    @property
    def state(self) -> None:
        return None

    def put(self, state: ArrayLike) -> None:
        raise RcCarError("only the simulator's car can be put in a state")

    def now_ns(self) -> int:
        return self._clock.now_ns()

    def sleep_until(self, time_ns: int) -> None:
        self._await_gate()
        while (now_ns := self.now_ns()) < time_ns:
            lockstep = self._clock.lockstep
            self._clock.pause(time_ns if lockstep else min(time_ns, now_ns + _DRAIN_EVERY_NS))
            self._raise_if_over()
            # Before its time is up, a fast mock may be halfway through sending a later tick.
            if not lockstep or self.now_ns() >= time_ns:
                self._feed.drain()

    def drive(self, command: Command) -> None:
        if command.speed_mps or command.motor:
            self.note = ""
        self._request(command)

    def stand(self, why: str = "") -> None:
        """Hold the car still for a step. ``why`` is a fault, which the gate shows and counts."""
        self.note = why or self.note
        self._request(STOP)
        self._pass(self._step_ns)

    def sense(self, at_ns: int) -> StepReading:
        """Return a step, at the first frame after ``at_ns`` if it can, which keeps delay low."""
        return self._read(at_ns, self._refuse_unless_ours)

    def sense_person(self, at_ns: int) -> StepReading:
        return self._read(at_ns, self._refuse_unless_a_persons)

    def status(self) -> Status:
        self._await_gate()
        self._drain()
        now_ns, sensors, newest = self.now_ns(), self.profile.sensors, self._feed.newest
        gate_reasons = self._health.gate_reasons(now_ns)
        by_hand = self.hands_over and reasons.is_takeover(gate_reasons)
        if by_hand and abs(numbers_in(self._feed.answer())["speed_mps"]) >= DRIVING_MPS:
            raise PersonIsDriving
        flipped = reasons.FLIP in gate_reasons
        speed_mps = 0.0
        with suppress(KeyError, ValueError):
            if sensors.speed:
                speed_mps = self._codec.value(sensors.speed, newest[sensors.speed.topic].body)
            elif answer := self._feed.answer():
                speed_mps = numbers_in(answer)[SEEN_SPEED]
            if sensors.flip:
                flipped |= self._codec.is_raised(sensors.flip, newest[sensors.flip.topic].body)
        self.note = self._own_fault()
        return Status(self._health.problems(gate_reasons, now_ns), flipped, speed_mps)

    def call_operator(self, request: Request) -> None:
        log.warning(
            "%s. To go on: rc-car-rl car continue, or ros2 service call %s std_srvs/srv/Trigger",
            _CALLS[request],
            self._link.name_of(topics.OPERATOR_CONTINUE),
        )
        self._waiting_for = f"{reasons.ReasonKind.AWAITS_OPERATOR.value}: {request}"
        try:
            with self.questions.asking(request):
                while not (self.questions.answer or self._is_told_to_go()):
                    self.stand()
                    self.status()
        finally:
            self._waiting_for = ""
        self._request(STOP, freed=True)  # putting a car down can be a jolt
        self._pass(self._step_ns)

    def restart(self, rng: np.random.Generator) -> None:
        pass

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            with self._opened:
                self.drive(STOP)

    def _pass(self, duration_ns: int) -> None:
        self.sleep_until(self.now_ns() + duration_ns)

    def _is_told_to_go(self) -> bool:
        if not self.operator_says_go():
            return False
        if refusal := self.questions.refusal():
            log.warning("%s", refusal)
        return not refusal

    def _another_driver(self) -> str:
        return (
            f"another node drives this car, on {self._link.name_of(topics.GATE_REQUEST)}. Stop "
            "that sampler, or close that RosCar. To start the gate alone: car.launch.xml "
            "sampler:=false"
        )

    def _refuse_another_driver(self) -> None:
        """Raise RcCarError if the gate keeps getting requests, though this car has sent none."""
        give_up_ns = self.now_ns() + to_ns(self.config.gate.timeout_s + _LAST_REQUEST_S)
        while self._health.is_fresh(topics.GATE_APPLIED, self.now_ns()):
            gate_reasons = self._gate_reasons()
            if reasons.STALE_COMMAND in gate_reasons or reasons.is_takeover(gate_reasons):
                return
            if self._feed.time_of(topics.GATE_APPLIED) > give_up_ns:
                raise RcCarError(self._another_driver())
            self._pass(self._step_ns)

    def _own_fault(self) -> str:
        """Return what keeps the car from driving, besides the gate's own reasons."""
        problems = self._health.problems([], self.now_ns())
        if self._is_unreadable and not problems:
            try:
                self._decode()
            except Interruption as interruption:
                problems = [str(interruption)]
        return "; ".join(problems)

    def _gate_reasons(self) -> list[str]:
        self._feed.take([topics.GATE_APPLIED])
        return self._health.gate_reasons(self.now_ns())

    def _hears_all(self) -> bool:
        self._drain()
        gate_reasons = self._health.gate_reasons(self.now_ns())
        stale = filter(reasons.is_stale, gate_reasons)
        return not self._health.problems(stale, self.now_ns())

    def _request(self, command: Command, *, freed: bool = False) -> None:
        # Stamps never repeat, so that the gate's answer names one request.
        self._commanded_ns = max(self.now_ns(), self._commanded_ns + 1)
        self._command = command
        note, is_fault = self.note or self._waiting_for, bool(self.note)
        body = request_message(self._commanded_ns, command, note, freed=freed, fault=is_fault)
        self._requests.send(body, is_repeated=not (command.speed_mps or command.motor))
        self._feed.add(Message(topics.GATE_REQUEST, self._commanded_ns, body))

    def _read(self, at_ns: int, check: Callable[[int], None]) -> StepReading:
        feed, asked_ns = self._feed, self._commanded_ns
        try:
            self.sleep_until(at_ns)
            self._await_observation(at_ns)
            if self._clock.lockstep and self._gate_finds_crashes:
                self._request(self._command)  # or the gate would judge this step in the next
                self._await_gate()
                self._drain()
            reading = self._decode()
            if frame := feed.frame():
                self._health.camera.see(frame.body, float(reading.state[SPEED]))
            # A crash comes first: it may be what made the battery sag or the operator step in.
            if not reading.collision:
                check(asked_ns)
        except Interruption as interruption:
            feed.keep_only_collision()
            interruption.collision = bool(feed.unread)
            self.note = self._own_fault()
            raise
        feed.unread = []
        return reading

    def _refuse_unless_ours(self, asked_ns: int) -> None:
        gate_reasons = self._health.gate_reasons_since(asked_ns)
        if problems := self._health.problems(gate_reasons, self.now_ns()):
            by_hand = reasons.is_takeover(gate_reasons)
            raise Interruption("takeover" if by_hand else "fault", "; ".join(problems))

    def _refuse_unless_a_persons(self, asked_ns: int) -> None:
        if not reasons.is_takeover(self._health.gate_reasons(self.now_ns())):
            raise Interruption("takeover", "handed back")
        if problems := self._health.problems([], self.now_ns()):
            raise Interruption("fault", "; ".join(problems))

    def _await_gate(self) -> None:
        """Keep a fast mock's time still until the gate has passed the last command on."""
        clock, answers = self._clock, topics.GATE_APPLIED
        while (
            isinstance(clock, MockClock)
            and clock.now_ns() <= self._commanded_ns
            and self._health.is_fresh(answers, clock.now_ns())
            and not self._follows_command(answers)
        ):
            self._raise_if_over()
            clock.hold([self._feed.inboxes[answers]])
            self._feed.take([answers])

    def _await_observation(self, at_ns: int) -> None:
        give_up_ns = max(at_ns, self._commanded_ns + self._stale_ns)
        while True:
            now_ns = self.now_ns()
            behind = [t for t in self._health.awaited if not self._follows_command(t)]
            frame_is_new = self._feed.time_of(self._leading) >= at_ns
            if not behind and (frame_is_new or now_ns >= at_ns + self._step_ns // 5):
                return
            if behind and now_ns > give_up_ns:
                raise Interruption("fault", self._health.nothing_new_on(behind))
            if self._clock.lockstep:
                self.sleep_until(now_ns + 1)
            else:
                frames = self._feed.inboxes[self._leading]
                self._clock.pause(now_ns + _DRAIN_BEFORE_FRAME_NS, [frames])
                self._drain()

    def _follows_command(self, topic: str) -> bool:
        if topic == topics.GATE_APPLIED and (answer := self._feed.answer()):
            return stamp_ns(answer.header.stamp) == self._commanded_ns
        return self._feed.time_of(topic) > self._commanded_ns

    def _decode(self) -> StepReading:
        config = self.config
        messages = self._feed.step_messages([*self._health.decoded, topics.GATE_APPLIED])
        if config.observation.has_scan and (lidar := self.profile.sensors.scan) and messages:
            age_s = (self.now_ns() - self._feed.time_of(lidar.topic)) / SECOND_NS
            messages.append(scan_age_message(messages[-1].time_ns, age_s))
        self._is_unreadable = False
        try:
            return decode_step(messages, self._codec, config.observation, config.car.max_steer_rad)
        except ValueError as error:
            self._is_unreadable = True
            raise Interruption("fault", str(error)) from None

    def _raise_if_over(self) -> None:
        if self._link.stop.is_set():
            raise Interruption("shutdown", "asked to stop")
        if self._link.is_deaf:
            raise Interruption("fault", "no message is arriving on any topic")

    def _drain(self) -> None:
        self._raise_if_over()
        self._feed.drain()

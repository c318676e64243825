"""A car on ROS 2 topics, driven through the gate."""

import bisect
import logging
import time
from contextlib import suppress
from operator import attrgetter
from typing import Any

import numpy as np
from std_srvs.srv import Trigger

from rc_car_rl.car import topics
from rc_car_rl.car.decode import decode_step, is_collision
from rc_car_rl.car.messages import String, request_message, stamp_ns, unpack
from rc_car_rl.core.car import STOP, Command, Message, Reading, Request, Status, to_ns
from rc_car_rl.core.config import Config
from rc_car_rl.core.errors import Interruption
from rc_car_rl.ros.clocks import MockClock, clock_for
from rc_car_rl.ros.link import DISCOVERY_S, EVERY, LATCHED, NEWEST, NEWEST_SENSOR, SENSOR, Link

log = logging.getLogger(__name__)

_DRAIN_EVERY_NS = to_ns(0.05)
# Shorter while a frame is awaited, so that little is left to drain when it comes.
_DRAIN_BEFORE_FRAME_NS = to_ns(0.008)
_BY_TIME = attrgetter("time_ns")
_MAX_UNREAD = 50_000
_NAMES_SHOWN = 5
_CALLS = {"wedged": "the car is wedged and needs help; free it", "ready": "the car is ready"}


class RosCar:
    """Needs a running ``safety_gate``. ``use_sim_time`` follows a mock that runs faster."""

    def __init__(
        self, config: Config, *, use_sim_time: bool = False, _link: Link | None = None
    ) -> None:
        self._config = config
        self._owns_link = _link is None
        self._link = link = _link or Link("sampler")
        link.namespace = config.car.namespace
        # First, since a mock that is still starting refuses to arm beside anyone's requests.
        self._clock = clock_for(link, use_sim_time)
        self._stale_ns, self._step_ns = to_ns(config.car.stale_s), to_ns(config.step_s)
        qos = {topics.CAMERA: NEWEST_SENSOR, **dict.fromkeys(topics.COLLISIONS, EVERY)}
        recorded = (*topics.SENSORS, topics.GATE_APPLIED)
        self._inboxes = {topic: link.inbox(topic, qos.get(topic, SENSOR)) for topic in recorded}
        self._requests = link.outbox(topics.GATE_REQUEST, NEWEST)
        self._operator = link.outbox(topics.OPERATOR_REQUEST, LATCHED)
        self._awaiting_operator = False
        self._continue_name = link.name_of(topics.OPERATOR_CONTINUE)
        link.node.create_service(Trigger, self._continue_name, self._on_continue)
        self._newest: dict[str, Message] = {}
        # Messages since the last reading, oldest first; and those since the last drain.
        self._unread: list[Message] = []
        self._unsorted: list[Message] = []
        self._drained_ns = self._commanded_ns = self.now_ns()
        # Discovery takes a moment, which is no news to the operator.
        give_up_s = time.monotonic() + DISCOVERY_S
        with suppress(Interruption):
            while self.status().problems and time.monotonic() < give_up_s:
                self.sleep_until(self.now_ns() + self._step_ns)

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
                self._drain()

    def drive(self, command: Command) -> None:
        # Stamps never repeat, so that the gate's answer names one request.
        self._commanded_ns = max(self.now_ns(), self._commanded_ns + 1)
        request = Message(
            topics.GATE_REQUEST, self._commanded_ns, request_message(self._commanded_ns, command)
        )
        self._requests.send(request.body)
        self._unsorted.append(request)

    def sense(self, at_ns: int) -> Reading:
        """Prefers the first frame after ``at_ns``: acting on one as it arrives keeps delay low."""
        try:
            self.sleep_until(at_ns)
            self._await_observation(at_ns)
            # A crash comes first: it may be what made the battery sag or the operator step in.
            if (problems := self._problems()) and not any(map(is_collision, self._unread)):
                takeover = self._value(topics.MODE) == topics.RADIO_MODE
                raise Interruption("takeover" if takeover else "fault", "; ".join(problems))
            return self._decode()
        except Interruption as interruption:
            self._keep_only_collision()
            interruption.collision = bool(self._unread)
            raise

    def status(self) -> Status:
        self._drain()
        flipped, speed_mps = self._value(topics.FLIP), self._value(topics.SPEED)
        return Status(self._problems(), bool(flipped), float(speed_mps or 0))

    def call_operator(self, request: Request) -> None:
        log.warning(
            "%s. To go on: ros2 service call %s std_srvs/srv/Trigger",
            _CALLS[request],
            self._continue_name,
        )
        self._awaiting_operator = True
        self._operator.send(String(request))
        try:
            while self._awaiting_operator:
                self.drive(STOP)
                self.sleep_until(self.now_ns() + self._step_ns)
        finally:
            self._awaiting_operator = False
            self._operator.send(String(""))

    def restart(self, rng: np.random.Generator) -> None:
        pass

    def close(self) -> None:
        self.drive(STOP)
        self._requests.flush()
        self._clock.close()
        if self._owns_link:
            self._link.close()

    def _on_continue(self, request: Any, response: Any) -> Any:
        response.success, self._awaiting_operator = self._awaiting_operator, False
        response.message = "going on" if response.success else "the car was not waiting"
        return response

    def _await_gate(self) -> None:
        """Keep a fast mock's time still until the gate has passed the last command on."""
        clock = self._clock
        while (
            isinstance(clock, MockClock)
            and clock.now_ns() <= self._commanded_ns
            and self._is_fresh(topics.GATE_APPLIED)
            and not self._follows_command(topics.GATE_APPLIED)
        ):
            self._raise_if_over()
            clock.hold([self._inboxes[topics.GATE_APPLIED]])
            self._unsorted += self._take(
                topics.GATE_APPLIED, clock.now_ns(), clock.arrival_shift_ns()
            )

    def _await_observation(self, at_ns: int) -> None:
        give_up_ns = max(at_ns, self._commanded_ns + self._stale_ns)
        while True:
            now_ns = self.now_ns()
            behind = [t for t in topics.OBSERVED if not self._follows_command(t)]
            frame_is_new = self._time_of(topics.CAMERA) >= at_ns
            if not behind and (frame_is_new or now_ns >= at_ns + self._step_ns // 5):
                return
            if behind and now_ns > give_up_ns:
                raise Interruption("fault", f"nothing new on {self._names(behind)}")
            if self._clock.lockstep:
                self.sleep_until(now_ns + 1)
            else:
                self._clock.pause(now_ns + _DRAIN_BEFORE_FRAME_NS, [self._inboxes[topics.CAMERA]])
                self._drain()

    def _follows_command(self, topic: str) -> bool:
        if topic == topics.GATE_APPLIED and topic in self._newest:
            answer = unpack(topic, self._newest[topic].body)
            return stamp_ns(answer.header.stamp) == self._commanded_ns
        return self._time_of(topic) > self._commanded_ns

    def _decode(self) -> Reading:
        messages = self._unread.copy()
        bisect.insort(messages, self._newest[topics.CAMERA], key=_BY_TIME)
        try:
            reading = decode_step(
                messages, self._config.observation, self._config.car.max_steer_rad
            )
        except ValueError as error:
            raise Interruption("fault", str(error)) from None
        self._unread = []
        return reading

    def _raise_if_over(self) -> None:
        if self._link.stop.is_set():
            raise Interruption("shutdown", "asked to stop")
        if self._link.is_deaf:
            raise Interruption("fault", "no message is arriving on any topic")

    def _drain(self) -> None:
        self._raise_if_over()
        now_ns, shift_ns = self.now_ns(), self._clock.arrival_shift_ns()
        if len(self._unread) > _MAX_UNREAD:  # nobody is sensing: a long wait for a person
            self._keep_only_collision()
        for topic in self._inboxes:
            self._unsorted += self._take(topic, now_ns, shift_ns)
        self._unread += sorted(self._unsorted, key=_BY_TIME)
        self._unsorted = []
        self._drained_ns = now_ns

    def _take(self, topic: str, now_ns: int, shift_ns: int) -> list[Message]:
        """Returns what is to be recorded, which of frames is only the one that a step uses."""
        # Kept between two drains, in case the system's time of day has been set meanwhile.
        earliest_ns = self._drained_ns
        messages = [
            Message(topic, min(max(arrival_ns + shift_ns, earliest_ns), now_ns), data)
            for data, arrival_ns in self._inboxes[topic].take()
        ]
        if messages:
            self._newest[topic] = messages[-1]
        return [] if topic == topics.CAMERA else messages

    def _keep_only_collision(self) -> None:
        self._unread = list(filter(is_collision, self._unread))[-1:]

    def _problems(self) -> list[str]:
        problems = []
        if stale := [topic for topic in topics.REQUIRED if not self._is_fresh(topic)]:
            if len(stale) == len(topics.REQUIRED):
                problems.append(f"no car and no gate in {self._link.namespace}")
            elif stale == [topics.GATE_APPLIED]:
                problems.append("the safety_gate is silent")
            else:
                problems.append(f"nothing new on {self._names(stale)}")
        if self._value(topics.MODE) not in (None, topics.AUTONOMOUS_MODE):
            problems.append("the car is not in autonomous mode")
        if self._value(topics.BATTERY_LOW):
            problems.append("the battery is low")
        return problems

    def _is_fresh(self, topic: str) -> bool:
        return topic in self._newest and self.now_ns() - self._time_of(topic) <= self._stale_ns

    def _time_of(self, topic: str) -> int:
        return self._newest[topic].time_ns if topic in self._newest else 0

    def _value(self, topic: str) -> Any:
        return unpack(topic, self._newest[topic].body).data if topic in self._newest else None

    def _names(self, names: list[str]) -> str:
        more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
        return ", ".join(map(self._link.name_of, names[:_NAMES_SHOWN])) + more

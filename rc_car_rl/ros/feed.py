"""The car's messages as the sampler receives them: the newest of each, and all since a step."""

import bisect
from collections.abc import Iterable
from operator import attrgetter
from typing import Any

from rc_car_rl.car import topics
from rc_car_rl.car.decode import is_collision
from rc_car_rl.car.messages import unpack
from rc_car_rl.core.car import Message
from rc_car_rl.ros.clocks import MockClock, SteadyClock
from rc_car_rl.ros.link import EVERY, NEWEST_SENSOR, Link, listening_qos

_BY_TIME = attrgetter("time_ns")
_MAX_UNREAD = 20_000


class Feed:
    def __init__(self, link: Link, clock: SteadyClock | MockClock) -> None:
        self._clock, self._codec = clock, link.codec
        camera = link.codec.sensors.camera
        self._camera = camera.topic if camera else None
        teleop = link.codec.profile.teleop
        streams = {s.topic: s for s in (teleop.steer, teleop.drive)} if teleop else {}
        self.inboxes = {
            topic: link.inbox(topic, listening_qos(stream, every=topic != self._camera))
            for topic, stream in (streams | link.codec.heard).items()
        }
        # This one is reliable, since a crash that the gate derives may be in one answer.
        self.inboxes[topics.GATE_APPLIED] = link.inbox(topics.GATE_APPLIED, EVERY)
        # The pose is only recorded, for the report's map.
        self.inboxes[topics.MOCK_POSE] = link.inbox(topics.MOCK_POSE, NEWEST_SENSOR)
        self.newest: dict[str, Message] = {}
        # These hold the messages since the last step, oldest first, and since the last drain.
        self.unread: list[Message] = []
        self._unsorted: list[Message] = []
        self._drained_ns = clock.now_ns()

    def time_of(self, topic: str) -> int:
        return self.newest[topic].time_ns if topic in self.newest else 0

    def frame(self) -> Message | None:
        """Return the newest frame, if the car has a camera and that has sent one."""
        return self.newest.get(self._camera or "")

    def answer(self) -> Any:
        """Return the gate's newest answer, or None."""
        newest = self.newest.get(topics.GATE_APPLIED)
        return newest and unpack(newest.topic, newest.body)

    def add(self, message: Message) -> None:
        self._unsorted.append(message)

    def take(self, names: Iterable[str]) -> None:
        """Take what waits on these topics. Of the frames, only the newest is kept."""
        now_ns, shift_ns = self._clock.now_ns(), self._clock.arrival_shift_ns()
        # Arrivals are kept between two drains, in case the system's clock was set meanwhile.
        earliest_ns = self._drained_ns
        for topic in names:
            messages = [
                Message(topic, min(max(arrival_ns + shift_ns, earliest_ns), now_ns), data)
                for data, arrival_ns in self.inboxes[topic].take()
            ]
            if messages:
                self.newest[topic] = messages[-1]
                if topic != self._camera:
                    self._unsorted += messages

    def drain(self) -> None:
        if len(self.unread) > _MAX_UNREAD:  # nobody is sensing: a long wait for a person
            self.keep_only_collision()
        now_ns = self._clock.now_ns()
        self.take(self.inboxes)
        self.unread += sorted(self._unsorted, key=_BY_TIME)
        self._unsorted, self._drained_ns = [], now_ns

    def step_messages(self, needed: Iterable[str]) -> list[Message]:
        """Return all that is unread, with the newest of each ``needed`` topic that it lacks."""
        messages = self.unread.copy()
        present = {message.topic for message in messages}
        for topic in needed:
            if topic not in present and topic in self.newest:
                bisect.insort(messages, self.newest[topic], key=_BY_TIME)
        return messages

    def keep_only_collision(self) -> None:
        self.unread = [m for m in self.unread if is_collision(m, self._codec)][-1:]

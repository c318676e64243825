"""Keeps the mock and its nodes from ever moving a real car."""

import time
from collections.abc import Collection

from rc_car_rl.car import topics
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.ros.link import CHORES_EVERY_S, Link

DISCOVERY_S = 2.0

# The one node that may publish each topic while the mock runs.
PUBLISHERS = {
    **dict.fromkeys(topics.SENSORS, "mock_car"),
    **dict.fromkeys(topics.COMMANDS, "safety_gate"),
    topics.GATE_REQUEST: "sampler",
    topics.POLICY: "trainer",
}
_NOT_YET_NAMED = "_NODE_NAME_UNKNOWN_"


class MockGuard:
    """Watches who publishes ``watched``. On seeing a stranger it stops the node, and says why."""

    def __init__(self, link: Link, watched: Collection[str]) -> None:
        self._link, self._watched = link, watched
        self._cleared_counts: list[int] = []
        self.refusal: RcCarError | None = None

    def admit(self, *, is_mock: bool) -> None:
        """Return once the node may create its publishers, or has been told to stop.

        The mock needs the car's topics to itself. The others wait for it, which is their proof
        that the gate and the sensors on those topics are not a real car's.
        """
        link, own = self._link, self._link.node.get_name()
        unused = [
            topic
            for topic in self._watched
            if PUBLISHERS[topic] == own or (is_mock and PUBLISHERS[topic] != "trainer")
        ]
        ready_s = time.monotonic() + DISCOVERY_S
        while not link.stop.is_set():
            for topic in unused:
                if (names := self._publishers(topic)) and _NOT_YET_NAMED not in names:
                    self._refuse(topic, names[0])
            self._check()
            has_mock = is_mock or self._publishers(topics.MOCK_POSE)
            is_clear = self._cleared_counts and not any(map(self._publishers, unused))
            if has_mock and is_clear and time.monotonic() > ready_s:
                break
            link.wait([], CHORES_EVERY_S)
        if self.refusal:
            raise self.refusal
        link.chores.append(self._check)

    def _check(self) -> None:
        count = self._link.node.count_publishers
        counts = [count(self._link.name_of(topic)) for topic in self._watched]
        if counts == self._cleared_counts:
            return
        self._cleared_counts = counts
        for topic in self._watched:
            names = self._publishers(topic)
            if names == [_NOT_YET_NAMED]:
                self._cleared_counts = []
            elif names not in ([], [PUBLISHERS[topic]]):
                self._refuse(topic, next((n for n in names if n != PUBLISHERS[topic]), names[0]))

    def _publishers(self, topic: str) -> list[str]:
        found = self._link.node.get_publishers_info_by_topic(self._link.name_of(topic))
        return [publisher.node_name for publisher in found]

    def _refuse(self, topic: str, name: str) -> None:
        who = "another node" if name == _NOT_YET_NAMED else f"another node ({name})"
        self.refusal = self.refusal or RcCarError(
            f"refusing to arm the mock: {who} publishes {self._link.name_of(topic)}, and it may "
            "belong to a real car. Stop it, or run the mock under another ROS_DOMAIN_ID."
        )
        self._link.stop.set()

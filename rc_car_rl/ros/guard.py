"""Keeps the mock and its nodes from ever moving a real car."""

import logging
import math
import time

from rc_car_rl.car import topics
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.ros.link import CHORES_EVERY_S, DISCOVERY_S, Link

log = logging.getLogger(__name__)

# A killed node lingers in the graph for some seconds, beside the one that replaces it.
_RESTARTABLE = (topics.GATE_REQUEST, topics.POLICY)
_NOT_YET_NAMED = "_NODE_NAME_UNKNOWN_"
# The gate starts this node, which writes only zeros.
_WATCHDOG = "safety_watchdog"


class MockGuard:
    """Watches who publishes what. On seeing a stranger it stops the node, and says why."""

    def __init__(self, link: Link, *, own_domain: bool, sensors_only: bool = False) -> None:
        self._link = link
        self._domain_key = "sim.ros_domain" if own_domain else "ROS_DOMAIN_ID"
        # This names the one node that may publish each topic while the mock runs.
        self._owners = dict.fromkeys(link.codec.heard, "mock_car")
        if not sensors_only:
            self._owners |= dict.fromkeys(link.codec.obeyed, "safety_gate")
            self._owners |= {topics.GATE_REQUEST: "sampler", topics.POLICY: "trainer"}
        self._cleared_counts: list[int] = []
        self._listened_s = time.monotonic() + DISCOVERY_S
        self.refusal: RcCarError | None = None

    def admit(self, *, is_mock: bool) -> None:
        """Return once the node may create its publishers, or has been told to stop.

        The mock needs the car's topics to itself. The others wait for it, which is their proof
        that the gate and the sensors on those topics are not a real car's.
        """
        link, own = self._link, self._link.node.get_name()
        unused = [
            topic
            for topic, owner in self._owners.items()
            if owner == own or (is_mock and owner != "trainer")
        ]
        tell_s = self._listened_s + 2 * DISCOVERY_S
        while not link.stop.is_set():
            has_listened = time.monotonic() > self._listened_s
            for topic in unused:
                names = self._publishers_of(topic)
                if names and (has_listened or _NOT_YET_NAMED not in names):
                    self._refuse(topic, names[0])
            self._check()
            if has_listened and (is_mock or self._link.publishers_of(topics.MOCK_POSE)):
                break
            if time.monotonic() > tell_s:
                log.warning("waiting for mock_car in %s", link.namespace)
                tell_s = math.inf
            link.wait([], CHORES_EVERY_S)
        if self.refusal:
            raise self.refusal
        link.chores.append(self._check)

    def _check(self) -> None:
        count = self._link.node.count_publishers
        counts = [count(self._link.name_of(topic)) for topic in self._owners]
        if counts == self._cleared_counts:
            return
        self._cleared_counts = counts
        for topic, owner in self._owners.items():
            names = self._publishers_of(topic)
            if topic in _RESTARTABLE:
                names = sorted(set(names) - {owner})
            is_shared = owner == "safety_gate" or topic == self._link.codec.profile.executed_topic
            if _NOT_YET_NAMED in names and (len(names) == 1 or is_shared):
                self._cleared_counts = []
                names = [name for name in names if name != _NOT_YET_NAMED]
            if names not in ([], [owner]):
                self._refuse(topic, next((n for n in names if n != owner), names[0]))

    def _publishers_of(self, topic: str) -> list[str]:
        names = self._link.publishers_of(topic)
        if topic == self._link.codec.profile.executed_topic:  # The gate may write after a mux.
            return [name for name in names if name not in ("safety_gate", _WATCHDOG)]
        is_command = self._owners[topic] == "safety_gate"
        return [name for name in names if not (is_command and name == _WATCHDOG)]

    def _refuse(self, topic: str, name: str) -> None:
        who = "another node" if name == _NOT_YET_NAMED else f"another node ({name})"
        self.refusal = self.refusal or RcCarError(
            f"refusing to arm the mock: {who} publishes {self._link.name_of(topic)} in ROS domain "
            f"{self._link.domain}, and it may belong to a real car or to another mock. Stop it, or "
            f"give this mock another {self._domain_key}."
        )
        self._link.stop.set()

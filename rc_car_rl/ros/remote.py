"""A running car's services and diagnostics, from another process."""

import logging
import math
import shlex
import time
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import Any

from std_srvs.srv import Trigger

from rc_car_rl.car import topics
from rc_car_rl.car.diagnostics import status_in, status_name
from rc_car_rl.car.messages import unpack
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.ros.link import DISCOVERY_S, SENSOR, Link
from rc_car_rl.ros.running import GATE, Running, running

log = logging.getLogger(__name__)

_PATIENCE_S = 2 * DISCOVERY_S
# Nodes that run together are mostly found within this of each other.
_SETTLE_S = 1.0
_AGAIN_S = 0.25


class NobodyAnswers(RcCarError):
    """No node answered. The message says where else a car runs on this computer."""

    def __init__(self, link: Link, what: str, outcome: str = "") -> None:
        gates = sorted(node for node in running() if node.node == GATE)
        advice = " ".join(dict.fromkeys(_way_to(gate, link) for gate in gates)) or (
            "Is it running, in this namespace and ROS_DOMAIN_ID? Give --run, --config or --set as "
            "it got. Another computer and this one must each name the other in ROS_STATIC_PEERS."
        )
        super().__init__(f"nobody answers {what} in ROS domain {link.domain}{outcome}. {advice}")


def only_namespace(usual: str, run: Path) -> str:
    """Return the namespace of the one gate that there is, for a command that names no car."""
    with closing(_link_to(usual)) as link:
        found = {gate.namespace for gate in _local(link, run)}
        give_up_s = time.monotonic() + (0 if found else _PATIENCE_S)
        while (now_s := time.monotonic()) < give_up_s:
            if found := _namespaces(link, topics.SWITCHES["arm"], run):
                give_up_s = min(give_up_s, now_s + _SETTLE_S)
            link.wait([], 0.01)
        if not found:
            raise NobodyAnswers(link, "as a safety_gate")
    if len(found) > 1 and usual not in found:
        raise RcCarError(
            f"gates run in {', '.join(sorted(found))}; name the car with --run or --config"
        )
    return usual if usual in found else found.pop()


def call(namespace: str, service: str) -> str:
    """Return a service's reply, or raise RcCarError for a refusal or for no reply."""
    with closing(_link_to(namespace)) as link:
        if not (reply := link.call(service, _PATIENCE_S)):
            raise NobodyAnswers(link, link.name_of(service))
    return _message_of(*reply)


def let_go(namespace: str, service: str, run: Path) -> str:
    """Call a service that lets a car move, on exactly one gate or none. Return the reply."""
    with closing(_link_to(namespace)) as link:
        gates = _Gates(link, namespace, service, run)
        give_up_s = time.monotonic() + _PATIENCE_S
        settled_s, again_s = math.inf, 0.0
        while (now_s := time.monotonic()) < give_up_s:
            if (count := gates.count()) > 1:
                raise RcCarError(
                    f"refused: {count} gates run in {namespace}. End all but one, or give each car "
                    "a car.namespace of its own."
                )
            if gates.client.is_ready:
                settled_s = min(settled_s, now_s + _SETTLE_S)
                if now_s >= max(settled_s, again_s):
                    gates.ask()
                    again_s = now_s + 1
            link.wait([], 0.01)
            for _, reply in gates.client.replies():
                return _message_of(reply.success, reply.message)
        raise NobodyAnswers(link, link.name_of(service))


def stop(namespace: str | None, service: str, run: Path, *, is_sure: bool) -> str:
    """Call every gate in the namespace as soon as it is found, until discovery has had its time.

    With no namespace, or a guess at one that turns out to have no gate, it calls every gate in
    every namespace. Raises RcCarError unless each has confirmed.
    """
    with closing(_link_to(namespace or "/")) as link:
        stops = {namespace: _Stop(link, namespace, service, run)} if namespace else {}
        start_s = time.monotonic()
        widen_s = math.inf if namespace else 0.0
        while (waited_s := time.monotonic() - start_s) < _PATIENCE_S:
            if not is_sure and (others := _namespaces(link, service, run) - stops.keys()):
                widen_s = min(widen_s, waited_s + _SETTLE_S)
                if waited_s >= widen_s and not (namespace and stops[namespace].count()):
                    stops |= {other: _Stop(link, other, service, run) for other in sorted(others)}
            for each in stops.values():
                each.work()
            found = [each for each in stops.values() if each.confirmed or each.count()]
            if waited_s > DISCOVERY_S and found and not any(each.missing() for each in found):
                break
            link.wait([], 0.01)
        if not found:
            raise NobodyAnswers(link, link.name_of(service), ", so nothing was stopped")
        said = "; ".join(each.outcome(named=each.namespace != namespace) for each in found)
        if namespace and stops[namespace] not in found:
            said = f"found no gate in {namespace}; {said}"
        if any(each.missing() for each in found):
            raise RcCarError(
                f"{said}. A gate that doesn't answer is frozen, was just killed or is out of "
                "reach, and its car may still be driving. Use the gamepad, or cut the power."
            )
        return said


def gate_status(namespace: str) -> dict[str, str]:
    with closing(_link_to(namespace)) as link:
        inbox = link.inbox(topics.DIAGNOSTICS, SENSOR, topics.TYPES[topics.DIAGNOSTICS])
        give_up_s = time.monotonic() + _PATIENCE_S
        while time.monotonic() < give_up_s:
            link.wait([inbox], 1)
            for data, _ in reversed(inbox.take()):
                if status := status_in(unpack(topics.DIAGNOSTICS, data), namespace):
                    return status
        raise NobodyAnswers(link, f"as {status_name(namespace)} on {topics.DIAGNOSTICS}")


def count_servers(node: Any, service: str) -> int:
    if hasattr(node, "count_services"):
        return int(node.count_services(service))
    # Humble lacks that. In DDS, each server publishes its replies on a topic of this name.
    return len(node.get_publishers_info_by_topic(f"rr{service}Reply", no_mangle=True))


class _Gates:
    """One service of all the gates in a namespace. A call goes to each, and each replies."""

    def __init__(self, link: Link, namespace: str, service: str, run: Path) -> None:
        self._link, self.namespace, self._run = link, namespace, run
        self._service = topics.full_name(namespace, service)
        self.client = link.client(Trigger, self._service)

    def count(self) -> int:
        """Return how many gates run, with any frozen one on this computer that ROS misses."""
        local = [gate for gate in _local(self._link, self._run) if gate.namespace == self.namespace]
        return max(len(local), count_servers(self._link.node, self._service))

    def ask(self) -> int:
        return self.client.send(Trigger.Request())


class _Stop(_Gates):
    def __init__(self, link: Link, namespace: str, service: str, run: Path) -> None:
        super().__init__(link, namespace, service, run)
        # A reply doesn't name its gate, so only those to one and the same call add up.
        self._confirmations: Counter[int] = Counter()
        self._said: dict[str, None] = {}
        self._again_s, self._was = 0.0, (0, False)

    @property
    def confirmed(self) -> int:
        return max(self._confirmations.values(), default=0)

    def missing(self) -> int:
        return max(0, self.count() - self.confirmed)

    def work(self) -> None:
        """Call until all have confirmed and no longer, since a person may release the stop."""
        now, was = (self.count(), self.client.is_ready), self._was
        self._was = now
        if now[0] > was[0]:  # the newcomer may have taken the place of one that confirmed
            self._confirmations.clear()
        if self.missing() and (now != was or time.monotonic() >= self._again_s):
            self._confirmations[self.ask()] = 0
            self._again_s = time.monotonic() + _AGAIN_S
        for number, reply in self.client.replies():
            if not self._said and reply.success:
                log.info("a gate in %s has stopped; listening for any other", self.namespace)
            self._said[reply.message] = None
            if number in self._confirmations:
                self._confirmations[number] += reply.success

    def outcome(self, *, named: bool) -> str:
        said, missing = " / ".join(self._said), self.missing()
        if self.confirmed == 1 and not missing:
            return f"{said} in {self.namespace}" if named else said
        total = self.confirmed + missing
        counted = f"{self.confirmed} of {total} gates in {self.namespace} confirmed"
        return f"{counted}: {said}" if said else counted


def _link_to(namespace: str) -> Link:
    link = Link("remote")
    link.namespace = namespace
    return link


def _message_of(success: bool, message: str) -> str:
    if not success:
        raise RcCarError(message)
    return message


def _local(link: Link, run: Path) -> list[Running]:
    nodes = running() | running(run)
    return [node for node in nodes if node.node == GATE and node.domain == link.domain]


def _namespaces(link: Link, service: str, run: Path) -> set[str]:
    """Return the namespaces that have a gate."""
    names = (name for name, _ in link.node.get_service_names_and_types())
    end = f"/{service}"
    found = {name.removesuffix(end) or "/" for name in names if name.endswith(end)}
    return found | {gate.namespace for gate in _local(link, run)}


def _way_to(gate: Running, link: Link) -> str:
    if gate.domain == link.domain and gate.namespace == link.namespace:
        return f"Its gate runs, as process {gate.pid}."
    if gate.own_domain and gate.run:
        return f"For the mock, give --run {shlex.quote(gate.run)}."
    return (
        f"For the gate of process {gate.pid}, set ROS_DOMAIN_ID={gate.domain} and give "
        f"--set car.namespace={gate.namespace}."
    )

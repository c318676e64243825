"""The dashboard node: tells the page of the car's topics, and makes its service calls."""

import os
import queue
import time
from collections.abc import Callable
from contextlib import suppress

from rcl_interfaces.srv import SetParametersAtomically
from rclpy.parameter import Parameter
from std_srvs.srv import Trigger

from rc_car_rl.car import topics
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.dashboard.controls import Call, Controls
from rc_car_rl.dashboard.live import Live
from rc_car_rl.dashboard.server import serving
from rc_car_rl.ros.link import NEWEST_SENSOR, SENSOR, Inbox, Link
from rc_car_rl.ros.node import NodeSetup
from rc_car_rl.run.directory import RunDir

_DRAIN_EVERY_S, _AWAIT_REPLY_S = 0.04, 0.005
_NICENESS = 7  # ahead of the trainer's 10, since the page has an e-stop
_USUAL_CAMERA_HEIGHT_M = 0.15  # the simulator's


def work(setup: NodeSetup) -> None:
    host, port, height_m = (setup.parameters[key] for key in ("host", "port", "camera_height_m"))
    # On a small computer, an open page must not make the sampler or the gate late.
    os.nice(_NICENESS)
    serve(setup.link, setup.run, setup.config, host, port, height_m)


def serve(
    link: Link,
    run: RunDir,
    config: Config,
    host: str,
    port: int,
    camera_height_m: float,
    on_start: Callable[[str, str], None] = lambda url, token: None,
) -> None:
    """Serve the page until the link is told to stop. A height of 0 stands for the config's."""
    height_m = camera_height_m or config.camera.height_m or _USUAL_CAMERA_HEIGHT_M
    live = Live(config, height_m, time.monotonic)
    caller = _Caller(link)
    listener = _Listener(link, live)
    controls = Controls(live, caller.send)
    with serving(run, config, host, port, (live, controls)) as (url, token):
        on_start(url, token)
        while not link.stop.is_set():
            caller.work()
            listener.drain()
            link.wait([], 0)


class _Listener:
    """Subscribes as best effort throughout, so that no publisher ever waits for this node."""

    def __init__(self, link: Link, live: Live) -> None:
        self._link, self._live = link, live
        self._diagnostics = link.inbox(topics.DIAGNOSTICS, SENSOR)
        self._inboxes: dict[str, Inbox] = {}

    def drain(self) -> None:
        link, live = self._link, self._live
        # While nobody watches, the car sends no frame here and packs no plan.
        if live.is_watched and not self._inboxes:
            for topic in live.topics:
                with suppress(RcCarError):  # this machine may lack the car's message types
                    self._inboxes[topic] = link.inbox(topic, NEWEST_SENSOR)
        while self._inboxes and not live.is_watched:
            link.drop(self._inboxes.popitem()[1])
            live.stop_listening()
        for topic, inbox in {topics.DIAGNOSTICS: self._diagnostics, **self._inboxes}.items():
            for data, _ in inbox.take():
                live.hear(topic, data)
        live.is_mock = bool(link.node.count_publishers(link.name_of(topics.MOCK_POSE)))
        live.is_lockstep = bool(link.node.count_publishers(topics.CLOCK))
        live.gates = link.node.count_publishers(link.name_of(topics.GATE_APPLIED))


class _Caller:
    """Makes, on the node's thread, the service calls that any thread asks for."""

    def __init__(self, link: Link) -> None:
        kinds = dict.fromkeys(topics.VERBS.values(), Trigger)
        kinds |= dict.fromkeys((topics.GATE_SET, topics.SAMPLER_SET), SetParametersAtomically)
        # The clients are made now, so that an e-stop has no discovery to wait for.
        self._clients = {service: link.client(kind, service) for service, kind in kinds.items()}
        self._asked: queue.SimpleQueue[Call] = queue.SimpleQueue()
        self._unsent: list[Call] = []
        self._sent: dict[tuple[str, int], Call] = {}  # by service and sequence number

    def send(self, call: Call) -> None:
        self._asked.put(call)

    def work(self) -> None:
        """Wait a moment for a call to make, and then send calls and take replies."""
        with suppress(queue.Empty):
            timeout_s = _AWAIT_REPLY_S if self._sent else _DRAIN_EVERY_S
            self._unsent.append(self._asked.get(timeout=timeout_s))
        self._unsent = [call for call in self._unsent if call.is_wanted and not self._make(call)]
        self._sent = {key: call for key, call in self._sent.items() if call.is_wanted}
        for service in {service for service, _ in self._sent}:
            self._take_replies(service)

    def _make(self, call: Call) -> bool:
        """Send the call if it can go, and return whether it did. Services are found slowly."""
        client = self._clients[call.service]
        # A service is not ready while one of two gates is half found, and the other must stop.
        if not (client.is_ready or call.is_stop):
            return False
        request = client.kind.Request()
        if call.parameters:
            request.parameters = [
                Parameter(name, value=float(value)).to_parameter_msg()
                for name, value in call.parameters.items()
            ]
        self._sent[call.service, client.send(request)] = call
        return True

    def _take_replies(self, service: str) -> None:
        for number, response in self._clients[service].replies():
            if call := self._sent.get((service, number)):
                if hasattr(response, "result"):
                    call.replies.append((response.result.successful, response.result.reason))
                else:
                    call.replies.append((response.success, response.message))

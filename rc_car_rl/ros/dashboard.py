"""The dashboard node: tells the page of the car's topics, and makes its service calls."""

import queue
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, NamedTuple

from rcl_interfaces.srv import SetParametersAtomically
from rclpy.parameter import Parameter
from std_srvs.srv import Trigger

from rc_car_rl.car import topics
from rc_car_rl.core.config import Config
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.report.dashboard.controls import PATIENCE_S, Controls
from rc_car_rl.report.dashboard.live import Live
from rc_car_rl.report.dashboard.server import serving
from rc_car_rl.ros.link import NEWEST_SENSOR, SENSOR, Inbox, Link
from rc_car_rl.ros.node import Setup
from rc_car_rl.training.run_dir import RunDir

_DRAIN_EVERY_S, _AWAIT_REPLY_S = 0.04, 0.005


def work(setup: Setup) -> None:
    host, port, height_m = (setup.parameters[key] for key in ("host", "port", "camera_height_m"))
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
    """Until the link is told to stop."""
    live, caller = Live(config, camera_height_m, time.monotonic), _Caller(link)
    listener, controls = _Listener(link, live), Controls(live, caller.call)
    with serving(run, config, host, port, (live, controls)) as (url, token):
        on_start(url, token)
        while not link.stop.is_set():
            caller.work()
            listener.drain()
            controls.keep_the_cap()
            link.wait([], 0)


class _Listener:
    """Best effort throughout, so that no publisher ever waits for this node."""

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
        for topic, inbox in {topics.DIAGNOSTICS: self._diagnostics, **self._inboxes}.items():
            for data, _ in inbox.take():
                live.hear(topic, data)
        live.is_mock = bool(link.node.count_publishers(link.name_of(topics.MOCK_POSE)))
        live.gates = link.node.count_publishers(link.name_of(topics.GATE_APPLIED))


class _Made(NamedTuple):
    client: Any
    call: Any
    reply: Future[tuple[bool, str]]
    give_up_s: float


class _Caller:
    """Any thread may ask for a call, and the node's makes it."""

    def __init__(self, link: Link) -> None:
        self._link = link
        kinds = dict.fromkeys(topics.VERBS.values(), Trigger)
        kinds |= dict.fromkeys((topics.GATE_SET, topics.SAMPLER_SET), SetParametersAtomically)
        # Made now, so that an e-stop has no discovery to wait for.
        self._clients = {
            service: link.node.create_client(kind, link.name_of(service))
            for service, kind in kinds.items()
        }
        self._asked: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._made: list[_Made] = []

    def call(self, service: str, parameters: dict[str, float] | None) -> Future[tuple[bool, str]]:
        reply: Future[tuple[bool, str]] = Future()
        self._asked.put((service, parameters, reply))
        return reply

    def work(self) -> None:
        """Waits a moment for a call to make."""
        with suppress(queue.Empty):
            self._make(*self._asked.get(timeout=_AWAIT_REPLY_S if self._made else _DRAIN_EVERY_S))
        if self._made:
            self._link.take_replies(0)
            self._made = [made for made in self._made if not _is_over(made)]

    def _make(
        self, service: str, parameters: dict[str, float] | None, reply: Future[tuple[bool, str]]
    ) -> None:
        client = self._clients[service]
        if client.service_is_ready() and reply.set_running_or_notify_cancel():
            request = client.srv_type.Request()
            if parameters:
                request.parameters = [
                    Parameter(name, value=float(value)).to_parameter_msg()
                    for name, value in parameters.items()
                ]
            give_up_s = time.monotonic() + PATIENCE_S
            self._made.append(_Made(client, client.call_async(request), reply, give_up_s))


def _is_over(made: _Made) -> bool:
    if made.call.done():
        response = made.call.result()
        if hasattr(response, "result"):
            made.reply.set_result((response.result.successful, response.result.reason))
        else:
            made.reply.set_result((response.success, response.message))
        return True
    if is_late := time.monotonic() > made.give_up_s:
        made.client.remove_pending_request(made.call)
    return is_late

"""One rclpy node, used by draining: an executor costs ten times as much for each message."""

import os
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from typing import Any

import rclpy
from rcl_interfaces.msg import SetParametersResult
from rcl_interfaces.srv import SetParametersAtomically
from rclpy.callback_groups import CallbackGroup
from rclpy.duration import Duration
from rclpy.exceptions import ParameterException
from rclpy.executors import SingleThreadedExecutor
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.signals import SignalHandlerOptions
from std_srvs.srv import Trigger

from rc_car_rl.car import topics
from rc_car_rl.car.codec import MessageCodec, codec_of
from rc_car_rl.core.car import to_ns
from rc_car_rl.core.config.profile import Stream
from rc_car_rl.core.config.sections import CarConfig
from rc_car_rl.core.errors import ConfigError, RcCarError
from rc_car_rl.ros.transport import own_transport

# Best effort hears both kinds of publisher; a reliable subscriber gets nothing from the other.
SENSOR = QoSProfile(depth=200, reliability=ReliabilityPolicy.BEST_EFFORT)
NEWEST_SENSOR = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
EVERY = QoSProfile(depth=1000)
RECENT = QoSProfile(depth=20)
NEWEST = QoSProfile(depth=1)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)

CHORES_EVERY_S = 0.05
# Fast DDS announces a node every 3 s, and a newcomer often has to wait for that.
DISCOVERY_S = 6.5
DEAF_AFTER_S = 5.0

# An answer carries out a service call, and returns whether that worked and what to tell the caller.
Answer = Callable[[], tuple[bool, str]]


def listening_qos(stream: Stream, *, every: bool = True) -> QoSProfile:
    if stream.qos == "reliable":
        return EVERY if every else NEWEST
    return SENSOR if every else NEWEST_SENSOR


class _Drained(CallbackGroup):  # type: ignore[misc]
    """Keeps the executor, which is there for the parameter services, away from the rest."""

    def can_execute(self, entity: Any) -> bool:
        return False


class Inbox:
    def __init__(self, subscription: Any) -> None:
        self.subscription, self.handle = subscription, subscription.handle
        self._type = subscription.msg_type
        self.count = 0

    def take(self) -> list[tuple[bytes, int]]:
        """Return all that waits, oldest first, as CDR bytes with the system time of arrival."""
        taken = []  # On Humble, Cyclone DDS leaves the time at 0.
        while message := self.handle.take_message(self._type, True):
            taken.append((message[0], message[1]["received_timestamp"] or time.time_ns()))
        self.count += len(taken)
        return taken


class Outbox:
    """Sends bytes that rosbags serialised; rclpy's own Float32 sends a NumPy number as 0."""

    def __init__(self, pack: Callable[[Any], bytes], publisher: Any) -> None:
        self._pack = pack
        self.publisher = publisher

    def send(self, message: Any) -> None:
        self.publisher.publish(self._pack(message))

    def flush(self) -> None:
        self.publisher.wait_for_all_acked(Duration(seconds=0.3))


class Client:
    """A call goes to every node that serves it. The executor would keep only one reply."""

    def __init__(self, client: Any) -> None:
        self._client, self.kind = client, client.srv_type

    @property
    def is_ready(self) -> bool:
        return bool(self._client.service_is_ready())

    def send(self, request: Any) -> int:
        """Return the call's number."""
        return int(self._client.handle.send_request(request))

    def replies(self) -> list[tuple[int, Any]]:
        """Return the replies that have come, each with the number of its call."""
        replies = []
        while (taken := self._client.handle.take_response(self.kind.Response))[0] is not None:
            replies.append((taken[0].request_id.sequence_number, taken[1]))
        return replies


class Link:
    """A node's link to ROS.

    It leaves signals to its owner, since a last stop can't be published after rclpy's handler.
    """

    def __init__(
        self, name: str, args: Sequence[str] = (), stop: threading.Event | None = None
    ) -> None:
        self._context = rclpy.Context()
        with own_transport():
            try:
                signals = SignalHandlerOptions.NO
                rclpy.init(args=list(args), context=self._context, signal_handler_options=signals)
                self.node = rclpy.create_node(name, context=self._context)
            except RuntimeError as error:
                raise ConfigError(f"can't start ROS: {error}") from None
        self.domain: int = self._context.get_domain_id()
        self.namespace = ""
        self.codec: MessageCodec
        self.stop = stop or threading.Event()
        self.chores: list[Callable[[], None]] = []
        # A message in one of these inboxes ends a wait, which first calls what is paired with it.
        self.urgent: dict[Inbox, Callable[[], None]] = {}
        self._executor = SingleThreadedExecutor(context=self._context)
        self._executor.add_node(self.node)
        self._chores_due_s = self._services_due_s = 0.0
        self._drained = _Drained()
        self._inboxes: list[Inbox] = []
        self._services: list[tuple[Any, Callable[[Any], Any]]] = []
        self._replies: list[Callable[[], None]] = []
        self._heard = self._silent_chores = 0
        self.is_deaf = False
        self._wait_set = rclpy_implementation.WaitSet(8, 0, 0, 0, 0, 0, self._context.handle)

    def use_car(self, car: CarConfig) -> None:
        self.namespace, self.codec = car.namespace, codec_of(car.profile)

    def name_of(self, topic: str) -> str:
        return topics.full_name(self.namespace, topic)

    def publishers_of(self, topic: str) -> list[str]:
        found = self.node.get_publishers_info_by_topic(self.name_of(topic))
        return [publisher.node_name for publisher in found]

    def inbox(self, topic: str, qos: QoSProfile, type_name: str = "") -> Inbox:
        subscription = self.node.create_subscription(
            ros_type(type_name or self.codec.types[topic]),
            self.name_of(topic),
            lambda message: None,
            qos,
            callback_group=self._drained,
            raw=True,
        )
        self._inboxes.append(Inbox(subscription))
        return self._inboxes[-1]

    def drop(self, inbox: Inbox) -> None:
        self._inboxes.remove(inbox)
        self.node.destroy_subscription(inbox.subscription)

    def outbox(self, topic: str, qos: QoSProfile, full_name: str = "") -> Outbox:
        kind = ros_type(self.codec.types[topic])
        publisher = self.node.create_publisher(kind, full_name or self.name_of(topic), qos)
        return Outbox(partial(self.codec.pack, topic), publisher)

    def serve(self, name: str, answer: Answer) -> None:
        """Offer a service. A call ends a wait, and the next replies, once the node has acted."""

        def respond(request: Any) -> Any:
            success, message = answer()
            return Trigger.Response(success=success, message=message)

        self._serve(Trigger, name, respond)

    def serve_parameters(self, name: str, apply: Callable[[dict[str, Any]], None]) -> None:
        """Let parameters be set, by the node's own services and by one of this name.

        ``apply`` takes the changes, or refuses them all with an RcCarError.
        """

        def on_set(parameters: Sequence[Any]) -> Any:
            try:
                apply({parameter.name: parameter.value for parameter in parameters})
            except RcCarError as error:
                return SetParametersResult(successful=False, reason=str(error))
            return SetParametersResult(successful=True)

        def respond(request: Any) -> Any:
            try:
                changes = list(map(Parameter.from_parameter_msg, request.parameters))
                result = self.node.set_parameters_atomically(changes)
            except (ParameterException, ValueError, TypeError) as error:
                result = SetParametersResult(successful=False, reason=str(error))
            return SetParametersAtomically.Response(result=result)

        self.node.add_on_set_parameters_callback(on_set)
        self._serve(SetParametersAtomically, name, respond)

    def client(self, kind: Any, name: str) -> Client:
        return Client(
            self.node.create_client(kind, self.name_of(name), callback_group=self._drained)
        )

    def call(self, name: str, timeout_s: float) -> tuple[bool, str] | None:
        """Call a service, and return its reply, or None where nobody answers.

        A call to a server that has only just been found can get lost, so it repeats each second.
        """
        client = self.node.create_client(Trigger, self.name_of(name))
        give_up_s, calls = time.monotonic() + timeout_s, []
        again_s = 0.0
        while (now_s := time.monotonic()) < give_up_s and not self.stop.is_set():
            if now_s >= again_s and client.service_is_ready():
                calls.append(client.call_async(Trigger.Request()))
                again_s = now_s + 1
            self.take_replies(0.01)
            if reply := next((call.result() for call in calls if call.done()), None):
                return reply.success, reply.message
        return None

    def take_replies(self, timeout_s: float) -> None:
        self._executor.spin_once(timeout_sec=timeout_s)

    def wait(self, inboxes: Sequence[Inbox], timeout_s: float) -> None:
        """Return when an inbox has a message or the time is up, and in any case quite soon."""
        end_s = time.monotonic() + min(timeout_s, CHORES_EVERY_S)
        while self._replies:
            self._replies.pop(0)()
        self._do_chores()
        if self._replies:
            return
        timeout_s = max(0.0, end_s - time.monotonic())
        if not inboxes:
            time.sleep(timeout_s)
            return
        self._wait_set.clear_entities()
        for inbox in (*inboxes, *self.urgent):
            self._wait_set.add_subscription(inbox.handle)
        self._wait_set.wait(to_ns(timeout_s))
        for act in self.urgent.values():
            act()

    def stop_with_parent(self, parent_id: int) -> None:
        self.chores.append(lambda: self.stop.set() if os.getppid() != parent_id else None)

    def check_hearing(self) -> None:
        """Set ``is_deaf`` for good once every topic has gone silent. Run this as a chore.

        Under a user's own DDS profile a node may have a shared memory port. After it has been
        frozen for a second, Fast DDS 2.14 can delete that without telling it, and only a new node
        hears anything again. Silence is counted in chores, so that the freeze itself doesn't count.
        """
        heard = sum(inbox.count for inbox in self._inboxes)
        self._silent_chores = self._silent_chores + 1 if 0 < heard == self._heard else 0
        self._heard = heard
        self.is_deaf |= self._silent_chores * CHORES_EVERY_S > DEAF_AFTER_S

    def close(self) -> None:
        self._executor.shutdown()
        self._wait_set.destroy_when_not_in_use()
        self.node.destroy_node()
        self._context.try_shutdown()

    def _serve(self, kind: Any, name: str, respond: Callable[[Any], Any]) -> None:
        service = self.node.create_service(
            kind, self.name_of(name), lambda *_: None, callback_group=self._drained
        )
        self._services.append((service, respond))

    def _do_chores(self) -> None:
        now_s = time.monotonic()
        if now_s >= self._chores_due_s:
            self._chores_due_s = now_s + CHORES_EVERY_S
            for chore in self.chores:
                chore()
            self._take_calls()
        if now_s >= self._services_due_s:
            self._services_due_s = now_s + 5 * CHORES_EVERY_S
            self._executor.spin_once(timeout_sec=0)

    def _take_calls(self) -> None:
        for service, respond in self._services:
            take = partial(service.handle.service_take_request, service.srv_type.Request)
            while (call := take())[1] is not None:
                self._replies.append(partial(service.send_response, respond(call[0]), call[1]))


def ros_type(name: str) -> Any:
    package, _, kind = name.split("/")
    try:
        return getattr(import_module(f"{package}.msg"), kind)
    except (ImportError, AttributeError):
        distribution = os.environ.get("ROS_DISTRO", "jazzy")
        raise RcCarError(
            f"ROS can't import {name}. Source the workspace that builds {package}, or "
            f"install it: sudo apt install ros-{distribution}-{package.replace('_', '-')}"
        ) from None

"""One rclpy node, used by draining: an executor costs ten times as much for each message."""

import os
import threading
import time
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

import rclpy
from rclpy.callback_groups import CallbackGroup
from rclpy.duration import Duration
from rclpy.executors import SingleThreadedExecutor
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.signals import SignalHandlerOptions

from rc_car_rl.car import topics
from rc_car_rl.car.messages import pack
from rc_car_rl.core.car import to_ns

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


class _Drained(CallbackGroup):  # type: ignore[misc]
    """Keeps the executor, which is there for services, away from the subscriptions."""

    def can_execute(self, entity: Any) -> bool:
        return False


class Inbox:
    def __init__(self, subscription: Any) -> None:
        self.handle = subscription.handle
        self._type = subscription.msg_type
        self.count = 0

    def take(self) -> list[tuple[bytes, int]]:
        """All that is waiting, oldest first, as CDR bytes and the system time of arrival."""
        taken = []
        while message := self.handle.take_message(self._type, True):
            taken.append((message[0], message[1]["received_timestamp"]))
        self.count += len(taken)
        return taken


class Outbox:
    """Sends bytes that rosbags serialised; rclpy's own Float32 sends a NumPy number as 0."""

    def __init__(self, topic: str, publisher: Any) -> None:
        self._topic = topic
        self.publisher = publisher

    def send(self, message: Any) -> None:
        self.publisher.publish(pack(self._topic, message))

    def flush(self) -> None:
        self.publisher.wait_for_all_acked(Duration(seconds=0.3))


class Link:
    """Leaves signals to its owner: after rclpy's handler, a last stop could not be published."""

    def __init__(
        self, name: str, args: Sequence[str] = (), stop: threading.Event | None = None
    ) -> None:
        self._context = rclpy.Context()
        rclpy.init(
            args=list(args), context=self._context, signal_handler_options=SignalHandlerOptions.NO
        )
        self.node = rclpy.create_node(name, context=self._context)
        self.namespace = ""
        self.stop = stop or threading.Event()
        self.chores: list[Callable[[], None]] = []
        self._executor = SingleThreadedExecutor(context=self._context)
        self._executor.add_node(self.node)
        self._chores_due_s = self._services_due_s = 0.0
        self._drained = _Drained()
        self._inboxes: list[Inbox] = []
        self._heard = self._silent_chores = 0
        self.is_deaf = False
        self._wait_set = rclpy_implementation.WaitSet(4, 0, 0, 0, 0, 0, self._context.handle)

    def name_of(self, topic: str) -> str:
        return topics.full_name(self.namespace, topic)

    def inbox(self, topic: str, qos: QoSProfile) -> Inbox:
        subscription = self.node.create_subscription(
            _ros_type(topic),
            self.name_of(topic),
            lambda message: None,
            qos,
            callback_group=self._drained,
            raw=True,
        )
        self._inboxes.append(Inbox(subscription))
        return self._inboxes[-1]

    def outbox(self, topic: str, qos: QoSProfile) -> Outbox:
        return Outbox(topic, self.node.create_publisher(_ros_type(topic), self.name_of(topic), qos))

    def wait(self, inboxes: Sequence[Inbox], timeout_s: float) -> None:
        """Return when an inbox has a message or the time is up, and in any case quite soon."""
        end_s = time.monotonic() + min(timeout_s, CHORES_EVERY_S)
        self._do_chores()
        timeout_s = max(0.0, end_s - time.monotonic())
        if not inboxes:
            time.sleep(timeout_s)
            return
        self._wait_set.clear_entities()
        for inbox in inboxes:
            self._wait_set.add_subscription(inbox.handle)
        self._wait_set.wait(to_ns(timeout_s))

    def stop_with_parent(self, parent_id: int) -> None:
        self.chores.append(lambda: self.stop.set() if os.getppid() != parent_id else None)

    def check_hearing(self) -> None:
        """A chore that sets ``is_deaf``, for good, once every topic has gone silent.

        After a process has been frozen for a second, Fast DDS 2.14 can delete its shared memory
        port without telling it, and only a new node hears anything again. Silence is counted in
        chores, so that the freeze itself doesn't count.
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

    def _do_chores(self) -> None:
        now_s = time.monotonic()
        if now_s >= self._chores_due_s:
            self._chores_due_s = now_s + CHORES_EVERY_S
            for chore in self.chores:
                chore()
        if now_s >= self._services_due_s:
            self._services_due_s = now_s + 5 * CHORES_EVERY_S
            self._executor.spin_once(timeout_sec=0)


def _ros_type(topic: str) -> Any:
    package, _, name = topics.TYPES[topic].split("/")
    return getattr(import_module(f"{package}.msg"), name)

"""The gate's watchdog: a node that is given the car's stop messages, and can write nothing else.

It stays small by loading no config and no profile.
"""

import math
import re
import threading
import time
from importlib import import_module
from typing import Any

import rclpy
from rclpy.duration import Duration
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import QoSProfile, ReliabilityPolicy, qos_profile_sensor_data
from rclpy.serialization import deserialize_message
from rclpy.signals import SignalHandlerOptions

from rc_car_rl.core.watchdog import LAST_STOPS_S, take_orders, watch
from rc_car_rl.ros.transport import own_transport

_REPEAT_S = 0.025
# A teleop that drives repeats itself much more often than this.
_LET_GO_S = 1.0


class StopPublisher:
    def __init__(self, node: Any, stops: list[Any]) -> None:
        self._node, self._stops = node, []
        self.written_s = -math.inf
        for topic, type_name, reliability, data in stops:
            qos = QoSProfile(depth=1, reliability=ReliabilityPolicy(reliability))
            publisher = node.create_publisher(_message_class(type_name), topic, qos)
            message = deserialize_message(bytes.fromhex(data), publisher.msg_type)
            self._stops.append((publisher, message))

    def reach(self) -> int:
        return int(self._stops[0][0].get_subscription_count())

    def write(self) -> None:
        self.written_s = time.monotonic()
        self.repeat()

    def repeat(self) -> None:
        for publisher, message in self._stops:
            if hasattr(message, "header"):  # some drivers drop a command with an old stamp
                message.header.stamp = self._node.get_clock().now().to_msg()
            publisher.publish(message)

    def flush(self) -> None:
        self._stops[0][0].wait_for_all_acked(Duration(seconds=LAST_STOPS_S))


class TeleopStopper:
    """Keeps the stops in force against a car's own teleop, on a thread of its own."""

    def __init__(self, node: Any, stops: StopPublisher, teleop: dict[str, Any]) -> None:
        self._stops, self._standing = stops, teleop["standing"]
        self._path = re.findall(r"\w+", teleop["field"])
        self._driven_s = -math.inf
        kind = _message_class(teleop["type_name"])
        for topic in teleop["topics"]:
            node.create_subscription(kind, topic, self._hear, qos_profile_sensor_data)
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(node)
        self._thread = threading.Thread(target=self._listen, daemon=True)
        self._is_over = False
        self._thread.start()

    def outlast(self) -> None:
        """Go on stopping the car until the person lets go.

        A stick that asked the gate for its capped speed asks their teleop for 5 m/s.
        """
        while time.monotonic() - self._driven_s < _LET_GO_S:
            self._stops.write()
            time.sleep(_REPEAT_S)
        self._is_over = True
        self._thread.join()

    def _listen(self) -> None:
        while not self._is_over:
            self._executor.spin_once(timeout_sec=0.2)

    def _hear(self, message: Any) -> None:
        speed = message
        for part in self._path:
            speed = speed[int(part)] if part.isdigit() else getattr(speed, part)
        if speed != self._standing:
            self._driven_s = time.monotonic()
            if self._driven_s - self._stops.written_s < 2 * _REPEAT_S:
                self._stops.repeat()


def _message_class(name: str) -> Any:
    package, _, kind = name.split("/")
    return getattr(import_module(f"{package}.msg"), kind)


def main() -> None:
    orders = take_orders()
    with own_transport():
        # The gate's arguments are for its security enclave. Its topics come already remapped.
        rclpy.init(
            args=orders["arguments"],
            domain_id=orders["domain"],
            signal_handler_options=SignalHandlerOptions.NO,
        )
        node = rclpy.create_node(
            "safety_watchdog",
            namespace=orders["namespace"],
            use_global_arguments=False,
            enable_rosout=False,
            start_parameter_services=False,
        )
    stops = StopPublisher(node, orders["stops"])
    stopper = TeleopStopper(node, stops, orders["teleop"]) if "teleop" in orders else None
    watch(orders["silence_s"], stops.write, stops.reach)
    if stopper:
        stopper.outlast()
    stops.flush()
    node.destroy_node()
    rclpy.shutdown()


if __name__ == "__main__":
    main()

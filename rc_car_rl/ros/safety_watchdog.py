"""The gate's watchdog: a node that is given the car's stop messages, and can write nothing else.

It stays small by loading no config and no profile.
"""

from importlib import import_module
from typing import Any

import rclpy
from rclpy.duration import Duration
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.serialization import deserialize_message
from rclpy.signals import SignalHandlerOptions

from rc_car_rl.core.watchdog import LAST_STOPS_S, take_orders, watch
from rc_car_rl.ros.transport import own_transport


class StopPublisher:
    def __init__(self, node: Any, stops: list[Any]) -> None:
        self._node, self._stops = node, []
        for topic, type_name, reliability, data in stops:
            qos = QoSProfile(depth=1, reliability=ReliabilityPolicy(reliability))
            publisher = node.create_publisher(_message_class(type_name), topic, qos)
            message = deserialize_message(bytes.fromhex(data), publisher.msg_type)
            self._stops.append((publisher, message))

    def reach(self) -> int:
        return int(self._stops[0][0].get_subscription_count())

    def write(self) -> None:
        for publisher, message in self._stops:
            if hasattr(message, "header"):  # some drivers drop a command with an old stamp
                message.header.stamp = self._node.get_clock().now().to_msg()
            publisher.publish(message)

    def flush(self) -> None:
        self._stops[0][0].wait_for_all_acked(Duration(seconds=LAST_STOPS_S))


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
    watch(orders["silence_s"], stops.write, stops.reach)
    stops.flush()
    node.destroy_node()
    rclpy.shutdown()


if __name__ == "__main__":
    main()

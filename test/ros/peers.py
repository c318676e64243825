"""Other parties on the ROS graph, written with plain rclpy as a user's node would be."""

import subprocess
import threading
import time
from pathlib import Path

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import qos_profile_sensor_data
from rclpy.signals import SignalHandlerOptions
from std_srvs.srv import Trigger

from rc_car_rl.car.topics import full_name


def until(condition, timeout_s=120):
    """The condition's value, once it is true. The limit is far above what a busy machine needs."""
    give_up_s, used_s = time.monotonic() + timeout_s, time.thread_time()
    while not (value := condition()):
        assert time.monotonic() < give_up_s, "gave up waiting"
        # A condition that reads a whole run would otherwise take a core from the nodes.
        time.sleep(min(0.02 + 10 * (time.thread_time() - used_s), 0.5))
        used_s = time.thread_time()
    return value


def children_of(process):
    """Each child's id, by its command line."""
    ids = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    return {Path(f"/proc/{pid}/cmdline").read_text(): int(pid) for pid in ids}


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


class Process(subprocess.Popen):
    def __init__(self, command, log_file):
        self._log_file = log_file
        with log_file.open("wb") as log:
            super().__init__(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    @property
    def log(self):
        return self._log_file.read_text()


class Peer:
    def __init__(self):
        self._context = rclpy.Context()
        rclpy.init(args=[], context=self._context, signal_handler_options=SignalHandlerOptions.NO)
        self.node = rclpy.create_node("peer", context=self._context)
        self._executor = SingleThreadedExecutor(context=self._context)
        self._executor.add_node(self.node)
        self._clients, self._closing = {}, False
        self._thread = threading.Thread(target=self._spin)
        self._thread.start()

    def listen(self, topic, message_type, qos=qos_profile_sensor_data):
        heard = []
        self.node.create_subscription(
            message_type, full_name("/rccar", topic), lambda message: heard.append(message), qos
        )
        return heard

    def publisher(self, topic, message_type, qos=10):
        return self.node.create_publisher(message_type, f"/rccar/{topic}", qos)

    def call(self, service):
        """Whether a Trigger service says that it succeeded."""
        # Clients are kept, since each new one slows the executor that also plays the car.
        if service not in self._clients:
            self._clients[service] = self.node.create_client(Trigger, f"/rccar/{service}")
        client = self._clients[service]
        until(client.service_is_ready)
        for _ in range(20):  # the first can be lost, while the server has yet to find the client
            call, give_up_s = client.call_async(Trigger.Request()), time.monotonic() + 3
            until(lambda: call.done() or time.monotonic() > give_up_s)  # noqa: B023
            if call.done():
                return call.result().success
        raise AssertionError(f"{service} gives no answer")

    def close(self):
        self._closing = True
        self._thread.join()
        self._executor.shutdown()
        self.node.destroy_node()
        self._context.shutdown()

    def _spin(self):
        while not self._closing:
            self._executor.spin_once(timeout_sec=0.05)

"""Latency and CPU in real time, with 640x480 frames at 30 Hz and the other topics at 100 Hz.

The sampler, the gate and the peer share one core, and the mock has another. The peer is a plain
rclpy node that receives the sampler's topics and does nothing with them; it runs afterwards.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from rosbags.highlevel import AnyReader
from sensor_msgs.msg import JointState

from machine import describe, verdict
from rc_car_rl import load_config
from rc_car_rl.car import topics
from rc_car_rl.car.messages import stamp_ns, unpack
from rc_car_rl.core.files import write_whole
from rc_car_rl.model.file import pack_policy, untrained_policy
from rc_car_rl.ros.child_node import node_command
from rc_car_rl.ros.discovery import confine_to_localhost
from rc_car_rl.ros.link import SENSOR, Link
from rc_car_rl.run.directory import RunDir, bags_in

# The model plans every step. The car crawls, so that it is always recording and never backing up.
SETTINGS = [
    "sampler.random_steps=0",
    "sampler.epsilon=[[0,0]]",
    "action.min_speed_mps=0.005",
    "action.max_speed_mps=0.005",
    "planner.reach_m=0",  # or the crawl would plan 64 steps, and not the default speed's 12
    "max_rollout_steps=240",
]
PEER = """
import importlib, rclpy, rclpy.qos
from rc_car_rl.car.codec import codec_of
from rc_car_rl.core.config.profile_file import shipped
rclpy.init()
node = rclpy.create_node("peer")
for topic, stream in codec_of(shipped("rccar")).heard.items():
    package, _, kind = stream.type.split("/")
    kind = getattr(importlib.import_module(package + ".msg"), kind)
    qos = rclpy.qos.qos_profile_sensor_data
    node.create_subscription(kind, "/rccar/" + topic, lambda message: None, qos)
rclpy.spin(node)
"""


def start(stack: ExitStack, command: list[str], core: int) -> subprocess.Popen[bytes]:
    process = stack.enter_context(subprocess.Popen(["taskset", "-c", str(core), *command]))
    stack.callback(process.send_signal, signal.SIGTERM)
    return process


def cpu_s(process: subprocess.Popen[bytes]) -> float:
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(") ")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def latencies_ms(run: RunDir, answers_ns: dict[int, int]) -> list[float]:
    """From a frame's arrival at the sampler until the gate had written that frame's command.

    The gate sends gate/applied after cmd/motor and cmd/steer. Its time of sending is the end.
    """
    latencies = []
    with AnyReader(bags_in(run.bags)) as reader:
        frame_ns = None
        for connection, time_ns, data in reader.messages():
            if connection.topic.endswith(topics.ROLLOUT_START):
                frame_ns = None
            elif connection.topic.endswith("camera/image_raw/compressed"):
                frame_ns = time_ns
            elif connection.topic.endswith(topics.GATE_REQUEST) and frame_ns:
                request_ns = stamp_ns(unpack(topics.GATE_REQUEST, bytes(data)).header.stamp)
                if request_ns in answers_ns:
                    latencies.append((answers_ns[request_ns] - frame_ns) / 1e6)
                frame_ns = None
    return latencies


def measure(run: RunDir, seconds: float) -> None:
    config = load_config(None, SETTINGS)
    run.adopt(config, drives=True)
    write_whole(run.policy_file(1), pack_policy(untrained_policy(config)))
    car_core, node_core = sorted(os.sched_getaffinity(0))[:2]
    os.sched_setaffinity(0, {car_core})
    parameters: dict[str, str | float | bool] = {"run_dir": str(run.path), "mock": True}
    link = Link("benchmark")
    link.use_car(config.car)
    applied, answers_ns = link.inbox(topics.GATE_APPLIED, SENSOR), {}
    with ExitStack() as car:
        car.callback(link.close)
        start(car, node_command("mock_car", parameters), car_core)
        with ExitStack() as stack:
            nodes = {
                name: start(stack, node_command(name, parameters), node_core)
                for name in ("safety_gate", "sampler")
            }
            while not bags_in(run.bags):
                if any(node.poll() is not None for node in nodes.values()):
                    sys.exit("a node did not start")
                time.sleep(0.5)
            applied.take()
            before, start_s = {name: cpu_s(node) for name, node in nodes.items()}, time.monotonic()
            while (elapsed_s := time.monotonic() - start_s) < seconds:
                time.sleep(1)
                while taken := applied.handle.take_message(JointState, False):
                    answer, info = taken
                    answers_ns.setdefault(stamp_ns(answer.header.stamp), info["source_timestamp"])
            shares = {n: (cpu_s(node) - before[n]) / elapsed_s for n, node in nodes.items()}
            del answers_ns[min(answers_ns)]  # first answered before the measurement began
        peer = start(car, [sys.executable, "-c", PEER], node_core)
        time.sleep(8)
        before_s = cpu_s(peer)
        time.sleep(15)
        peer_share = (cpu_s(peer) - before_s) / 15
        peer.kill()

    latencies = latencies_ms(run, answers_ns)
    median, p99 = np.percentile(latencies, (50, 99))
    with AnyReader(bags_in(run.bags)[:1]) as reader:
        rate_hz = reader.topics["/recorded/rccar/imu"].msgcount / reader.duration * 1e9
    print(describe())
    print(f"small topics were recorded at {rate_hz:.0f} Hz; {len(latencies)} steps were timed")
    print(f"frame in to command out: median {median:.1f} ms, p99 {p99:.1f} ms  {verdict(p99 < 10)}")
    for name, limit in (("sampler", 0.15), ("safety_gate", 0.10)):
        print(f"{name}: {shares[name]:.1%} of a core  {verdict(shares[name] < limit)}")
    print(f"peer, an rclpy executor that only receives: {peer_share:.1%} of a core")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=150)
    confine_to_localhost()
    with tempfile.TemporaryDirectory() as folder:
        measure(RunDir(folder), parser.parse_args().seconds)


if __name__ == "__main__":
    main()

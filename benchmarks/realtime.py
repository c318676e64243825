"""Latency and CPU in real time, with 640x480 frames at 30 Hz and the other topics at 100 Hz.

The sampler and the gate share one core, and the mock has another. One peer is the release, whose
runs take turns with ours. The other is a plain rclpy node that receives the sampler's topics and
does nothing with them.
"""

import argparse
import os
import sys
import time
from pathlib import Path

import numpy as np
from rosbags.highlevel import AnyReader
from sensor_msgs.msg import JointState

from machine import describe, verdict
from nodes import Code, bench, until
from rc_car_rl import load_config
from rc_car_rl.car import topics
from rc_car_rl.car.messages import stamp_ns, unpack
from rc_car_rl.ros.link import SENSOR, Link
from rc_car_rl.run.directory import RunDir, bags_in

CAR_CORE, NODE_CORE = sorted(os.sched_getaffinity(0))[:2]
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


def measure(code: Code, seconds: float) -> tuple[list[float], dict[str, float]]:
    """Return each step's latency, and each node's share of a core."""
    with bench(None) as here:
        run = code.new_run(here.folder / "run", SETTINGS)
        link = Link("benchmark")
        here.stack.callback(link.close)
        link.use_car(load_config(None, []).car)
        applied, answers_ns = link.inbox(topics.GATE_APPLIED, SENSOR), {}
        here.node("mock_car", run, code.prefix(CAR_CORE), mock=True)
        nodes = {
            name: here.node(name, run, code.prefix(NODE_CORE), mock=True)
            for name in ("safety_gate", "sampler")
        }
        until(lambda: [node.check() for node in nodes.values()] and bags_in(run.bags), "a bag")
        applied.take()
        before, start_s = {name: node.cpu_s for name, node in nodes.items()}, time.monotonic()
        while (elapsed_s := time.monotonic() - start_s) < seconds:
            time.sleep(1)
            while taken := applied.handle.take_message(JointState, False):
                answer, info = taken
                answers_ns.setdefault(stamp_ns(answer.header.stamp), info["source_timestamp"])
        shares = {name: (node.cpu_s - before[name]) / elapsed_s for name, node in nodes.items()}
        del answers_ns[min(answers_ns)]  # first answered before the measurement began
        nodes["sampler"].end()
        return latencies_ms(run, answers_ns), shares


def receiving_share(code: Code) -> float:
    with bench(None) as here:
        here.node("mock_car", RunDir(here.folder / "run"), code.prefix(CAR_CORE), mock=True)
        peer = here.run([*code.prefix(NODE_CORE), sys.executable, "-c", PEER], "peer")
        time.sleep(15)
        before_s = peer.cpu_s
        time.sleep(10)
        return (peer.cpu_s - before_s) / 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="of each run")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--release", type=Path, metavar="CHECKOUT", help="of commit a705935")
    arguments = parser.parse_args()
    os.sched_setaffinity(0, {CAR_CORE})
    print(describe())
    codes, p99s_ms = Code.with_release(arguments.release), []
    for _ in range(arguments.runs):
        for code in codes:
            latencies, shares = measure(code, arguments.seconds)
            median, p99 = np.percentile(latencies, (50, 99))
            if code is codes[0]:
                p99s_ms.append(p99)
            print(
                f"{code.name:8} frame in to command out, over {len(latencies)} steps: median "
                f"{median:.1f} ms, p99 {p99:.1f} ms; of a core, the sampler "
                f"{shares['sampler']:.1%} and the gate {shares['safety_gate']:.1%}",
                flush=True,
            )
    met = sum(p99 < 10 for p99 in p99s_ms)
    print(f"p99 is under 10 ms in {met} runs of {len(p99s_ms)}  {verdict(met == len(p99s_ms))}")
    print(f"an rclpy executor that only receives: {receiving_share(codes[0]):.1%} of a core")


if __name__ == "__main__":
    main()

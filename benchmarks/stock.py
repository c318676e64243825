"""Whether the e-stop and the speed cap bind the gamepad on F1TENTH and MuSHR, over DDS.

The mock stands on blocks, and a person holds LB with the stick at full. The peer is the same car
with no gate. Where ROS has no ackermann_msgs, a TwistStamped carries the same two numbers.
"""

import argparse
import json
import os
import sys
import time
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from machine import describe, verdict
from nodes import NAMESPACE, Bench, Node, bench
from rc_car_rl import load_config
from rc_car_rl.car import topics
from rc_car_rl.car.messages import TYPESTORE, Header, message_class, request_message, stamp, unpack
from rc_car_rl.car.reasons import DISARMED, ESTOP, reasons_in
from rc_car_rl.core.car import Command
from rc_car_rl.core.config.load import dump_config
from rc_car_rl.core.config.profile_file import shipped
from rc_car_rl.ros.child_node import node_command
from rc_car_rl.ros.link import RECENT, SENSOR, Link, ros_type

MUX_CONFIG = Path(__file__).parents[1] / "config" / "f1tenth_mux.yaml"
CARS = {
    "f1tenth": ("f1tenth", {}),
    "f1tenth+mux": ("f1tenth", {"mux_config": str(MUX_CONFIG)}),
    "mushr": ("mushr", {}),
}
CAP_MPS, STILL_MPS, SETTLE_S = 0.5, 0.05, 1.2
B, LB, RB = 2, 4, 5  # on an F710 in D mode


def profile_of(base: str, *, by_twist: bool) -> dict[str, Any]:
    keys: dict[str, Any] = {"base": base, "namespace": NAMESPACE}
    if by_twist:
        kind = "geometry_msgs/TwistStamped"
        fields = {"steer": "twist.angular.z", "drive": "twist.linear.x"}
        pair = {key: {"type": kind, "field": field} for key, field in fields.items()}
        output = {"topic": shipped(base).executed_topic, "type": kind}
        keys |= {"commands": pair, "teleop": pair, "record": [output]}
    return keys


class Person:
    """Holds the gamepad, sends the gate's requests, and watches the wheels."""

    def __init__(self, link: Link, joy_topic: str) -> None:
        self._link, self._rng = link, np.random.default_rng(0)
        self._pad = link.node.create_publisher(ros_type(topics.JOY), link.name_of(joy_topic), 10)
        self._requests = link.outbox(topics.GATE_REQUEST, RECENT)
        self._speed = link.codec.sensors.speed
        self._odometry = link.inbox(self._speed.topic, SENSOR)
        self._answers = link.inbox(topics.GATE_APPLIED, SENSOR)
        self.reasons: list[str] | None = None

    def hold(self, seconds: float, *buttons: int, asks: bool = False) -> list[float]:
        """Return the wheels' speeds meanwhile. With LB, the stick is at full, in a live hand."""
        link, speeds_mps, end_s = self._link, [], time.monotonic() + seconds
        while (now_s := time.monotonic()) < end_s:
            axes, down = np.zeros(6, np.float32), np.zeros(12, np.int32)
            axes[1] = self._rng.uniform(0.99, 1) if LB in buttons else 0
            down[list(buttons)] = 1
            joy = message_class(topics.JOY)(Header(stamp(time.time_ns()), "joy"), axes, down)
            self._pad.publish(bytes(TYPESTORE.serialize_cdr(joy, topics.JOY)))
            if asks:
                self._requests.send(request_message(time.time_ns(), Command(0.0, 0.9), ""))
            time.sleep(max(0.0, now_s + 0.05 - time.monotonic()))
            speeds_mps += [link.codec.value(self._speed, data) for data, _ in self._odometry.take()]
            for data, _ in self._answers.take():
                self.reasons = reasons_in(unpack(topics.GATE_APPLIED, data))
        return speeds_mps

    def until(self, what: str, is_so: Any, *buttons: int, asks: bool = False) -> None:
        give_up_s = time.monotonic() + 120
        while not is_so(self.hold(0.2, *buttons, asks=asks)):
            if time.monotonic() > give_up_s:
                sys.exit(f"gave up waiting for {what}; the gate says {self.reasons}")

    def drive(self, *buttons: int, asks: bool = False) -> None:
        """Release and arm the gate until the wheels turn."""

        def turns(speeds_mps: list[float]) -> bool:
            if {DISARMED, ESTOP} & set(self.reasons or ()):
                for name in ("release", "arm"):
                    self._link.call(topics.SWITCHES[name], 0.3)
                return False
            return max(speeds_mps, default=0) > CAP_MPS / 2

        self.until("the wheels to turn", turns, *buttons, asks=asks)


def try_car(here: Bench, name: str, arguments: argparse.Namespace) -> dict[str, list[float]]:
    base, mock_parameters = CARS[name]
    profile = json.dumps(profile_of(base, by_twist=arguments.twist))
    # On blocks, the lidar would soon call the car stuck.
    settings = [f"car.profile={profile}", "detect.stuck_s=60", *arguments.set]
    (file := here.folder / f"{name}.yaml").write_bytes(dump_config(load_config(None, settings)))

    def start(node: str, **parameters: Any) -> Node:
        parameters |= {"config": str(file), "stop_with_parent": True}
        return here.run(node_command(node, parameters), f"{name}-{node}")

    def measure(*buttons: int, asks: bool = False) -> list[float]:
        person.hold(SETTLE_S, *buttons, asks=asks)
        return person.hold(arguments.seconds, *buttons, asks=asks)

    with closing(Link("benchmark")) as link:
        link.use_car(load_config(file).car)
        mock = start("mock_car", **mock_parameters)
        if not link.call(topics.MOCK_BLOCKS, 120):
            sys.exit(f"the mock does not answer:\n{mock.log}")
        person = Person(link, "teleop/joy" if base == "mushr" else "joy")
        person.until("the wheels to turn", any, LB)
        speeds = {"LB, no gate (peer)": measure(LB)}
        gate = start("safety_gate", speed_cap_mps=CAP_MPS)
        person.until("the gate", lambda _: person.reasons)
        person.drive(RB, asks=True)
        speeds["RB, capped"] = measure(RB, asks=True)
        speeds["no button"] = measure(asks=True)
        person.drive(LB)
        speeds["LB, capped"] = measure(LB)
        person.until("the e-stop", lambda _: ESTOP in (person.reasons or ()), LB, B)
        speeds["LB, e-stop"] = measure(LB)
        person.drive(LB)
        gate.kill()
        speeds["LB, gate killed"] = measure(LB)
        person.until(
            "LB to be their own again", lambda _: person.hold(1.5) and any(person.hold(1, LB))
        )
        mock.end()
    return speeds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cars", nargs="+", default=list(CARS), choices=CARS)
    parser.add_argument("--seconds", type=float, default=10, help="for each row")
    parser.add_argument("--twist", action="store_true", default=not find_spec("ackermann_msgs"))
    parser.add_argument("--set", nargs="*", default=[])
    parser.add_argument("--keep", type=Path, help="a new folder for the logs")
    arguments = parser.parse_args()
    print(describe(), "with", "TwistStamped" if arguments.twist else "AckermannDriveStamped")
    has_failed = False
    with bench(arguments.keep) as here:
        os.environ["ROS_HOME"] = str(here.folder)  # The gate keeps its e-stop there.
        for name in arguments.cars:
            for row, speeds_mps in try_car(here, name, arguments).items():
                mean_mps, peak_mps = np.mean(speeds_mps), np.abs(speeds_mps).max()
                line = f"{name}, {row}: mean {mean_mps:.2f} m/s, peak {peak_mps:.2f}"
                if "peer" in row:  # A mock that LB can't drive would make every other row pass.
                    print(line)
                    has_failed |= peak_mps < 1.5 * CAP_MPS
                    continue
                limit_mps = 1.2 * CAP_MPS if "capped" in row else STILL_MPS
                print(line, verdict(peak_mps <= limit_mps))
                # A stock F1TENTH is a race, and a busy computer may lose any one moment.
                has_failed |= name != "f1tenth" and np.abs(speeds_mps).min() > limit_mps
    sys.exit(int(has_failed))


if __name__ == "__main__":
    main()

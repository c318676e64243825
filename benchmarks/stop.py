"""From killing or freezing a node until the mock's motor is at zero, in real time.

After each kill of the sampler it also measures how much of the rollout was lost. The peer is a gate
that is frozen along with its watchdog, which is what any node that writes the motor itself amounts
to.
"""

import argparse
import math
import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from machine import describe, verdict
from nodes import NAMESPACE, Node, bench, span_s
from rc_car_rl import load_config
from rc_car_rl.bags.recover import recover
from rc_car_rl.car import topics
from rc_car_rl.ros.link import SENSOR, Link
from rc_car_rl.run.directory import RunDir, bags_in

TARGET_S, WATCH_S = 0.5, 3.0
# In the open hall a crash seldom stops the car first. A try in which one does is made again.
SETTINGS = [f"car.namespace={NAMESPACE}", "sim.lane=true", "sampler.gentle=false"]


class Try(NamedTuple):
    sent_s: float
    stop_s: float
    speed_mps: float


class Car:
    """The mock as it reports itself, and the person who arms it."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._inboxes = {
            t: link.inbox(t, SENSOR) for t in ("motor", "encoder/both", "collision/all")
        }
        self._speed_mps, self._crashed_s = 0.0, -math.inf

    def await_driving(self, seconds: float) -> None:
        """Return when it has been driving forward for so long, without a break."""
        give_up_s, since_s, arm_s = time.time() + 180, math.inf, 0.0
        self._motors()
        while time.time() - since_s < seconds:
            for at_s, motor in self._motors():
                since_s = min(since_s, at_s) if motor > 0 else math.inf
                arm_s = at_s + 1 if motor else arm_s
            if time.time() > arm_s:
                self._link.call(topics.SWITCHES["arm"], 1)
                arm_s = time.time() + 1
            if time.time() > give_up_s:
                sys.exit("the car does not drive")

    def stop_after(self, number: int, groups: list[int]) -> Try | None:
        """Signal the process groups. Return None where a crash may be what stopped the car."""
        sent_s, speed_mps, stop_s = time.time(), self._speed_mps, math.inf
        for group in groups:
            os.killpg(group, number)
        while stop_s == math.inf and time.time() < sent_s + WATCH_S:
            zeros = (at_s - sent_s for at_s, motor in self._motors() if not motor and at_s > sent_s)
            stop_s = min(zeros, default=math.inf)
        has_crashed = stop_s <= TARGET_S and self._crashed_s > sent_s - 0.1
        return None if has_crashed else Try(sent_s, stop_s, speed_mps)

    def _motors(self) -> list[tuple[float, float]]:
        self._link.wait([self._inboxes["motor"]], 0.05)
        motors, speeds, crashes = (
            [(ns / 1e9, self._link.codec.unpack(topic, data).data) for data, ns in inbox.take()]
            for topic, inbox in self._inboxes.items()
        )
        self._speed_mps = speeds[-1][1] if speeds else self._speed_mps
        self._crashed_s = max([self._crashed_s, *(at_s for at_s, flag in crashes if flag)])
        return motors


def watchdog_of(gate: Node) -> int:
    pid = gate.process.pid
    return int(Path(f"/proc/{pid}/task/{pid}/children").read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tries", type=int, default=50, help="of each kind")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--set", nargs="*", default=[])
    parser.add_argument("--keep", type=Path, help="a new folder for the run and the logs")
    arguments = parser.parse_args()
    rng, config = np.random.default_rng(arguments.seed), load_config(None, SETTINGS + arguments.set)
    lost_s = []
    with bench(arguments.keep) as here, closing(Link("benchmark")) as link:
        run = RunDir(here.folder / "run")
        run.adopt(config, drives=True)
        link.use_car(config.car)
        car = Car(link)
        _, gate, sampler = (here.node(name, run) for name in ("mock_car", "safety_gate", "sampler"))

        def suspend(number: int, *nodes: Node, with_watchdog: bool = False) -> Try | None:
            car.await_driving(rng.uniform(0.8, 1.5))
            groups = [node.process.pid for node in nodes]
            groups += [watchdog_of(gate)] if with_watchdog else []
            try:
                return car.stop_after(number, groups)
            finally:
                for group in groups:
                    os.killpg(group, signal.SIGCONT)

        def kill(node: Node) -> Try | None:
            car.await_driving(rng.uniform(1.5, 2.5))
            result = car.stop_after(signal.SIGKILL, [node.process.pid])
            node.kill()
            if result and node is sampler:
                recover(bag := bags_in(run.bags)[-1])
                lost_s.append(result.sent_s - span_s(bag)[1])
            node.start()
            return result

        kinds = {
            "sampler frozen": lambda: suspend(signal.SIGSTOP, sampler),
            "sampler killed": lambda: kill(sampler),
            "gate frozen": lambda: suspend(signal.SIGSTOP, gate),
            "gate killed": lambda: kill(gate),
            "Ctrl-Z on both": lambda: suspend(signal.SIGTSTP, gate, sampler),
        }
        tries: dict[str, list[Try]] = {kind: [] for kind in kinds}
        for _ in range(arguments.tries):
            for kind, attempt in kinds.items():
                tries[kind].append(without_a_crash(attempt))
        peer_s = without_a_crash(lambda: suspend(signal.SIGSTOP, gate, with_watchdog=True)).stop_s

    print(describe())
    for kind, results in tries.items():
        _, times_s, speeds_mps = np.transpose(results)
        met = sum(times_s <= TARGET_S)
        print(
            f"{kind}, at {np.median(speeds_mps):.2f} m/s: {met} of {len(times_s)} at zero within "
            f"{TARGET_S} s; median {np.median(times_s):.3f} s, slowest {max(times_s):.3f} s",
            verdict(met == len(times_s)),
        )
    print(
        f"lost to a kill: median {np.median(lost_s):.2f} s, most {max(lost_s):.2f} s",
        verdict(max(lost_s) <= 1),
    )
    peer = f"still driving after {WATCH_S} s" if peer_s == math.inf else f"{peer_s:.3f} s"
    print(f"peer, a frozen gate with no watchdog: {peer}")
    ran_on = any(each.stop_s == math.inf for results in tries.values() for each in results)
    # A mock that stops with no gate and no watchdog would make every other try pass.
    sys.exit(ran_on or peer_s < math.inf)


def without_a_crash(attempt: Callable[[], Try | None]) -> Try:
    while not (result := attempt()):
        continue
    return result


if __name__ == "__main__":
    main()

"""From killing or freezing the sampler until the mock's motor is at zero, in real time.

After each kill it also measures how much of the rollout was lost. The peer is a car whose gate is
frozen along with its sampler, which is what any node that writes the motor itself amounts to.
"""

import argparse
import math
import signal
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np

from machine import describe, verdict
from nodes import NAMESPACE, Node, bench, span_s, until
from rc_car_rl import load_config
from rc_car_rl.bags.recover import recover
from rc_car_rl.car import topics
from rc_car_rl.ros.link import SENSOR, Link
from rc_car_rl.training.run_dir import RunDir, bags_in

TARGET_S, WATCH_S = 0.5, 3.0
# The car crawls, so that a crash seldom stops it first.
SETTINGS = [f"car.namespace={NAMESPACE}", "action.min_speed_mps=0.02", "action.max_speed_mps=0.02"]


class Motor:
    """As the car reports it."""

    def __init__(self, link: Link) -> None:
        self._link, self._inbox = link, link.inbox("motor", SENSOR)

    def _news(self) -> list[tuple[float, float]]:
        self._link.wait([self._inbox], 0.05)
        return [
            (ns / 1e9, self._link.dialect.unpack("motor", d).data) for d, ns in self._inbox.take()
        ]

    def await_driving(self, seconds: float) -> None:
        """Return when it has been driving forward for so long, without a break."""
        give_up_s, since_s = time.time() + 180, math.inf
        self._inbox.take()
        while time.time() - since_s < seconds:
            for at_s, motor in self._news():
                since_s = min(since_s, at_s) if motor > 0 else math.inf
            if time.time() > give_up_s:
                sys.exit("the car does not drive")

    def stop_after(self, number: int, *nodes: Node) -> tuple[float, float]:
        """The time of the signal, and the seconds from it until zero."""
        sent_s = time.time()
        for node in nodes:
            node.process.send_signal(number)
        while time.time() < sent_s + WATCH_S:
            for at_s, motor in self._news():
                if motor == 0 and at_s > sent_s:
                    return sent_s, at_s - sent_s
        return sent_s, math.inf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tries", type=int, default=50, help="of each kind")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--set", nargs="*", default=[])
    parser.add_argument("--keep", type=Path, help="a new folder for the run and the logs")
    arguments = parser.parse_args()
    rng, config = np.random.default_rng(arguments.seed), load_config(None, SETTINGS + arguments.set)
    stops_s: dict[str, list[float]] = {"frozen": [], "killed": []}
    lost_s = []
    with bench(arguments.keep) as here, closing(Link("benchmark")) as link:
        run = RunDir(here.folder / "run")
        run.adopt(config, drives=True)
        link.speak(config.car)
        motor = Motor(link)
        _, gate, sampler = (here.node(name, run) for name in ("mock_car", "safety_gate", "sampler"))
        until(lambda: link.call(topics.SWITCHES["arm"], 5), "the gate")
        for _ in range(arguments.tries):
            motor.await_driving(rng.uniform(0.5, 1.5))
            stops_s["frozen"].append(motor.stop_after(signal.SIGSTOP, sampler)[1])
            sampler.process.send_signal(signal.SIGCONT)
            motor.await_driving(rng.uniform(1.5, 2.5))
            killed_s, stop_s = motor.stop_after(signal.SIGKILL, sampler)
            stops_s["killed"].append(stop_s)
            sampler.kill()
            recover(bag := bags_in(run.bags)[-1])
            lost_s.append(killed_s - span_s(bag)[1])
            sampler.start()
        motor.await_driving(1)
        peer_s = motor.stop_after(signal.SIGSTOP, gate, sampler)[1]

    print(describe())
    for kind, times_s in stops_s.items():
        met = sum(time_s <= TARGET_S for time_s in times_s)
        print(
            f"{kind}: {met} of {len(times_s)} at zero within {TARGET_S} s; median "
            f"{np.median(times_s):.3f} s, slowest {max(times_s):.3f} s",
            verdict(met == len(times_s)),
        )
    print(
        f"lost to a kill: median {np.median(lost_s):.2f} s, most {max(lost_s):.2f} s",
        verdict(max(lost_s) <= 1),
    )
    peer = f"still driving after {WATCH_S} s" if peer_s == math.inf else f"{peer_s:.3f} s"
    print(f"peer, with no gate to stop it: {peer}")
    sys.exit(math.inf in (*stops_s["frozen"], *stops_s["killed"]))


if __name__ == "__main__":
    main()

"""Hours of the car's time on a fast mock, learning from nothing, with every fault at random."""

import argparse
import re
import sys
import time
from collections import Counter
from itertools import pairwise
from pathlib import Path

from machine import describe, verdict
from nodes import Node, bench, finished_bags, span_s, until
from rc_car_rl import load_config
from rc_car_rl.bags.format import read_summary
from rc_car_rl.core.config.sections import MOCK_FAULTS
from rc_car_rl.run.directory import RunDir

# The first eighth is for training and warming up.
WARM_UP = 1 / 8
HANG_S, FLAT = 120, 1.05


def disarms_of(gate: Node) -> list[str]:
    """Return the cause of each stop after which the mock had to play a person who arms."""
    return re.findall(r"the gate is disarmed by: (.+)", gate.log)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=float, default=8)
    parser.add_argument("--per-hour", type=float, default=4, help="of each fault")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--set", nargs="*", default=[])
    parser.add_argument("--keep", type=Path, help="a new folder for the run and the logs")
    arguments = parser.parse_args()
    total_s, rates = (
        arguments.hours * 3600,
        [f"faults.{f}={arguments.per_hour}" for f in MOCK_FAULTS],
    )
    with bench(arguments.keep) as here:
        run = RunDir(here.folder / "run")
        run.adopt(
            load_config(None, [f"seed={arguments.seed}", *rates, *arguments.set]), drives=True
        )
        nodes = {
            "trainer": here.node("trainer", run, mock=True),
            "mock_car": here.node("mock_car", run, mock=True, speed=200.0),
            "safety_gate": here.node("safety_gate", run, use_sim_time=True),
            "sampler": here.node("sampler", run, use_sim_time=True),
        }
        start_s = span_s(until(lambda: finished_bags(run.bags), "a first bag")[0])[0]
        memory_mb: dict[str, list[float]] = {name: [] for name in nodes}
        began_s = progress_s = time.monotonic()
        car_s = longest_wait_s = 0.0
        early_disarms: list[str] = []
        while car_s < total_s and longest_wait_s < HANG_S:
            time.sleep(2)
            before_s, car_s = car_s, span_s(finished_bags(run.bags)[-1])[1] - start_s
            longest_wait_s = max(longest_wait_s, time.monotonic() - progress_s)
            progress_s = time.monotonic() if car_s > before_s else progress_s
            if car_s < total_s * WARM_UP:
                early_disarms = disarms_of(nodes["safety_gate"])
            for name, node in nodes.items():
                node.check()
                if car_s >= total_s * WARM_UP:
                    memory_mb[name].append(node.memory_mb)
        wall_s = time.monotonic() - began_s
        disarms = disarms_of(nodes["safety_gate"])
        nodes["sampler"].end()
        faults = Counter(re.findall(r"fault: (\w+)", nodes["mock_car"].log))
        bags = sorted((span_s(b), read_summary(b)) for b in finished_bags(*run.drives.values()))

    print(describe())
    print(f"{car_s / 3600:.2f} hours of the car's time in {wall_s / 60:.1f} minutes")
    print(f"{faults.total()} faults: {dict(faults)}")
    print(f"{len(bags)} rollouts: {dict(Counter(summary.end for _, summary in bags))}")
    idle_s = max(b[0][0] - a[0][1] for a, b in pairwise(bags))
    no_hang = car_s >= total_s and idle_s < HANG_S
    print(f"longest time between two rollouts: {idle_s:.0f} s of the car's  {verdict(no_hang)}")
    if not no_hang:
        sys.exit(1)
    for name, sizes in memory_mb.items():
        is_flat = verdict(max(sizes) < sizes[0] * FLAT) if name == "sampler" else ""
        print(
            f"{name}: {sizes[0]:.0f} MB, at most {max(sizes):.0f}, last {sizes[-1]:.0f}  {is_flat}"
        )
    for label, low, high, causes in (
        ("untrained", 0, WARM_UP, early_disarms),
        ("trained", WARM_UP, car_s / total_s, disarms[len(early_disarms) :]),
    ):
        part = [s for span, s in bags if low <= (span[0] - start_s) / total_s < high]
        rescues, hours = sum(s.rescues for s in part), (high - low) * arguments.hours
        crashes, metres = sum(s.end == "collision" for s in part), sum(s.metres for s in part)
        print(
            f"{label}: {rescues} rescues in {hours:.2f} h, {rescues / hours:.2f} an hour; "
            f"{metres / max(crashes, 1):.0f} m per crash, injected ones included  "
            + (verdict(rescues < hours) if label == "trained" else "")
        )
        needed = Counter(causes) + Counter(wedged=rescues)
        print(
            f"  {needed.total()} stops needed a person, {needed.total() / hours:.1f} an hour: "
            f"{dict(needed.most_common())}"
        )
    if missing := set(MOCK_FAULTS) - faults.keys():
        sys.exit(f"these faults never happened, so give more --hours: {', '.join(sorted(missing))}")


if __name__ == "__main__":
    main()

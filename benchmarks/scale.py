"""`eval` on one worker beside two, and one car beside 16 that are planned for at once."""

import argparse
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

import torch

from machine import describe, verdict
from rc_car_rl import rollout, rollout_many

SIMULATOR, CARS, STEPS = "RcCarSim-v0", 16, 100


def timed(work: Callable[[], int]) -> float:
    start_s = time.perf_counter()
    return work() / (time.perf_counter() - start_s)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policy", help="a trained run or policy file")
    parser.add_argument("--episodes", type=int, default=100)
    arguments = parser.parse_args()
    policy = arguments.policy
    print(describe())

    took_s, outputs = [], []
    for workers in (1, 2):
        flags = "--json", f"--episodes={arguments.episodes}", f"--workers={workers}"
        start_s = time.perf_counter()
        outputs.append(
            subprocess.check_output([sys.executable, "-m", "rc_car_rl", "eval", policy, *flags])
        )
        took_s.append(time.perf_counter() - start_s)
    gain = took_s[0] / took_s[1]
    print("The whole command: {:.1f} s with one worker, and {:.1f} s with two".format(*took_s))
    print(f"{gain:.2f} times the speed, and 1.6 is the target: {verdict(gain >= 1.6)}")
    print(f"The same episodes: {verdict(outputs[0] == outputs[1])}")

    def alone() -> int:
        return sum(map(len, rollout(SIMULATOR, policy, seeds=range(CARS), max_steps=STEPS)))

    def together() -> int:
        return int(rollout_many(SIMULATOR, policy, seeds=range(CARS), steps=STEPS).driven.sum())

    torch.set_num_threads(1)
    rounds = [(timed(alone), timed(together)) for _ in range(3)]
    one, many = map(statistics.median, zip(*rounds, strict=True))
    print(f"Steps a second on one core: {one:.0f} for one car, and {many:.0f} for {CARS}")
    print(f"{many / one:.2f} times, and 1.3 is the target: {verdict(many / one >= 1.3)}")


if __name__ == "__main__":
    main()

"""The hallway benchmark: `demo` for each seed, beside random steering and the expert."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from typing import Any

from machine import describe, verdict


def rc_car_rl(*arguments: str) -> Any:
    command = [sys.executable, "-m", "rc_car_rl", *arguments, "--json"]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stderr[-2000:])
    return json.loads(result.stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", nargs="+", default=["0", "1", "2"])
    arguments = parser.parse_args()
    print(describe())
    scores = []
    for seed in arguments.seeds:
        with tempfile.TemporaryDirectory() as run:
            start_s = time.monotonic()
            result = rc_car_rl("demo", "--out", run, "--seed", seed)
            wall_s = time.monotonic() - start_s
        expert = rc_car_rl("eval", "expert", "--seed", seed)["metres_per_crash"]
        scores.append(result["metres_per_crash"])
        met = (
            scores[-1] >= 4 * result["random_metres_per_crash"]
            and result["progress"] >= 0.7
            and result["policy_versions"] >= 5
            and wall_s <= 360
        )
        line = (
            "{metres_per_crash:.1f} m per crash (random {random_metres_per_crash:.1f}, "
            "expert {expert:.0f}), progress {progress:.2f}, {policy_versions} policies, "
            "{crashes} crashes, {rescues} rescues, {faults} faults"
        ).format(expert=expert, **result)
        print(f"seed {seed}: {line}, {wall_s:.0f} s  {verdict(met)}", flush=True)
    print(f"median: {statistics.median(scores):.1f} m per crash")


if __name__ == "__main__":
    main()

"""The hallway benchmark: `demo` for each seed, beside random steering and the expert."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from typing import Any

from learning import EPISODES, SEEDS
from machine import describe, verdict
from pooling import add_trial_flags
from rc_car_rl import evaluate, load_config
from rc_car_rl.driving.measures import PooledScore
from rc_car_rl.report.words import score_in_full


def rc_car_rl(*arguments: str) -> Any:
    command = [sys.executable, "-m", "rc_car_rl", *arguments, "--json"]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stderr[-2000:])
    return json.loads(result.stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", nargs="+", type=int, default=SEEDS)
    add_trial_flags(parser, EPISODES, keep=False)
    parser.add_argument("--minutes", type=float, default=30, help="of driving in each demo")
    arguments = parser.parse_args()
    print(describe())
    scores: dict[str, dict[int, Any]] = {"demo": {}, "random": {}, "expert": {}}
    for seed in arguments.seeds:
        config = load_config(None, [f"{seed=}"])
        with tempfile.TemporaryDirectory() as run:
            start_s = time.monotonic()
            result = rc_car_rl("demo", "--out", run, f"--{seed=}", f"--minutes={arguments.minutes}")
            wall_s = time.monotonic() - start_s
            for name, by_seed in scores.items():
                policy = run if name == "demo" else name
                by_seed[seed] = evaluate(
                    policy, config, episodes=arguments.episodes, workers=arguments.workers
                ).totals()
        demo = scores["demo"][seed]
        met = (
            demo.metres_per_crash >= 4 * scores["random"][seed].metres_per_crash
            and demo.counts
            and result["policy_versions"] >= 5
            and wall_s <= 360
        )
        training = (
            "{policy_versions} policies, {crashes} crashes, {hard_hits} hard hits, "
            "{rescues} rescues, {faults} faults"
        ).format(**result)
        print(f"seed {seed}: {score_in_full(demo)}")
        print(f"  {training}, {wall_s:.0f} s  {verdict(met)}", flush=True)
    for name, by_seed in scores.items():
        print(f"{name}: {score_in_full(PooledScore.of(by_seed))}")


if __name__ == "__main__":
    main()

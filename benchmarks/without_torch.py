"""Whether NumPy decides as torch does on recorded frames, and how long each takes on one core.

Each keeps a map of its own. After a tie, torch goes on from NumPy's plan.
"""

import argparse
import math
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from machine import describe, verdict
from rc_car_rl import collect, load_config, read_episode
from rc_car_rl.core.episode import Episode
from rc_car_rl.core.progress import no_progress
from rc_car_rl.driving.cores import plan_on_one_core
from rc_car_rl.driving.open_policy import completed, opened, trained_driver
from rc_car_rl.policy.driver import Driver, DriverDecision, DriverState
from rc_car_rl.run.directory import RunDir, bags_in
from rc_car_rl.training.loops import learn

sys.path.append(str(Path(__file__).parents[1] / "test" / "support"))
from torch_peer import open_with_torch

TIE = 1e-4  # in a plan's cost, where a certain crash costs 1


def decisions(
    driver: Driver, episode: Episode, times_ms: list[float], led_by: Sequence[DriverDecision] = ()
) -> list[DriverDecision]:
    state, rng, made = DriverState(), np.random.default_rng(0), []
    for step in range(len(episode)):
        observation, start_s = episode.observation(step), time.perf_counter()
        decision = driver.decide(state, observation, rng)
        times_ms.append(1000 * (time.perf_counter() - start_s))
        state, leader = decision.state, (led_by[step] if led_by else decision).state
        made.append(replace(decision, state=replace(state, hazards=None)))
        state = replace(state, plan=leader.plan, manoeuvre=leader.manoeuvre)
    return made


def compared(ours: DriverDecision, theirs: DriverDecision) -> str:
    speeds = [
        math.inf if d.intent.speed_mps is None else d.intent.speed_mps for d in (ours, theirs)
    ]
    if np.allclose([*ours.action, speeds[0]], [*theirs.action, speeds[1]], rtol=0, atol=1e-5):
        return "same"
    chosen, costs = ours.state.plan.candidate_costs.argmin(), theirs.state.plan.candidate_costs
    return "tie" if chosen != costs.argmin() and costs[chosen] - costs.min() < TIE else "different"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--policy", type=Path, help="Default: one from 10 minutes in the hallway.")
    parser.add_argument("--frames", type=int, default=10_000)
    arguments = parser.parse_args()
    plan_on_one_core()
    torch.set_num_threads(1)
    torch.backends.mkldnn.enabled = False  # which is faster for one frame
    with tempfile.TemporaryDirectory() as folder:
        if not (source := arguments.policy):
            source = Path(folder, "learned")
            learn(RunDir(source), load_config(None, ["minutes=10"]), threading.Event(), no_progress)
        policy, run = opened(source), RunDir(Path(folder, "recorded"))
        config = completed(policy, None)
        collect(policy, run.path, arguments.frames, config, noise=0.1)
        episodes = [read_episode(bag, config) for bag in bags_in(run.bags)]
    drivers = [
        trained_driver(p, config) for p in (policy.predictor(), open_with_torch(policy.data))
    ]
    found, times_ms = Counter[str](), ([], [])
    # They take turns by the episode, so that neither empties the processor's cache for the other.
    for episode in episodes:
        ours = decisions(drivers[0], episode, times_ms[0])
        found.update(map(compared, ours, decisions(drivers[1], episode, times_ms[1], ours)))
    print(describe())
    print(f"{found.total()} frames: {dict(found)}  {verdict(not found['different'])}")
    for name, times in zip(("NumPy", "torch"), times_ms, strict=True):
        median, p99 = np.percentile(times, (50, 99))
        met = verdict(median < 3) if name == "NumPy" else ""
        print(f"a decision with {name}: median {median:.2f} ms, p99 {p99:.2f} ms  {met}")


if __name__ == "__main__":
    main()

"""Which policy `best` picks from a run with a sabotaged one and one that never drove."""

import argparse
import shutil
import tempfile
import threading
import time
from contextlib import closing
from pathlib import Path

from machine import describe, verdict
from rc_car_rl import load_config
from rc_car_rl.bags.format import METADATA_FILE
from rc_car_rl.core.progress import no_progress
from rc_car_rl.driving.best import best_of, bound_m
from rc_car_rl.driving.policy_switch import PolicySwitch
from rc_car_rl.driving.sampler import resume_sampler
from rc_car_rl.env.sim_env import SimEnv
from rc_car_rl.model.file import Policy, load_policy, pack_policy
from rc_car_rl.run.directory import RunDir, bags_in, version_of
from rc_car_rl.run.policies import policy_path
from rc_car_rl.run.record import record_of
from rc_car_rl.toolkit.evaluate import evaluate
from rc_car_rl.training import loops

SABOTAGED_MINUTES = 2
MANY_BAGS = 3000


def add_sabotaged(run: RunDir, minutes: float) -> Path:
    """Swap the newest policy's left and right, and let it drive. Nothing withdraws it."""
    good = load_policy(policy_path(run.path))
    good.model.motion.constants.data[0] *= -1
    info = good.info.model_copy(update={"version": good.info.version + 1})
    (file := run.policy_file(info.version)).write_bytes(pack_policy(Policy(info, good.model)))
    changes = [f"minutes={minutes + SABOTAGED_MINUTES}", "promotion.go_back=false"]
    config = run.load_config(None, changes)
    switch = PolicySwitch(run, config)
    sampler = resume_sampler(run, SimEnv(config), config.seed, simulated=True, policies=switch)
    with closing(sampler.recorder):
        while not sampler.finished:
            sampler.drive()
    return file


def seconds_to_choose(run: RunDir) -> float:
    """Return the processor's time for a choice, once the run has thousands of bags."""
    bags = bags_in(run.bags)
    for number in range(MANY_BAGS - len(bags)):
        (copy := run.bags / f"copy-{number}").mkdir()
        shutil.copy(bags[number % len(bags)] / METADATA_FILE, copy)
    start_s = time.process_time()
    best_of(run, run.load_config(None, []))
    return time.process_time() - start_s


def trial(run: RunDir, seed: int, minutes: float, episodes: int) -> bool:
    config = load_config(None, [f"seed={seed}", f"minutes={minutes}"])
    loops.learn(run, config, threading.Event(), no_progress)
    sabotaged = add_sabotaged(run, minutes)
    newest_then = policy_path(run.path)
    best_then = best_of(run, config)[0]
    loops.train(run, config, 1, threading.Event(), no_progress)
    undriven, best = policy_path(run.path), best_of(run, config)[0]
    records = {record.policy_version: record for record in record_of(run)}
    assert version_of(undriven) not in records and version_of(sabotaged) in records
    print(f"seed {seed}: {len(records)} policies drove")
    for name, file in {"best": best, "sabotaged": sabotaged, "never drove": undriven}.items():
        score, record = evaluate(file, config, episodes=episodes), records.get(version_of(file))
        known = "-"
        if record:
            known = f"{record.mishaps} in {record.net_m:.0f} m, {bound_m(record):.1f} m"
        print(
            f"  {name:12} {file.stem}  mishaps and bound: {known:22} "
            f"scored: {score.crashes} crashes in {score.metres:.0f} m"
        )
    print(f"  the newest takes {newest_then.stem}, and then {undriven.stem}")
    print(f"  best takes {best_then.stem}, and then {best.stem}")
    print(f"  with {MANY_BAGS} bags, choosing takes {seconds_to_choose(run):.2f} s")
    return not {best_then, best} & {sabotaged, undriven}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--minutes", type=float, default=8)
    parser.add_argument("--episodes", type=int, default=4)
    arguments = parser.parse_args()
    print(describe())
    met = []
    for seed in arguments.seeds:
        with tempfile.TemporaryDirectory() as folder:
            met.append(trial(RunDir(folder), seed, arguments.minutes, arguments.episodes))
    print(f"best picks neither in {sum(met)} of {len(met)} runs  {verdict(all(met))}")


if __name__ == "__main__":
    main()

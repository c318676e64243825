"""`report` on 30 minutes of driving and on 300, and how well its causes hold up."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from itertools import cycle
from pathlib import Path

from hallway import rc_car_rl

from machine import describe, verdict
from rc_car_rl import read_episode, rollout
from rc_car_rl.bags.steps import open_own_bag
from rc_car_rl.bags.trace import read_trace
from rc_car_rl.bags.writer import BagWriter
from rc_car_rl.car import topics
from rc_car_rl.core.observation import SPEED, STEER
from rc_car_rl.env.sim_env import SimEnv
from rc_car_rl.run.directory import RunDir

MINUTES, TARGET_S, TARGET_MB, TIMES = 30, 30, 10, 10
REDRIVEN_FROM_S, REDRIVEN_FOR_S = 2, 3


def repeated(source: RunDir, to: Path, minutes: float, policies: RunDir) -> RunDir:
    """The source's rollouts, over and over under new ids, until the run holds that much driving."""
    run, config = RunDir(to), source.load_config(None, [])
    for folder in (policies.policies, policies.metrics):
        shutil.copytree(folder, to / folder.name)
    for file in (source.config_file, policies.decisions):
        shutil.copy(file, to)
    steps = 0
    for number, summary in enumerate(cycle(source.driven())):
        if steps * config.step_s >= minutes * 60:
            break
        opened = open_own_bag(source.drives[summary.kind] / summary.id)
        start, messages = opened.start, opened.messages
        changes = {"id": f"{number:06d}-again", "steps_before": steps}
        file = run.drives[summary.kind] / changes["id"] / f"{changes['id']}_0.mcap"
        with closing(BagWriter(file, start.model_copy(update=changes), 0, staged=True)) as writer:
            writer.write(message for message in messages if message.topic != topics.ROLLOUT_END)
            writer.finish(summary.model_copy(update=changes))
        steps += summary.steps * (summary.kind == "train")
    return run


def measure(name: str, run: RunDir, *, has_target: bool = True) -> float:
    """The whole command's seconds, with Python's start."""
    command, start_s = [sys.executable, "-m", "rc_car_rl", "report", run.path], time.monotonic()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    wall_s, process.returncode = time.monotonic() - start_s, status
    if status:
        sys.exit("the report failed")
    page, beside = run.path / "report.html", run.path / "report_files"
    page_mb = page.stat().st_size / 1e6
    all_mb = page_mb + sum(file.stat().st_size for file in beside.iterdir()) / 1e6
    cards = page.read_text().count("<article")
    print(
        f"{name}: {wall_s:.1f} s ({usage.ru_utime + usage.ru_stime:.1f} of CPU), "
        f"{cards} cards, a page of {page_mb:.1f} MB ({all_mb:.1f} with its folder), "
        f"{usage.ru_maxrss / 1024:.0f} MiB of memory",
        verdict(wall_s < TARGET_S and all_mb < TARGET_MB) * has_target,
        flush=True,
    )
    return wall_s


def crashes_of(run: RunDir) -> list[dict]:
    return json.loads((run.path / "report_files/numbers.json").read_text())["runs"][0]["crashes"]


def check_causes(run: RunDir) -> None:
    """Lets the policy that drove try each crash again without exploration, from just before it."""
    config, tried, recurred = run.load_config(None, []), Counter(), Counter()
    env = SimEnv(config)
    for crash in crashes_of(run):
        episode, trace = read_episode(crash["bag"], config), read_trace(Path(crash["bag"]))
        step = max(len(episode) - round(REDRIVEN_FROM_S / config.step_s), 0)
        if trace.origin and (version := int(trace.versions[step])):
            state = (*trace.poses[step], *episode.states[step, [SPEED, STEER]])
            steps = round(REDRIVEN_FOR_S / config.step_s)
            (again,) = rollout(env, run.policy_file(version), states=[state], max_steps=steps)
            tried[crash["cause"]] += 1
            recurred[crash["cause"]] += again.end == "collision"
    for cause, count in tried.most_common():
        print(f"put down to {cause}: {recurred[cause]} of {count} crash again without exploration")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--run", type=RunDir, help="one that learned, in place of a new `learn`")
    arguments = parser.parse_args()
    print(describe())
    with tempfile.TemporaryDirectory() as name:
        folder, source = Path(name), arguments.run
        if not source:
            source = RunDir(rc_car_rl("learn", "--out", str(folder / "learned"))["run"])
        run = repeated(source, folder / "short", MINUTES, source)
        short_s = measure(f"{MINUTES} minutes, with no cache", run)
        shutil.rmtree(run.cache / "predictions")
        measure(f"{MINUTES} minutes, as the trainer leaves it", run)
        measure(f"{MINUTES} minutes, a second time", run)
        check_causes(run)

        random = RunDir(folder / "random")
        rc_car_rl("collect", "random", "--out", str(random.path), "--steps", "1200")
        measure(
            f"{MINUTES} minutes of random steering", repeated(random, folder / "r", MINUTES, source)
        )

        run = repeated(source, folder / "long", TIMES * MINUTES, source)
        ratio = (
            measure(f"{TIMES * MINUTES} minutes, with no cache", run, has_target=False) / short_s
        )
        print(f"{TIMES} times the run takes {ratio:.1f} times as long  {verdict(ratio <= TIMES)}")


if __name__ == "__main__":
    main()

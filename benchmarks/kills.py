"""SIGKILL at random moments for the sampler, the uploader, the trainer, or all three at once.

They run against a fast mock, and each is started again at once. Some kills fall in a start-up.
"""

import argparse
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np

from machine import describe, verdict
from nodes import bench, finished_bags, until
from rc_car_rl import load_config, read_episode
from rc_car_rl.bags.format import read_summary
from rc_car_rl.bags.reader import verify
from rc_car_rl.model.file import load_policy
from rc_car_rl.run.directory import RunDir, bags_in

SETTINGS = ["sim.patience_s=1", "trainer.start_after_steps=20", "trainer.publish_every_updates=20"]
SETTINGS += ["sampler.gentle=false", "planner.brake=false"]  # so that rollouts are short, and many
IN_START_UP = 0.2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a new folder for the runs and the logs")
    arguments = parser.parse_args()
    rng, config = np.random.default_rng(arguments.seed), load_config(None, SETTINGS)
    with bench(arguments.keep) as here:
        car, home = RunDir(here.folder / "car"), RunDir(here.folder / "home")
        for run in (car, home):
            run.adopt(config, drives=True)
        others = [
            here.node("mock_car", car, mock=True, speed=8.0),
            here.node("safety_gate", car, use_sim_time=True),
        ]
        nodes = {
            "trainer": here.node("trainer", home),
            "uploader": here.node("uploader", car, to=str(home.path)),
            "sampler": here.node("sampler", car, use_sim_time=True),
        }
        # A node has resumed when its count is past what the killed one could have left.
        counts = {
            "sampler": lambda: len(finished_bags(car.bags)) - 2,
            "uploader": lambda: nodes["uploader"].log.count(" in all"),
            "trainer": home.newest_version,
        }
        at_kill, seen, kills = dict.fromkeys(nodes, 0), {}, Counter[str]()

        def has_resumed(name: str) -> bool:
            for node in (*others, *nodes.values()):
                node.check()
            return counts[name]() > at_kill[name]

        for _ in range(arguments.kills):
            choice = str(rng.choice([*nodes, "all three"], p=(0.3, 0.15, 0.4, 0.15)))
            victims = [choice] if choice in nodes else list(nodes)
            if rng.random() > IN_START_UP:
                until(lambda: all(map(has_resumed, victims)), f"{choice} to resume")  # noqa: B023
            time.sleep(rng.uniform(0, 2))
            kills[choice] += 1
            if not all(map(has_resumed, victims)):
                kills["before it had resumed"] += 1
            for name in victims:
                nodes[name].kill()
            for bag in finished_bags(*car.drives.values()):
                seen[bag] = seen.get(bag) or read_summary(bag)
            for name in victims:
                at_kill[name] = counts[name]() + 2 * (name == "sampler")
                nodes[name].start()
        until(lambda: all(map(has_resumed, nodes)), "all to resume")
        nodes["sampler"].end()
        driven = car.driven()
        until(lambda: len(bags_in(home.uploads)) >= len(driven), "the uploads")
        nodes["trainer"].end()

        lost = [bag for bag, summary in seen.items() if not bag.exists() or verify(bag) != summary]
        for bag in bags_in(*car.drives.values()):
            read_episode(bag)
        for version in range(1, home.newest_version() + 1):
            file = home.policy_file(version)
            load_policy(file if file.exists() else home.held_back / file.name)
        arrived = sorted(verify(bag).sha256 for bag in bags_in(home.uploads))
        once = arrived == sorted(summary.sha256 for summary in driven)
        training = [summary for summary in driven if summary.kind == "train"]
        totals = np.cumsum([0, *(summary.steps for summary in training)])
        in_sequence = [summary.steps_before for summary in training] == totals[:-1].tolist()
        recovered = sum(summary.reason == "recovered" for summary in driven)
        reasons = [
            (bag / "reason.txt").read_text() for bag in bags_in(car.quarantine, home.quarantine)
        ]

    print(describe())
    print(f"{arguments.kills} kills: {dict(kills)}")
    print(f"{len(driven)} bags, {recovered} of them recovered; {totals[-1]} steps")
    print(f"in quarantine: {dict(Counter(reason.split(': ')[-1].strip() for reason in reasons))}")
    print(f"finished rollouts lost or changed: {len(lost)} of {len(seen)}  {verdict(not lost)}")
    print(f"every node resumed, and the steps run on with no gap or repeat  {verdict(in_sequence)}")
    print(f"every bag reached the trainer exactly once  {verdict(once)}")
    sys.exit(bool(lost) or not (seen and once and in_sequence))


if __name__ == "__main__":
    main()

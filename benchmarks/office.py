"""The office benchmark, on MuJoCo: the learner beside Stable-Baselines3's SAC and random steering.

`expert` plans on the true map, and shows whether the world is fair.
With --keep, each finished trial stays in that folder, so the same command carries on after an
interruption.
"""

import argparse
import os
import tempfile
from pathlib import Path

from machine import describe
from pooling import Trial, pooled_trials, print_found
from rc_car_rl import RcCarError, load_config

SEEDS, EPISODES, MINUTES = [0, 1, 2], 40, 30.0
PARTS = ("learner", "sac", "random", "expert")


def trial_of(part: str, minutes: float, episodes: int, changes: list[str]) -> Trial:
    scored = {"episodes": episodes, "changes": changes}
    trained = scored | {"minutes": [int(minutes) if minutes.is_integer() else minutes]}
    # At the default reach, the expert can enter a dead end before it sees the end of it.
    expert = scored | {"policy": "expert", "changes": ["planner.reach_m=4.8", *changes]}
    return {
        "learner": Trial("default", "learned", trained),
        "sac": Trial("Stable-Baselines3 SAC", "peer", trained | {"name": "SAC"}),
        "random": Trial("random steering", "untrained", scored | {"policy": "random"}),
        "expert": Trial("expert, on the true map", "untrained", expert),
    }[part]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--minutes", type=float, default=MINUTES, help="of driving in training")
    parser.add_argument("--seeds", nargs="+", type=int, default=SEEDS)
    parser.add_argument("--episodes", type=int, default=EPISODES, help="scored for each seed")
    parser.add_argument("--workers", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--keep", type=Path, metavar="FOLDER")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    changes = ["sim.backend=mujoco", *arguments.set]
    os.environ["OMP_NUM_THREADS"] = "1"
    parts = dict.fromkeys(arguments.parts)
    trials = [trial_of(part, arguments.minutes, arguments.episodes, changes) for part in parts]
    try:
        sim = load_config(None, changes).sim
        print(describe())
        print(f"The {sim.world_name or 'world'} on {sim.backend}, seeds {arguments.seeds}")
        with tempfile.TemporaryDirectory() as scratch:
            out = (arguments.keep or Path(scratch)).absolute()
            print_found(pooled_trials(trials, arguments.seeds, out, arguments.workers))
    except RcCarError as error:
        parser.exit(1, f"{error}\n")


if __name__ == "__main__":
    main()

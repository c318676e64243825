"""How far the car goes between crashes in each world, and how hard it hits things on the way there.

Each world has the learner beside its peers, and `--parts` adds what each part of it is worth.
With --keep, each finished trial stays in that folder, so the same command carries on after an
interruption.
"""

import argparse
import os
import tempfile
from pathlib import Path
from typing import NamedTuple

from machine import describe
from pooling import Trial, add_trial_flags, pooled_trials, print_found
from rc_car_rl import RcCarError


class World(NamedTuple):
    changes: list[str]
    seeds: int
    episodes: int


MUJOCO = "sim.backend=mujoco"
ANY_SPEED = ["action.min_speed_mps=0.4", "action.max_speed_mps=3", "gate.max_speed_mps=3"]
WORLDS = {
    "hallway": World([], 5, 100),
    "narrow": World([MUJOCO, "sim.world=hallway", "sim.camera=pi"], 5, 100),
    "office": World([MUJOCO], 3, 40),
    "fast": World([*ANY_SPEED, "goal.speed_mps=3"], 5, 100),
}
DRIVERS = ("learner", "early", "sac", "release", "random", "expert")
# The release has no MuJoCo, so there these settings stand in for it.
AS_RELEASED = [
    *("model.encoder=grid", "observation.colour=false", "sampler.gentle=false"),
    *("planner.brake=false", "planner.memory_m=0", "planner.circling_cost=0"),
    *("planner.swerve_cost=0", "reset.backup_motor=-0.22"),
]
# Each of these drives the learner's own policy again.
REPLANNED = {
    "memory": ["planner.memory_m=0"],
    "margin": ["planner.margin_m=0"],
    "brake": ["planner.brake=false"],
    "circling": ["planner.circling_cost=0"],
    "swerve": ["planner.swerve_cost=0"],
}
RETRAINED = {
    "parallax": ["trainer.parallax_weight=0"],
    "ranges": ["model.encoder=grid"],
    "colour": ["observation.colour=false"],
    "gentle": ["sampler.gentle=false"],
    "calibration": ["camera.calibration=none"],
    "small-frames": ["observation.width=96", "observation.height=54"],
}


def trials_in(name: str, arguments: argparse.Namespace) -> list[Trial]:
    world, release = WORLDS[name], arguments.release
    changes, minutes = [*world.changes, *arguments.set], arguments.minutes

    def trial(title: str, function: str, more: list[str], after: str = "", **own: object) -> Trial:
        episodes = (after and arguments.replanned_episodes) or arguments.episodes or world.episodes
        scored = {"episodes": episodes, "changes": [*changes, *more]}
        seeds = arguments.seeds or range(world.seeds)
        return Trial(f"{name}, {title}", function, scored | own, after, tuple(seeds))

    learner = trial("the learner", "learned", [], minutes=[minutes])
    drivers = {
        "learner": learner,
        "early": trial("the learner, early", "learned", [], minutes=[minutes // 3]),
        "sac": trial("Stable-Baselines3 SAC", "peer", [], minutes=[minutes], name="SAC"),
        "release": trial("the release", "released", [], minutes=minutes, checkout=str(release))
        if release and MUJOCO not in changes
        else trial("the release's settings", "learned", AS_RELEASED, minutes=[minutes]),
        "random": trial("random steering", "untrained", [], policy="random"),
        # At the default reach, the expert can enter a dead end before it sees the end of it.
        "expert": trial("expert", "untrained", ["planner.reach_m=4.8"], policy="expert"),
    }
    trials = [drivers[driver] for driver in arguments.drivers]
    for part in arguments.parts:
        if part in REPLANNED:
            trials += [learner, trial(f"no {part}", "replanned", REPLANNED[part], learner.name)]
        else:
            trials.append(trial(f"no {part}", "learned", RETRAINED[part], minutes=[minutes]))
    return list({trial.name: trial for trial in trials}.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worlds", nargs="+", choices=WORLDS, default=list(WORLDS))
    parser.add_argument("--drivers", nargs="*", choices=DRIVERS, default=DRIVERS[:4])
    parser.add_argument("--parts", nargs="+", choices=[*REPLANNED, *RETRAINED], default=[])
    parser.add_argument("--release", type=Path, metavar="CHECKOUT", help="of commit a705935")
    parser.add_argument("--minutes", type=int, default=30, help="of driving in training")
    parser.add_argument("--seeds", nargs="+", type=int, help="in place of each world's own")
    add_trial_flags(parser, None)
    parser.add_argument("--replanned-episodes", type=int, help="for parts that need no training")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    trials = [trial for name in arguments.worlds for trial in trials_in(name, arguments)]
    print(describe())
    try:
        with tempfile.TemporaryDirectory() as scratch:
            out = (arguments.keep or Path(scratch)).absolute()
            print_found(pooled_trials(trials, [], out, arguments.workers))
    except RcCarError as error:
        parser.exit(1, f"{error}\n")


if __name__ == "__main__":
    main()

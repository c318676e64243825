"""How far a car with a lidar goes between crashes in the office, and a camera that a lidar taught.

The lidar's peer is follow-the-gap, and the taught camera's is a camera that taught itself. With
--keep, each finished trial stays in that folder, so the same command carries on.
"""

import argparse
import os
import tempfile
from pathlib import Path

from machine import describe
from pooling import Trial, add_trial_flags, pooled_trials, print_found
from rc_car_rl import RcCarError

SCAN, CAMERA, BOTH = (
    f"observation.inputs=[{names}]" for names in ("scan", "camera", "camera, scan")
)
ROWS = ("lidar", "gap", "taught", "camera", "both")


def trials_of(arguments: argparse.Namespace) -> list[Trial]:
    minutes = [arguments.minutes]

    def trial(title: str, function: str, inputs: str, after: str = "", **own: object) -> Trial:
        changes = ["sim.backend=mujoco", inputs, *arguments.set]
        scored = {"episodes": arguments.episodes, "changes": changes}
        return Trial(title, function, scored | own, after)

    taught = trial("a camera taught by lidar", "learned", BOTH, minutes=minutes, scored=[CAMERA])
    rows = {
        "lidar": [trial("lidar alone", "learned", SCAN, minutes=minutes)],
        "gap": [trial("follow the gap", "following_the_gap", SCAN)],
        "taught": [taught],
        "camera": [trial("a camera alone", "learned", CAMERA, minutes=minutes)],
        "both": [taught, trial("the taught camera with its lidar", "replanned", BOTH, taught.name)],
    }
    return list({each.name: each for row in arguments.rows for each in rows[row]}.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS[:4])
    parser.add_argument("--minutes", type=int, default=10, help="of driving in training")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    add_trial_flags(parser, 40)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    print(describe())
    try:
        with tempfile.TemporaryDirectory() as scratch:
            out = (arguments.keep or Path(scratch)).absolute()
            print_found(
                pooled_trials(trials_of(arguments), arguments.seeds, out, arguments.workers)
            )
    except RcCarError as error:
        parser.exit(1, f"{error}\n")


if __name__ == "__main__":
    main()

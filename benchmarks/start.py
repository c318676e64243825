"""What `start` and the teacher are worth: on real cars' pictures, and in the office.

Beside them are brightness alone, the last release's `pretrain`, and random weights. With --keep,
the same command carries on after an interruption.
"""

import argparse
import csv
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from machine import describe, verdict
from pooling import Found, Trial, add_trial_flags, pooled_trials, print_found
from rc_car_rl import RcCarError, load_config
from rc_car_rl.driving.open_policy import opened
from rc_car_rl.importing.pictures import Picture, pictures_in
from rc_car_rl.toolkit.picture_risk import PictureRisk

OFFICE = ["sim.backend=mujoco"]
RELEASE, TAUGHT = "the release's pretrain", "start, taught on the laps"
EQUAL_GREY = 110
TARGETS = {
    ("start", "minicar_walls"): 0.9,
    ("start", "jetracer_free_blocked"): 0.75,
    (TAUGHT, "minicar_walls"): 0.95,
    (TAUGHT, "minicar_walls, equally bright"): 0.9,
}
Labelled = dict[Path, bool]  # whether each picture is blocked


def labelled_sets(minicar: Path | None, jetracer: Path | None) -> dict[str, Labelled]:
    sets = {}
    if minicar:
        with (minicar / "labels.csv").open(encoding="utf-8-sig") as file:
            rows = list(csv.DictReader(file))
        sets["minicar_walls"] = {minicar / row["file"]: row["label"] == "1" for row in rows}
    if jetracer:
        files = sorted(file for kind in ("blocked", "free") for file in (jetracer / kind).iterdir())
        sets["jetracer_free_blocked"] = {file: file.parent.name == "blocked" for file in files}
    return sets


def command(*words: object, checkout: Path | None = None) -> None:
    there = os.environ | ({"PYTHONPATH": str(checkout.absolute())} if checkout else {})
    line = [sys.executable, "-m", "rc_car_rl", *map(str, words)]
    subprocess.run(line, cwd=checkout, env=there, check=True, stdout=sys.stderr)


def equally_bright(picture: Picture) -> Picture:
    scaled = picture.frame * (EQUAL_GREY / max(picture.frame.mean(), 1))
    return picture._replace(frame=np.rint(scaled).clip(0, 255).astype(np.uint8))


def score_pictures(policies: dict[str, str], sets: dict[str, Labelled]) -> None:
    """Print the AUC of "blocked ahead", where 0.5 is chance."""
    config = load_config()
    raters = {name: PictureRisk(opened(policy), config) for name, policy in policies.items()}
    for title, labelled in sets.items():
        truth = list(labelled.values())
        print(f"{title}: {sum(truth)} blocked pictures and {len(truth) - sum(truth)} free")
        brightness = [p.frame.mean() for p in pictures_in(labelled, config.observation)]
        print(f"  brightness alone: {roc_auc_score(truth, brightness):.3f}")
        for name, rater in raters.items():
            pictures = list(pictures_in(labelled, rater.observation))
            for how, shown in {
                "": pictures,
                ", equally bright": map(equally_bright, pictures),
            }.items():
                auc = roc_auc_score(truth, [rater.of(picture).risk for picture in shown])
                target = TARGETS.get((name, title + how))
                met = f"; {target} or more: {verdict(auc >= target)}" if target else ""
                print(f"  {name}{how}: {auc:.3f}{met}", flush=True)


def office_trials(arguments: argparse.Namespace, released: str | None) -> list[Trial]:
    changes = [*OFFICE, *arguments.set]

    def trial(name: str, function: str, more: list[str], **own: object) -> Trial:
        scored = {"episodes": arguments.episodes, "changes": [*changes, *more]}
        return Trial(name, function, scored | own)

    trials = []
    for minutes in arguments.minutes:
        if not minutes:
            trials.append(trial("start", "untrained", [], policy="start"))
            if released:
                trials.append(trial(RELEASE, "untrained", [], policy=released))
            continue
        for origin in arguments.origins:
            first = f"trainer.init_policy={'null' if origin == 'random' else origin}"
            trials.append(trial(f"{minutes} from {origin}", "learned", [first], minutes=[minutes]))
    return trials


def judge(found: dict[str, Found]) -> None:
    scores = {name: next(iter(each.scores.values())) for name, each in found.items()}
    targets = {}
    if score := scores.get("start"):
        targets["100 m per crash with no driving"] = score.counts and score.metres_per_crash >= 100
    if score := scores.get("5 from start"):
        targets["500 m after 5 minutes"] = score.counts and score.metres_per_crash >= 500
        targets["5 hard hits or fewer"] = max(found["5 from start"].numbers["hard_hits"]) <= 5
    for name, score in scores.items():
        if name.endswith("from start") and (other := scores.get(name.replace("start", "random"))):
            is_ahead = score.counts and score.interval[0] > other.interval[1]
            targets[f"{name} is ahead of random weights, beyond both intervals"] = is_ahead
    for target, met in targets.items():
        print(f"{target}: {verdict(met)}")


def measure(arguments: argparse.Namespace, out: Path) -> None:
    policies = {"start": "start"}
    if arguments.release:
        if not (file := out / "released.safetensors").exists():
            command("pretrain", "--out", file, checkout=arguments.release)
        policies[RELEASE] = str(file)
    if arguments.minicar:
        with tempfile.TemporaryDirectory() as folder:
            command("ingest", arguments.minicar / "laps", "--out", folder)
            command("train", folder, "--set", "teacher.enabled=true")
            sets = labelled_sets(arguments.minicar, arguments.jetracer)
            score_pictures(policies | {TAUGHT: folder}, sets)
    else:
        score_pictures(policies, labelled_sets(None, arguments.jetracer))
    if trials := office_trials(arguments, policies.get(RELEASE)):
        print_found(found := pooled_trials(trials, arguments.seeds, out, arguments.workers))
        judge(found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minicar", type=Path, help="a folder with laps/, contacts/, labels.csv")
    parser.add_argument("--jetracer", type=Path, help="a folder with blocked/ and free/")
    parser.add_argument("--release", type=Path, metavar="CHECKOUT", help="of commit a705935")
    parser.add_argument("--minutes", nargs="*", type=int, default=[0, 5, 10], help="in the office")
    parser.add_argument(
        "--origins", nargs="+", choices=("start", "random"), default=("start", "random")
    )
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    add_trial_flags(parser, 40)
    arguments = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    print(describe(), flush=True)
    try:
        with tempfile.TemporaryDirectory() as scratch:
            measure(arguments, (arguments.keep or Path(scratch)).absolute())
    except (RcCarError, subprocess.CalledProcessError) as error:
        parser.exit(1, f"{error}\n")


if __name__ == "__main__":
    main()

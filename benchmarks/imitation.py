"""DAgger beside cloning on the hallway, and cloning on a real Donkeycar tub."""

import argparse
import os
import statistics
import tempfile
from pathlib import Path

from machine import describe, verdict

os.environ["OMP_NUM_THREADS"] = "1"

from rc_car_rl import evaluate, imitate, load_config
from rc_car_rl.core.workers import spread
from rc_car_rl.importing.drive import ReadOptions
from rc_car_rl.importing.ingest import ingest
from rc_car_rl.importing.recordings import find_recordings
from rc_car_rl.run.directory import RunDir
from rc_car_rl.run.edits import Edit, add_edits

# With a beta of 1 the expert drives every step, which is cloning with all else the same.
METHODS = {"DAgger": [], "cloning": ["imitation.beta=[[0, 1]]"]}
FOLDS, TUB_STEP_S = 3, 0.05
EYES = {"two frames": [], "one frame": ["student.frames=1"]}


def on_the_hallway(changes: list[str]) -> tuple[float, float]:
    config = load_config(None, changes)
    with tempfile.TemporaryDirectory() as folder:
        done = imitate(config=config, out=Path(folder, "student.safetensors"), dagger="expert")
        found = evaluate(done.policy, config)
    return found.metres_per_crash, found.progress


def on_a_fold(job: tuple[Path, int, list[str]]) -> dict[str, float]:
    """Every third episode, in the order that they were driven, is held out."""
    tub, fold, changes = job
    config = load_config(None, [f"step_s={TUB_STEP_S}", "student.sees_state=false", *changes])
    with tempfile.TemporaryDirectory() as folder:
        run = RunDir(Path(folder, "run"))
        entries = ingest(find_recordings([tub]), run, ReadOptions(config)).catalog.entries
        driven = sorted(entries, key=lambda entry: entry.summary.source.frames)
        sides = ["holdout" if n % FOLDS == fold else "train" for n in range(len(driven))]
        add_edits(run, [Edit.of(e, side=s) for e, s in zip(driven, sides, strict=True)])
        return imitate(run.path, out=Path(folder, "student.safetensors")).holdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tub", type=Path, help="recorded at 20 Hz")
    parser.add_argument("--seeds", nargs="*", type=int, default=[0, 1, 2])
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE")
    parser.add_argument("--workers", type=int, default=len(os.sched_getaffinity(0)))
    arguments, medians = parser.parse_args(), {}
    print(describe())
    for name, changes in METHODS.items() if arguments.seeds else ():
        jobs = [[f"{seed=}", *arguments.set, *changes] for seed in arguments.seeds]
        metres, headway = zip(*spread(lambda: on_the_hallway, jobs, arguments.workers), strict=True)
        medians[name] = statistics.median(metres)
        each = ", ".join(f"{m:.1f} at {h:.2f}" for m, h in zip(metres, headway, strict=True))
        print(
            f"{name}: {medians[name]:.1f} m per crash; by seed, with progress, {each}", flush=True
        )
    if medians:
        print(f"DAgger beats cloning: {verdict(medians['DAgger'] > medians['cloning'])}")
    for name, changes in EYES.items() if arguments.tub else ():
        folds = [(arguments.tub, fold, [*arguments.set, *changes]) for fold in range(FOLDS)]
        held = list(spread(lambda: on_a_fold, folds, arguments.workers))
        mean = statistics.mean(figures["error_share"] for figures in held)
        each = ", ".join("{error_share:.3f} on {steps:.0f} steps".format(**h) for h in held)
        print(f"The tub, {name}: {mean:.3f} of the mean's error ({each}): {verdict(mean <= 0.45)}")


if __name__ == "__main__":
    main()

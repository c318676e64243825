"""Running trials on several seeds, keeping those that finish, and pooling what they found."""

import argparse
import json
import multiprocessing
import os
import shutil
import statistics
import sys
from pathlib import Path
from typing import Any, NamedTuple

from rc_car_rl.core.files import write_whole
from rc_car_rl.driving.measures import PooledScore, Score
from rc_car_rl.report.words import score_in_full


class Trial(NamedTuple):
    name: str
    function: str  # in trials.py
    arguments: dict[str, Any]
    after: str = ""  # the trial whose policy it uses
    seeds: tuple[int, ...] = ()  # in place of the seeds that the others share


class Found(NamedTuple):
    scores: dict[str, PooledScore]  # by the minutes of driving before each, or else by a name
    numbers: dict[str, list[float]]  # each has a value for each seed


def add_trial_flags(
    parser: argparse.ArgumentParser, episodes: int | None, *, keep: bool = True
) -> None:
    """Add the flags that the benchmarks of learning share. ``episodes`` is that flag's default."""
    parser.add_argument("--episodes", type=int, default=episodes, help="scored for each seed")
    parser.add_argument("--workers", type=int, default=len(os.sched_getaffinity(0)))
    if keep:
        parser.add_argument("--keep", type=Path, metavar="FOLDER")


def folder_of(out: Path, name: str, seed: int) -> Path:
    return out / f"{name.replace(',', '').replace(' ', '_')}-{seed}"


def pooled_trials(
    trials: list[Trial], seeds: list[int], out: Path, workers: int
) -> dict[str, Found]:
    """Carry out the trials that ``out`` lacks, each in a process of its own."""
    missing = [(out, t, n) for t in trials for n in t.seeds or seeds if _kept(out, t, n) is None]
    with multiprocessing.get_context("spawn").Pool(workers, maxtasksperchild=1) as pool:
        for waits in (False, True):
            jobs = [job for job in missing if bool(job[1].after) == waits]
            pool.starmap(_carry_out, jobs, chunksize=1)
    return {t.name: _pooled({n: _kept(out, t, n) for n in t.seeds or seeds}) for t in trials}


def print_found(found: dict[str, Found]) -> None:
    """Print each score of all seeds together, and each other figure's median and range."""
    for name, (scores, numbers) in found.items():
        print(name)
        for label, score in scores.items():
            when = f"after {label} minutes" if label[0].isdigit() else label
            each = ", ".join(f"{s.metres_per_crash:.1f}" for s in score.by_seed.values())
            print(f"  {when}: {score_in_full(score)}")
            print(f"    {score.crashes} crashes in {score.metres:.0f} m; by seed, {each} m")
            paces = (f"{s.progress:.2f} at {s.mean_speed_mps:.2f}" for s in score.by_seed.values())
            print(f"    progress and m/s by seed: {', '.join(paces)}")
        if numbers:
            print("  " + "; ".join(f"{key} {_spread(values)}" for key, values in numbers.items()))


def _kept(out: Path, trial: Trial, seed: int) -> Any:
    """Return a finished trial's figures, or None. Exit where it was made in another way."""
    file = folder_of(out, trial.name, seed) / "figures.json"
    if not file.exists():
        return None
    figures = json.loads(file.read_text())
    if (arguments := figures.pop("arguments", None)) != trial.arguments:
        sys.exit(f"{file.parent} was made with {arguments}; remove it, or give another folder")
    return figures


def _carry_out(out: Path, trial: Trial, seed: int) -> None:
    import trials

    folder = folder_of(out, trial.name, seed)
    shutil.rmtree(folder, ignore_errors=True)  # Half a trial would give a wrong CPU time.
    folder.mkdir(parents=True)
    trained = {"trained": folder_of(out, trial.after, seed)} if trial.after else {}
    figures = getattr(trials, trial.function)(folder, seed, **trial.arguments, **trained)
    kept = json.dumps({"arguments": trial.arguments, **figures})
    write_whole(folder / "figures.json", kept.encode())
    print(f"finished {trial.name}, seed {seed}", file=sys.stderr, flush=True)


def _pooled(by_seed: dict[int, dict[str, Any]]) -> Found:
    first = next(iter(by_seed.values()))
    scores = {
        label: PooledScore.of({n: Score(**each["scores"][label]) for n, each in by_seed.items()})
        for label in first.get("scores", ())
    }
    numbers = {key: [each[key] for each in by_seed.values()] for key in first if key != "scores"}
    return Found(scores, numbers)


def _spread(values: list[float]) -> str:
    shown = [
        f"{v:.0f}" if abs(v) >= 100 else f"{v:.3g}"
        for v in (statistics.median(values), min(values), max(values))
    ]
    return "{} ({} to {})".format(*shown)

"""A run of a million steps: how long it takes to reopen, and sampling's share of an update."""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from machine import describe, verdict
from rc_car_rl import Dataset, load_config, read_episode
from rc_car_rl.importing.drive import ReadOptions
from rc_car_rl.importing.ingest import ingest
from rc_car_rl.importing.recordings import find_recordings
from rc_car_rl.replay.batches import Batches
from rc_car_rl.replay.labellers import Labellers
from rc_car_rl.replay.pools import Pools
from rc_car_rl.run.directory import RunDir, bags_in
from rc_car_rl.training.learner import Learner
from recordings import write_step_bags

CONFIG = load_config()
REOPEN = "import sys, rc_car_rl; rc_car_rl.Dataset(sys.argv[1]).batch(32)"
UPDATES, BAGS_DECODED = 1000, 200


def build(run: RunDir, steps: int) -> None:
    """By ingesting, so that each step is in a real bag."""
    held, first = 0, 0
    while held < steps:
        folder = write_step_bags(run.path.with_name("in"), range(first, first := first + 40))
        report = ingest(find_recordings([folder]), run, ReadOptions(CONFIG), workers=2)
        shutil.rmtree(folder)
        held = report.catalog.totals["steps"]
        print(f"{held} steps", end="\r", file=sys.stderr)


def seconds_of(job: Callable[[], object]) -> float:
    start_s = time.perf_counter()
    job()
    return time.perf_counter() - start_s


def remember(run: RunDir) -> None:
    """Reads the cache's files, so that they are in memory."""
    for file in filter(Path.is_file, run.cache.rglob("*")):
        with file.open("rb") as stream:
            while stream.read(1 << 20):
                pass


def forget(run: RunDir) -> None:
    """Takes the cache's files out of memory, so that they come from the disk."""
    os.sync()
    for file in filter(Path.is_file, run.cache.rglob("*")):
        with file.open("rb") as stream:
            os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def sampling(run: RunDir, title: str) -> None:
    """As the trainer does it."""
    pools, learner = Pools(run, CONFIG, "guest"), Learner(CONFIG)
    batches = Batches(CONFIG, Labellers({}))
    pools.refresh()
    sample_s = update_s = 0.0
    for number in range(UPDATES):
        start_s = time.perf_counter()
        windows = batches.batch(pools.pool("train", labelled_only=True), number)
        sample_s += time.perf_counter() - start_s
        update_s += seconds_of(lambda windows=windows: learner.update(windows))
    share = sample_s / (sample_s + update_s)
    print(
        f"{title}: sampling {sample_s / UPDATES * 1e3:.2f} ms, "
        f"update {update_s / UPDATES * 1e3:.2f} ms; "
        f"{share:.1%} of a training step (10%)  {verdict(share < 0.1)}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1_000_000)
    parser.add_argument("--keep", type=Path, help="a folder to build the run in, and reuse")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        run = RunDir((arguments.keep or Path(scratch)) / "run")
        if not run.has_bags:
            build(run, arguments.steps)
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        bags, steps = bags_in(run.imports), sum(map(len, Dataset(run.path).episodes()))
        print(describe(), f"{steps} steps in {len(bags)} episodes", sep="\n")
        command = [sys.executable, "-c", REOPEN, run.path]
        times = [seconds_of(lambda: subprocess.run(command, check=True)) for _ in range(5)]
        reopen_s = statistics.median(times)
        print(f"From starting Python to a batch: {reopen_s:.2f} s (5)  {verdict(reopen_s < 5)}")
        some_s = seconds_of(lambda: [read_episode(bag) for bag in bags[:BAGS_DECODED]])
        all_s = some_s * len(bags) / len(bags[:BAGS_DECODED])
        print(f"peer: decoding every bag would take {all_s:.0f} s, going by {BAGS_DECODED} of them")
        remember(run)
        sampling(run, "Frames in memory")
        forget(run)
        sampling(run, "Frames on the disk")


if __name__ == "__main__":
    main()

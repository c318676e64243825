"""From 60 frames that the simulator outlines to a car that keeps to the lane."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from machine import describe, verdict

os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

from rc_car_rl import evaluate, load_config
from rc_car_rl.core.progress import no_progress
from rc_car_rl.core.workers import spread
from rc_car_rl.labelling.apply import apply_labellers
from rc_car_rl.labelling.dataset import load_outlines
from rc_car_rl.labelling.segmenter import iou, load_segmenter
from rc_car_rl.run.directory import RunDir
from rc_car_rl.sim.camera import lane_cover, render
from rc_car_rl.sim.maps import load_world
from rc_car_rl.training import loops

TASK = Path(__file__).parents[1] / "config" / "lane.yaml"
CAMERAS = {"grey": ["observation.colour=false"], "colour": []}
# Short rollouts, or holdout would be a few crashes into a wall.
WORLD = ["sim.lane=true", "max_rollout_steps=100"]
FRESH_FRAMES = 1000
# By its key: its title, and its target where it has one.
FIGURES = {
    "holdout": ("IoU on holdout's outlined frames", lambda iou: iou >= 0.9),
    "holdout_peer": ("  boosted trees on each pixel and its row", None),
    "roaming": ("IoU on fresh drives without the cue", None),
    "roaming_peer": ("  boosted trees", None),
    "following": ("IoU on fresh drives with the cue", None),
    "train_s": ("`label train`, seconds on one thread", lambda seconds: seconds < 120),
    "frames_per_s": ("labelling, frames a second on one thread", lambda rate: rate >= 1000),
    "frames_per_s_peer": ("  boosted trees", None),
    "in_lane": ("share of steps in the lane, with the cue", lambda share: share >= 0.9),
    "in_lane_without": ("  the same policy without it", None),
    "crashes": ("crashes in 30 rollouts, with the cue", None),
    "crashes_without": ("  without it", None),
    "metres": ("metres in those rollouts, with the cue", None),
}


def label(*arguments: object) -> dict:
    command = [sys.executable, "-m", "rc_car_rl", "label", *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def pixels_of(images: np.ndarray) -> np.ndarray:
    """Each pixel's channels, their differences, and its row."""
    rows = np.broadcast_to(np.arange(images.shape[1])[:, None, None], (*images.shape[:3], 1))
    facts = np.concatenate((images, np.diff(images.astype(int)), rows), axis=3)
    return facts.reshape(-1, facts.shape[3])


def fresh(found, config) -> tuple[np.ndarray, np.ndarray]:
    """Frames from an evaluation's drives, and their true masks."""
    world, shape = load_world(config), config.observation.shape
    poses = np.concatenate([drive.poses for drive in found.drives])
    poses = [world.from_map(*pose) for pose in poses[:: max(1, len(poses) // FRESH_FRAMES)]]
    truth = [lane_cover(world, *pose, shape[:2])[0] > 0.5 for pose in poses]
    return np.array([render(world, *pose, shape) for pose in poses]), np.array(truth)


def trial(job: tuple[list[str], float]) -> dict[str, float]:
    changes, minutes = job
    config, stop = load_config(None, [*changes, f"{minutes=}"]), threading.Event()
    with tempfile.TemporaryDirectory() as folder:
        run = RunDir(Path(folder, "run"))
        names = "frames", "masks", "dataset.safetensors", "segmenter.safetensors"
        frames, masks, dataset, file = (Path(folder, name) for name in names)
        run.adopt(config, drives=True)
        loops.learn(run, config, stop, no_progress)
        label("export", run.path, "--out", frames, "--count", 60, "--border", 20, "--outline")
        label("masks", frames / "simulator.json", "--out", masks)
        label("dataset", frames, masks, "--out", dataset)
        start = time.perf_counter()
        figures = {"holdout": label("train", dataset, "--out", file)["holdout_iou"]}
        figures["train_s"], start = time.perf_counter() - start, time.perf_counter()
        labels = apply_labellers(run, config, file, stop)[1]
        figures["frames_per_s"] = len(labels["drivable"]) / (time.perf_counter() - start)
        loops.train(run, run.load_config(None, []), None, stop, no_progress)
        without, with_cue = (evaluate(run.path, load_config(f, changes)) for f in (None, TASK))
        segmenter, outlines = load_segmenter(file), load_outlines(dataset)

    train, holdout = outlines.on("train"), outlines.on("holdout")
    trees = HistGradientBoostingClassifier(random_state=0)
    trees.fit(pixels_of(train.images), train.truth.ravel())
    figures["holdout_peer"] = iou(trees.predict(pixels_of(holdout.images)), holdout.truth.ravel())
    for name, found in {"following": with_cue, "roaming": without}.items():
        images, truth = fresh(found, config)
        figures[name] = iou(segmenter.chances(images) > 0.5, truth)
    start = time.perf_counter()
    figures["roaming_peer"] = iou(trees.predict(pixels_of(images)), truth.ravel())
    figures["frames_per_s_peer"] = len(images) / (time.perf_counter() - start)
    for suffix, found in {"": with_cue, "_without": without}.items():
        figures |= {f"in_lane{suffix}": found.in_lane, f"crashes{suffix}": found.crashes}
    return figures | {"metres": sum(drive.metres for drive in with_cue.drives)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--cameras", nargs="+", choices=CAMERAS, default=list(CAMERAS))
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--workers", type=int, default=len(os.sched_getaffinity(0)))
    arguments = parser.parse_args()
    print(describe(), flush=True)
    jobs = [
        ([*WORLD, f"{seed=}", *CAMERAS[camera]], arguments.minutes)
        for camera in arguments.cameras
        for seed in arguments.seeds
    ]
    trials = spread(lambda: trial, jobs, arguments.workers)
    for camera in arguments.cameras:
        results = [next(trials) for _ in arguments.seeds]
        print(f"In {camera}, the median and then each seed:")
        for key, (title, target) in FIGURES.items():
            values = [np.nan if result[key] is None else result[key] for result in results]
            median, each = statistics.median(values), ", ".join(f"{v:.4g}" for v in values)
            met = f": {verdict(target(median))}" if target else ""
            print(f"  {title}: {median:.4g} ({each}){met}", flush=True)
    trials.close()


if __name__ == "__main__":
    main()

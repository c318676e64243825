"""Ingesting 30 Hz 640x480 JPEG bags: beside its peers, on two workers, and with ten times more."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from rosbags.highlevel import AnyReader

from machine import describe, verdict
from rc_car_rl import load_config
from rc_car_rl.car import layout
from rc_car_rl.importing.drive import ReadOptions
from rc_car_rl.importing.ingest import ingest
from rc_car_rl.importing.recordings import find_recordings
from rc_car_rl.run.directory import RunDir
from recordings import FPS, WRITERS, camera_lap, write_camera_bags

CHECKOUT = Path(__file__).parents[1]
CONFIG = load_config()
SIZE = CONFIG.observation.width, CONFIG.observation.height
JPEG = "sensor_msgs/msg/CompressedImage"
# In a process of its own, whose peak memory owes nothing to this one's.
MEASURED = """
import re, runpy, sys
try:
    runpy.run_module("rc_car_rl", run_name="__main__")
finally:
    print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1], file=sys.stderr)
"""


def opened(file: Path) -> AnyReader:
    return AnyReader([file], default_typestore=layout.typestore({}))


def plain_loop(folder: Path) -> None:
    for file in folder.iterdir():
        with opened(file) as reader:
            for connection, _, data in reader.messages():
                message = reader.deserialize(data, connection.msgtype)
                if connection.msgtype == JPEG:
                    shrink(message.data, cv2.IMREAD_COLOR)


def floor(folder: Path, steps: int) -> None:
    """Reads every message's bytes, and decodes a frame a step, in the quickest way."""
    frames, decoded, share = 0, 0, steps / frames_in(folder)
    for file in folder.iterdir():
        with opened(file) as reader:
            for connection, _, data in reader.messages():
                if connection.msgtype == JPEG and (frames := frames + 1) * share > decoded:
                    shrink(reader.deserialize(data, JPEG).data, cv2.IMREAD_REDUCED_GRAYSCALE_8)
                    decoded += 1


def bare_floor(folder: Path, steps: int) -> None:
    """The same, but it takes the files' bytes without finding the messages in them."""
    block = bytearray(1 << 18)
    for file in folder.iterdir():
        with file.open("rb", buffering=0) as stream:
            while stream.readinto(block):
                pass
    frames = [message.data for message in camera_lap() if message.type == JPEG]
    for step in range(steps):
        data = frames[step * 7 % len(frames)]
        shrink(
            np.frombuffer(data, np.uint8)[data.index(b"\xff\xd8") :], cv2.IMREAD_REDUCED_GRAYSCALE_8
        )


def frames_in(folder: Path) -> int:
    return len(list(folder.iterdir())) * ARGUMENTS.minutes * 60 * FPS


def shrink(data: np.ndarray, flag: int) -> None:
    cv2.resize(cv2.imdecode(data, flag), SIZE, interpolation=cv2.INTER_AREA)


def ours(folder: Path) -> int:
    """All of it: into bags of our own, the cache and the pools, and synced."""
    run = RunDir(tempfile.mkdtemp(dir=folder.parent, prefix="run"))
    return ingest(find_recordings([folder]), run, ReadOptions(CONFIG)).added_steps


def command(folder: Path, workers: int = 1, checkout: Path = CHECKOUT) -> tuple[float, float, int]:
    """Seconds from start to exit, peak megabytes, and steps."""
    out = folder.with_name("run")
    words = ["ingest", str(folder), "--out", str(out), "--workers", str(workers), "--json"]
    start_s = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", MEASURED, *words], capture_output=True, check=True, cwd=checkout
    )
    seconds = time.perf_counter() - start_s
    shutil.rmtree(out)
    os.sync()
    return seconds, int(done.stderr.split()[-1]) * 1024 / 1e6, json.loads(done.stdout)["steps"]


def medians(jobs: dict[str, Callable[[], object]]) -> dict[str, float]:
    """The jobs take turns."""
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(ARGUMENTS.rounds):
        for name, job in jobs.items():
            start_s = time.perf_counter()
            job()
            times[name].append(time.perf_counter() - start_s)
    return {name: statistics.median(seconds) for name, seconds in times.items()}


def speed(scratch: Path, suffix: str) -> None:
    folder = write_camera_bags(scratch / suffix / "in", 2, ARGUMENTS.minutes, suffix)
    steps = ours(folder)
    seconds = medians(
        {
            "ingest": partial(ours, folder),
            "plain loop": partial(plain_loop, folder),
            "floor": partial(floor, folder, steps),
            "bare floor": partial(bare_floor, folder, steps),
        }
    )
    own = seconds["ingest"]
    faster, over = seconds["plain loop"] / own, own / seconds["floor"]
    megabytes = sum(file.stat().st_size for file in folder.iterdir()) / 1e6
    print(f".{suffix}: {megabytes:.0f} MB, {frames_in(folder)} frames, {steps} steps")
    print("  " + ", ".join(f"{name} {value:.2f} s" for name, value in seconds.items()))
    print(f"  {faster:.1f} times the plain loop's speed (6)  {verdict(faster >= 6)}")
    print(f"  {over:.2f} times the floor (1.5)  {verdict(over <= 1.5)}")
    print(f"  {own / seconds['bare floor']:.2f} times the bare floor")
    if ARGUMENTS.beside:
        beside(folder, ARGUMENTS.beside)
    shutil.rmtree(folder.parent)


def beside(folder: Path, other: Path) -> None:
    """Time the whole command here and in another checkout, in turns, after a round to warm up."""
    rounds = [
        [command(folder, 1, checkout) for checkout in (CHECKOUT, other)]
        for _ in range(1 + 3 * ARGUMENTS.rounds)
    ]
    (own_s, _, own_steps), (other_s, _, other_steps) = np.median(rounds[1:], axis=0)
    print(f"  the whole command: {own_s:.2f} s for {own_steps:.0f} steps")
    print(f"  in {other}: {other_s:.2f} s for {other_steps:.0f} steps  {verdict(own_s <= other_s)}")


def scaling(scratch: Path, cores: set[int]) -> None:
    minutes = ARGUMENTS.minutes
    small = write_camera_bags(scratch / "small", 2, minutes)
    for name, size in (("as many", (20, minutes)), ("as long", (2, 10 * minutes))):
        large = write_camera_bags(scratch / "large", *size)
        times = medians({"small": partial(ours, small), "large": partial(ours, large)})
        for run in scratch.glob("run*"):
            shutil.rmtree(run)
        ratio, peaks = times["large"] / times["small"], [command(f)[1] for f in (small, large)]
        print(f"Bags ten times {name}: {times['small']:.2f} s to {times['large']:.2f} s")
        print(f"  {ratio:.1f} times as long (11)  {verdict(ratio <= 11)}")
        print("  peak {:.0f} MB and {:.0f} MB (500) ".format(*peaks), verdict(max(peaks) < 500))
        if size[0] > 2:
            os.sched_setaffinity(0, cores)
            rounds = [[command(large, n)[0] for n in (1, 2)] for _ in range(ARGUMENTS.rounds)]
            one, two = np.median(rounds, axis=0)
            print(f"  the whole command: one worker {one:.2f} s, two {two:.2f} s")
            print(f"  {one / two:.2f} times the speed (1.6)  {verdict(one / two >= 1.6)}")
            os.sched_setaffinity(0, {min(cores)})
        shutil.rmtree(large)


def main() -> None:
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    cv2.setNumThreads(1)
    print(describe())
    with tempfile.TemporaryDirectory() as scratch:
        for suffix in WRITERS:
            speed(Path(scratch), suffix)
        scaling(Path(scratch), cores)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=3, help="of each bag")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--beside", type=Path, help="another checkout, to time in the same run")
    ARGUMENTS = parser.parse_args()
    main()

"""`doctor` on the car's computer: its disk, and how long the planner takes on it."""

import os
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from rc_car_rl.car.codec import codec_of
from rc_car_rl.car.frames import decode_frame
from rc_car_rl.core.config.sections import Config
from rc_car_rl.doctor.checks import Check, Survey
from rc_car_rl.driving.cores import plan_on_one_core
from rc_car_rl.env.spaces import observation_space
from rc_car_rl.inference.file import blank_predictor
from rc_car_rl.policy.driver import DriverState
from rc_car_rl.policy.planning_driver import PlanningDriver
from rc_car_rl.run.directory import RunDir
from rc_car_rl.run.disk_left import LOW_HOURS, disk_left

_DECISIONS = 200
_TIMING_S = 5.0


def check_disk(folder: Path, survey: Survey, config: Config) -> Check:
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        return Check("disk", "fail", f"can't write in {existing}", "Put the run somewhere else.")
    camera = config.car.profile.sensors.camera
    small = [heard for topic, heard in survey.topics.items() if not camera or topic != camera.topic]
    heard_bytes = sum(heard.total_bytes for heard in small)
    left = disk_left(RunDir(folder), config, heard_bytes and heard_bytes / survey.seconds)
    fix = "Make room, as `rc-car-rl free RUN` does, or put the run on another disk."
    if not left.hours:
        return Check("disk", "fail", f"{left.free_mb:.0f} MB free, below sampler.min_free_mb", fix)
    if left.hours < LOW_HOURS:
        return Check("disk", "warn", left.words, fix)
    return Check("disk", "ok", left.words)


def check_planner(survey: Survey, config: Config) -> Check:
    """Time an untrained model of the config's size, since weights don't change the time."""
    plan_on_one_core()
    driver = PlanningDriver(blank_predictor(config), config)
    rng = np.random.default_rng(0)
    driver.warm_up()
    observation, codec = observation_space(config).sample(), codec_of(config.car.profile)
    observation["goal"][0], camera = config.goal.speed_mps, codec.sensors.camera
    topic = camera.topic if camera and config.observation.has_camera else None
    times_s: list[float] = []
    while len(times_s) < _DECISIONS and sum(times_s) < _TIMING_S:
        start_s = time.perf_counter()
        if topic and (frames := survey.topics[topic].bodies):
            with suppress(ValueError):  # The check of the picture reports that.
                decode_frame(codec.unpack(topic, frames[-1]), config.observation)
        driver.decide(DriverState(), observation, rng)
        times_s.append(time.perf_counter() - start_s)
    median_s, p99_s = np.percentile(times_s, (50, 99))
    detail = f"a decision takes {median_s * 1000:.1f} ms, and {p99_s * 1000:.1f} ms at p99"
    fix = "Lower planner.candidates, model.hidden or the camera's size, and stop other programs."
    if p99_s > min(config.gate.timeout_s - config.step_s, config.step_s):
        return Check("planner", "fail", f"{detail}, too slow for a step", fix)
    if median_s > config.budget_s:
        return Check("planner", "fail", f"{detail}, which is over planner.budget_s", fix)
    if p99_s > config.step_s / 5:
        return Check("planner", "warn", detail, fix)
    return Check("planner", "ok", detail)

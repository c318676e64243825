"""`doctor` on the car's computer: its disk, and how long the planner takes on it."""

import os
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from rc_car_rl.car.codec import codec_of
from rc_car_rl.car.frames import decode_frame
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.files import free_mb
from rc_car_rl.doctor.checks import Check, Survey, TopicSurvey
from rc_car_rl.driving.cores import plan_on_one_core
from rc_car_rl.env.spaces import observation_space
from rc_car_rl.inference.file import blank_predictor
from rc_car_rl.policy.driver import DriverState
from rc_car_rl.policy.planning_driver import PlanningDriver

_DECISIONS = 200
_TIMING_S = 5.0


def check_disk(folder: Path, survey: Survey, config: Config) -> Check:
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        return Check("disk", "fail", f"can't write in {existing}", "Put the run somewhere else.")
    free = free_mb(folder)
    fix = "Make room, or put the run on another disk."
    if (room_mb := free - config.sampler.min_free_mb) <= 0:
        return Check("disk", "fail", f"{free:.0f} MB free, below sampler.min_free_mb", fix)
    camera = config.car.profile.sensors.camera
    frames = survey.topics[camera.topic] if camera else TopicSurvey()
    small = sum(heard.total_bytes for heard in survey.topics.values()) - frames.total_bytes
    if not (frames.bodies if camera else small):
        return Check("disk", "ok", f"{free:.0f} MB free")
    bytes_per_s = sum(map(len, frames.bodies[-1:])) / config.step_s + small / survey.seconds
    hours = room_mb * 1e6 / bytes_per_s / 3600
    detail = f"{free:.0f} MB free, for about {hours:.1f} hours of driving"
    if hours < 1:
        return Check("disk", "warn", detail, f"{fix} Compressed frames take far less.")
    return Check("disk", "ok", detail)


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

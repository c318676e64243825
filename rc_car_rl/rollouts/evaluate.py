"""Scoring a driver on the simulator."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from rc_car_rl.core.config import Config
from rc_car_rl.core.episode import End
from rc_car_rl.core.progress import OnProgress, no_progress
from rc_car_rl.core.workers import in_workers
from rc_car_rl.env.sim_env import SimEnv
from rc_car_rl.policy.driver import Driver, ExpertDriver, RandomDriver
from rc_car_rl.rollouts.rollout import rollout

EPISODES = 30
MAX_STEPS = 400
PROGRESS_WINDOW_S = 10.0

PolicySource = Path | Literal["random", "expert"] | Driver


@dataclass(frozen=True)
class Drive:
    seed: int | None  # None on a car
    end: End
    poses: NDArray[Any]  # [steps + 1, (x, y, yaw)] in the map's frame

    @property
    def path(self) -> NDArray[Any]:
        return self.poses[:, :2]

    @property
    def metres(self) -> float:
        return path_length(self.path)


class Course:
    """A driver in a world. A drive depends on its seed alone, not on those before it."""

    def __init__(self, source: PolicySource, config: Config) -> None:
        changes = {"max_rollout_steps": MAX_STEPS}
        self._env = SimEnv(config.model_copy(update=changes))
        self._driver: Driver
        if source == "random":
            self._driver = RandomDriver(config.action)
        elif source == "expert":
            self._driver = ExpertDriver(self._env.body, config)
        elif not isinstance(source, Path):
            self._driver = source
        else:
            from rc_car_rl.policy.file import load_policy  # torch takes seconds to import
            from rc_car_rl.policy.model_driver import ModelDriver

            self._driver = ModelDriver(load_policy(source), config)

    def drive(self, seed: int) -> Drive:
        poses = []
        episode = rollout(
            self._env,
            self._driver,
            np.random.default_rng((seed, 1)),
            max_steps=MAX_STEPS,
            seed=seed,
            on_step=lambda step, info: poses.append(self._env.body.pose),
        ).episode
        return Drive(seed, episode.end, np.array(poses))


def evaluate(
    source: PolicySource,
    config: Config,
    episodes: int = EPISODES,
    workers: int = 1,
    on_progress: OnProgress = no_progress,
) -> list[Drive]:
    seeds = np.random.SeedSequence(config.seed).generate_state(episodes).tolist()
    drives = []
    for drive in _drives(source, config, seeds, min(workers, episodes)):
        drives.append(drive)
        on_progress(len(drives), episodes)
    return drives


def metres_per_crash(drives: Sequence[Drive]) -> float:
    crashes = sum(drive.end == "collision" for drive in drives)
    return sum(drive.metres for drive in drives) / max(crashes, 1)


def progress(drives: Sequence[Drive], step_s: float) -> float:
    """Net displacement over path length, averaged over back-to-back windows.

    Where no drive lasts a whole window, each drive counts as one.
    """
    span = round(PROGRESS_WINDOW_S / step_s)
    windows = [
        drive.path[start : start + span + 1]
        for drive in drives
        for start in range(0, len(drive.path) - span, span)
    ] or [drive.path for drive in drives]
    ratios = [path_length(w[[0, -1]]) / max(path_length(w), 1e-9) for w in windows]
    return float(np.mean(ratios))


def path_length(path: NDArray[Any]) -> float:
    return float(np.linalg.norm(np.diff(path, axis=0), axis=1).sum())


def _drives(
    source: PolicySource, config: Config, seeds: list[int], workers: int
) -> Iterator[Drive]:
    course = Course(source, config)  # here too, so that a bad map or policy is a plain error
    if workers == 1:
        yield from map(course.drive, seeds)
        return
    yield from in_workers(partial(_driver_of, source, config), seeds, workers)


def _driver_of(source: PolicySource, config: Config) -> Callable[[int], Drive]:
    return Course(source, config).drive

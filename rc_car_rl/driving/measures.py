"""Drives, and the figures that they are scored by."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rc_car_rl.core.episode import Episode, Intent
from rc_car_rl.core.observation import HEADING, SPEED

PROGRESS_WINDOW_S = 10.0
_TAIL = 0.025  # on each side of the interval


@dataclass(frozen=True, eq=False, repr=False)
class ScoredDrive:
    seed: int | None  # None on a car
    end: str
    poses: NDArray[Any]  # [steps + 1, (x, y, yaw)] in the map's frame
    rewards: NDArray[Any] = field(default_factory=lambda: np.zeros(0))  # [steps]
    cues: dict[str, NDArray[Any]] = field(default_factory=dict)  # [steps], of an imagined one
    imagined: "ScoredDrive | None" = None
    # [steps], on the simulator. With its seed, they are enough to drive it again.
    actions: NDArray[Any] = field(default_factory=lambda: np.zeros(0))
    intents: Sequence[Intent] = ()

    @property
    def path(self) -> NDArray[Any]:
        return self.poses[:, :2]

    @property
    def metres(self) -> float:
        return path_length(self.path)

    def __repr__(self) -> str:
        return f"<Drive of {self.metres:.1f} m, ending as {self.end}>"


@dataclass(frozen=True)
class Evaluation:
    drives: list[ScoredDrive] = field(repr=False)
    crashes: int
    metres_per_crash: float
    interval: tuple[float, float]  # 95%; with no crash it has no upper end
    progress: float
    imagined: "Evaluation | None" = None
    in_lane: float | None = None  # the share of steps that end in it, in a world that has one

    @classmethod
    def of(cls, drives: list[ScoredDrive], step_s: float) -> "Evaluation":
        crashes = sum(drive.end == "collision" for drive in drives)
        span = interval(sum(drive.metres for drive in drives), crashes)
        imagined_drives = [drive.imagined for drive in drives if drive.imagined]
        imagined = cls.of(imagined_drives, step_s) if imagined_drives else None
        score = metres_per_crash(drives)
        return cls(drives, crashes, score, span, progress(drives, step_s), imagined)


def metres_per_crash(drives: Sequence[ScoredDrive]) -> float:
    crashes = sum(drive.end == "collision" for drive in drives)
    return sum(drive.metres for drive in drives) / max(crashes, 1)


def progress(drives: Sequence[ScoredDrive], step_s: float) -> float:
    """Return net displacement over path length, averaged over back-to-back windows.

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


def interval(metres: float, crashes: int) -> tuple[float, float]:
    """Return Garwood's exact interval, which takes every metre to be equally likely to crash."""
    if not crashes:
        return metres / _poisson_mean(0, _TAIL), math.inf
    return metres / _poisson_mean(crashes, _TAIL), metres / _poisson_mean(crashes - 1, 1 - _TAIL)


def ratio_interval(one: tuple[float, int], other: tuple[float, int]) -> tuple[float, float]:
    """Return the 95% interval of how many times as far ``one`` goes between crashes as ``other``.

    Each is (metres, crashes). It is exact: given their sum, either count is binomial.
    """
    (metres, crashes), (other_metres, other_crashes) = one, other
    if not (metres and other_metres):
        return 0.0, math.inf
    low, reverse = _least_odds(other_crashes, crashes), _least_odds(crashes, other_crashes)
    return metres / other_metres * low, metres / other_metres / reverse if reverse else math.inf


def _least_odds(hits: int, misses: int) -> float:
    """Return the odds of a hit at which that many or more have the chance of one tail."""
    if not hits:
        return 0.0
    trials = hits + misses
    low, high = 0.0, 1.0
    counts = np.arange(trials + 1)
    log_factorials = np.cumsum(np.log(np.maximum(counts, 1)))
    log_ways = log_factorials[-1] - log_factorials - log_factorials[::-1]
    for _ in range(50):
        chance = (low + high) / 2
        logs = log_ways + counts * math.log(chance) + (trials - counts) * math.log1p(-chance)
        low, high = (chance, high) if np.exp(logs[hits:]).sum() < _TAIL else (low, chance)
    return chance / (1 - chance)


def _poisson_mean(count: int, chance: float) -> float:
    """Return the mean at which ``count`` or fewer has that chance."""
    counts = np.arange(count + 1)
    low, high = 0.0, 2.0 * count + 10
    log_factorials = np.cumsum(np.log(np.maximum(counts, 1)))
    for _ in range(60):
        mean = (low + high) / 2
        at_most = np.exp(counts * math.log(mean) - mean - log_factorials).sum()
        low, high = (mean, high) if at_most > chance else (low, mean)
    return mean


def reckoned_poses(episode: Episode, step_s: float) -> NDArray[np.float64]:
    """Return [steps + 1, (x, y, yaw)] from the wheels and the heading, starting at the origin."""
    yaw = episode.states[:, HEADING].astype(float) - episode.states[0, HEADING]
    metres = np.append(0, episode.states[1:, SPEED] * step_s)
    return np.stack((np.cumsum(metres * np.cos(yaw)), np.cumsum(metres * np.sin(yaw)), yaw), 1)

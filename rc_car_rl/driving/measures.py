"""Drives, and the figures that they are scored by."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from rc_car_rl.core.config.fields import finite
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.episode import Episode, Intent
from rc_car_rl.core.observation import HEADING
from rc_car_rl.core.odometry import signed_speeds

if TYPE_CHECKING:
    from rc_car_rl.sim.mock_frames import MockFrames

PROGRESS_WINDOW_S = 10.0
# With less progress than this, a policy avoids crashes by going round in circles.
LEAST_PROGRESS = 0.7
LEAST_SHARE_OF_GOAL = 0.9

_TAIL = 0.025  # on each side of the interval
# The gap between these keeps a sensor's noise from making many stops of one.
_MOVING_MPS, _STILL_MPS = 0.1, 0.05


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
    wheels_mps: NDArray[Any] | None = None  # [steps], at the end of each
    outline_m: NDArray[Any] | None = None  # [corners, (ahead, left)], of a simulator's car

    @property
    def path(self) -> NDArray[Any]:
        return self.poses[:, :2]

    @property
    def steps_m(self) -> NDArray[Any]:
        """Return each step's length, which is negative where it ends behind where it began."""
        moves, yaw = np.diff(self.path, axis=0), self.poses[:-1, 2]
        ahead_m = moves[:, 0] * np.cos(yaw) + moves[:, 1] * np.sin(yaw)
        return np.asarray(np.linalg.norm(moves, axis=1) * np.sign(ahead_m))

    @property
    def metres(self) -> float:
        """Return the metres that it drove forwards."""
        return float(np.maximum(self.steps_m, 0).sum())

    def stops(self, step_s: float) -> int:
        """Return how often it came to a standstill from driving forwards, other than by a crash."""
        speeds_mps = self.steps_m / step_s
        if self.wheels_mps is not None:  # They show a halt that is shorter than a step.
            speeds_mps = np.minimum(speeds_mps, self.wheels_mps)
        if self.end == "collision":
            speeds_mps = speeds_mps[:-1]
        is_moving = speeds_mps[(speeds_mps > _MOVING_MPS) | (speeds_mps < _STILL_MPS)] > _MOVING_MPS
        return int(np.sum(is_moving[:-1] & ~is_moving[1:]))

    def __repr__(self) -> str:
        return f"<Drive of {self.metres:.1f} m, ending as {self.end}>"


@dataclass(frozen=True, repr=False)
class Score:
    """The totals of some drives, and the figures that follow from them."""

    metres: float  # forwards
    seconds: float
    crashes: int
    stops: int
    progress: float
    goal_mps: float

    @property
    def metres_per_crash(self) -> float:
        return self.metres / max(self.crashes, 1)

    @property
    def interval(self) -> tuple[float, float]:
        """Return the 95% interval of the metres per crash. With no crash it has no upper end."""
        return interval(self.metres, self.crashes)

    @property
    def mean_speed_mps(self) -> float:
        return self.metres / self.seconds

    @property
    def shortfall(self) -> str:
        """Return why the score doesn't count, or an empty string where it does."""
        reasons = []
        if self.progress < LEAST_PROGRESS:
            reasons.append(f"its progress is under {LEAST_PROGRESS}")
        if is_slow(self.mean_speed_mps, self.goal_mps):
            goal = f"{LEAST_SHARE_OF_GOAL} of the goal of {self.goal_mps:g} m/s"
            reasons.append(f"its mean speed is under {goal}")
        return " and ".join(reasons)

    @property
    def counts(self) -> bool:
        return not self.shortfall

    def figures(self) -> dict[str, Any]:
        """Return the keys that every command's JSON has for a score."""
        return {
            "metres_per_crash": self.metres_per_crash,
            "interval": list(map(finite, self.interval)),
            "progress": self.progress,
            "mean_speed_mps": self.mean_speed_mps,
            "stops": self.stops,
            "counts": self.counts,
        }

    def totals(self) -> "Score":
        """Return a bare score, which is small enough to send or to store."""
        return Score(
            self.metres, self.seconds, self.crashes, self.stops, self.progress, self.goal_mps
        )

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.metres:.1f} m, with crashes: {self.crashes}>"


@dataclass(frozen=True, repr=False)
class Evaluation(Score):
    drives: list[ScoredDrive]
    imagined: "Evaluation | None" = None
    in_lane: float | None = None  # the share of steps that end in it, in a world that has one
    frames: "MockFrames | None" = None  # where the policy saw those in place of plain renders

    @classmethod
    def of(cls, drives: list[ScoredDrive], config: Config) -> "Evaluation":
        step_s, limits = config.step_s, config.action
        imagined = [drive.imagined for drive in drives if drive.imagined]
        return cls(
            metres=sum(drive.metres for drive in drives),
            seconds=sum(len(drive.path) - 1 for drive in drives) * step_s,
            crashes=sum(drive.end == "collision" for drive in drives),
            stops=sum(drive.stops(step_s) for drive in drives),
            progress=progress(drives, step_s),
            goal_mps=min(max(config.goal.speed_mps, limits.min_speed_mps), limits.max_speed_mps),
            drives=drives,
            imagined=cls.of(imagined, config) if imagined else None,
        )


@dataclass(frozen=True, repr=False)
class PooledScore(Score):
    """The sum of several seeds' scores. It counts only if each of them does."""

    by_seed: Mapping[int, Score]

    @classmethod
    def of(cls, by_seed: Mapping[int, Score]) -> "PooledScore":
        scores = by_seed.values()
        seconds = sum(score.seconds for score in scores)
        return cls(
            metres=sum(score.metres for score in scores),
            seconds=seconds,
            crashes=sum(score.crashes for score in scores),
            stops=sum(score.stops for score in scores),
            progress=sum(score.progress * score.seconds for score in scores) / seconds,
            goal_mps=sum(score.goal_mps * score.seconds for score in scores) / seconds,
            by_seed=by_seed,
        )

    @property
    def worst_seed(self) -> int:
        return min(self.by_seed, key=lambda seed: self.by_seed[seed].metres_per_crash)

    @property
    def shortfall(self) -> str:
        # In a sum, a seed that circles would add all of its metres and no crash.
        scores = self.by_seed.items()
        return "; ".join(f"on seed {n} {score.shortfall}" for n, score in scores if score.shortfall)

    def figures(self) -> dict[str, Any]:
        seed = self.worst_seed
        worst = {"seed": seed, "metres_per_crash": self.by_seed[seed].metres_per_crash}
        return super().figures() | {"worst_seed": worst}


def is_slow(mean_speed_mps: float, goal_mps: float) -> bool:
    """Return whether a car avoids crashes by dawdling."""
    return mean_speed_mps < LEAST_SHARE_OF_GOAL * goal_mps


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
    metres = np.append(0, signed_speeds(episode.states)[1:] * step_s)
    return np.stack((np.cumsum(metres * np.cos(yaw)), np.cumsum(metres * np.sin(yaw)), yaw), 1)

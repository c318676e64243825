"""The usual lidar driver that doesn't learn. Run alone, it is tuned on other seeds' offices."""

from itertools import product
from typing import Any, NamedTuple

import numpy as np

from machine import describe
from rc_car_rl import load_config
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.sectors import RANGE, RETURN, SECTOR_RAD
from rc_car_rl.driving.measures import PooledScore
from rc_car_rl.report.words import score_in_full
from rc_car_rl.toolkit.evaluate import evaluate

TUNING_SEEDS, TUNING_EPISODES = (10, 11), 4
_AHEAD = np.arange(-90, 91)  # the sectors that it looks at


class Tuning(NamedTuple):
    bubble_m: float  # round each return, within which no beam counts as open
    gap_m: float  # the depth of a gap; it takes less where there is none
    gain: float  # of the steering, over the angle to the gap's middle


TRIED = [Tuning(*each) for each in product((0.25, 0.35), (1.5, 2.5), (0.5, 1.0))]
TUNED = Tuning(0.25, 2.5, 0.5)


class FollowTheGap:
    """It widens each return, and steers for the middle of the widest gap that is left.

    It sees the same scans as the learner, at the same rate. It has no memory and never reverses.
    """

    def __init__(self, config: Config, tuning: Tuning = TUNED) -> None:
        self._tuning, self._lock_rad = tuning, config.action.max_steer_rad

    def __call__(self, observation: Any) -> Any:
        bubble_m, gap_m, gain = self._tuning
        scan, angles_rad = observation["scan"][_AHEAD], _AHEAD * SECTOR_RAD
        ranges_m = scan[:, RANGE]
        widths_rad = scan[:, RETURN] * np.arcsin(bubble_m / np.maximum(ranges_m, bubble_m))
        covers = abs(angles_rad[:, None] - angles_rad) <= widths_rad
        open_m = np.where(covers, ranges_m, np.inf).min(1)
        is_open = open_m >= min(gap_m, 0.9 * open_m.max())
        starts, ends = (
            np.flatnonzero(np.diff(is_open, prepend=False, append=False)).reshape(-1, 2).T
        )
        widest = (ends - starts).argmax()
        middle_rad = angles_rad[starts[widest] : ends[widest]].mean()
        return np.clip([gain * middle_rad], -self._lock_rad, self._lock_rad)


def main() -> None:
    print(describe())
    for tuning in TRIED:
        scores = {}
        for seed in TUNING_SEEDS:
            keys = f"{seed=}", "sim.backend=mujoco", "observation.inputs=[scan]"
            config = load_config(None, keys)
            scores[seed] = evaluate(FollowTheGap(config, tuning), config, episodes=TUNING_EPISODES)
        print(f"{tuning}: {score_in_full(PooledScore.of(scores))}", flush=True)


if __name__ == "__main__":
    main()

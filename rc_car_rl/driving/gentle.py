"""Learning gently: a car crawls until it has shown that it seldom crashes."""

import math
from collections import deque
from collections.abc import Iterable

from rc_car_rl.bags.format import Summary
from rc_car_rl.core.config.sections import Config

_RECENT_CRASHES = 4
_CRAWL_UNTIL_M = 30.0  # between crashes
_FURTHER_M_FOR_EACH_MPS = 60.0


class Record:
    """How far the car has lately driven itself between crashes. It is rebuilt from the bags."""

    def __init__(self, driven: Iterable[Summary], config: Config) -> None:
        self._config = config
        self._spans_m = deque([0.0], _RECENT_CRASHES)  # between crashes; the last is still open
        for summary in driven:
            self.add(summary)

    def add(self, summary: Summary) -> None:
        if not (summary.human or summary.is_clip):
            self._spans_m[-1] += summary.metres
            if summary.end == "collision":
                self._spans_m.append(0.0)

    def earned_mps(self, rollout_m: float) -> float:
        """Return the most speed that is allowed, that far into the rollout under way."""
        config = self._config
        if config.sampler.policy or not config.sampler.gentle:
            return math.inf
        between_m = (sum(self._spans_m) + rollout_m) / _RECENT_CRASHES
        earned_mps = max(between_m - _CRAWL_UNTIL_M, 0.0) / _FURTHER_M_FOR_EACH_MPS
        return config.planner.crawl_mps + earned_mps

"""Learning gently: a car crawls until it has shown that it seldom crashes."""

import math
from collections import deque
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from rc_car_rl.bags.format import Summary
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.episode import Pace
from rc_car_rl.policy.driver import DriverDecision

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
        if not summary.human:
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


def held_to(most_mps: float, decision: DriverDecision, config: Config) -> DriverDecision:
    """Return the decision at no more than that speed."""
    limits, intent, action = config.action, decision.intent, np.array(decision.action)
    speed_mps = limits.max_speed_mps if limits.fixed_speed else float(action[1])
    if most_mps >= (speed_mps if intent.speed_mps is None else intent.speed_mps):
        return decision
    action[1:] = max(most_mps, limits.min_speed_mps)
    slower_mps = most_mps if most_mps < limits.min_speed_mps else None
    intent = intent._replace(pace=Pace.LEARNING, speed_mps=slower_mps)
    return replace(decision, action=action, intent=intent)

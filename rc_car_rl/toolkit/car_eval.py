"""Scoring a driver on a car: rollouts without exploration, each into a bag."""

import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from rc_car_rl.core.episode import Episode
from rc_car_rl.core.errors import Interruption
from rc_car_rl.driving.measures import ScoredDrive, reckoned_poses
from rc_car_rl.driving.sampler import Sampler
from rc_car_rl.policy.driver import Driver
from rc_car_rl.toolkit.evaluate import MAX_STEPS

log = logging.getLogger(__name__)

MAX_FAULTS_IN_A_ROW = 10


class Supervisor(Protocol):
    def says_go(self) -> bool:
        """Asked again and again while the car waits."""

    def keeps(self, episode: Episode) -> bool: ...

    def retries(self, trouble: str) -> bool: ...


class Unattended:
    def __init__(self) -> None:
        self._faults = 0

    def says_go(self) -> bool:
        return False

    def keeps(self, episode: Episode) -> bool:
        self._faults = 0
        return True

    def retries(self, trouble: str) -> bool:
        self._faults += 1
        log.warning("not scored: %s", trouble)
        return self._faults < MAX_FAULTS_IN_A_ROW


class Attempt(NamedTuple):
    bag: Path | None
    drive: ScoredDrive | None  # None where it doesn't count
    discarded: bool = False


def attempts(
    sampler: Sampler,
    driver: Driver,
    supervisor: Supervisor,
    step_s: float,
    is_over: Callable[[], bool],
) -> Iterator[Attempt]:
    """Goes on until the supervisor gives up. A fault is not the driver's, so isn't scored."""
    while not is_over():
        try:
            result = sampler.record("eval", driver, MAX_STEPS)
            end, trouble = result.end, result.reason
        except Interruption as interruption:
            end, trouble = interruption.end, str(interruption)
        sampler.recorder.wait()
        if end in ("collision", "timeout"):
            keeps = supervisor.keeps(episode := result.episode)
            drive = ScoredDrive(
                None, end, reckoned_poses(episode, step_s), np.array(result.rewards)
            )
            yield Attempt(sampler.last_bag, drive if keeps else None, discarded=not keeps)
        else:
            if end == "shutdown":
                return
            yield Attempt(sampler.last_bag, None)
            if not supervisor.retries(trouble):
                return

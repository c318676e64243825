"""Scoring a driver on a car: rollouts without exploration, each into a bag."""

import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.episode import Episode
from rc_car_rl.driving.measures import ScoredDrive, reckoned_poses
from rc_car_rl.driving.rollout import MAX_FAULTS_IN_A_ROW, keep_driving
from rc_car_rl.driving.sampler import Sampler
from rc_car_rl.policy.driver import Driver
from rc_car_rl.toolkit.evaluate import scored_steps

log = logging.getLogger(__name__)


class Supervisor(Protocol):
    max_faults: float  # in a row, after which the evaluation ends

    def says_go(self) -> bool:
        """Return whether the car may start. This is asked again and again while it waits."""

    def keeps(self, episode: Episode) -> bool: ...

    def retries(self, trouble: str) -> bool: ...


class Unattended:
    max_faults: float = MAX_FAULTS_IN_A_ROW

    def says_go(self) -> bool:
        return False

    def keeps(self, episode: Episode) -> bool:
        return True

    def retries(self, trouble: str) -> bool:
        log.warning("not scored: %s", trouble)
        return True


class Attempt(NamedTuple):
    bag: Path | None
    drive: ScoredDrive | None  # None where it doesn't count
    discarded: bool = False


def attempts(
    sampler: Sampler,
    driver: Driver,
    supervisor: Supervisor,
    config: Config,
    is_over: Callable[[], bool],
) -> Iterator[Attempt]:
    """Drive until the supervisor gives up. A fault is not the driver's, so it isn't scored."""
    for rollout, faults in keep_driving(
        lambda: sampler.record("eval", driver, scored_steps(config)),
        is_over,
        is_fault=lambda rollout: rollout.end not in ("collision", "timeout"),
    ):
        sampler.recorder.wait()
        if rollout.end == "shutdown":
            return
        if faults:
            yield Attempt(sampler.last_bag, None)
            if not supervisor.retries(rollout.reason) or faults >= supervisor.max_faults:
                return
        elif supervisor.keeps(rollout.episode):
            poses = reckoned_poses(rollout.episode, config.step_s)
            rewards = np.array(rollout.rewards)
            drive = ScoredDrive(None, rollout.end, poses, rewards, intents=rollout.intents)
            yield Attempt(sampler.last_bag, drive)
        else:
            yield Attempt(sampler.last_bag, None, discarded=True)

"""Which policy a sampler drives with."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from rc_car_rl.core.config import Config
from rc_car_rl.core.episode import Episode
from rc_car_rl.core.errors import PolicyError
from rc_car_rl.core.files import write_whole
from rc_car_rl.core.learning_config import Task
from rc_car_rl.policy.explore import Explorer
from rc_car_rl.policy.file import unpack_policy
from rc_car_rl.policy.model_driver import ModelDriver
from rc_car_rl.policy.tensor_file import read_bytes
from rc_car_rl.training.crash_watch import Tally, find_rise
from rc_car_rl.training.decisions import digest_of, note, withdrawn_in
from rc_car_rl.training.run_dir import RunDir

log = logging.getLogger(__name__)

_REMEMBERED = 12


@dataclass
class _Stint:
    driver: ModelDriver
    data: bytes
    tally: Tally = field(default_factory=Tally)


class PolicyIntake:
    """Gives the explorer each usable policy, starting with the one that it last drove with.

    Policies may be offered on another thread than the one that drives.
    """

    def __init__(
        self,
        run: RunDir,
        config: Config,
        explorer: Explorer,
        timer: Callable[[], float] | None = None,
    ) -> None:
        self._run, self._config, self._explorer, self._timer = run, config, explorer, timer
        self._withdrawn = withdrawn_in(run.decisions)
        self._stints: list[_Stint] = []  # oldest first
        self._lock, self._saving = threading.Lock(), threading.Lock()
        self.task: Task = config.planner
        for file in (run.sampler_policy, run.promoted_policy()):
            if file and file.exists() and not self._stints:
                self.offer(read_bytes(file))

    @property
    def driver(self) -> ModelDriver | None:
        return stints[-1].driver if (stints := self._stints) else None

    def offer(self, data: bytes) -> None:
        stints = self._stints
        if (stints and data == stints[-1].data) or digest_of(data) in self._withdrawn:
            return
        version = None
        try:
            policy = unpack_policy(data)
            version = policy.info.version
            driver = ModelDriver(policy, self._config, self._timer)
            took = driver.warm_up()
            with self._lock:
                driver.take_on(self.task)
                # An earlier one that has not driven is no use to go back to, unless it is driving.
                known = [stint for stint in self._stints[:-1] if stint.tally.steps]
                self._stints = [*known, *self._stints[-1:], _Stint(driver, data)][-_REMEMBERED:]
                self._explorer.policy = driver
        except PolicyError as error:
            kept = f"policy {current.version}" if (current := self.driver) else "random actions"
            note(self._run.decisions, version, data, "refused", f"{error}; going on with {kept}")
            return
        note(self._run.decisions, version, data, "taken", took)
        self._save()

    def set_task(self, task: Task) -> None:
        """Raises PolicyError where the policy that is driving can't do it."""
        config = self._config
        with self._lock:
            if self.driver:
                self.driver.take_on(task)
            elif problem := task.problem_with(config.model, config.planner.dropout_samples):
                raise PolicyError(problem)
            self.task = task
            # A harder task is no fault of the next policy, so the count starts again.
            self._stints = [_Stint(stint.driver, stint.data) for stint in self._stints[-1:]]

    def review(self, episode: Episode) -> None:
        """After each rollout: go back to an earlier policy if the crash rate has risen since."""
        config, versions = self._config, episode.policy_versions
        # A crash right after a backup is the backup's failure.
        if not config.promotion.go_back or len(episode) <= config.reset.short_steps:
            return
        with self._lock:
            for version, stint in {stint.driver.version: stint for stint in self._stints}.items():
                stint.tally.steps += int(np.sum(versions == version))
                stint.tally.crashes += bool(episode.end == "collision" and versions[-1] == version)
            if not (rise := find_rise([stint.tally for stint in self._stints])):
                return
            self._stints, worse = self._stints[: rise.first], self._stints[rise.first :]
            self._withdrawn |= {digest_of(stint.data) for stint in worse}
            self._explorer.policy = back = self._stints[-1].driver
        for stint in worse:
            reason = f"{rise.reason}; going back to policy {back.version}"
            note(self._run.decisions, stint.driver.version, stint.data, "withdrawn", reason)
        self._save()

    def _save(self) -> None:
        try:
            with self._saving:
                write_whole(self._run.sampler_policy, self._stints[-1].data)
        except OSError as error:
            log.warning("can't save the policy for the next start: %s", error)

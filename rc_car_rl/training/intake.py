"""Which policy a sampler drives with."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path

import numpy as np

from rc_car_rl.core.config import Config
from rc_car_rl.core.episode import Episode
from rc_car_rl.core.errors import PolicyError, RcCarError, TooSlow
from rc_car_rl.core.files import write_whole
from rc_car_rl.core.learning_config import Task
from rc_car_rl.policy.decisions import Withdrawals, note
from rc_car_rl.policy.explore import Explorer
from rc_car_rl.policy.file import unpack_policy
from rc_car_rl.policy.shelf import policy_path, versions_in
from rc_car_rl.policy.sources import driver_for
from rc_car_rl.policy.tensor_file import read_bytes
from rc_car_rl.policy.trained import TrainedDriver
from rc_car_rl.training.crash_watch import Tally, find_rise
from rc_car_rl.training.run_dir import RunDir

log = logging.getLogger(__name__)

_REMEMBERED, _TRIED_AT_THE_START = 12, 4


@dataclass(eq=False)
class _Stint:
    driver: TrainedDriver
    data: bytes
    tally: Tally = field(default_factory=Tally)

    @property
    def has_driven(self) -> bool:
        """The tally alone doesn't know of the rollout under way."""
        return bool(self.tally.steps or self.driver.has_driven)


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
        self._withdrawn = Withdrawals(run.decisions)
        self._stints: list[_Stint] = []  # oldest first
        self._lock, self._saving = threading.Lock(), threading.Lock()
        self.task: Task = config.planner
        self._too_slow: bytes | None = None
        if config.sampler.policy:
            self._pin(Path(config.sampler.policy))
            return
        saved = [run.sampler_policy] * run.sampler_policy.exists()
        for file in islice(chain(saved, run.promoted_policies()), _TRIED_AT_THE_START):
            self.offer(read_bytes(file))
            if self._stints or self._too_slow:
                break

    @property
    def driver(self) -> TrainedDriver | None:
        return stints[-1].driver if (stints := self._stints) else None

    def offer(self, data: bytes) -> None:
        stints = self._stints
        if self._config.sampler.policy:
            return
        if stints and data == stints[-1].data:
            return
        version = None
        try:
            policy = unpack_policy(data)
            version = policy.info.version
            if self._withdrawn.has(data, version):
                return
            driver = driver_for(policy, self._config, self._timer)
            took = driver.warm_up()
            with self._lock:
                driver.take_on(self.task)
                # An earlier one that has not driven is no use to go back to, unless it is driving.
                known = [stint for stint in self._stints[:-1] if stint.has_driven]
                self._stints = [*known, *self._stints[-1:], _Stint(driver, data)]
                self._explorer.policy = driver
        except PolicyError as error:
            if isinstance(error, TooSlow):
                self._too_slow = data
            kept = f"policy {current.version}" if (current := self.driver) else "random actions"
            note(self._run.decisions, version, data, "refused", f"{error}; going on with {kept}")
            return
        self._note_taken(driver, data, took)
        self._save()

    def set_task(self, task: Task) -> None:
        """Raises PolicyError where the policy that is driving can't do it."""
        with self._lock:
            if all(getattr(task, key) == getattr(self.task, key) for key in Task.model_fields):
                return
            if self.driver:
                asked = {n: cue for n, cue in task.cues.items() if cue != self.task.cues.get(n)}
                if problem := self.driver.unlearned(asked):
                    raise PolicyError(problem)
                self.driver.take_on(task)
            elif problem := self._config.problem_with(task, self._config.model):
                raise PolicyError(problem)
            self.task = task
            # A harder task is no fault of the next policy, so the count starts again.
            self._stints = [_Stint(stint.driver, stint.data) for stint in self._stints[-1:]]

    def review(self, episode: Episode) -> None:
        """After each rollout: go back to an earlier policy if the crash rate has risen since."""
        config, versions = self._config, episode.policy_versions
        if self._too_slow and not self.driver:  # the computer may only have been busy
            self.offer(self._too_slow)
        # A crash right after a backup is the backup's failure.
        if not config.promotion.go_back or len(episode) <= config.reset.short_steps:
            return
        with self._lock:
            for version, stint in {stint.driver.version: stint for stint in self._stints}.items():
                stint.tally.steps += int(np.sum(versions == version))
                stint.tally.crashes += bool(episode.end == "collision" and versions[-1] == version)
            driven = [stint for stint in self._stints if stint.tally.steps]
            if not (rise := find_rise([stint.tally for stint in driven])):
                del self._stints[:-_REMEMBERED]
                return
            back = driven[rise.first - 1]
            since = self._stints[self._stints.index(back) + 1 :]
            worse = {stint.data: stint.driver.version for stint in since}
            for data in worse:
                self._withdrawn.add(data)
            self._stints, self._explorer.policy = driven[: rise.first], back.driver
        self._withdraw(worse, back.driver.version, rise.reason)

    def _pin(self, source: Path) -> None:
        """One that can't drive stops the sampler: random actions are not what was asked for."""
        try:
            data = read_bytes(policy_path(source))
            driver = driver_for(unpack_policy(data), self._config, self._timer)
            took = driver.warm_up()
        except RcCarError as error:
            raise PolicyError(f"can't drive sampler.policy, {source}: {error}") from None
        self._stints, self._explorer.policy = [_Stint(driver, data)], driver
        self._note_taken(driver, data, f"it is sampler.policy; {took}")

    def _note_taken(self, driver: TrainedDriver, data: bytes, reason: str) -> None:
        """One that lacks a cue still avoids crashes, unlike random steering in its place."""
        if problem := driver.unlearned(self.task.cues):
            log.warning("%s, and drives without", problem)
            reason += f"; {problem}"
        note(self._run.decisions, driver.version, data, "taken", reason)

    def _withdraw(self, worse: dict[bytes, int], back_to: int, why: str) -> None:
        """Also the run's policies in between, which never drove here but would after a restart."""
        newest, run = max(worse.values()), self._run
        for version in versions_in(run.policies):
            if back_to < version < newest:
                with suppress(PolicyError):
                    data = read_bytes(run.policy_file(version))
                    if not self._withdrawn.has(data, version):
                        worse[data] = version
        for data in sorted(worse, key=worse.__getitem__):
            self._withdrawn.add(data)
            reason = f"{why}; going back to policy {back_to}"
            note(run.decisions, worse[data], data, "withdrawn", reason)
        self._save()

    def _save(self) -> None:
        try:
            with self._saving:
                write_whole(self._run.sampler_policy, self._stints[-1].data)
        except OSError as error:
            log.warning("can't save the policy for the next start: %s", error)

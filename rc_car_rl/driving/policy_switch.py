"""Which policy a sampler drives with."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np

from rc_car_rl.core.config.learning import Task
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.episode import Episode
from rc_car_rl.core.errors import PolicyError, RcCarError, TooSlow
from rc_car_rl.core.files import write_whole
from rc_car_rl.driving import way_out
from rc_car_rl.driving.open_policy import driver_for
from rc_car_rl.driving.rollback import Tally, find_rise
from rc_car_rl.model.file import unpack_policy
from rc_car_rl.model.trained import TrainedDriver
from rc_car_rl.policy.array_file import read_bytes
from rc_car_rl.policy.explore import Explorer
from rc_car_rl.run.decisions import Withdrawals, digest_of, note
from rc_car_rl.run.directory import RunDir, versions_in
from rc_car_rl.run.policies import has_had_a_policy, policy_candidates, policy_path

log = logging.getLogger(__name__)

_REMEMBERED, _MOST_TRIED = 12, 4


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
    """Gives the explorer the newest usable policy of the run, or else the reason to stand still.

    Any method may be called on any thread. Only ``set_task`` never waits for the disk.
    """

    def __init__(
        self,
        run: RunDir,
        config: Config,
        explorer: Explorer,
        timer: Callable[[], float] | None = None,
    ) -> None:
        self._run, self._config, self._explorer, self._timer = run, config, explorer, timer
        self._withdrawn = Withdrawals()
        # Digests. The first are also in the decisions, unless the disk is full.
        self._withdrawn_here: set[str] = set()
        self._refused: set[str] = set()
        self._stints: list[_Stint] = []  # oldest first
        self._choosing, self._lock = threading.RLock(), threading.Lock()
        self.task: Task = config.planner
        if config.sampler.policy:
            self._pin(Path(config.sampler.policy))
        self.look()

    @property
    def driver(self) -> TrainedDriver | None:
        return stints[-1].driver if (stints := self._stints) else None

    def look(self) -> None:
        """Catch up with the run's policies and withdrawals.

        With no policy at the wheel it tries refused ones again: the computer may only have been
        busy, or a file may have been mended.
        """
        if self._config.sampler.policy:
            return
        with self._choosing:
            try:
                why = self._choose()
            except OSError as error:
                why = way_out.after_failed_read(error)
            if not self._stints:
                self._explorer.why_stand = why
            elif why:
                _warn_once(why)

    def offer(self, data: bytes) -> None:
        """For a trainer in this process, whose policies are the run's own."""
        if not self._config.sampler.policy:
            with self._choosing, suppress(PolicyError):
                self._consider(data)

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
        config = self._config
        # A crash right after a backup is the backup's failure.
        if config.promotion.go_back and len(episode) > config.reset.short_steps:
            with self._choosing:
                self._count(episode)

    def _choose(self) -> str:
        """Return why the car must stand, or nothing where it may drive."""
        run = self._run
        self._withdrawn = Withdrawals(run.decisions, run.fleet_decisions)
        self._drop_the_withdrawn()
        # Before the search, or a first policy that came just after it would stop the car.
        needs_one = self._explorer.policy or has_had_a_policy(run)
        refusals = []
        for file in islice(policy_candidates(run), _MOST_TRIED):
            try:
                self._consider(read_bytes(file))
            except PolicyError as error:
                refusals.append(error)
            if self._stints:
                return ""
            if refusals and isinstance(refusals[-1], TooSlow):
                break
        if self._stints:
            return ""
        if refusals:
            return way_out.after_refusal(run, refusals[0])
        return way_out.with_none_to_try(run) if needs_one else ""

    def _consider(self, data: bytes) -> None:
        """Take a policy unless it is withdrawn. Raises PolicyError where it can't drive."""
        current, digest, version = self.driver, digest_of(data), None
        if current and (data == self._stints[-1].data or digest in self._refused):
            return
        try:
            policy = unpack_policy(data)
            version = policy.info.version
            if self._is_withdrawn(data, version):
                return
            driver = driver_for(policy, self._config, self._timer)
            took = driver.warm_up()
            with self._lock:
                driver.take_on(self.task)
                # An earlier one that has not driven is no use to go back to, unless it is driving.
                known = [stint for stint in self._stints[:-1] if stint.has_driven]
                self._stints = [*known, *self._stints[-1:], _Stint(driver, data)]
                self._explorer.policy, self._explorer.why_stand = driver, ""
        except PolicyError as error:
            if digest not in self._refused:
                self._refused.add(digest)
                reason = f"{error}; going on with policy {current.version}" if current else error
                note(self._run.decisions, version, data, "refused", str(reason))
            raise
        self._note_taken(driver, data, took)
        self._save()

    def _is_withdrawn(self, data: bytes, version: int) -> bool:
        digest = digest_of(data)
        return digest in self._withdrawn_here or self._withdrawn.has_digest(digest, version)

    def _drop_the_withdrawn(self) -> None:
        """Those that a person, or the trainer's run, has withdrawn since they were taken."""
        gone = [s.data for s in self._stints if self._is_withdrawn(s.data, s.driver.version)]
        with self._lock:
            before = self.driver
            self._stints = [stint for stint in self._stints if stint.data not in gone]
            if self.driver is before:
                return
            if self.driver:
                self._explorer.policy = self.driver
        log.warning("policy %d has been withdrawn", before and before.version)
        if self._stints:
            self._save()

    def _count(self, episode: Episode) -> None:
        versions = episode.policy_versions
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
            self._stints, self._explorer.policy = driven[: rise.first], back.driver
        self._withdraw(worse, back.driver.version, rise.reason)

    def _pin(self, source: Path) -> None:
        """One that can't drive stops the sampler: random actions are not what was asked for."""
        try:
            data = read_bytes(policy_path(source))
            driver = driver_for(unpack_policy(data), self._config, self._timer)
            took = driver.warm_up()
        except RcCarError as error:
            advice = way_out.for_a_pinned(error)
            raise PolicyError(f"can't drive sampler.policy, {source}: {error}. {advice}") from None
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
        # A fetched policy's version says nothing about the run's own.
        for version in [] if run.fleet_policy.exists() else versions_in(run.policies):
            if back_to < version < newest:
                with suppress(PolicyError):
                    data = read_bytes(run.policy_file(version))
                    if not self._is_withdrawn(data, version):
                        worse[data] = version
        for data in sorted(worse, key=worse.__getitem__):
            self._withdrawn_here.add(digest_of(data))
            reason = f"{why}; going back to policy {back_to}"
            note(run.decisions, worse[data], data, "withdrawn", reason)
        self._save()

    def _save(self) -> None:
        try:
            write_whole(self._run.sampler_policy, self._stints[-1].data)
        except OSError as error:
            log.warning("can't save the policy for the next start: %s", error)


@cache
def _warn_once(trouble: str) -> None:
    log.warning("%s", trouble)

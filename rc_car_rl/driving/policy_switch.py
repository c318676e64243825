"""Which policy a sampler drives with."""

import logging
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import chain, islice

import numpy as np

from rc_car_rl.core.config.learning import START, Task
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.episode import Episode, Intent
from rc_car_rl.core.errors import PolicyError, TooSlow
from rc_car_rl.core.files import write_whole
from rc_car_rl.core.view import Lens
from rc_car_rl.driving import policy_advice
from rc_car_rl.driving.choice import take_chosen
from rc_car_rl.driving.open_policy import trained_driver
from rc_car_rl.driving.rollback import Tally, find_rise, is_evidence
from rc_car_rl.inference.file import open_predictor
from rc_car_rl.policy.array_file import read_bytes
from rc_car_rl.policy.start import START_FILE, first_policy
from rc_car_rl.policy.trained import Timer, TrainedDriver
from rc_car_rl.run import policies
from rc_car_rl.run.decisions import Withdrawals, digest_of, note
from rc_car_rl.run.directory import RunDir

log = logging.getLogger(__name__)

_MOST_REMEMBERED = 12  # policies to go back to
_MOST_TRIED = 4  # files, in one look at the run


@dataclass(eq=False)
class _Taken:
    """A policy that the sampler has taken, and how it has driven."""

    driver: TrainedDriver
    data: bytes
    tally: Tally = field(default_factory=Tally)

    @property
    def has_driven(self) -> bool:
        # The tally alone doesn't know of the rollout under way.
        return bool(self.tally.steps or self.driver.has_driven)


class PolicySwitch:
    """It holds the run's newest usable policy, or the chosen one, or else says ``why_stand``.

    A withdrawn policy that has no successor stays in ``driver``, so that no step turns random
    before the car stands. Any method may be called on any thread. Only ``set_task`` never waits
    for the disk.
    """

    def __init__(
        self,
        run: RunDir,
        config: Config,
        timer: Timer | None = None,
        is_real: Callable[[], bool] = lambda: False,
        lens: Lens | None = None,
    ) -> None:
        self._lens = lens
        self._run, self._config, self._timer, self._is_real = run, config, timer, is_real
        self.ids: dict[int, str] = {}
        self.driver: TrainedDriver | None = None
        self.why_stand = ""
        self._withdrawn = Withdrawals()
        # Both hold digests. The withdrawn are also in the decisions, unless the disk is full.
        self._withdrawn_here: set[str] = set()
        self._refused: set[str] = set()
        self._taken: list[_Taken] = []  # oldest first
        self._choosing = threading.RLock()  # held while files are read
        self._lock = threading.Lock()  # held only to change the task or the driver
        self.task: Task = config.planner
        self.look()

    @property
    def _usable(self) -> TrainedDriver | None:
        return taken[-1].driver if (taken := self._taken) else None

    def look(self) -> None:
        """Catch up with the run's policies and withdrawals.

        With no usable policy it tries refused ones again: the computer may only have been
        busy, or a file may have been mended.
        """
        with self._choosing:
            try:
                why = self._choose()
            except OSError as error:
                why = policy_advice.after_failed_read(error)
            if not self._taken:
                self.why_stand = why
            elif why:
                _warn_once(why)

    def offer(self, data: bytes) -> None:
        """Take a policy from the run's own trainer in this process, if it can drive."""
        if not self._config.sampler.policy:
            with self._choosing, suppress(PolicyError):
                self._consider(data)

    def set_task(self, task: Task) -> None:
        """Change the task, or raise PolicyError where the policy that is driving can't do it."""
        with self._lock:
            if all(getattr(task, key) == getattr(self.task, key) for key in Task.model_fields):
                return
            if driver := self._usable:
                asked = {n: cue for n, cue in task.cues.items() if cue != self.task.cues.get(n)}
                if problem := driver.missing_cues(asked):
                    raise PolicyError(problem)
                driver.set_task(task)
            elif problem := self._config.problem_with(task, self._config.model):
                raise PolicyError(problem)
            self.task = task
            # A harder task is no fault of the next policy, so the count starts again.
            self._taken = [_Taken(taken.driver, taken.data) for taken in self._taken[-1:]]

    def review(self, episode: Episode, intents: Sequence[Intent] = ()) -> None:
        """Count a rollout, and go back to an earlier policy if the crash rate has risen since."""
        if self._config.promotion.go_back and is_evidence(episode, intents, self._config):
            with self._choosing:
                self._count(episode)

    def _choose(self) -> str:
        """Return why the car must stand, or nothing where it may drive."""
        run = self._run
        self._withdrawn = Withdrawals(run.decisions, run.fleet_decisions)
        self._drop_the_withdrawn()
        if self._config.sampler.policy:
            return "" if self._taken else self._take_the_chosen()
        # This comes before the search, or a first policy just after it would stop the car.
        needs_one = self.driver or policies.has_had_a_policy(run)
        refusals = []
        files = policies.policy_candidates(run)
        if not needs_one and first_policy(self._config, is_real=self._is_real()) == START:
            files = chain(files, [START_FILE])  # so that the car needn't wait for a trainer
        for file in islice(files, _MOST_TRIED):
            try:
                self._consider(read_bytes(file))
            except PolicyError as error:
                refusals.append(error)
            if self._taken:
                return ""
            if refusals and isinstance(refusals[-1], TooSlow):
                break
        if self._taken:
            return ""
        if refusals:
            return policy_advice.after_refusal(run, refusals[0])
        return policy_advice.with_none_to_try(run) if needs_one else ""

    def _consider(self, data: bytes, why: str = "") -> None:
        """Take a policy unless it is withdrawn. Raise PolicyError where it can't drive."""
        current = self._usable
        digest = digest_of(data)
        version = None
        if current and (data == self._taken[-1].data or digest in self._refused):
            return
        try:
            predictor = open_predictor(data, self._config, self._lens)
            version = predictor.info.version
            if self._is_withdrawn(data, version):
                return
            driver = trained_driver(predictor, self._config, self._timer)
            took = driver.warm_up()
            with self._lock:
                driver.set_task(self.task)
                # An earlier one that has not driven is no use to go back to, unless it is driving.
                known = [taken for taken in self._taken[:-1] if taken.has_driven]
                self._taken = [*known, *self._taken[-1:], _Taken(driver, data)]
                self.ids[version] = policies.id_of(data)
                self.driver = driver
                self.why_stand = ""
        except PolicyError as error:
            if digest not in self._refused:
                self._refused.add(digest)
                reason = f"{error}; going on with policy {current.version}" if current else error
                note(self._run.decisions, version, data, "refused", str(reason))
            raise
        self._note_taken(driver, data, f"{why}; {took}" if why else took)
        self._save()

    def _is_withdrawn(self, data: bytes, version: int) -> bool:
        digest = digest_of(data)
        return digest in self._withdrawn_here or self._withdrawn.has_digest(digest, version)

    def _drop_the_withdrawn(self) -> None:
        """Drop the policies that a person, or the trainer's run, has withdrawn."""
        gone = [s.data for s in self._taken if self._is_withdrawn(s.data, s.driver.version)]
        with self._lock:
            before = self._usable
            self._taken = [taken for taken in self._taken if taken.data not in gone]
            if self._usable is before:
                return
            self.driver = self._usable or self.driver
        log.warning("policy %d has been withdrawn", before and before.version)
        if self._taken:
            self._save()

    def _count(self, episode: Episode) -> None:
        versions = episode.policy_versions
        with self._lock:
            for version, taken in {taken.driver.version: taken for taken in self._taken}.items():
                taken.tally.steps += int(np.sum(versions == version))
                taken.tally.crashes += bool(episode.end == "collision" and versions[-1] == version)
            driven = [taken for taken in self._taken if taken.tally.steps]
            if not (rise := find_rise([taken.tally for taken in driven])):
                del self._taken[:-_MOST_REMEMBERED]
                return
            back = driven[rise.first - 1]
            since = self._taken[self._taken.index(back) + 1 :]
            worse = {taken.data: taken.driver.version for taken in since}
            self._taken = driven[: rise.first]
            self.driver = back.driver
        self._withdraw(worse, back.driver.version, rise.reason)

    def _take_the_chosen(self) -> str:
        # Finding the next best takes a while, in which a withdrawn one must not drive on.
        self.why_stand = self.why_stand or "the policy is withdrawn"
        why = take_chosen(self._run, self._config, self._consider, only_real=self._is_real())
        return why or self.why_stand

    def _note_taken(self, driver: TrainedDriver, data: bytes, reason: str) -> None:
        # A policy that lacks a cue still avoids crashes, unlike random steering in its place.
        if problem := driver.missing_cues(self.task.cues):
            log.warning("%s, and drives without", problem)
            reason += f"; {problem}"
        note(self._run.decisions, driver.version, data, "taken", reason)

    def _withdraw(self, worse: dict[bytes, int], back_to: int, why: str) -> None:
        """Withdraw these, and the run's policies in between, which would drive after a restart."""
        for version, data in policies.promoted_between(self._run, back_to, max(worse.values())):
            if not self._is_withdrawn(data, version):
                worse[data] = version
        for data in sorted(worse, key=worse.__getitem__):
            self._withdrawn_here.add(digest_of(data))
            reason = f"{why}; going back to policy {back_to}"
            note(self._run.decisions, worse[data], data, "withdrawn", reason)
        self._save()

    def _save(self) -> None:
        taken = self._taken[-1]
        self.ids[taken.driver.version] = policies.id_of(taken.data)
        try:
            policies.keep_unless_own(self._run, taken.data, taken.driver.version)
            if not self._config.sampler.policy:
                write_whole(self._run.sampler_policy, taken.data)
        except OSError as error:
            log.warning("can't save the policy for the next start: %s", error)


@cache
def _warn_once(trouble: str) -> None:
    log.warning("%s", trouble)

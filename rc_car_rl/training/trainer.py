"""The train loop's parts: ingest, update, publish. Its callers decide when to do which."""

import logging
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numpy as np

from rc_car_rl.core.config.sections import ActionConfig, Config
from rc_car_rl.core.errors import ConfigError, PolicyError, RcCarError
from rc_car_rl.core.files import stamp_of, write_whole
from rc_car_rl.labelling.apply import labellers_of
from rc_car_rl.model.file import Policy, PolicyInfo, load_policy, pack_policy, policy_of
from rc_car_rl.replay.batches import Batches
from rc_car_rl.replay.labellers import Labellers
from rc_car_rl.replay.pool import Pool
from rc_car_rl.replay.pools import Pools
from rc_car_rl.run.arrivals import Arrivals
from rc_car_rl.run.decisions import note
from rc_car_rl.run.directory import RunDir, versions_in
from rc_car_rl.run.edits import take_sent_edits
from rc_car_rl.run.episode_facts import belonging_in_words
from rc_car_rl.run.metrics import Metrics
from rc_car_rl.run.policies import policy_path
from rc_car_rl.training.learned import steps_by_episode
from rc_car_rl.training.learner import Learner
from rc_car_rl.training.scoring import THIN_BELOW_CRASHES, Score, is_clearly_worse, score

log = logging.getLogger(__name__)

OnPolicy = Callable[[bytes], None]

_DENSE = (
    "this run trains on with the dense encoder. The grid encoder learns far more from the same "
    "drives; to use it, train a new run: rc-car-rl ingest %s --out NEW_RUN "
    "--set trainer.init_policy=null --set trainer.learning_rate=0.002"
)


class Trainer:
    def __init__(
        self,
        run: RunDir,
        config: Config,
        labellers: Labellers,
        metrics: Metrics,
        on_policy: OnPolicy,
    ) -> None:
        self._run, self._config, self._metrics, self._on_policy = run, config, metrics, on_policy
        self._pools, self._arrivals = Pools(run, config, "owner"), Arrivals(run)
        self.catalog = self._pools.catalog
        self._labellers = labellers
        self.learner, self._batches = (
            Learner(config, self._labellers.versions),
            Batches(config, self._labellers),
        )
        self.version = max([run.newest_version(), *versions_in(run.held_back)])
        self.new_updates = 0  # since it was opened
        self._losses: list[float] = []
        self._said: set[str] = set()
        self._said_holdout_is_empty = self._said_signs = False
        self._checked: object = None
        self._last_action = run.own_config(config).action

    def resume(self) -> None:
        """Load the run's checkpoint, or else its newest policy, or else ``init_policy``."""
        run, init_policy = self._run, self._config.trainer.init_policy
        newest = self._newest_file()
        if run.checkpoint.exists():
            self.version = max(self.version, self.learner.load(run.checkpoint))
            log.info("resuming after %d updates, at policy %d", self.learner.updates, self.version)
        elif run.newest_version():
            try:
                info = self._start_from(newest)
            except PolicyError as error:
                raise PolicyError(f"{error}. Move it aside, to train on without it") from None
            self.learner.updates = info.updates
            if self._config.model.cues.keys() - info.model.cues.keys():
                self.learner.relabelled_at = info.updates
        else:
            if init_policy:
                self._start_from_another_run(Path(init_policy))
            return
        self._check_the_encoder()
        with suppress(PolicyError):  # the first ``ingest`` makes another
            self._load_newest().info.check_fits(run.load_config(None, []), "action")
            if run.promoted_policy():
                self._on_policy(newest.read_bytes())

    @property
    def train(self) -> Pool:
        return self._pools.pool("train", labelled_only=True)

    @property
    def holdout(self) -> Pool:
        return self._pools.pool("holdout", labelled_only=True)

    @property
    def has_started(self) -> bool:
        return self.catalog.labelled_steps >= self._config.trainer.start_after_steps

    @property
    def updates_owed(self) -> int:
        """How far the updates are below their cap. New labels are as much to learn as new steps."""
        return max(0, self._cap - self.learner.updates) if self.train.steps else 0

    @property
    def _cap(self) -> int:
        cap = int(self.catalog.labelled_steps * self._config.trainer.updates_per_step)
        return cap + self.learner.relabelled_at

    def ingest(self, stop: threading.Event) -> None:
        skipped = len(self.catalog.skipped)
        with self._metrics.timing("ingest_s"):
            self._arrivals.take_whole_bags()
            # After the bags, so that an edit that was sent before any of them is here.
            problems = take_sent_edits(self._run)
            if self._pools.refresh(stop) and not stop.is_set():
                self._follow_the_pools()
                problems += belonging_in_words(self._run.path, self.catalog)
                if self._config.model.cues:
                    self._label(stop)
        for problem in problems:
            if (kind := re.sub(r"\d+", "", problem.partition(". ")[0])) not in self._said:
                log.warning("%s", problem)
                self._said.add(kind)
        for bag, reason in self.catalog.skipped[skipped:]:
            log.warning("skipped %s: %s", bag, reason)
        self._keep_a_policy_that_fits()  # only now, so that a new one gets its holdout score

    def update(self) -> None:
        config = self._config
        if not (self.holdout.steps or self._said_holdout_is_empty):
            log.warning("holdout is still empty, so policies have no holdout score yet")
            self._said_holdout_is_empty = True
        with self._metrics.timing("sample_s"):
            batch = self._batches.batch(self.train, self.learner.updates)
        with self._metrics.timing("update_s"):
            loss, surprises = self.learner.update(batch)
        self._losses.append(loss)
        self.new_updates += 1
        self._batches.note(surprises)
        if self.learner.updates % config.trainer.publish_every_updates == 0:
            self.publish()

    def publish(self) -> bool:
        """Save the learner's policy, and return whether it was promoted."""
        config, updates = self._config, self.learner.updates
        totals = {**self.catalog.totals, "steps": self.catalog.labelled_steps}
        with self._metrics.timing("score_s"):
            holdout = self.score_holdout()
            is_promoted, reason = self._judge(holdout)
        scores = holdout.figures if holdout else {}
        self.version += 1
        self._check_the_signs()
        with self._metrics.timing("save_s"):
            policy = policy_of(
                self.learner.averaged,
                config,
                version=self.version,
                updates=updates,
                steps=totals["steps"],
                action=self._action(),
                holdout=scores,
            )
            data, file = pack_policy(policy), self._run.policy_file(self.version)
            # In this order, a kill between the two repeats some updates and loses no policy.
            write_whole(file if is_promoted else self._run.held_back / file.name, data)
            self.learner.save(self._run.checkpoint, self.version)
        if is_promoted:
            self._announce(data, reason)
        else:
            note(self._run.decisions, self.version, data, "held_back", reason)
        figures = {"version": self.version, "updates": updates, **totals}
        losses = {f"holdout_{name}": value for name, value in scores.items()}
        if self._losses:
            losses["train_loss"] = float(np.mean(self._losses))
        self._metrics.write({**figures, **losses})
        self._losses = []
        return is_promoted

    def finish(self) -> None:
        if self._losses:
            self.publish()

    def score_holdout(self) -> Score | None:
        if not self.holdout.steps:
            return None
        return score(self.learner.averaged, self.holdout, self._config.model)

    def _announce(self, policy: bytes, reason: str) -> None:
        note(self._run.decisions, self.version, policy, "promoted", reason)
        with suppress(FileNotFoundError):  # a sampler would prefer it to this one
            self._run.fleet_policy.replace(self._run.outdated_fleet_policy)
        self._on_policy(policy)

    def _newest_file(self) -> Path:
        return self._run.promoted_policy() or self._run.policy_file(self._run.newest_version())

    def _load_newest(self) -> Policy:
        last = self._run.policy_file(self.version)
        if not (last.exists() or (self._run.held_back / last.name).exists()):
            raise PolicyError(f"{last} is missing")
        policy = load_policy(self._newest_file())
        policy.info.check_fits(self._config, "observation", "step_s")
        return policy

    def _keep_a_policy_that_fits(self) -> None:
        """A car with no policy stands still, so no new bags would ever lead to another."""
        run, newest = self._run, self._run.newest_version()
        state = stamp_of(run.config_file), stamp_of(run.policy_file(newest))
        if state == self._checked or not (newest or run.checkpoint.exists()):
            return
        self._checked, self.version = state, max(self.version, newest)
        action = self._action()
        try:
            policy = self._load_newest()
        except PolicyError as error:
            log.warning("making the newest policy afresh: %s", error)
            if not self.publish() and (better := self._newest_comparable()):
                self._promote_again(better, action)
        else:
            if policy.info.action != action and run.promoted_policy():
                self._promote_again(policy, action)

    def _promote_again(self, policy: Policy, action: ActionConfig) -> None:
        """Its weights, and not the learner's, which may have been held back or withdrawn."""
        self.version += 1
        facts = policy.info.model_dump(include={"updates", "steps", "holdout"})
        again = policy_of(policy.model, self._config, version=self.version, action=action, **facts)
        data = pack_policy(again)
        write_whole(self._run.policy_file(self.version), data)
        reason = f"it has the weights of policy {policy.info.version}, and the run's present action"
        log.info("policy %d: %s", self.version, reason)
        self._announce(data, reason)

    def _action(self) -> ActionConfig:
        """Return the run's as it is now. A sampler, or a person's edit, may have changed it."""
        try:
            self._last_action = self._run.load_config(None, []).action
        except ConfigError as error:
            log.warning("keeping the action as it was: %s", error)
        return self._last_action

    def _follow_the_pools(self) -> None:
        """Raise the cap on updates, where the pools differ from those that were learned from.

        What was learned from an episode that has since been excluded or corrected is spread over
        all the weights, so the whole cap is owed again. A new episode is owed its own share, even
        where the updates have run past the cap.
        """
        learner, steps = self.learner, steps_by_episode(self.catalog)
        if learner.episodes is None:  # so any edit may be news to it
            aside = self.catalog.aside
            is_edited = self._run.edits.exists() or bool(
                aside["odd_steps"] + aside["converted_steps"]
            )
        else:
            is_edited = not learner.episodes <= steps.keys()
            new_steps = sum(steps[episode] for episode in steps.keys() - learner.episodes)
            if share := int(new_steps * self._config.trainer.updates_per_step):
                learner.relabelled_at += max(0, share - (self._cap - learner.updates))
        if is_edited and learner.updates:
            log.info("the pools have been edited, so the model trains on them afresh")
            learner.relabelled_at = learner.updates
        learner.episodes = set(steps)

    def _label(self, stop: threading.Event) -> None:
        for pool in (self.train, self.holdout):
            for index in range(len(pool.entries)):
                if not stop.is_set():
                    self._labellers.of(pool, index)

    def _judge(self, new: Score | None) -> tuple[bool, str]:
        """Whether to promote the learner's policy, and why. Its holdout score is ``new``."""
        config, pool, where = self._config, self.holdout, "holdout"
        if not config.promotion.veto:
            return True, "promotion.veto is off"
        if not (driving := self._newest_comparable()):
            return True, "there is no usable policy to compare it with"
        if not new or pool.crashes.sum() < THIN_BELOW_CRASHES:
            pool, where = self.train, "the train pool, since holdout is thin"
            if not pool.steps:
                return True, "there is nothing to score it on"
            new = score(self.learner.averaged, pool, config.model)
        old = score(driving.model, pool, config.model)
        reason = (
            f"its Brier score is {new.brier:.4f}, and policy {driving.info.version}'s is "
            f"{old.brier:.4f}, on {new.windows} windows of {where}"
        )
        return not is_clearly_worse(new, old), reason

    def _newest_comparable(self) -> Policy | None:
        for file in self._run.promoted_policies():
            with suppress(PolicyError):
                policy = load_policy(file)
                policy.info.check_fits(self._config, "observation", "step_s")
                policy.info.check_fits_model(self.learner.model.config)
                return policy
        return None

    def _check_the_encoder(self) -> None:
        if self.learner.model.config.encoder != (self._config.model.encoder or "grid"):
            log.warning(_DENSE, self._run.path)

    def _check_the_signs(self) -> None:
        learned = self.learner.averaged.motion.learned()
        if not self._said_signs and min(learned["turn_per_m"], learned["speed_gain"]) < 0:
            log.warning(
                "the heading or the speed goes against the commands, so the model misplaces every "
                "path; check the signs in the car's profile"
            )
            self._said_signs = True

    def _start_from_another_run(self, source: Path) -> None:
        try:
            self._start_from(policy_path(source))
        except RcCarError as error:
            raise PolicyError(f"{error}. Set trainer.init_policy to another, or to null.") from None
        self._check_the_encoder()
        self.publish()

    def _start_from(self, file: Path) -> PolicyInfo:
        policy = load_policy(file)
        try:
            self.learner.start_from(policy)
        except PolicyError as error:
            raise PolicyError(f"can't start from {file}: {error}") from None
        log.info("starting from %s", file)
        return policy.info


@contextmanager
def open_trainer(
    run: RunDir, config: Config, on_policy: OnPolicy = lambda policy: None
) -> Iterator[Trainer]:
    """The run's one trainer, resumed. It publishes what is new when the block ends."""
    with run.held_by("trainer"):
        labellers = labellers_of(run, config)  # first, so that a mistyped cue isn't kept
        run.adopt(config, drives=False)
        with closing(Metrics(run.metrics)) as metrics:
            trainer = Trainer(run, config, labellers, metrics, on_policy)
            trainer.resume()
            yield trainer
            trainer.finish()

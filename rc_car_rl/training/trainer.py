"""The train loop's three steps: ingest, update, publish. Its callers decide when to do which."""

import logging
import threading
from collections.abc import Hashable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import cv2

from rc_car_rl.core.config.sections import Config
from rc_car_rl.labelling.apply import labellers_of
from rc_car_rl.policy.start import first_policy
from rc_car_rl.replay.batches import Batches
from rc_car_rl.replay.labellers import Labellers
from rc_car_rl.replay.pool import Pool
from rc_car_rl.replay.pools import Pools
from rc_car_rl.run.arrivals import Arrivals
from rc_car_rl.run.directory import RunDir
from rc_car_rl.run.edits import take_sent_edits
from rc_car_rl.run.episode_facts import setup_warnings
from rc_car_rl.run.metrics import Metrics
from rc_car_rl.teacher.lessons import Lessons
from rc_car_rl.teacher.marking import Teacher
from rc_car_rl.training import promotion, resuming, update_cap
from rc_car_rl.training.calibrating import Calibrator
from rc_car_rl.training.learner import Learner
from rc_car_rl.training.publishing import OnPolicy, Publisher
from rc_car_rl.training.scoring import score

log = logging.getLogger(__name__)

_EMPTY_HOLDOUT = "holdout is still empty, so policies have no holdout score yet"
_NOTHING_TO_TEACH = (
    "training goes on without the teacher, since this run did not begin from start. For one that "
    "does: rc-car-rl ingest RUN --out NEW_RUN --set trainer.init_policy=start"
)
_WRONG_SIGNS = (
    "the heading or the speed goes against the commands, so the model misplaces every path; "
    "check the signs in the car's profile"
)


class Trainer:
    """Trains a run's model on the run's bags. ``open_trainer`` makes one."""

    def __init__(
        self, run: RunDir, config: Config, cues: Labellers, metrics: Metrics, on_policy: OnPolicy
    ) -> None:
        self._run, self._config, self._cues, self._metrics = run, config, cues, metrics
        # On small frames, OpenCV's threads take several times the CPU that its work does.
        cv2.setNumThreads(config.trainer.threads)
        self._arrivals = Arrivals(run)
        self._pools = Pools(run, config, "owner")
        self._teacher = Teacher(config, run.cache)
        self._lessons = Lessons(self._teacher, config)
        self._batches = Batches(config, cues)
        self._calibrator = Calibrator(config)
        self.catalog = self._pools.catalog
        self.learner = Learner(config, cues.versions)
        self.publisher = Publisher(run, config, self.learner, on_policy)
        self.new_updates = 0  # since it was opened
        self._losses: list[float] = []  # since it last published
        self._has_news = False
        self._warned: set[Hashable] = set()

    @property
    def train(self) -> Pool:
        return self._pools.pool("train", labelled_only=True)

    @property
    def is_taught(self) -> bool:
        return self._teacher.has_marks

    @property
    def learns_from(self) -> Pool:
        """Return the train pool, and with a teacher its episodes with no collision signal too."""
        return self._pools.pool("train", labelled_only=not self.is_taught)

    @property
    def holdout(self) -> Pool:
        return self._pools.pool("holdout", labelled_only=True)

    @property
    def has_started(self) -> bool:
        return (
            update_cap.usable_steps(self.catalog, self._config)
            >= self._config.trainer.start_after_steps
        )

    @property
    def updates_owed(self) -> int:
        left = update_cap.updates_left(self.learner, self.catalog, self._config)
        return max(0, left) if self.learns_from.steps else 0

    def ingest(self, stop: threading.Event) -> None:
        """Take new bags and edits into the pools."""
        skipped_before = len(self.catalog.skipped)
        with self._metrics.timing("ingest_s"):
            self._arrivals.take_whole_bags()
            # Edits follow the bags, so that one that was sent before any of them is here.
            warnings = [*take_sent_edits(self._run).items()]
            if self._pools.refresh(stop) and not stop.is_set():
                update_cap.follow_pools(self.learner, self.catalog, self._run, self._config)
                warnings += setup_warnings(self._run.path, self.catalog).items()
                self._teach(stop)
                for pool in (self.train, self.holdout):
                    self._cues.label_all(pool, stop)
        for kind, message in warnings:
            self._warn_once(kind, message)
        for bag, reason in self.catalog.skipped[skipped_before:]:
            log.warning("skipped %s: %s", bag, reason)
        # This comes last, so that a policy that is made afresh gets its holdout score.
        self.publisher.keep_newest_usable(self.publish)

    def update(self) -> None:
        """Learn from one batch, and publish a policy if one is due."""
        if self.train.steps and not self.holdout.steps:
            self._warn_once("empty_holdout", _EMPTY_HOLDOUT)
        with self._metrics.timing("sample_s"):
            self._calibrator.keep_up(self.learner, self.learns_from)
        updates, calibration = self.learner.updates, self.learner.model.calibration
        if self._batches.must_draw(self.train, updates, calibration):
            self._take_outcomes()
        batch = lesson = None
        with self._metrics.timing("sample_s"):
            if self.train.steps:
                batch = self._batches.batch(self.train, updates, calibration)
            if self.is_taught and calibration:
                lesson = self._lessons.lesson(self.learns_from, updates, calibration)
        with self._metrics.timing("update_s"):
            self.learner.update(batch, lesson)
        self._has_news = True
        self.new_updates += 1
        if self.learner.updates % self._config.trainer.publish_every_updates == 0:
            self.publish()

    def publish(self) -> bool:
        """Judge and save the learner's policy, and return whether it was promoted."""
        self._take_outcomes()
        config, model = self._config, self.learner.averaged
        with self._metrics.timing("score_s"):
            holdout = score(model, self.holdout, config.model) if self.holdout.steps else None
            ruling = promotion.judge(model, holdout, self.train, self.holdout, self._run, config)
        learned = model.motion.learned()
        if min(learned["turn_per_m"], learned["speed_gain"]) < 0:
            self._warn_once("wrong_signs", _WRONG_SIGNS)
        steps = update_cap.usable_steps(self.catalog, config)
        scores = holdout.figures if holdout else {}
        with self._metrics.timing("save_s"):
            policy = self.publisher.save(ruling, steps, scores)
        self.publisher.announce(policy, ruling)
        row = {"version": self.publisher.version, "updates": self.learner.updates, "steps": steps}
        losses = {f"holdout_{name}": value for name, value in scores.items()}
        if self._losses:
            losses["train_loss"] = sum(self._losses) / len(self._losses)
        self._metrics.write({**self.catalog.totals, **row, **losses})
        self._losses, self._has_news = [], False
        return ruling.is_promoted

    def finish(self) -> None:
        """Publish what has been learned since the last policy, if anything has."""
        if self._has_news:
            self.publish()

    def _teach(self, stop: threading.Event) -> None:
        """Have the teacher mark the new frames."""
        if not (self._config.teacher.enabled and (pool := self._pools.pool("train")).steps):
            return
        if not self.learner.model.marked:
            self._warn_once("no_finder", _NOTHING_TO_TEACH)
            return
        self._calibrator.keep_up(self.learner, pool)  # which finds out which way up the frames are
        calibration = self.learner.model.calibration
        assert calibration
        self._teacher.mark(pool, stop, is_upside_down=calibration.view.down_sign < 0)

    def _take_outcomes(self) -> None:
        with self._metrics.timing("update_s"):
            losses, surprises = self.learner.outcomes()
        self._batches.note(surprises)
        self._losses += losses

    def _warn_once(self, kind: Hashable, message: str) -> None:
        if kind not in self._warned:
            self._warned.add(kind)
            log.warning("%s", message)


@contextmanager
def open_trainer(
    run: RunDir,
    config: Config,
    on_policy: OnPolicy = lambda policy: None,
    *,
    simulated: bool = False,
) -> Iterator[Trainer]:
    """Yield the run's one trainer, resumed. It publishes what is new when the block ends.

    A new run is taken for a real car's, unless it is ``simulated`` or all of its bags are.
    """
    config = run.in_own_colours(config)
    with run.held_by("trainer"):
        cues = labellers_of(run, config)  # first, so that a mistyped cue isn't kept
        run.adopt(config, drives=False)
        with closing(Metrics(run.metrics)) as metrics:
            trainer = Trainer(run, config, cues, metrics, on_policy)
            if run.checkpoint.exists() or run.newest_version():
                resuming.resume(trainer.learner, trainer.publisher, run, config)
            elif source := first_policy(config, is_real=not (simulated or run.is_simulated)):
                resuming.start_from_another_run(trainer.learner, Path(source), run, config)
                trainer.publish()
            yield trainer
            trainer.finish()

"""Where a trainer's weights start: the run's checkpoint, its newest policy, or another run's."""

import logging
from pathlib import Path

from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import PolicyError, RcCarError
from rc_car_rl.driving.best import policy_named
from rc_car_rl.model.file import load_policy
from rc_car_rl.policy.file_info import PolicyInfo
from rc_car_rl.run.directory import RunDir
from rc_car_rl.training.checkpoint import load_checkpoint
from rc_car_rl.training.learner import Learner
from rc_car_rl.training.publishing import Publisher, newest_policy_file

log = logging.getLogger(__name__)


def resume(learner: Learner, publisher: Publisher, run: RunDir, config: Config) -> None:
    """Load the run's checkpoint, or else its newest policy, and offer that policy to the cars."""
    if run.checkpoint.exists():
        publisher.version = max(publisher.version, load_checkpoint(learner, run.checkpoint))
        log.info("resuming after %d updates, at policy %d", learner.updates, publisher.version)
    else:
        try:
            info = _start_from(learner, newest_policy_file(run))
        except PolicyError as error:
            raise PolicyError(f"{error}. Move it aside, to train on without it") from None
        learner.updates = 0 if info.fits_any_car else info.updates
        if config.model.cues.keys() - info.model.cues.keys():
            learner.relabelled_at = info.updates
    _warn_of_another_encoder(learner, run, config)
    publisher.offer_newest()


def start_from_another_run(learner: Learner, source: Path, run: RunDir, config: Config) -> None:
    """Load the weights of ``source``, which is a policy file, a run or a run's best."""
    try:
        _start_from(learner, policy_named(source))
    except RcCarError as error:
        raise PolicyError(f"{error}. Set trainer.init_policy to another, or to null.") from None
    _warn_of_another_encoder(learner, run, config)


def _start_from(learner: Learner, file: Path) -> PolicyInfo:
    policy = load_policy(file)
    try:
        learner.start_from(policy)
    except PolicyError as error:
        raise PolicyError(f"can't start from {file}: {error}") from None
    log.info("starting from %s", file)
    return policy.info


def _warn_of_another_encoder(learner: Learner, run: RunDir, config: Config) -> None:
    model, has_no_ranges = config.model, learner.model.config.encoder in ("grid", "dense")
    if not model.encoder and model.usual_encoder == "range" and has_no_ranges:
        log.warning(
            "this run trains on with the %s encoder. The range encoder learns far more from the "
            "same drives; to use it, train a new run: rc-car-rl ingest %s --out NEW_RUN "
            "--set trainer.init_policy=auto --set trainer.learning_rate=0.002 "
            "--set observation.colour=true",
            learner.model.config.encoder,
            run.path,
        )

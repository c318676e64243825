"""The trainer's veto: a new policy is promoted unless it is clearly worse than the last."""

from contextlib import suppress
from typing import NamedTuple

from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import PolicyError
from rc_car_rl.model.file import Policy, load_policy
from rc_car_rl.model.network import Model
from rc_car_rl.replay.pool import Pool
from rc_car_rl.run.directory import RunDir
from rc_car_rl.training.scoring import CrashScore, score

# With fewer crashes than this in holdout, a difference there is as likely luck as not.
_THIN_BELOW_CRASHES = 3
# A run's first crashes end its shortest rollouts, and a few of those stand for nothing later.
_THIN_BELOW_SHARE = 0.04  # of the train pool's steps
_CLEARLY_WORSE, _STANDARD_ERRORS = 1.5, 2.0


class Ruling(NamedTuple):
    is_promoted: bool
    reason: str


def judge(
    model: Model,
    on_holdout: CrashScore | None,
    train: Pool,
    holdout: Pool,
    run: RunDir,
    config: Config,
) -> Ruling:
    """Compare a model, whose holdout score is known, with the run's newest promoted policy."""
    if not config.promotion.veto:
        return Ruling(True, "promotion.veto is off")
    if not (driving := newest_comparable(model, run, config)):
        return Ruling(True, "there is no usable policy to compare it with")
    is_thin = holdout.steps < _THIN_BELOW_SHARE * train.steps
    if on_holdout and holdout.crashes.sum() >= _THIN_BELOW_CRASHES and not is_thin:
        new, pool, where = on_holdout, holdout, "holdout"
    elif train.steps:
        pool, where = train, "the train pool, since holdout is thin"
        new = score(model, pool, config.model)
    else:
        return Ruling(True, "there is nothing to score it on")
    old = score(driving.model, pool, config.model)
    reason = (
        f"its Brier score is {new.brier:.4f}, and policy {driving.info.version}'s is "
        f"{old.brier:.4f}, on {new.windows} windows of {where}"
    )
    return Ruling(not is_clearly_worse(new, old), reason)


def is_clearly_worse(new: CrashScore, driving: CrashScore) -> bool:
    """Return whether ``new`` is worse by a wide margin, and by more than the episodes' luck.

    The windows of one episode are much alike, so the error is taken over episodes. The Brier score
    is bounded, so one confident mistake can't keep an early, vague policy in place.
    """
    gaps = new.squares - driving.squares
    error = gaps.std(ddof=1) * len(gaps) ** 0.5 if len(gaps) > 1 else 0.0
    return bool(
        new.brier > _CLEARLY_WORSE * driving.brier and gaps.sum() > _STANDARD_ERRORS * error
    )


def newest_comparable(model: Model, run: RunDir, config: Config) -> Policy | None:
    """Return the newest promoted policy that has the model's inputs and shape."""
    for file in run.promoted_policies():
        with suppress(PolicyError):
            policy = load_policy(file)
            policy.info.check_fits(config, "observation", "step_s")
            policy.info.check_fits_model(model.config)
            return policy
    return None

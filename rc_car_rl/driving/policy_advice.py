"""Why a run has no policy to drive with, and what its owner can do about that.

The gate joins its reasons with semicolons, so these words have none.
"""

from shlex import quote

from rc_car_rl.core.errors import PolicyError, TooSlow
from rc_car_rl.policy.file_info import Misfit, WrongTask
from rc_car_rl.run.directory import RunDir

_FASTER = (
    "Free the computer, or start again with fewer planner.candidates or a higher planner.budget_s"
)
_ANOTHER_TASK = "Start again with that changed"


def after_refusal(run: RunDir, error: PolicyError) -> str:
    """Say what to do about the ``error`` for which the run's newest policy was refused."""
    is_fetched = run.fleet_policy.exists() or not (run.newest_version() or run.checkpoint.exists())
    if isinstance(error, TooSlow):
        words = f"the policy is too slow: {error}. {_FASTER}"
    elif isinstance(error, WrongTask):
        words = f"the policy can't do the task: {error}. {_ANOTHER_TASK}"
    elif isinstance(error, Misfit):
        words = f"the policy was made for {error.made_for}. Start again with that"
        if error.section != "action":
            words += ", or start a new run"
        elif is_fetched:
            words += (
                f", or put {error.wanted} in the config.yaml of the trainer's run, with a "
                "gate.max_speed_mps that allows it"
            )
        else:
            words += f", or have it remade: {_how_to_train(run)}"
    elif is_fetched:
        words = f"the policy can't be read: {error}. Start the trainer and the uploader"
    else:
        words = f"the policy can't be read: {error}. To have it remade, {_how_to_train(run)}"
    return words.replace("; ", ", so ")


def after_failed_read(error: OSError) -> str:
    return f"can't read {error.filename or 'the policies'}: {error.strerror}. Make that readable"


def with_none_to_try(run: RunDir) -> str:
    if run.fleet_policy.exists():
        return (
            "the fetched policy is withdrawn. Wait for the trainer's next, or delete the line that "
            "withdraws it from decisions.jsonl, here or in the trainer's run"
        )
    if run.newest_version() or run.sampler_policy.exists():
        return (
            f"every policy is withdrawn. Delete a line that withdraws one from {run.decisions}, "
            f"or stop any trainer and run `rc-car-rl train {quote(str(run.path))} --updates 100`"
        )
    return (
        "this run has driven a policy, and now has none. Set sampler.policy, upload to a trainer, "
        f"or stop any trainer here and run `rc-car-rl train {quote(str(run.path))}`"
    )


def for_a_chosen(error: Exception) -> str:
    """Say what to do about the ``error`` that keeps ``sampler.policy`` from driving."""
    another = "launch with another policy:=, or with policy:=learn"
    if isinstance(error, Misfit):
        advice = f"Start again with {error.made_for}, or {another}"
    elif isinstance(error, TooSlow | WrongTask):
        advice = f"{_FASTER if isinstance(error, TooSlow) else _ANOTHER_TASK}, or {another}"
    else:
        advice = f"To go on, {another}"
    return f"can't drive sampler.policy: {error}. {advice}".replace("; ", ", so ")


def _how_to_train(run: RunDir) -> str:
    return f"start the run's trainer, or run `rc-car-rl train {quote(str(run.path))}`"

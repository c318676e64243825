"""The `train`, `upload` and `crashes` commands. Only `train` may import torch."""

import os
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rc_car_rl.bags.crashes import find_crashes
from rc_car_rl.bags.freed import has_summary
from rc_car_rl.cli import options
from rc_car_rl.cli.console import CHECKPOINTED, console, exit_stopped, progress_bar, show
from rc_car_rl.core.config.load import load_config
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import BagError, RcCarError, in_words
from rc_car_rl.core.signals import stop_on_signal
from rc_car_rl.importing.recordings import find_recordings
from rc_car_rl.run.directory import RunDir, bags_in
from rc_car_rl.run.fetch import PolicyFetcher
from rc_car_rl.run.policies import policy_path
from rc_car_rl.run.remote_run import RemoteRun
from rc_car_rl.run.upload import Uploader


def train(
    run_dir: Annotated[Path, Argument(metavar="RUN")],
    updates: Annotated[
        int | None,
        Option(metavar="N", min=1, help="Do N more. Default: up to trainer.updates_per_step."),
    ] = None,
    config_file: options.ConfigFile = None,
    overrides: options.Overrides = None,
    as_json: options.AsJson = False,
) -> None:
    """Train on the bags that a run holds."""
    run = RunDir(run_dir).checked()
    config = run.load_config(config_file, overrides or [])
    before = run.newest_version()
    with stop_on_signal() as stop, progress_bar("training") as on_progress:
        from rc_car_rl.training import loops, scoring

        trainer = loops.train(run, config, updates, stop, on_progress)
    if stop.is_set():
        exit_stopped(CHECKPOINTED)
    policy = policy_path(run.path)
    holdout = {}
    if trainer.holdout.steps:
        holdout = scoring.score(trainer.learner.averaged, trainer.holdout, config.model).figures
    score = "loss {loss:.3f}, Brier {brier:.3f}".format(**holdout) if holdout else "empty"
    new, updates_in_all = trainer.new_updates, trainer.learner.updates
    how = "as before" if run.newest_version() == before else "made afresh"
    lines = [
        f"{new} new updates, and {updates_in_all} in all. Holdout: {score}."
        if new
        else f"No update was done: the model has had all {updates_in_all} that "
        "trainer.updates_per_step allows for these pools. --updates N does more.",
        f"Policy: {policy}" if new else f"Policy, {how}: {policy}. Holdout: {score}.",
    ]
    if new and policy != run.policy_file(trainer.publisher.version):
        lines.append(
            f"That policy is older than this training's last, which scored clearly worse and is in "
            f"{run.held_back}."
        )
    if new and updates is None:
        lines.append("That is all that trainer.updates_per_step allows; --updates N does more.")
    if steps := trainer.catalog.aside["unlabelled_steps"]:
        use = "taught only by the teacher's marks" if trainer.is_taught else "were not trained on"
        lines.append(f"{steps} steps have no collision signal, and {use}.")
    result = {
        "updates": updates_in_all,
        "new_updates": new,
        "holdout": holdout,
        "policy": str(policy),
    }
    show(result, lines, as_json)


def upload(
    run_dir: Annotated[Path, Argument(metavar="RUN", help="The car's run.")],
    to: Annotated[
        str, Option(metavar="RUN", help="The trainer's run: HOST:FOLDER, rsync://… or a path.")
    ],
    as_json: options.AsJson = False,
) -> None:
    """Send the edits and bags that a trainer's run lacks, and fetch its newest policy, once."""
    run = RunDir(run_dir)
    if not bags_in(*run.drives.values()):
        raise RcCarError(f"{run_dir} is not a run with bags")
    with stop_on_signal() as stop, ExitStack() as stack:
        if is_writable := os.access(run.path, os.W_OK):
            stack.enter_context(run.held_by("uploader"))
            run.recover_bags()
        elif unfinished := sum(not has_summary(bag) for bag in bags_in(*run.drives.values())):
            console.print(
                f"Unfinished bags that can't be recovered in a read-only run, and so are not sent: "
                f"{unfinished}. `rc-car-rl ingest` reads what they hold.",
                style="yellow",
            )
        uploader = Uploader(run, to, stop.is_set)
        uploader.upload()
        version = _fetch(run, uploader.remote) if is_writable else None
    line = f"Bags sent: {uploader.sent}. Waiting for the trainer to take them: {uploader.pending}."
    if version:
        line += f" Fetched policy {version}, for the car to drive."
    show({"sent": uploader.sent, "pending": uploader.pending}, [line], as_json)


def _fetch(run: RunDir, remote: RemoteRun) -> int | None:
    """Fetch the newest policy. A failure is only printed, since the bags have been sent."""
    try:
        return PolicyFetcher(run, remote, run.own_config(Config()).sampler.min_free_mb).fetch()
    except (RcCarError, OSError) as error:
        console.print(f"No policy was fetched: {in_words(error)}", style="yellow")
        return None


def crashes(
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Bags, or folders of them.")],
    config_file: options.ConfigFile = None,
    overrides: options.Overrides = None,
    as_json: options.AsJson = False,
) -> None:
    """Run the crash detectors over bags, to tune the thresholds under `detect`."""
    config = load_config(config_file, overrides or [])
    found, lines = [], []
    for bag in (recording.path for recording in find_recordings(paths)):
        try:
            findings = find_crashes(bag, config)
        except BagError as error:
            console.print(f"skipped {bag}: {error}", style="yellow")
            continue
        found.append({"path": str(bag), **asdict(findings)})
        hits = ", ".join(f"{name} at {at_s:.2f} s" for name, at_s in findings.first_s.items())
        peak = findings.peak_jolt_mps2
        lines.append(
            f"{bag.name}: {findings.end} after {findings.seconds:.2f} s; {hits or 'nothing fired'}"
            + ("" if peak is None else f"; hardest jolt {peak:.1f} m/s²")
        )
    if not found:
        raise RcCarError(f"there is no readable bag in {', '.join(map(str, paths))}")
    show({"bags": found}, lines, as_json)

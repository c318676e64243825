"""The `free` command."""

from collections import Counter
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rc_car_rl.cli import options
from rc_car_rl.cli.console import progress_bar, show
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.run.directory import RunDir, bags_in
from rc_car_rl.run.disk_left import disk_left
from rc_car_rl.run.free import free_bags, refuse_trainers_run
from rc_car_rl.run.last_upload import last_upload
from rc_car_rl.run.remote_run import RemoteRun


def free(
    run_dir: Annotated[Path, Argument(metavar="RUN", help="The car's run.")],
    to: Annotated[
        str | None,
        Option(metavar="RUN", help="The trainer's run. Default: where this one last uploaded to."),
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Say what would be freed, and delete nothing.")
    ] = False,
    config_file: options.ConfigFile = None,
    overrides: options.Overrides = None,
    as_json: options.AsJson = False,
) -> None:
    """Delete from the car the training bags that a trainer's run holds, byte for byte."""
    run = RunDir(run_dir)
    if not bags_in(*run.drives.values()):
        raise RcCarError(f"{run_dir} is not a car's run with bags")
    config = run.config_for_reading(config_file, overrides or [])
    refuse_trainers_run(run)  # before it is asked for an address that it has never had
    remote = RemoteRun(run, to or last_upload(run), lambda: False)
    with progress_bar("comparing") as on_progress:
        done = free_bags(run, remote, dry_run=dry_run, on_progress=on_progress)
    left, freed_mb = disk_left(run, config), done.freed_bytes / 1e6
    verb = "Bags that would be freed" if dry_run else "Bags freed"
    lines = [
        f"{verb}: {len(done.freed)}, of {freed_mb:.1f} MB. They are in {remote.place}"
        if done.freed
        else f"No bag on this disk is confirmed by {remote.place}",
        *(f"Kept {n}: {why}." for why, n in Counter(why for _, why in done.kept).most_common()),
        f"The disk has {left.words}.",
    ]
    result = {
        "to": remote.place,
        "dry_run": dry_run,
        "freed": [str(bag) for bag in done.freed],
        "freed_mb": freed_mb,
        "kept": [{"path": str(bag), "reason": why} for bag, why in done.kept],
        "disk": left._asdict(),
    }
    show(result, lines, as_json)

"""The `ingest` command."""

import math
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rc_car_rl.car.codec import codec_of
from rc_car_rl.cli import options
from rc_car_rl.cli.console import console, progress_bar, show
from rc_car_rl.cli.proposals import hint_to_propose
from rc_car_rl.core.config.profile_file import load_profile
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.core.workers import check_workers
from rc_car_rl.importing import ingest as ingestion
from rc_car_rl.importing.drive import ReadOptions
from rc_car_rl.importing.recordings import find_recordings
from rc_car_rl.report.words import holdings_in_words
from rc_car_rl.run.directory import RunDir

_MAX_GIVEN_RATE_HZ = 1000


def ingest(
    paths: Annotated[
        list[Path], Argument(metavar="PATH...", help="Bags and tubs, or folders of them.")
    ],
    out: Annotated[Path, Option(metavar="RUN", help="The run to add them to.")],
    profile: Annotated[
        str | None,
        Option(
            metavar="P",
            help="A profile's name, file or {keys}. Default: the run's, or one that fits.",
        ),
    ] = None,
    rate: Annotated[
        float | None,
        Option(metavar="HZ", help="The recordings' frame rate, in place of their timestamps."),
    ] = None,
    vouch: Annotated[
        bool,
        Option("--vouch", help="Recordings with no collision signal hold no crash."),
    ] = False,
    trust_stamps: Annotated[
        bool,
        Option("--trust-stamps", help="The camera's stamps say when its frames were taken."),
    ] = False,
    trust_signs: Annotated[
        bool,
        Option("--trust-signs", help="The profile's signs are right, whatever contradicts them."),
    ] = False,
    max_steps: Annotated[
        int | None, Option(metavar="N", min=0, help="Add no more than this.")
    ] = None,
    workers: Annotated[int, Option(metavar="N", min=1, help="Recordings to read at once.")] = 1,
    ray: options.Ray = None,
    config_file: options.ConfigFile = None,
    overrides: options.Overrides = None,
    as_json: options.AsJson = False,
) -> None:
    """Turn ROS 1 bags, ROS 2 bags and Donkeycar tubs into a run's episodes."""
    check_workers(workers, ray)
    run, recordings = RunDir(out), find_recordings(paths)
    if not (run.has_bags or any(r.path.exists() for r in recordings)):
        if recordings:
            raise RcCarError(f"{recordings[0].path}: {recordings[0].problem}")
        raise RcCarError(f"there is no bag or tub in {', '.join(map(str, paths))}")
    if not (config_file or run.config_file.exists()):
        config_file = ingestion.config_behind(recordings)
    config = run.load_config(config_file, overrides or [])
    if rate is not None and not (slowest := 1 / config.car.stale_s) <= rate <= _MAX_GIVEN_RATE_HZ:
        raise RcCarError(f"--rate must be from {slowest:g} to {_MAX_GIVEN_RATE_HZ}, not {rate:g}")
    given = load_profile(profile) if profile else None
    reading = ReadOptions(config, given, rate, vouch, trust_stamps, trust_signs)
    codec_of(reading.profile or config.car.profile)  # a mistake in it is no fault of each bag
    with progress_bar("ingesting") as on_progress:
        cap = math.inf if max_steps is None else max_steps
        report = ingestion.ingest(
            recordings,
            run,
            reading,
            max_steps=cap,
            workers=workers,
            ray=ray,
            on_progress=on_progress,
        )
    catalog = report.catalog
    result = {
        **catalog.totals,
        **catalog.aside,
        "found": report.found,
        "loaded": report.loaded,
        "added_steps": report.added_steps,
        "skipped": [{"path": str(path), "reason": reason} for path, reason in report.skipped],
        "notes": [{"path": str(path), "note": note} for path, note in report.notes],
    }
    lines = report.lines() if recordings else [f"There is no bag or tub in {paths[0]}."]
    show(
        result, [*lines, *holdings_in_words(out, catalog), *hint_to_propose(out, catalog)], as_json
    )
    if not catalog.totals["steps"]:
        raise RcCarError(
            "every episode in the run is excluded"
            if catalog.entries
            else "no recording could be used"
        )
    if not catalog.totals["holdout_steps"]:
        console.print("Holdout is still empty, so policies will have no holdout score.")

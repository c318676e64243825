"""The `inspect` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from rc_car_rl.cli import options
from rc_car_rl.cli.console import progress_bar, show
from rc_car_rl.cli.describe import describe, is_run
from rc_car_rl.core.config.load import load_config
from rc_car_rl.run.directory import RunDir


def inspect(
    path: Annotated[Path, Argument(metavar="PATH")],
    config_file: options.ConfigFile = None,
    overrides: options.Overrides = None,
    as_json: options.AsJson = False,
) -> None:
    """Say what a bag, tub, map, policy or run holds."""
    load = RunDir(path).config_for_reading if is_run(path) else load_config
    with progress_bar("reading"):
        facts, lines = describe(path, load(config_file, overrides or []))
    show(facts, lines, as_json)

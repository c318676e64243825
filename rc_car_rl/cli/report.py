"""The `report` command. It imports Matplotlib and torch late, so that mistakes are quick."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rc_car_rl.cli import options
from rc_car_rl.cli.console import progress_bar, show
from rc_car_rl.run.directory import RunDir


def report(
    runs: Annotated[list[Path], Argument(metavar="RUN...", help="Several are compared.")],
    out: Annotated[
        Path | None, Option(metavar="FILE", help="The page to write. Default: RUN/report.html.")
    ] = None,
    policy: Annotated[
        Path | None,
        Option(
            "--policy", metavar="POLICY", help="Judge this file's or run's predictions instead."
        ),
    ] = None,
    map_file: Annotated[
        Path | None, Option("--map", metavar="YAML", help="The map that a car's poses are in.")
    ] = None,
    config_file: options.ConfigFile = None,
    overrides: options.Overrides = None,
    as_json: options.AsJson = False,
) -> None:
    """Write one HTML page on how runs learned, what they predict and why they crashed."""
    flags = options.with_flags(overrides, sim__map=map_file)
    configs = [RunDir(run).config_for_reading(config_file, flags) for run in runs]
    with progress_bar("reporting") as on_progress:
        from rc_car_rl.report.write import write_report
        from rc_car_rl.sim.maps import load_map

        if map_file:  # a run's own map may be gone, but one that was asked for must load
            load_map(map_file)
        made = write_report(runs, out, policy=policy, configs=configs, on_progress=on_progress)
    result = {"path": str(made.path), "numbers": str(made.numbers)}
    lines = [f"The report is {made.path}", f"Its figures and numbers are in {made.numbers.parent}"]
    show(result | {"figures": list(map(str, made.figures))}, lines, as_json)

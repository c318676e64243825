"""`profile suggest`."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from rc_car_rl.cli import options
from rc_car_rl.cli.console import progress_bar, show
from rc_car_rl.core.config.load import load_config
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.core.files import write_whole
from rc_car_rl.suggest.profile import SuggestedProfile, suggest_profile
from rc_car_rl.suggest.text import WARNING

app = Typer(help="Write a car's profile.", no_args_is_help=True)


@app.command()
def suggest(
    bag: Annotated[Path, Argument(metavar="BAG", help="A short drive, with all the car's topics.")],
    out: Annotated[
        Path | None, Option(metavar="FILE", help="A new file for it. Default: standard output.")
    ] = None,
    config_file: options.ConfigFile = None,
    overrides: options.Overrides = None,
    as_json: options.AsJson = False,
) -> None:
    """Write a car profile from a recorded drive, with the evidence for each key."""
    config = load_config(config_file, overrides or [])
    _refuse_to_replace(out)
    with progress_bar("watching the drive") as on_progress:
        suggestion = suggest_profile(bag, config, on_progress)
    if out:
        _refuse_to_replace(out)  # Reading may have taken minutes.
        write_whole(out, suggestion.yaml.encode())
    result = {
        "profile": suggestion.found.profile,
        "evidence": suggestion.found.evidence,
        "unknown": suggestion.found.unknown,
        "missing": suggestion.missing,
        "path": str(out) if out else None,
    }
    show(result, _summary(suggestion, out) if out else suggestion.yaml.splitlines(), as_json)


def _refuse_to_replace(out: Path | None) -> None:
    if out and os.path.lexists(out):
        raise RcCarError(f"{out} exists; give --out a new name, or remove it first")


def _summary(suggestion: SuggestedProfile, out: Path) -> list[str]:
    lines = [f"Wrote {out}. What this drive could not tell:", *suggestion.found.open_points]
    if suggestion.missing:
        lines.append(f"It will not load until you add {', '.join(suggestion.missing)}.")
    return [*lines, WARNING]

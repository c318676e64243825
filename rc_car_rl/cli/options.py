"""Options that several commands share."""

import os
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from rc_car_rl.core.errors import ConfigError, RcCarError

ConfigFile = Annotated[
    Path | None,
    Option("--config", metavar="FILE", help="A YAML config. Default: the run's own, if any."),
]
Overrides = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change one key, such as gate.max_motor=0.3."),
]
AsJson = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]
Episodes = Annotated[
    list[str] | None,
    Argument(
        metavar="EPISODE",
        help="A name or its start, a bag, or the recording that some were cut from.",
        show_default=False,
    ),
]
NewRun = Annotated[
    Path | None,
    Option("--out", metavar="RUN", help="A run to start or carry on. Default: a new one in runs/."),
]
MapFile = Annotated[
    Path | None,
    Option("--map", metavar="YAML", help="A ROS map_server map. Default: a built-in world."),
]
Minutes = Annotated[
    float | None,
    Option(metavar="N", help="Minutes of training drives that the run is to hold. Default: 30."),
]
Seed = Annotated[
    int | None, Option(metavar="N", help="Seeds the world, the starts and the model. Default: 0.")
]
Policy = Annotated[
    str, Argument(metavar="POLICY", help="A policy file, a run directory, start, random or expert.")
]
Workers = Annotated[int, Option(metavar="N", min=1, max=256, help="Processes.")]
Ray = Annotated[
    str | None, Option(metavar="ADDRESS", help="Work on this Ray cluster: HOST:PORT, or auto.")
]
OnCar = Annotated[bool, Option("--car", help="Drive the car on ROS, through its gate.")]
Explore = Annotated[bool, Option("--explore", help="Draw actions from the policy's distribution.")]
Noise = Annotated[
    float, Option(metavar="X", min=0, help="Add uniform noise of up to X rad and m/s to actions.")
]
Start = Annotated[
    str | None, Option(metavar="X,Y,YAW", help="Where the car starts, in the map's frame.")
]
Video = Annotated[Path | None, Option(metavar="FILE", help="Render to a new .mp4.")]
Window = Annotated[bool, Option("--window", help="Render to a window.")]


def numbers_in(text: str | None, flag: str, kind: type = float) -> list[Any] | None:
    try:
        return None if text is None else [kind(word) for word in text.split(",")]
    except ValueError:
        whole = "whole " if kind is int else ""
        raise ConfigError(f"{flag} takes {whole}numbers with commas between, not {text}") from None


def check_safetensors(out: Path) -> None:
    if out.suffix != ".safetensors":
        raise ConfigError(f"--out must be a file whose name ends in .safetensors, not {out}")


def refuse_to_replace(file: Path | None, flag: str) -> None:
    if file and os.path.lexists(file):
        raise RcCarError(f"{file} exists; move it, or choose another {flag}")


def with_flags(overrides: list[str] | None, **flags: object) -> list[str]:
    """Return the overrides, with one more for each flag. ``a__b`` stands for the key ``a.b``."""
    given = {key.replace("__", "."): value for key, value in flags.items() if value is not None}
    return [*(overrides or []), *(f"{key}={value}" for key, value in given.items())]

"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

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
    Option("--map", metavar="YAML", help="A ROS map_server map. Default: the hallway."),
]
Minutes = Annotated[
    float | None,
    Option(metavar="N", help="Minutes of training drives that the run is to hold. Default: 30."),
]
Seed = Annotated[
    int | None, Option(metavar="N", help="Seeds the hallway, the starts and the model. Default: 0.")
]


def with_flags(overrides: list[str] | None, **flags: object) -> list[str]:
    """Flags are short for overrides; a double underscore in a name stands for the dot."""
    given = {key.replace("__", "."): value for key, value in flags.items() if value is not None}
    return [*(overrides or []), *(f"{key}={value}" for key, value in given.items())]

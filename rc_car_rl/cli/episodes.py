"""`episodes`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from rc_car_rl.cli import options
from rc_car_rl.cli.console import console, printable, show
from rc_car_rl.core.episode import End
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.replay.entry import Entry
from rc_car_rl.report.words import holdings_in_words, table
from rc_car_rl.training.catalog import Catalog
from rc_car_rl.training.edits import Edit, add_edits
from rc_car_rl.training.run_dir import RunDir
from rc_car_rl.training.selection import choose, facts_of

_COLUMNS = ("name", "steps", "end", "side", "status", "source")


def episodes(
    run_dir: Annotated[Path, Argument(metavar="RUN")],
    names: options.Episodes = None,
    every: Annotated[bool, Option("--all", help="Change every episode.")] = False,
    excluded: Annotated[
        bool | None, Option("--exclude/--restore", help="Take them out of the pools, or back in.")
    ] = None,
    side: Annotated[
        Literal["train", "holdout", "auto"] | None,
        Option(case_sensitive=False, help="Pin them to a side; auto unpins."),
    ] = None,
    end: Annotated[End | None, Option(case_sensitive=False, help="Correct how they end.")] = None,
    labelled: Annotated[
        bool | None,
        Option("--vouch/--doubt", help="They hold no crash but those marked; or they may."),
    ] = None,
    config_file: options.ConfigFile = None,
    overrides: options.Overrides = None,
    as_json: options.AsJson = False,
) -> None:
    """List a run's episodes, or change what becomes of some. No bag is touched."""
    changes: dict[str, Any] = {"excluded": excluded, "side": side, "end": end, "labelled": labelled}
    is_edit = any(value is not None for value in changes.values())
    if (names and every) or (is_edit and not (names or every)):
        raise RcCarError("name the episodes to change, or else give --all")
    run = RunDir(run_dir).checked()
    catalog = Catalog(run, run.config_for_reading(config_file, overrides or []), "guest")
    catalog.refresh()
    chosen = choose(catalog.entries, names) if names else catalog.entries
    if is_edit:
        add_edits(run, (Edit(episode=entry.name, **changes) for entry in chosen))
        catalog.refresh()
        chosen = choose(catalog.entries, (entry.name for entry in chosen))
    for bag, reason in catalog.skipped:
        console.print(printable(f"skipped {bag}: {reason}"), style="yellow")
    rows = [facts_of(entry) for entry in sorted(chosen, key=_in_driving_order)]
    shown = [
        {**row, "status": row["status"] + ", unlabelled" * (not row["labelled"])}
        | {"source": _source_in_words(row["source"])}
        for row in rows
    ]
    lines = table([_COLUMNS, *([row[key] for key in _COLUMNS] for row in shown)])
    result = {"episodes": rows, "changed": len(rows) * is_edit}
    show(result, [*lines, *holdings_in_words(run_dir, catalog)], as_json)


def _in_driving_order(entry: Entry) -> tuple[str, int, str]:
    source = entry.summary.source
    return (source.path, source.frames[0], entry.name) if source else ("", 0, entry.name)


def _source_in_words(source: dict[str, Any] | None) -> str:
    return (
        "{}, frames {} to {}".format(Path(source["path"]).name, *source["frames"]) if source else ""
    )

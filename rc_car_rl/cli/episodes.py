"""The `episodes` command."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from rc_car_rl.cli import options
from rc_car_rl.cli.console import console, printable, show
from rc_car_rl.cli.proposals import propose
from rc_car_rl.core.episode import End
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.importing.proposal_files import confirm
from rc_car_rl.report.words import holdings_in_words, table
from rc_car_rl.run.catalog import Catalog
from rc_car_rl.run.crash_marks import mark_crash, unmark
from rc_car_rl.run.directory import RunDir
from rc_car_rl.run.edits import Edit, add_edits
from rc_car_rl.run.entry import Entry
from rc_car_rl.run.episode_facts import facts_of
from rc_car_rl.toolkit.choose import choose

_EPISODE_COLUMNS = ("name", "steps", "end", "side", "status", "source")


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
    crash_at: Annotated[
        int | None,
        Option(metavar="N", help="It ends in a crash after N steps; the rest is another episode."),
    ] = None,
    unmarks: Annotated[bool, Option("--unmark", help="Undo the --crash-at that ends it.")] = False,
    proposes: Annotated[
        bool, Option("--propose", help="Look for crashes in their pictures. It marks none.")
    ] = False,
    confirms: Annotated[
        str | None,
        Option("--confirm", metavar="N,N,...", help="Mark these proposed crashes, or all."),
    ] = None,
    belongs: Annotated[
        bool | None,
        Option("--belongs/--apart", help="Pool the odd ones that were driven like these; or undo."),
    ] = None,
    config_file: options.ConfigFile = None,
    overrides: options.Overrides = None,
    as_json: options.AsJson = False,
) -> None:
    """List a run's episodes, or change what becomes of some. No bag is touched."""
    changes: dict[str, Any] = {"excluded": excluded, "side": side, "end": end, "labelled": labelled}
    is_change = any(value is not None for value in changes.values())
    is_edit = is_change or unmarks or crash_at is not None or belongs is not None
    if (proposes and is_edit) or (confirms is not None and (proposes or is_edit or names or every)):
        raise RcCarError("give --propose, then --confirm, and then any other change, each alone")
    if (names and every) or (is_edit and not (names or every)):
        raise RcCarError("name the episodes to change, or else give --all")
    if crash_at is not None and (unmarks or end not in (None, "collision")):
        raise RcCarError("--crash-at ends the episode in a crash; leave out --unmark and --end")
    run = RunDir(run_dir).checked()
    config = run.config_for_reading(config_file, overrides or [])
    (catalog := Catalog(run, config, "guest")).refresh()
    chosen = choose(_listed(catalog), names) if names else _listed(catalog)
    if proposes:
        unlabelled = [e for e in chosen if not e.labelled and e.status != "excluded"]
        asked = chosen if names or every else unlabelled
        wanted = [entry for entry in asked if entry.bag not in catalog.freed_bags]
        are_all = {e.name for e in wanted} == {e.name for e in catalog.entries}
        propose(run, config, sorted(wanted, key=_in_driving_order), as_json, are_all=are_all)
        return
    changed = len(chosen) if is_edit else 0
    if confirms is not None:
        numbers = (
            None if confirms == "all" else options.numbers_in(confirms or ",", "--confirm", int)
        )
        changed = len(bags := confirm(run, config, catalog, numbers))
        chosen = [entry for entry in catalog.entries if entry.summary.copy_name in bags]
    before = {entry.name for entry in _listed(catalog)}
    remarks = []
    if crash_at is not None:
        mark_crash(run, config, marked := _only(chosen), crash_at)
    if unmarks:
        for entry in [entry for entry in chosen if entry.is_marked] or chosen:
            unmark(run, entry)
    if is_change:
        # With a mark, the changes are to the steps before it: the rest may hold other crashes.
        named = {entry.name for entry in chosen}
        now = [entry for entry in _after_edit(catalog, chosen, before) if entry.name in named]
        add_edits(run, (Edit.of(entry, **changes) for entry in now))
    if belongs is not None:
        chosen = _after_edit(catalog, chosen, before)  # one that was restored may now be odd
        odd = [entry for entry in chosen if entry.status == "odd" or not belongs]
        add_edits(run, (Edit.of(entry, belongs=belongs) for entry in odd))
        if not odd:
            remarks.append("None of them is odd, so --belongs changes nothing.")
    if is_edit:
        chosen = _after_edit(catalog, chosen, before)
    if belongs is False and not any(entry.status == "odd" for entry in chosen):
        remarks.append("--apart only undoes --belongs. To keep these out, give --exclude.")
    if crash_at is not None and len(chosen) == 1 and crash_at < marked.steps:
        remarks.append(
            f"The car is not clear again in the {marked.steps - crash_at} steps that followed, so "
            "those and their ending are part of this crash."
        )
    for bag, reason in catalog.skipped:
        console.print(printable(f"skipped {bag}: {reason}"), style="yellow")
    rows = [facts_of(entry) for entry in sorted(chosen, key=_in_driving_order)]
    lines = table([_EPISODE_COLUMNS, *map(_cells, rows)])
    result = {"episodes": rows, "changed": changed}
    show(result, [*lines, *remarks, *holdings_in_words(run_dir, catalog)], as_json)


def _listed(catalog: Catalog) -> list[Entry]:
    return [*catalog.freed, *catalog.entries]


def _after_edit(catalog: Catalog, chosen: list[Entry], before: set[str]) -> list[Entry]:
    """Return the chosen episodes after an edit, with those of their bags that it has made."""
    catalog.refresh()
    named, bags = {entry.name for entry in chosen}, {entry.bag for entry in chosen}
    return [
        entry
        for entry in _listed(catalog)
        if entry.name in named or (entry.bag in bags and entry.name not in before)
    ]


def _only(chosen: list[Entry]) -> Entry:
    if len(chosen) != 1:
        such_as = ", ".join(entry.name for entry in chosen[:3])
        raise RcCarError(f"--crash-at marks one episode, not {len(chosen)}; name one of {such_as}")
    return chosen[0]


def _in_driving_order(entry: Entry) -> tuple[str, int, str, int]:
    source, summary = entry.summary.source, entry.summary
    place = (source.path, source.frames[0]) if source else ("", 0)
    return *place, summary.copy_name, entry.piece.first


def _cells(row: dict[str, Any]) -> list[object]:
    cells = {**row, "source": _source_in_words(row["source"])}
    if row["marked"]:
        cells["end"] += ", marked"
    if not row["labelled"]:
        is_pooled = row["status"] == "pooled"
        cells["status"] = (
            "unlabelled, not trained on" if is_pooled else f"{row['status']}, unlabelled"
        )
    return [cells[key] for key in _EPISODE_COLUMNS]


def _source_in_words(source: dict[str, Any] | None) -> str:
    return (
        "{}, frames {} to {}".format(Path(source["path"]).name, *source["frames"]) if source else ""
    )

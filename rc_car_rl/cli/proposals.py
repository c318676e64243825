"""What `episodes --propose` does and prints."""

from collections.abc import Sequence
from pathlib import Path
from shlex import join, quote

from rc_car_rl.cli.console import progress_bar, show
from rc_car_rl.core.config.sections import Config
from rc_car_rl.importing.proposal_files import episode_of, keep, picture_file
from rc_car_rl.importing.proposals import propose_crashes
from rc_car_rl.report.words import table
from rc_car_rl.run.catalog import Catalog
from rc_car_rl.run.directory import RunDir
from rc_car_rl.run.entry import Entry


def propose(
    run: RunDir, config: Config, entries: Sequence[Entry], as_json: bool, *, are_all: bool
) -> None:
    with progress_bar("looking for crashes") as on_progress:
        proposals = propose_crashes(entries, config, on_progress)
    keep(run, proposals, entries)
    rows = []
    for number, proposal in enumerate(proposals, 1):
        entry = episode_of(proposal, entries)
        assert entry
        place = {"name": entry.name, "crash_at": proposal.step - entry.piece.first}
        rows.append({"number": number, **place, "frames": proposal.frames, "by": proposal.detector})
    edit = _command(run.path)
    if not entries:
        lines = ["No episode is unlabelled. Name the episodes to look at, or give --all."]
    elif not rows:
        lines = ["The pictures show no crash, though they can't show a light touch."]
    else:
        cells = [
            {**row, "frames": "{} to {}".format(*p.frames)}
            for row, p in zip(rows, proposals, strict=True)
        ]
        lines = [
            *table([list(rows[0]), *(list(row.values()) for row in cells)]),
            f"Nothing is marked yet. Look at {picture_file(run)}, and mark the true ones with "
            f"`{edit} --confirm all`, or by their numbers, as in `--confirm 1,3`.",
        ]
    if entries:
        examined = "--all" if are_all else join(entry.name for entry in entries)
        lines.append(f"If there are no others, say so: {edit} {examined} --vouch")
    picture = str(picture_file(run)) if rows else None
    show({"proposed_crashes": rows, "picture": picture}, lines, as_json)


def hint_to_propose(run: Path, catalog: Catalog) -> list[str]:
    if not catalog.aside["unlabelled_steps"]:
        return []
    return [f"To find crashes by their pictures: {_command(run)} --propose"]


def _command(run: Path) -> str:
    return f"rc-car-rl episodes {quote(str(run))}"

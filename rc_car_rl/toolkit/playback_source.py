"""Which steps a playback drives: one episode of a bag, as the bag's run knows it."""

import logging
import shlex
from dataclasses import replace
from pathlib import Path

from rc_car_rl.bags.reader import naming, verify
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.episode import Episode
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.run.catalog import Catalog
from rc_car_rl.run.directory import RunDir
from rc_car_rl.run.entry import Entry, Piece
from rc_car_rl.toolkit.choose import choose

log = logging.getLogger(__name__)


def entry_to_play(path: Path, name: str | None, config: Config, *, on_car: bool) -> Entry:
    """Return the episode ``name`` of the run at ``path``, or else the first of that bag."""
    if name is None:
        if RunDir(path).config_file.is_file():
            raise RcCarError(
                f"{path} is a run; name one of its episodes too, which `rc-car-rl episodes "
                f"{shlex.quote(str(path))}` lists"
            )
        with naming(path):
            summary = verify(path)
        run = RunDir((bag := path.resolve()).parent.parent)
        whole = Entry(path, summary, Piece.whole(summary), "train", summary.end, summary.labelled)
        if not (bag.parent in run.learns_from and run.config_file.is_file()):
            return whole
        (catalog := Catalog(run, run.own_config(config), "reader")).refresh()
        if not (found := [e for e in catalog.entries if e.summary.sha256 == summary.sha256]):
            return whole
    else:
        run = RunDir(path).checked()
        (catalog := Catalog(run, run.own_config(config), "reader")).refresh()
        found = choose(catalog.entries, [name])
    entry = _judged(found[0], catalog)
    quoted = shlex.quote(str(run.path))
    if len(found) > 1:
        log.warning(
            "playing the first of its %d episodes; for the next: rc-car-rl playback %s %s",
            *(len(found), quoted, found[1].name),
        )
    if entry.why and on_car:
        raise RcCarError(
            f"{entry.name} was {entry.why}, so its actions may not suit this car. If they do, say "
            f"so first: rc-car-rl episodes {quoted} {entry.name} --belongs"
        )
    return entry


def piece_of(whole: Episode, entry: Entry) -> Episode:
    """Return the steps of a whole bag that are the entry's."""
    first, last = entry.piece.first, entry.piece.first + entry.steps
    return Episode(
        inputs={name: values[first : last + 1] for name, values in whole.inputs.items()},
        asked=whole.asked[first:last],
        applied=whole.applied[first:last],
        policy_versions=whole.policy_versions[first:last],
        latencies_s=whole.latencies_s[first:last],
        end=entry.end,
        labelled=entry.labelled,
    )


def _judged(entry: Entry, catalog: Catalog) -> Entry:
    """Give an excluded episode, which a run doesn't judge, the verdict on one with its setup."""
    for other in catalog.entries:
        if other.status != "excluded" and catalog.setup_of(other) == catalog.setup_of(entry):
            return replace(entry, why=other.why, conversion=other.conversion)
    return entry

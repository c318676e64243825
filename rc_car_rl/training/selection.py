"""From the words that a user types to a run's episodes, and what a user is told of each."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from shlex import quote
from typing import Any

from rc_car_rl.core.errors import RcCarError
from rc_car_rl.importing.recordings import find_recordings
from rc_car_rl.replay.conversion import UNCHANGED
from rc_car_rl.replay.entry import Entry
from rc_car_rl.training.belonging import Maker
from rc_car_rl.training.catalog import Catalog


def choose(entries: Sequence[Entry], words: Iterable[str]) -> list[Entry]:
    """Each word is a name, the start of only one, a bag, or the recording that some came from.

    A recording is also named by any of its parts, and by a folder that holds it.
    """
    by_name = {entry.name: entry for entry in entries}
    by_path: dict[str, list[Entry]] = defaultdict(list)
    chosen: dict[str, Entry] = {}
    for word in words:
        if word in by_name:
            chosen[word] = by_name[word]
            continue
        if not by_path:
            paths_of = cache(_paths_of)
            for entry in entries:
                by_path[os.path.realpath(entry.bag)].append(entry)
                if source := entry.summary.source:
                    for path in paths_of(source.path, source.parts):
                        by_path[path].append(entry)
        found = by_path.get(os.path.realpath(word)) if word else None
        if not found and Path(word).is_file():
            found = by_path.get(os.path.realpath(find_recordings([Path(word)])[0].path))
        if not found:
            found = [entry for entry in entries if word and entry.name.startswith(word)]
            # The episodes that follow a marked crash start with the name of the first.
            found = [entry for entry in found if not entry.piece.first] or found
            if len(found) > 1:
                names = ", ".join(entry.name for entry in found[:3])
                raise RcCarError(f"{len(found)} episodes start with {word}, such as {names}")
        if not found:
            raise RcCarError(f"the run has no episode {word}; `rc-car-rl episodes RUN` lists them")
        chosen.update((entry.name, entry) for entry in found)
    return list(chosen.values())


def _paths_of(path: str, parts: tuple[str, ...]) -> set[str]:
    return {os.path.realpath(each) for each in (path, *parts, *map(str, Path(path).parents))}


def facts_of(entry: Entry) -> dict[str, Any]:
    summary = entry.summary
    return {
        "name": entry.name,
        "bag": str(entry.bag),
        "steps": entry.steps,
        "metres": entry.metres,
        "end": entry.end,
        "recorded_end": summary.end if entry.is_last else None,
        "reason": "marked" if entry.is_marked else summary.reason,
        "marked": entry.is_marked,
        "first_step": entry.piece.first,
        "side": entry.side,
        "status": entry.status,
        "why": entry.why,
        "converted": entry.conversion != UNCHANGED,
        "labelled": entry.labelled,
        "human": summary.human,
        "source": summary.source and {"path": summary.source.path, "frames": entry.piece.frames},
    }


def belonging_in_words(run: Path, catalog: Catalog) -> list[str]:
    """Return a sentence for each way in which the run's bags were not all driven alike."""
    odd: dict[str, list[Entry]] = defaultdict(list)
    for entry in catalog.entries:
        if entry.status == "odd":
            odd[entry.why].append(entry)
    lines = []
    for why, some in odd.items():
        # One of each setup is enough, since the word holds for all that were driven with it.
        names = {catalog.setup_of(entry): entry.name for entry in some}
        lines.append(
            f"{sum(entry.steps for entry in some)} steps are kept out of the pools, since they "
            f"were {why}. If they belong, say so: "
            f"rc-car-rl episodes {quote(str(run))} {' '.join(names.values())} --belongs"
        )
    if steps := catalog.aside["converted_steps"]:
        lines.append(
            f"{steps} steps were driven before a sign, scale or offset in the car's profile was "
            "corrected, and are converted to the profile of its newest drive."
        )
    makers = {
        catalog.setup_of(entry)[0]
        for entry in catalog.entries
        if entry.status == "pooled" and entry.labelled
    }
    if Maker.MOCK in makers and makers & {Maker.CAR, Maker.OTHER_TOOL}:
        lines.append(
            "The pools hold the mock's drives beside real ones, and one model learns from both."
        )
    if catalog.kinds_of_car > 1:
        lines.append(
            f"The pools hold drives of {catalog.kinds_of_car} unlike cars, and one model learns "
            "from them all."
        )
    return lines

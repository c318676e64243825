"""From the words that a user types to a run's episodes."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from rc_car_rl.core.errors import RcCarError
from rc_car_rl.importing.recordings import find_recordings
from rc_car_rl.run.entry import Entry


def choose(entries: Sequence[Entry], words: Iterable[str]) -> list[Entry]:
    """Return the entries that the words name.

    Each word is a name, the start of only one, a bag, or the recording that some came from. A
    recording is also named by any of its parts, and by a folder that holds it.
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

"""From the words that a user types to a run's episodes, and what a user is told of each."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from rc_car_rl.core.errors import RcCarError
from rc_car_rl.replay.entry import Entry


def choose(entries: Sequence[Entry], words: Iterable[str]) -> list[Entry]:
    """Each word is a name, the start of only one, a bag, or the recording that some came from."""
    by_name = {entry.name: entry for entry in entries}
    by_path: dict[str, list[Entry]] = defaultdict(list)
    chosen: dict[str, Entry] = {}
    for word in words:
        if word in by_name:
            chosen[word] = by_name[word]
            continue
        if not by_path:
            for entry in entries:
                by_path[os.path.realpath(entry.bag)].append(entry)
                if source := entry.summary.source:
                    by_path[os.path.realpath(source.path)].append(entry)
        found = by_path.get(os.path.realpath(word))
        if not found:
            found = [entry for entry in entries if word and entry.name.startswith(word)]
            if len(found) > 1:
                names = ", ".join(entry.name for entry in found[:3])
                raise RcCarError(f"{len(found)} episodes start with {word}, such as {names}")
        if not found:
            raise RcCarError(f"the run has no episode {word}; `rc-car-rl episodes RUN` lists them")
        chosen.update((entry.name, entry) for entry in found)
    return list(chosen.values())


def facts_of(entry: Entry) -> dict[str, Any]:
    summary = entry.summary
    return {
        "name": entry.name,
        "bag": str(entry.bag),
        "steps": summary.steps,
        "metres": summary.metres,
        "end": entry.end,
        "recorded_end": summary.end,
        "reason": summary.reason,
        "side": entry.side,
        "status": entry.status,
        "labelled": entry.labelled,
        "human": summary.human,
        "source": summary.source and summary.source.model_dump(include={"path", "frames"}),
    }

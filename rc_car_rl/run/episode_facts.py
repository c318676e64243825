"""What a user is told about a run's episodes."""

from collections import defaultdict
from collections.abc import Hashable
from pathlib import Path
from shlex import quote
from typing import Any

from rc_car_rl.run.catalog import Catalog
from rc_car_rl.run.conversion import UNCHANGED
from rc_car_rl.run.entry import Entry
from rc_car_rl.run.odd_bags import Maker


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


def freed_in_words(catalog: Catalog) -> list[str]:
    """Return a sentence on the bags that were freed, if any were."""
    if not (notes := catalog.freed_bags.values()):
        return []
    steps = sum(note.summary.steps for note in notes)
    places = " and ".join(dict.fromkeys(note.to for note in notes))
    return [f"{steps} more steps are in bags that were freed from this disk, and are in {places}"]


def setup_warnings(run: Path, catalog: Catalog) -> dict[Hashable, str]:
    """Return a sentence for each way in which the run's bags were not all driven alike.

    A sentence's key is its kind, which stays the same while the counts in it grow.
    """
    odd: dict[str, list[Entry]] = defaultdict(list)
    for entry in catalog.entries:
        if entry.status == "odd":
            odd[entry.why].append(entry)
    warnings: dict[Hashable, str] = {}
    for why, some in odd.items():
        # One of each setup is enough, since the word holds for all that were driven with it.
        names = {catalog.setup_of(entry): entry.name for entry in some}
        warnings["odd", why] = (
            f"{sum(entry.steps for entry in some)} steps are kept out of the pools, since they "
            f"were {why}. If they belong, say so: "
            f"rc-car-rl episodes {quote(str(run))} {' '.join(names.values())} --belongs"
        )
    if steps := catalog.aside["converted_steps"]:
        warnings["converted"] = (
            f"{steps} steps were driven before a sign, scale or offset in the car's profile was "
            "corrected, and are converted to the profile of its newest drive."
        )
    makers = {
        catalog.setup_of(entry)[0]
        for entry in catalog.entries
        if entry.status == "pooled" and entry.labelled
    }
    if Maker.MOCK in makers and makers & {Maker.CAR, Maker.OTHER_TOOL}:
        warnings["mock_beside_real"] = (
            "The pools hold the mock's drives beside real ones, and one model learns from both."
        )
    if catalog.kinds_of_car > 1:
        warnings["unlike_cars"] = (
            f"The pools hold drives of {catalog.kinds_of_car} unlike cars, and one model learns "
            "from them all."
        )
    return warnings

"""What the Learning tab shows: the pools, the learning curve, the losses and the policies."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rc_car_rl.dashboard.listing import Listing, awaits_vouching, is_editable, is_trained_on
from rc_car_rl.run.directory import RunDir, versions_in
from rc_car_rl.run.entry import Entry
from rc_car_rl.run.learning_curve import curve_spans
from rc_car_rl.run.metrics import losses_in

_MOST_LOSSES = 200
_IN_THE_CURVE = "pooled", "dropped", "freed"


def progress_of(listing: Listing) -> dict[str, Any]:
    """Return what the run holds, and the curve of what its own cars drove by themselves."""
    driven = list(filter(is_editable, listing.driven))
    counted = [
        entry
        for entry in driven
        if entry.labelled and entry.status in _IN_THE_CURVE
        if not (entry.summary.human or entry.summary.is_clip)
    ]
    return {
        "holdings": _counts([*listing.imported, *listing.driven]),
        "driving": driving_curve(counted),
        "drives": {
            "own": len(driven),
            "imported": len(listing.imported),
            "in_curve": len(counted),
            "simulated_in_curve": sum(entry.summary.simulated for entry in counted),
        },
    }


def policies_of(run: RunDir) -> dict[str, Any]:
    """Return how many policies there are, and the name of the one that the run would drive with."""
    newest = run.promoted_policy()
    return {
        "promoted": len(versions_in(run.policies)),
        "held_back": len(versions_in(run.held_back)),
        "newest": newest and newest.name,
    }


def _counts(entries: Sequence[Entry]) -> dict[str, Counter[str]]:
    """Count each entry once: under its side if it is trained on, and else under why it isn't."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for entry in entries:
        left_out_as = "unknown" if awaits_vouching(entry) else entry.status
        count = counts[entry.side if is_trained_on(entry) else left_out_as]
        count["episodes"] += 1
        count["steps"] += entry.steps
        count["collisions"] += entry.crashed
        count["simulated"] += entry.summary.simulated
    return counts


def driving_curve(drives: Sequence[Entry]) -> list[dict[str, float]]:
    """Return a point for each span of the training drives, placed at the span's end."""
    points = []
    for span in curve_spans(drives):
        crashes = sum(drive.crashed for drive in drives[span])
        metres_per_crash = sum(drive.metres for drive in drives[span]) / max(crashes, 1)
        minutes = sum(drive.seconds for drive in drives[: span.stop]) / 60
        points.append(
            {"minutes": minutes, "metres_per_crash": metres_per_crash, "crashes": crashes}
        )
    return points


def loss_curves(metrics: Path) -> dict[str, list[tuple[int, float]]]:
    """Return each side's losses, thinned from the end so that the newest stays."""
    return {
        side: points[:: -(1 + len(points) // _MOST_LOSSES)][::-1]
        for side, points in losses_in(metrics).items()
    }

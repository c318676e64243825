"""What the Learning tab shows: the pools, the learning curve, the losses and the policies."""

import csv
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from rc_car_rl.dashboard.listing import Listing, awaits_vouching, is_editable, is_trained_on
from rc_car_rl.run.directory import RunDir, versions_in
from rc_car_rl.run.entry import Entry

SPANS, MOST_LOSSES = 12, 200


def progress_of(listing: Listing) -> dict[str, Any]:
    """Return what the run holds, and the curve of what its own cars drove by themselves."""
    driven = list(filter(is_editable, listing.driven))
    counted = [
        entry
        for entry in driven
        if entry.labelled and not entry.summary.human and entry.status in ("pooled", "dropped")
    ]
    return {
        "holdings": _holdings([*listing.imported, *listing.driven]),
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


def _holdings(entries: Sequence[Entry]) -> dict[str, Counter[str]]:
    """Count each entry once: under its side if it is trained on, and else under why it isn't."""
    holdings: dict[str, Counter[str]] = defaultdict(Counter)
    for entry in entries:
        left_out_as = "unknown" if awaits_vouching(entry) else entry.status
        held = holdings[entry.side if is_trained_on(entry) else left_out_as]
        held["episodes"] += 1
        held["steps"] += entry.steps
        held["collisions"] += entry.end == "collision"
        held["simulated"] += entry.summary.simulated
    return holdings


def driving_curve(driven: Sequence[Entry]) -> list[dict[str, float]]:
    """Of training drives, oldest first. A point is a span that ends at a crash, or now."""
    ends_s = np.cumsum([entry.steps * entry.summary.step_s for entry in driven])
    points, first, start_s = [], 0, 0.0
    for after, (entry, end_s) in enumerate(zip(driven, ends_s.tolist(), strict=True), 1):
        # What is left must be long enough too, or the curve would always end in a collapse.
        is_long = min(end_s - start_s, ends_s[-1] - end_s) >= ends_s[-1] / SPANS
        if (is_long and entry.end == "collision") or after == len(driven):
            metres = sum(rollout.metres for rollout in driven[first:after])
            crashes = sum(rollout.end == "collision" for rollout in driven[first:after])
            rate = {"metres_per_crash": metres / max(crashes, 1), "crashes": crashes}
            points.append({"minutes": end_s / 60, **rate})
            first, start_s = after, end_s
    return points


def loss_curves(metrics_csv: Path) -> dict[str, list[tuple[float, float]]]:
    """By pool, pairs of updates and loss. A row that is still being written is passed over."""
    curves: dict[str, list[tuple[float, float]]] = {"train": [], "holdout": []}
    with suppress(OSError, csv.Error), metrics_csv.open(errors="replace", newline="") as file:
        for row in csv.DictReader(line for line in file if line.endswith("\n")):
            for pool, points in curves.items():
                with suppress(KeyError, TypeError, ValueError):
                    point = float(row["updates"]), float(row[f"{pool}_loss"])
                    points += [point] * all(map(math.isfinite, point))
    # Thinned from the end, so that the newest stays.
    return {
        pool: points[:: -(1 + len(points) // MOST_LOSSES)][::-1] for pool, points in curves.items()
    }

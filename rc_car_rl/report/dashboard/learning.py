"""The learning curve, as points."""

import csv
import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from rc_car_rl.replay.entry import Entry

SPANS, MOST_LOSSES = 12, 200


def driving_curve(driven: Sequence[Entry]) -> list[dict[str, float]]:
    """Of training drives, oldest first. A point is a span that ends at a crash, or now."""
    ends_s = np.cumsum([entry.summary.steps * entry.summary.step_s for entry in driven])
    points, first, start_s = [], 0, 0.0
    for after, (entry, end_s) in enumerate(zip(driven, ends_s.tolist(), strict=True), 1):
        # What is left must be long enough too, or the curve would always end in a collapse.
        is_long = min(end_s - start_s, ends_s[-1] - end_s) >= ends_s[-1] / SPANS
        if (is_long and entry.end == "collision") or after == len(driven):
            metres = sum(rollout.summary.metres for rollout in driven[first:after])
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

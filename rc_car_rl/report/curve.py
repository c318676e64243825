"""The learning curve."""

import csv
from collections.abc import Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rc_car_rl.bags.format import Summary
from rc_car_rl.core.files import aside

_BLUE, _ORANGE, _GREY = "#1f6fb4", "#e07b1a", "#707070"
_SPANS = 12


def draw_curve(
    file: Path, driven: Sequence[Summary], metrics_csv: Path, scores: dict[str, float]
) -> None:
    """``scores`` has the final ``metres_per_crash`` and ``random_metres_per_crash``."""
    figure = Figure(figsize=(10, 3.8), dpi=110, layout="constrained")
    driving, losses = figure.subplots(1, 2, width_ratios=(3, 2))
    _draw_driving(driving, driven, scores)
    _draw_losses(losses, metrics_csv)
    for axes in (driving, losses):
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
        axes.set_xlim(left=0)
        axes.set_ylim(bottom=0)
        axes.legend(frameon=False)
    with aside(file) as draft:
        figure.savefig(draft)


def _draw_driving(axes: Axes, driven: Sequence[Summary], scores: dict[str, float]) -> None:
    training = [summary for summary in driven if summary.kind == "train"]
    total_s = sum(summary.steps * summary.step_s for summary in training)
    minutes, means = [], []
    elapsed_s = span_s = metres = crashes = 0.0
    for summary in training:
        elapsed_s += summary.steps * summary.step_s
        span_s += summary.steps * summary.step_s
        metres, crashes = metres + summary.metres, crashes + (summary.end == "collision")
        if span_s >= total_s / _SPANS or (summary is training[-1] and crashes > 2):
            minutes.append((elapsed_s - span_s / 2) / 60)
            means.append(metres / max(crashes, 1))
            span_s = metres = crashes = 0.0
    axes.plot(minutes, means, "o-", color=_BLUE, label="while training, with exploration")
    final, random = scores["metres_per_crash"], scores["random_metres_per_crash"]
    label = f"final policy, evaluated: {final:.1f} m"
    axes.plot(total_s / 60, final, "*", color=_ORANGE, markersize=14, label=label)
    axes.axhline(random, color=_GREY, linestyle="--", label=f"random steering: {random:.1f} m")
    axes.set(xlabel="minutes of driving", ylabel="metres per crash", title="Driving")


def _draw_losses(axes: Axes, metrics_csv: Path) -> None:
    rows = (
        list(csv.DictReader(metrics_csv.read_text().splitlines())) if metrics_csv.exists() else []
    )
    for pool, colour in (("train", _BLUE), ("holdout", _ORANGE)):
        scored = [row for row in rows if row[f"{pool}_loss"]]
        updates = [int(row["updates"]) for row in scored]
        values = [float(row[f"{pool}_loss"]) for row in scored]
        axes.plot(updates, values, ".-", color=colour, label=pool if scored else f"{pool}: empty")
    axes.set(xlabel="updates", ylabel="cross-entropy", title="Collision prediction")

"""Figures of why a car went slowly, and of its own stops."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from rc_car_rl.core.episode import Pace
from rc_car_rl.report.chart import BLUE, GREEN, GREY, INK, ORANGE, RED
from rc_car_rl.report.own_stops import TITLES
from rc_car_rl.report.pace_words import LABELS
from rc_car_rl.report.paces import PaceSpan

_TEAL, _PLUM, _RUST = "#0b7f9c", "#a23b8c", "#b4540a"
_OF_PACES = BLUE, "#b9d5ee", ORANGE, GREEN, _TEAL, INK, _PLUM, _RUST
_OF_OUTCOMES = GREEN, _TEAL, _PLUM, RED, _RUST, GREY  # as page.css has them


def paces(axes: Axes, spans: list[PaceSpan]) -> None:
    shares = {LABELS[pace]: [span.shares[pace.name.lower()] for span in spans] for pace in Pace}
    _stack(axes, spans, shares, _OF_PACES)
    axes.set(ylim=(0, 1), ylabel="steps")
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))


def stops(axes: Axes, spans: list[PaceSpan]) -> None:
    counts = {title: [float(span.stops[key]) for span in spans] for key, title in TITLES.items()}
    _stack(axes, spans, counts, _OF_OUTCOMES)
    axes.set(ylim=(0, 1.05 * max(sum(span.stops.values()) for span in spans)), ylabel="stops")
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))


def _stack(
    axes: Axes, spans: list[PaceSpan], layers: dict[str, list[float]], colours: Sequence[str]
) -> None:
    middles = [(span.from_min + span.to_min) / 2 for span in spans]
    width, below = 0.92 * (spans[0].to_min - spans[0].from_min), np.zeros(len(spans))
    for (label, heights), colour in zip(layers.items(), colours, strict=True):
        if any(heights):
            axes.bar(middles, heights, width, below, color=colour, label=label)
            below = below + heights
    axes.set(xlim=(0, spans[-1].to_min), xlabel="minutes of driving")
    axes.grid(False, axis="x")
    box = axes.get_position()
    axes.set_position((box.x0, box.y0, box.width, box.height - 0.11))
    axes.legend(
        loc="lower right",
        bbox_to_anchor=(1.03, 1),
        ncols=3,
        frameon=False,
        fontsize=8,
        handlelength=1,
        handletextpad=0.4,
        columnspacing=0.9,
    )

"""Figures of how a run drove and trained."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.ticker import MaxNLocator

from rc_car_rl.report.chart import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    RED,
    SERIES,
    dashes,
    logarithmic,
    shortened,
)
from rc_car_rl.report.findings import DrivingFindings, RunFindings
from rc_car_rl.report.health import Durations, Stop
from rc_car_rl.report.history import Driven
from rc_car_rl.report.marks import draw_marks
from rc_car_rl.report.paths import draw_map
from rc_car_rl.report.places import Place
from rc_car_rl.report.scores import RunScore

MOST_STOPS = 8

_EVENTS: dict[str, tuple[str, dict[str, Any]]] = {
    "promoted": ("promoted", {"marker": "|", "color": GREEN, "markersize": 6}),
    "held_back": ("held back", {"marker": "s", "color": ORANGE, "mfc": "none"}),
    "refused": ("refused", {"marker": "D", "color": INK, "mfc": "none"}),
    "withdrawn": ("rolled back", {"marker": "X", "color": RED, "markersize": 7}),
}
_TIGHT: dict[str, Any] = {"handletextpad": 0.3, "columnspacing": 0.9, "borderpad": 0.2}
_FLOOR_M = 0.01  # of a logarithmic axis


def driving(axes: Axes, run: RunFindings) -> None:
    """Draw the learning curve, with the policies in a strip below."""
    found, minutes = run.driving, run.totals["minutes"]
    heights = _curve(axes, found, BLUE, "while training", intervals=True)
    if final := found.final:
        decimals = 1 if final.metres_per_crash < 100 else 0
        label = f"evaluated: {final.metres_per_crash:,.{decimals}f} m"
        axes.plot(final.minutes, final.metres_per_crash, "*", color=ORANGE, ms=13, label=label)
        heights.append(final.metres_per_crash)
    if random := found.random:
        label = f"random: {random.metres_per_crash:.1f} m"
        axes.axhline(random.metres_per_crash, **dashes(), label=label)
        heights.append(random.metres_per_crash)
    _frame(axes, minutes, heights, 2)
    box = axes.get_position()
    axes.set_position((box.x0, box.y0, box.width, box.height - 0.055))
    axes.legend(loc="lower right", bbox_to_anchor=(1.03, 1), ncols=3, frameon=False, **_TIGHT)
    if found.events or any(version for _, version in found.stints):
        _policies(axes, found, minutes)


def comparison(axes: Axes, runs: Sequence[RunFindings]) -> None:
    heights = []
    for number, run in enumerate(runs):
        found, colour = run.driving, SERIES[number % len(SERIES)]
        if not found.spans:
            continue
        heights += _curve(axes, found, colour, f"{number + 1}. {shortened(run.name, 24)}")
        if final := found.final:
            axes.plot(final.minutes, final.metres_per_crash, "*", color=colour, ms=12)
            heights.append(final.metres_per_crash)
        if random := found.random:
            axes.axhline(random.metres_per_crash, **dashes(colour))
            heights.append(random.metres_per_crash)
    _frame(axes, max(run.totals["minutes"] for run in runs), heights, 3)
    if len(runs) <= len(SERIES):
        axes.legend(loc="best")


def evaluated(axes: Axes, runs: Sequence[RunFindings], scores: Sequence[RunScore | None]) -> None:
    """Draw each run's score with its interval, above its number."""
    known = {number: score for number, score in enumerate(scores) if score}
    randoms = {score.random_metres_per_crash for score in known.values()} - {None}
    ends = (end for s in known.values() for end in (s.low, s.high, s.metres_per_crash))
    heights = [height for height in (*ends, *randoms) if height] or [1.0]
    top = max(heights) * 3
    for number, score in known.items():
        colour, (low, high) = SERIES[number % len(SERIES)], score.reach
        axes.plot((number, number), (max(low, _FLOOR_M), min(high, top)), color=colour, lw=2.5)
        look: dict[str, Any] = {"marker": "o"} if score.crashes else {"marker": "^", "mfc": "white"}
        axes.plot(number, score.metres_per_crash, color=colour, ms=9, **look)
    for random in randoms:
        axes.axhline(random or _FLOOR_M, **dashes())
    logarithmic(axes, max(min(heights) / 1.6, _FLOOR_M), top)
    room = 44 // len(runs) - 3
    labels = [
        f"{number}. {shortened(run.name, room)}" if room > 3 else str(number)
        for number, run in enumerate(runs, 1)
    ]
    axes.set_xticks(range(len(runs)), labels)
    axes.set(xlim=(-0.5, len(runs) - 0.5), ylabel="metres per crash")
    axes.grid(False, axis="x")


def losses(axes: Axes, run: RunFindings) -> None:
    for (side, points), colour in zip(run.losses.items(), (BLUE, ORANGE), strict=True):
        line = np.reshape(points, (-1, 2)).T
        label = side if points else f"{side}: none"
        axes.plot(*line, ".-", ms=150 / max(len(points), 15), color=colour, label=label)
    axes.update_datalim([(0, 0)])  # or a lone point would lie on the edge
    axes.autoscale_view()
    axes.set(xlabel="updates", ylabel="cross-entropy", xlim=(0, None), ylim=(0, None))
    axes.legend(loc="best")


def paths(axes: Axes, place: Place, labels: Mapping[str, str]) -> None:
    """Draw the paths, and mark the end of each that has a label, by its episode's name."""
    lines = [d.trace.poses[np.isfinite(d.trace.poses).all(axis=1), :2] for d in place.rollouts]
    if place.world:
        draw_map(axes, place.world, np.concatenate(lines))
        # Beyond a world's edge is wall.
        (left, right), (bottom, top) = axes.get_xlim(), axes.get_ylim()
        rim = 0.02 * max(right - left, top - bottom)
        axes.set(xlim=(left - rim, right + rim), ylim=(bottom - rim, top + rim))
        axes.images[0].set_clim(0, 2.4)
        axes.set_facecolor(axes.images[0].to_rgba(np.ones(1))[0])
        axes.grid(False)
    else:
        axes.set(xlabel="x, m", ylabel="y, m", aspect="equal", adjustable="datalim")
    rollouts = list(zip(lines, place.rollouts, strict=True))
    own = [(line, driven) for line, driven in rollouts if driven.is_own]
    imported = [line for line, driven in rollouts if not driven.is_own]
    axes.add_collection(LineCollection(imported, colors=GREY, linewidths=0.6), not place.world)
    tracks = LineCollection([line for line, _ in own], colors=BLUE, linewidths=0.7)
    axes.add_collection(tracks, autolim=not place.world)
    if not place.world:
        axes.autoscale()
    if any(driven.is_training for _, driven in own):
        _colour_by_minute(axes, tracks, [driven for _, driven in own])
    draw_marks(axes, {labels[d.entry.name]: xy[-1] for xy, d in rollouts if d.entry.name in labels})


def _colour_by_minute(axes: Axes, tracks: LineCollection, rollouts: list[Driven]) -> None:
    colours = ListedColormap(colormaps["YlGnBu"](np.linspace(0.3, 1, 32)))
    scale = Normalize(0, max(driven.start_min + driven.minutes for driven in rollouts))
    tracks.set_color([colours(scale(driven.start_min)) for driven in rollouts])
    box = axes.get_position(original=True)
    axes.set_position((box.x0 - 0.01, box.y0, box.width - 0.13, box.height))
    bar = axes.figure.add_axes((0.845, box.y0 + 0.15, 0.02, box.height - 0.3))
    key = ScalarMappable(scale, colours)
    axes.figure.colorbar(key, bar, label="minutes of driving", ticks=MaxNLocator(5))


def durations(axes: Axes, found: Durations, label: str) -> None:
    axes.stairs(found.counts, found.edges_ms, fill=True, color=BLUE, baseline=0.5)
    axes.axvline(found.p99_ms, color=ORANGE, linewidth=1.2, label=f"p99: {found.p99_ms:.1f} ms")
    axes.set(xlabel=label, ylabel="steps")
    logarithmic(axes, 0.5, found.counts.max() * 5)
    axes.legend(loc="upper right")


def stops(axes: Axes, found: list[Stop]) -> None:
    """Draw a bar for each cause, with its name above it, where that has the whole width."""
    rows = [(stop.words, stop.count, stop.kind) for stop in found[:MOST_STOPS]]
    if rest := found[MOST_STOPS:]:
        rows.append((f"{len(rest)} other causes", sum(stop.count for stop in rest), ""))
    colours = {
        "collision": RED,
        "timeout": BLUE,
        "driver": GREEN,
        "shutdown": GREY,
        "unknown": GREY,
        "": GREY,
    }
    most = max(count for _, count, _ in rows)
    for row, (words, count, kind) in enumerate(rows):
        axes.barh(row, count, 0.34, color=colours.get(kind, ORANGE))
        axes.text(most * 0.005, row - 0.22, shortened(words, 56), size=9, va="bottom")
        axes.text(count + most * 0.012, row, f"{count:,}", size=9, va="center", weight="bold")
    axes.set(yticks=[], ylim=(max(len(rows), 4) - 0.5, -0.9), xlim=(0, most * 1.15), xlabel="stops")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    box = axes.get_position()
    axes.set_position((0.04, box.y0, 0.92, box.height))


def _curve(
    axes: Axes, found: DrivingFindings, colour: str, label: str, *, intervals: bool = False
) -> list[float]:
    """Draw a learning curve, and return the heights that the axis must show."""
    at = np.array([(span.from_min + span.to_min) / 2 for span in found.spans])
    rates = [span.rate for span in found.spans]
    heights = np.array([rate.metres_per_crash for rate in rates])
    has_crash = np.array([rate.crashes > 0 for rate in rates], bool)
    axes.plot(at, heights, color=colour, label=label)
    axes.plot(at[has_crash], heights[has_crash], "o", color=colour)
    axes.plot(at[~has_crash], heights[~has_crash], "^", color=colour, mfc="white", ms=8)
    if not intervals:
        return list(heights.tolist())
    for span in found.spans:
        reach = max(span.rate.low, _FLOOR_M), min(span.rate.high, 1e9)
        axes.fill_between((span.from_min, span.to_min), *reach, color=colour, alpha=0.12, lw=0)
    return [*heights.tolist(), *(rate.low for rate in rates)]


def _frame(axes: Axes, minutes: float, heights: list[float], headroom: float) -> None:
    logarithmic(axes, max(min(heights) / 1.6, _FLOOR_M), max(*heights, 1) * headroom)
    axes.set(xlim=(0, minutes * 1.04), xlabel="minutes of driving", ylabel="metres per crash")


def _policies(above: Axes, found: DrivingFindings, minutes: float) -> None:
    box, share = above.get_position(), 0.27
    above.set_position((box.x0, box.y0 + box.height * share, box.width, box.height * (1 - share)))
    above.tick_params(labelbottom=False)
    axes = above.figure.add_axes((box.x0, box.y0, box.width, box.height * (share - 0.04)))
    axes.set(xlim=above.get_xlim(), xlabel=above.get_xlabel(), ylabel="policy")
    above.set_xlabel("")
    if found.stints:
        starts, versions = zip(*found.stints, strict=True)
        axes.step((*starts, minutes), (*versions, versions[-1]), where="post", color=GREY, lw=1.2)
    for verdict, (label, look) in _EVENTS.items():
        events = [event for event in found.events if event.verdict == verdict]
        if marks := [(event.minute, max(event.policies, default=0)) for event in events]:
            axes.plot(*np.transpose(marks), linestyle="", label=label, **look)
    for event in found.events:
        if event.verdict == "withdrawn":
            above.axvline(event.minute, color=RED, linewidth=1, linestyle=":")
    axes.yaxis.set_major_locator(MaxNLocator(3, integer=True))
    axes.margins(y=0.15)
    if found.events:
        axes.legend(loc="best", ncols=2, fontsize=8, **_TIGHT)

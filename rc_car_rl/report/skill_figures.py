"""Figures of how well a policy predicts crashes."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from rc_car_rl.bags.trace import Values
from rc_car_rl.report.accuracy import Band, Horizon, Spread, TimeToCrash
from rc_car_rl.report.chart import (
    BLUE,
    GREEN,
    ORANGE,
    PURPLE,
    RED,
    dashes,
    logarithmic,
    shares,
)
from rc_car_rl.report.skill import Skill
from rc_car_rl.report.takeover import TakeoverCurve


def roc(axes: Axes, skill: Skill) -> None:
    axes.plot((0, 1), (0, 1), **dashes())
    for horizon, colour in _horizons(skill):
        if ranking := horizon.ranking:
            label = f"{horizon.seconds:g} s: AUC {ranking.auc:.3f}"
            curve = np.append(0, ranking.false_alarm_rate), np.append(0, ranking.recall)
            axes.plot(*curve, color=colour, label=label)
    shares(axes, "false alarms, of safe windows", "crashes foreseen")
    axes.legend(loc="best")


def precision_recall(axes: Axes, skill: Skill) -> None:
    for horizon, colour in _horizons(skill):
        if ranking := horizon.ranking:
            label = f"{horizon.seconds:g} s: AP {ranking.average_precision:.2f}"
            precision = np.append(ranking.precision[0], ranking.precision)
            axes.step(np.append(0, ranking.recall), precision, color=colour, label=label)
            axes.axhline(horizon.crashed / horizon.windows, **dashes(colour))
    shares(axes, "recall: crashes foreseen", "precision: alarms that were right")
    axes.legend(loc="best")


def reliability(axes: Axes, skill: Skill) -> None:
    axes.plot((0, 1), (0, 1), **dashes())
    for horizon, colour in _horizons(skill):
        bins, label = horizon.reliability, f"{horizon.seconds:g} s"
        _dots(axes, (bins.predicted, bins.observed), bins.windows, colour, label)
    shares(axes, "predicted chance of a crash", "share that crashed")
    axes.legend(loc="best")


def classes(axes: Axes, skill: Skill) -> None:
    found = skill.classes
    for counts, colour, name in ((found.safe, BLUE, "no crash"), (found.crashed, RED, "crashed")):
        axes.stairs(counts, found.edges, fill=True, color=colour, alpha=0.25)
        label = f"{name}: {counts.sum():,}"
        axes.stairs(counts, found.edges, color=colour, linewidth=1.5, label=label)
    logarithmic(axes, 0.5, max(found.safe.max(), found.crashed.max()) * 5)
    axes.set(xlabel=f"predicted chance of a crash within {_reach(skill)}", ylabel="windows")
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.legend(loc="upper center")


def time_to_crash(axes: Axes, found: TimeToCrash) -> None:
    band = found.predicted_s
    axes.axhline(0, **dashes())
    _band(axes, Band(band.at, band.low - band.at, band.median - band.at, band.high - band.at))
    reach = max(*np.abs(axes.get_ylim()), 0.25)
    axes.set(xlim=(0, None), ylim=(-reach, reach), xlabel="true time to the crash, s")
    axes.set_ylabel("predicted less true, s")
    axes.legend(loc="best")


def spread_by_mean(axes: Axes, found: Spread) -> None:
    _band(axes, found.by_mean)
    axes.set(xlim=(-0.02, 1.02), ylim=(0, None), xlabel="mean of the samples")
    axes.set_ylabel("their standard deviation")
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.legend(loc="best")


def spread_by_error(axes: Axes, found: Spread) -> None:
    _dots(axes, (found.at, found.mean_absolute_error), found.windows, BLUE)
    axes.set(xlim=(0, None), ylim=(0, None), xlabel="standard deviation of the samples")
    axes.set_ylabel("mean absolute error")


def takeovers(axes: Axes, curves: dict[str, TakeoverCurve | None]) -> None:
    axes.plot((0, 1), (1, 0), **dashes(), label="at random")
    for (label, found), colour in zip(curves.items(), (BLUE, ORANGE), strict=False):
        if found:
            curve = np.append(found.autonomy, 0), np.append(found.averted, 1)
            axes.step(*curve, where="post", color=colour, label=label)
    shares(axes, "autonomy kept", "crashes averted")
    axes.legend(loc="best")


def _horizons(skill: Skill) -> Iterator[tuple[Horizon, str]]:
    """Pair the horizons with colours. The furthest has the same one in every report."""
    return zip(skill.shown, (PURPLE, ORANGE, GREEN, BLUE)[-len(skill.shown) :], strict=True)


def _reach(skill: Skill) -> str:
    return f"{skill.horizons[-1].seconds:g} s"


def _dots(
    axes: Axes, points: tuple[Values, Values], windows: Values, colour: str, label: str = ""
) -> None:
    axes.plot(*points, color=colour, linewidth=1.2, label=label)
    axes.scatter(*points, 4 + 16 * np.log10(windows), color=colour, zorder=3, clip_on=False)


def _band(axes: Axes, band: Band) -> None:
    axes.plot(band.at, band.median, "o-", color=BLUE, label="median")
    axes.fill_between(band.at, band.low, band.high, color=BLUE, alpha=0.15, lw=0, label="quartiles")

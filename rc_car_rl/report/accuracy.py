"""How good predicted chances of a crash are. Memory is a few numbers for each window."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from rc_car_rl.bags.trace import Values

if TYPE_CHECKING:
    from rc_car_rl.toolkit.predictions import Predictions

BINS, _CLASS_BINS = 10, 20
_AT_ONCE = 4096
_MOST_POINTS = 200
_LEAST_CHANCE = 1e-6  # as in the training loss


@dataclass(frozen=True)
class Ranking:
    """What an alarm at each threshold and above would have done, from the highest down."""

    thresholds: Values
    recall: Values
    false_alarm_rate: Values
    precision: Values
    auc: float
    average_precision: float


@dataclass(frozen=True)
class Reliability:
    """The predicted and the observed share of crashes, in each tenth of the chances with any."""

    predicted: Values
    observed: Values
    windows: Values


@dataclass(frozen=True)
class Horizon:
    """The scores for "has crashed by this step", over the windows where that is known."""

    step: int
    seconds: float
    windows: int
    crashed: int
    brier: float
    log_loss: float
    calibration_error: float
    ranking: Ranking | None  # None unless there are windows of both kinds
    reliability: Reliability


@dataclass(frozen=True)
class Classes:
    """How many windows of each kind got a chance between each two edges."""

    edges: Values
    crashed: Values
    safe: Values


@dataclass(frozen=True)
class Band:
    """The quartiles of one quantity, in groups by another."""

    at: Values
    low: Values
    median: Values
    high: Values


@dataclass(frozen=True)
class TimeToCrash:
    """The predicted times to a crash less the true ones, so that a positive error is late."""

    windows: int
    mean_error_s: float
    mean_absolute_error_s: float
    predicted_s: Band  # by the true time


@dataclass(frozen=True)
class Spread:
    """How the samples' standard deviation goes with their mean and with the error."""

    by_mean: Band
    at: Values  # the mean spread in each tenth of its range that has any windows
    mean_absolute_error: Values  # in each of those
    windows: Values
    correlation: float  # with the absolute error


def moments(said: Values) -> tuple[Values, Values]:
    """Return each window's mean and standard deviation, from [windows, samples, some steps].

    Each sample is first averaged over its steps.
    """
    mean, spread = np.empty((2, len(said)))
    for part in _parts(len(said)):
        block = said[part].mean(axis=2, dtype=float)
        mean[part], spread[part] = block.mean(axis=1), block.std(axis=1)
    return mean, spread


def horizon_of(labels: Values, chances: Values, step: int, step_s: float) -> Horizon:
    """Score the chances of a crash by one step. There must be at least one label."""
    reliable = reliability(labels, chances)
    right = np.where(labels, chances, 1 - chances)
    return Horizon(
        step=step,
        seconds=step * step_s,
        windows=len(labels),
        crashed=int(labels.sum()),
        brier=float(np.mean((1 - right) ** 2)),
        log_loss=float(-np.log(np.maximum(right, _LEAST_CHANCE)).mean()),
        calibration_error=float(
            np.average(np.abs(reliable.predicted - reliable.observed), weights=reliable.windows)
        ),
        ranking=ranking(labels, chances),
        reliability=reliable,
    )


def ranking(labels: Values, chances: Values) -> Ranking | None:
    """Return thinned curves and their exact areas, or None unless both kinds of window occur."""
    if labels.all() or not labels.any():
        return None
    order = np.argsort(-chances)
    last_of_tie = np.append(np.flatnonzero(np.diff(chances[order])), len(order) - 1)
    hits, alarms = np.cumsum(labels[order])[last_of_tie], last_of_tie + 1
    recall, precision = hits / hits[-1], hits / alarms
    false_alarm_rate = (alarms - hits) / (alarms - hits)[-1]
    up, across = np.diff(recall, prepend=0), np.diff(false_alarm_rate, prepend=0)
    kept = thinned(recall + false_alarm_rate)
    return Ranking(
        chances[order[last_of_tie[kept]]],
        recall[kept],
        false_alarm_rate[kept],
        precision[kept],
        auc=float(across @ (recall - up / 2)),
        average_precision=float(up @ precision),
    )


def thinned(distances: Values) -> Values:
    """Return the indexes of enough points to draw a curve, from how far along it each lies."""
    if len(distances) <= _MOST_POINTS:
        return np.arange(len(distances))
    wanted = np.linspace(distances[0], distances[-1], _MOST_POINTS)
    return np.unique(np.searchsorted(distances, wanted))


def reliability(labels: Values, chances: Values) -> Reliability:
    return Reliability(*_means_in(_tenth_of(chances), chances, labels))


def classes(labels: Values, chances: Values) -> Classes:
    edges = np.linspace(0, 1, _CLASS_BINS + 1)
    return Classes(edges, *(np.histogram(chances[kind], edges)[0] for kind in (labels, ~labels)))


def time_to_crash(predictions: "Predictions") -> TimeToCrash | None:
    """Score the expected time of a crash within the horizon, over the windows that crash."""
    steps, pairs = np.arange(1, predictions.crashed.shape[1] + 1), [np.empty((2, 0))]
    for part in _parts(len(predictions.crashed)):
        crashes = predictions.crashed[part, -1]
        by_then = predictions.samples[part][crashes].astype(float).mean(axis=1)
        in_step = np.maximum(np.diff(by_then, prepend=0), 1e-30)
        true = predictions.crashed[part][crashes].argmax(axis=1) + 1
        pairs.append(np.stack((true, in_step @ steps / in_step.sum(axis=1))))
    true_s, predicted_s = np.concatenate(pairs, axis=1) * predictions.step_s
    if not len(true_s) or len(steps) == 1:  # a horizon of one step can't be wrong about when
        return None
    errors = predicted_s - true_s
    band = _band(true_s, true_s, predicted_s)
    return TimeToCrash(len(errors), float(errors.mean()), float(np.abs(errors).mean()), band)


def spread_of(labels: Values, chances: Values, spreads: Values) -> Spread | None:
    """Return how the samples spread, or None where they all agree."""
    if not spreads.any():
        return None
    errors = np.abs(chances - labels)
    at, error, windows = _means_in(_tenth_of(spreads / spreads.max()), spreads, errors)
    varies = np.ptp(spreads) and np.ptp(errors)
    return Spread(
        by_mean=_band(_tenth_of(chances), chances, spreads),
        at=at,
        mean_absolute_error=error,
        windows=windows,
        correlation=float(np.corrcoef(spreads, errors)[0, 1]) if varies else math.nan,
    )


def _band(groups: Values, by: Values, values: Values) -> Band:
    members = (groups == group for group in np.unique(groups))
    rows = [(by[m].mean(), *np.percentile(values[m], (25, 50, 75))) for m in members]
    return Band(*np.array(rows).T)


def _means_in(bins: Values, first: Values, second: Values) -> tuple[Values, Values, Values]:
    """Return the mean of both arrays in each bin that isn't empty, and the bin's count."""
    counts, *sums = (np.bincount(bins, weights) for weights in (None, first, second))
    used = counts > 0
    return sums[0][used] / counts[used], sums[1][used] / counts[used], counts[used]


def _tenth_of(chances: Values) -> Values:
    return np.searchsorted(np.linspace(0, 1, BINS + 1)[1:-1], chances)


def _parts(count: int) -> Iterator[slice]:
    return (slice(first, first + _AT_ONCE) for first in range(0, count, _AT_ONCE))

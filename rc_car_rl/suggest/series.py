"""Values on one even grid of times, and how well one series follows another."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rc_car_rl.importing.drive import Mask, Values

TICK_S = 0.01
LONGEST_LAG_S = 1.0

_CLEAR_MARGIN = 0.15
_EASINGS_S = (0.001, 0.02, 0.04, 0.06, 0.08, 0.11, 0.15, 0.2, 0.3, 0.45, 0.7)


class Match(NamedTuple):
    """The fit ``effect(t) = gain * (cause(t - lag_s) - offset)``, with a correlation of ``r``.

    ``opposite_r`` is the best that the other sign does, at any lag.
    """

    r: float = 0.0
    gain: float = 0.0
    offset: float = 0.0
    lag_s: float = 0.0
    opposite_r: float = 0.0

    @property
    def sign(self) -> int:
        return -1 if self.gain < 0 else 1

    @property
    def sign_is_clear(self) -> bool:
        """Return whether the other sign fits far worse. In an even slalom it fits as well."""
        return self.r - self.opposite_r >= _CLEAR_MARGIN


def ticks(duration_s: float) -> int:
    return round(duration_s / TICK_S)


def match(
    cause: Values,
    effect: Values,
    where: Mask,
    lags_s: tuple[float, float] = (0.0, 0.0),
    factor: Values | None = None,
) -> Match:
    """Fit by least squares at the best lag. ``factor`` multiplies the cause, and is not delayed."""
    weight = where * (1.0 if factor is None else factor)
    squares, effect = weight * weight, effect * where
    if not (total := squares.sum()) or not np.ptp(cause):
        return Match()
    first, last = map(ticks, lags_s)
    centre = cause.mean()
    padded = (cause - centre)[np.clip(np.arange(-last, len(cause) - first), 0, len(cause) - 1)]
    sum_x, sum_y = np.correlate(padded, squares)[::-1], weight @ effect
    spread_x = np.correlate(padded * padded, squares)[::-1] - sum_x**2 / total
    spread_y = effect @ effect - sum_y**2 / total
    shared = np.correlate(padded, weight * effect)[::-1] - sum_x * sum_y / total
    # What rounding leaves of a constant would correlate with anything.
    varies = spread_x > 1e-9 * total * cause.var()
    if not varies.any() or spread_y <= 1e-9 * (effect @ effect):
        return Match()
    r = varies * shared / np.sqrt(np.where(varies, spread_x, 1) * spread_y)
    best = int(np.abs(r).argmax())
    if not r[best]:
        return Match()
    gain = shared[best] / spread_x[best]
    offset = centre + (sum_x[best] - sum_y / gain) / total
    opposite_r = max(0.0, (-np.sign(gain) * r).max())
    return Match(*map(float, (abs(r[best]), gain, offset, (first + best) * TICK_S, opposite_r)))


def match_eased(cause: Values, effect: Values, where: Mask, factor: Values | None = None) -> Match:
    """Fit a servo or a motor. ``lag_s`` lasts until it starts to move, not until it arrives."""
    fits = []
    for easing_s in _EASINGS_S:
        kernel = np.exp(-np.arange(ticks(5 * easing_s) + 1) * TICK_S / easing_s)
        padded = np.pad(cause, (len(kernel) - 1, 0), "edge")
        eased = np.convolve(padded, kernel / kernel.sum(), "valid")
        fits.append(match(eased, effect, where, (0.0, LONGEST_LAG_S), factor))
    return max(fits)


def smooth(series: Values, width_s: float = 0.2) -> Values:
    """Return a centred running mean, which delays nothing."""
    half = ticks(width_s / 2)
    width = 2 * half + 1
    return np.convolve(np.pad(series, half, "edge"), np.ones(width), "valid") / width


def delayed(series: NDArray[Any], lag_s: float) -> NDArray[Any]:
    return series[np.clip(np.arange(len(series)) - ticks(lag_s), 0, len(series) - 1)]


def near(mask: Mask, within_s: float) -> Mask:
    return smooth(mask.astype(float), 2 * within_s) > 0


def marked_on_grid(times_s: Values, grid_s: Values) -> Mask:
    """Return a mask of the first tick at or after each of these times."""
    marks = np.zeros(len(grid_s), bool)
    marks[np.minimum(np.searchsorted(grid_s, times_s), len(grid_s) - 1)] = True
    return marks


def peak(series: Values) -> float:
    """Return the largest magnitude, apart from a few outliers."""
    return float(np.percentile(np.abs(series), 99.5))


def is_about(value: float, expected: float, factor: float = 1.35) -> bool:
    return expected / factor <= abs(value) <= expected * factor

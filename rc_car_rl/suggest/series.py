"""Values on one even grid of times, and how well one series follows another."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Series = NDArray[np.float64]
Mask = NDArray[np.bool_]

TICK_S = 0.01
LONGEST_LAG_S = 1.0

_CLEAR_MARGIN = 0.15
_EASINGS_S = (0.001, 0.02, 0.04, 0.06, 0.08, 0.11, 0.15, 0.2, 0.3, 0.45, 0.7)


class Match(NamedTuple):
    """``effect(t) = gain * (cause(t - lag_s) - offset)``, with a correlation of size ``r``.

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
        """In an even slalom, the other sign fits as well half a swing later."""
        return self.r - self.opposite_r >= _CLEAR_MARGIN


def ticks(duration_s: float) -> int:
    return round(duration_s / TICK_S)


def match(
    cause: Series,
    effect: Series,
    where: Mask,
    lags_s: tuple[float, float] = (0.0, 0.0),
    times: Series | None = None,
) -> Match:
    """Least squares at the best lag. ``times`` multiplies the cause, and is not delayed with it."""
    weight = where * (1.0 if times is None else times)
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


def settle(
    cause: Series,
    effect: Series,
    where: Mask,
    times: Series | None = None,
) -> Match:
    """For a servo or a motor: ``lag_s`` is until it starts to move, not until it gets there."""
    fits = []
    for easing_s in _EASINGS_S:
        kernel = np.exp(-np.arange(ticks(5 * easing_s) + 1) * TICK_S / easing_s)
        padded = np.pad(cause, (len(kernel) - 1, 0), "edge")
        eased = np.convolve(padded, kernel / kernel.sum(), "valid")
        fits.append(match(eased, effect, where, (0.0, LONGEST_LAG_S), times))
    return max(fits)


def smooth(series: Series, width_s: float = 0.2) -> Series:
    """A centred mean, which delays nothing."""
    half = ticks(width_s / 2)
    return np.convolve(np.pad(series, half, "edge"), np.ones(2 * half + 1), "valid") / (
        2 * half + 1
    )


def delayed(series: NDArray[Any], lag_s: float) -> NDArray[Any]:
    return series[np.clip(np.arange(len(series)) - ticks(lag_s), 0, len(series) - 1)]


def near(mask: Mask, within_s: float) -> Mask:
    return smooth(mask.astype(float), 2 * within_s) > 0


def spells(mask: Mask) -> list[tuple[int, int]]:
    """The first tick of each run of True, and the tick after its last."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def peak(series: Series) -> float:
    """The largest size, apart from a few wild readings."""
    return float(np.percentile(np.abs(series), 99.5))


def is_about(value: float, expected: float, factor: float = 1.35) -> bool:
    return expected / factor <= abs(value) <= expected * factor

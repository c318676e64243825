"""The car's true motion as far as it is known, and how surely a topic follows it."""

from dataclasses import dataclass

import numpy as np

from rc_car_rl.importing.drive import Mask, Values
from rc_car_rl.suggest.series import LONGEST_LAG_S, TICK_S, Match, match
from rc_car_rl.suggest.signals import Signal

RELATED_R, SURE_R, NEARLY_BEST_R = 0.5, 0.65, 0.2
PICTURE_LAGS_S = (-0.3, 0.4)
# A command comes at least this long before the motion, since no servo or motor is faster.
COMMAND_LEAD_S = 0.03
DRIVE_MORE = "Record a minute of uneven turns to both sides, with stops and some reversing."
NEEDS_PICTURES = "It takes a camera whose pictures can be read."

_ENOUGH_S = 5.0
_REPEAT_R, _REPEAT_ERROR = 0.8, 0.01


@dataclass(frozen=True)
class SensedMotion:
    """Forward speed in m/s, or turning to the left in rad/s, where ``known``.

    ``signal`` is the sensor. Without one it is the picture, whose size is only rough.
    A doubt says why the sign or the size is a guess, and what would settle it.
    """

    values: Values
    known: Mask
    signal: Signal | None = None
    sign_doubt: str = ""
    size_doubt: str = ""


def doubt_of(fit: Match, where: Mask) -> str:
    """Return why a fit's sign is only a guess, or an empty string where it is sure."""
    if where.sum() * TICK_S < _ENOUGH_S:
        return f"The drive shows it for under {_ENOUGH_S:g} s. {DRIVE_MORE}"
    if fit.r < SURE_R:
        return f"The fit is weak (r = {fit.r:.2f}). {DRIVE_MORE}"
    if not fit.sign_is_clear:
        return f"The other sign fits nearly as well at another lag. {DRIVE_MORE}"
    return ""


def repeat_fit(first: Signal, second: Signal, where: Mask | None = None) -> Match | None:
    """Return the fit if ``second`` repeats the values of ``first`` later, in whatever unit."""
    both = first.fresh & second.fresh & (True if where is None else where)
    fit = match(first.held, second.held, both, (-LONGEST_LAG_S, LONGEST_LAG_S))
    changes = np.flatnonzero(np.diff(second.raw)) + 1
    changes = changes[np.interp(second.times_s[changes], first.grid_s, both) > 0.5]
    sent = np.flatnonzero(np.diff(first.raw)) + 1
    if fit.r < _REPEAT_R or len(changes) < 3 or len(sent) < 3:
        return None
    # Use the messages' own times, since a mux passes a command on within one tick of the grid.
    times_s, values = second.times_s[changes], second.raw[changes]
    middles_s = (first.times_s[sent][1:] + first.times_s[sent][:-1]) / 2
    causes = sent[np.searchsorted(middles_s, times_s - fit.lag_s)]
    pairs = match(first.raw[causes], values, np.ones(len(values), bool))
    errors = abs(pairs.gain * (first.raw[causes] - pairs.offset) - values)
    lag_s = float(np.median(times_s - first.times_s[causes]))
    is_copy = np.median(errors) < _REPEAT_ERROR * np.ptp(second.raw)
    return pairs._replace(lag_s=lag_s) if is_copy and lag_s > 0 else None

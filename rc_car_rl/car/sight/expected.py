"""How a car would move if it did as it was told, and how its picture turns when it does."""

import math
from bisect import bisect_right

import numpy as np

from rc_car_rl.car.second_pulse import BRAKE_S, NEUTRAL_S
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.view import Values

_MOTOR_LAG_S, _HARDEST_MPS2 = 0.1, 4.0
_TICK_S, _KEPT_TICKS = 0.025, 200
_STOPPED_MPS = 0.01
# The picture's turn is a mixture of what a slow and a quick servo would have made of the steering
# this long ago, and last of the metres, for the trim.
_SERVOS_RAD_S, _LAGS_S = np.array((3.0, 12.0)), np.array((0.0, 0.07, 0.14, 0.25))
_USUAL_MIXTURE = (0.1, 0.1, 0.2, 0.2, 0.15, 0.15, 0.05, 0.05, 0.0)
_GAIN_DOUBT, _LAG_DOUBT, _TRIM_DOUBT = 0.8, 0.3, 0.15
_DRIFT_A_METRE = 1e-4  # of those doubts, squared


class Commanded:
    """The metres and the turn that the commands add up to, over the last few seconds."""

    def __init__(self, config: Config) -> None:
        self._profile, self._wheelbase_m = config.car.profile, config.wheelbase_m
        self._pause_s = BRAKE_S + NEUTRAL_S if self._profile.reverse == "second_pulse" else 0.0
        self._reverses_from_s = math.inf
        self._times_s: list[float] = []
        self._totals: list[Values] = []  # the metres, and the turn with each servo
        self._wheels_rad = 0 * _SERVOS_RAD_S
        self.told_mps = self.speed_mps = self._steer_rad = 0.0

    def tell(self, steer_rad: float, speed_mps: float, now_s: float) -> None:
        self.advance(now_s)
        if not math.isfinite(steer_rad + speed_mps):
            return
        self._steer_rad = steer_rad
        self.told_mps = speed_mps if abs(speed_mps) >= self._profile.least_mps else 0.0
        if speed_mps > 0:
            self._reverses_from_s = math.inf
        elif speed_mps < 0:
            self._reverses_from_s = min(self._reverses_from_s, now_s + self._pause_s)

    def advance(self, now_s: float) -> None:
        if not self._times_s:
            self._times_s, self._totals = [now_s], [np.zeros(1 + len(_SERVOS_RAD_S))]
        start_s = max(self._times_s[-1], now_s - _TICK_S * _KEPT_TICKS)
        ticks = math.ceil((now_s - start_s) / _TICK_S - 1e-6)
        for tick in range(1, ticks + 1):
            tick_s = (now_s - start_s) / ticks
            time_s = start_s + tick * tick_s
            is_pausing = self.told_mps < 0 and time_s < self._reverses_from_s
            lacking_mps = (0.0 if is_pausing else self.told_mps) - self.speed_mps
            change_mps = min(abs(lacking_mps) * tick_s / _MOTOR_LAG_S, _HARDEST_MPS2 * tick_s)
            self.speed_mps += math.copysign(change_mps, lacking_mps)
            if not self.told_mps and abs(self.speed_mps) < _STOPPED_MPS:
                self.speed_mps = 0.0
            most_rad = _SERVOS_RAD_S * tick_s
            self._wheels_rad += (self._steer_rad - self._wheels_rad).clip(-most_rad, most_rad)
            per_metre = np.array((1.0, *np.tan(self._wheels_rad) / self._wheelbase_m))
            self._times_s.append(time_s)
            self._totals.append(self._totals[-1] + self.speed_mps * tick_s * per_metre)
        del self._times_s[:-_KEPT_TICKS], self._totals[:-_KEPT_TICKS]

    def metres(self, start_s: float, end_s: float) -> float:
        return float(self._at(end_s)[0] - self._at(start_s)[0])

    def turn_terms(self, start_s: float, end_s: float) -> Values:
        """Return what a ``TurnModel`` mixes."""
        moves = np.array([self._at(end_s - s) - self._at(start_s - s) for s in _LAGS_S.tolist()])
        return np.append(moves[:, 1:], moves[:, 0].mean())

    def _at(self, time_s: float) -> Values:
        times_s, totals, later = self._times_s, self._totals, bisect_right(self._times_s, time_s)
        if later in (0, len(times_s)):
            return totals[-1 if later else 0]
        share = (time_s - times_s[later - 1]) / (times_s[later] - times_s[later - 1])
        return np.asarray(totals[later - 1] + share * (totals[later] - totals[later - 1]))


class TurnModel:
    """A Kalman filter that learns the delay, the trim and the gain from steering to picture."""

    def __init__(self) -> None:
        self._mixture = np.array(_USUAL_MIXTURE)
        lags = len(_USUAL_MIXTURE) - 1
        self._first_doubts = np.diag([_LAG_DOUBT**2] * lags + [_TRIM_DOUBT**2])
        self._first_doubts[:lags, :lags] += (_GAIN_DOUBT / lags) ** 2 - _LAG_DOUBT**2 / lags
        self._doubts = self._first_doubts.copy()

    @property
    def gain(self) -> float:
        """Return the picture's turn over the commanded one. A mirrored picture's is negative."""
        return float(self._mixture[:-1].sum())

    def turn_rad(self, terms: Values) -> float:
        return float(self._mixture @ terms)

    def doubt_rad(self, terms: Values) -> float:
        return math.sqrt(max(float(terms @ self._doubts @ terms), 0.0))

    def learn(self, terms: Values, turn_rad: float, doubt_rad: float) -> None:
        pulls, error_rad = self._doubts @ terms, turn_rad - self.turn_rad(terms)
        variance = float(terms @ pulls) + doubt_rad**2
        variance *= max(1.0, error_rad**2 / variance / 9)  # A scrape must not teach it much.
        self._mixture += pulls * error_rad / variance
        self._doubts -= np.outer(pulls, pulls) / variance
        self._doubts += self._first_doubts * _DRIFT_A_METRE * abs(terms[-1])

"""Every touch of a simulated car and its speed, also those that no bag holds."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

from rc_car_rl.sim.body import MPS_PER_MOTOR, Body
from rc_car_rl.sim.simulator import Pose, ReportsMotion

HARD_HIT_MPS = 0.6

# A scrape comes and goes, so a touch is over only once the car has been clear for this long.
_CLEAR_S = 0.25
_LAUNCH_MPS2 = 5.0  # of a 1:10 car
_ROLLING_MPS = 0.1


class Contact(NamedTuple):
    speed_mps: float  # negative in reverse
    is_new: bool  # or else the last touch goes on, and this is its hardest moment so far


class TouchMeter:
    """It advances a body, and tells ``on_contact`` when a touch starts or gets harder."""

    def __init__(self, body: Body) -> None:
        self.on_contact: Callable[[Contact], object] = lambda contact: None
        self._body = body
        self._knows_impacts = isinstance(body.simulator, ReportsMotion)
        self._clear_s, self._hardest_mps = math.inf, 0.0

    def advance(self, duration_s: float) -> float:
        """Do as ``Body.advance`` does."""
        start = None if self._knows_impacts else self._body.pose
        if not (impact_mps := self._body.advance(duration_s)):
            self._clear_s += duration_s
            return 0.0
        speed_mps = float(impact_mps if start is None else self._reached_mps(start, impact_mps))
        is_new = self._clear_s >= _CLEAR_S - 1e-9 or speed_mps * self._hardest_mps < 0
        self._clear_s = 0.0
        if is_new or abs(speed_mps) > abs(self._hardest_mps):
            self._hardest_mps = speed_mps
            self.on_contact(Contact(speed_mps, is_new))
        return impact_mps

    def _reached_mps(self, start: Pose, before_mps: float) -> float:
        """Estimate a touch's speed from the speed before the move, and the run-up that it had."""
        (x, y, yaw), (end_x, end_y, _) = start, self._body.pose
        wanted_mps = self._body.motor * MPS_PER_MOTOR
        way = math.copysign(1, wanted_mps)
        run_up_m = max(way * ((end_x - x) * math.cos(yaw) + (end_y - y) * math.sin(yaw)), 0)
        if not self._clear_s and way * self._body.speed_mps > _ROLLING_MPS:
            run_up_m = 0  # It began against something, and drove off: the touch came first.
        could_mps = math.sqrt(max(way * before_mps, 0) ** 2 + 2 * _LAUNCH_MPS2 * run_up_m)
        return max(before_mps, way * min(could_mps, abs(wanted_mps)), key=abs)


def touches(contacts: Iterable[Contact]) -> int:
    """Return how many touches there were, however gentle."""
    return len(_hardest_mps(contacts))


def hard_hits(contacts: Iterable[Contact]) -> int:
    """Return how many touches were at over ``HARD_HIT_MPS``, at their hardest."""
    # A car that is told to drive at the limit itself may be a rounding over it.
    return sum(round(speed_mps, 3) > HARD_HIT_MPS for speed_mps in _hardest_mps(contacts))


def _hardest_mps(contacts: Iterable[Contact]) -> list[float]:
    speeds_mps: list[float] = []
    for contact in contacts:
        if speeds_mps and not contact.is_new:
            speeds_mps.pop()
        speeds_mps.append(abs(contact.speed_mps))
    return speeds_mps

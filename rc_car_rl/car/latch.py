"""Disarms the gate for the stops that a person would walk up to."""

from collections.abc import Sequence

from rc_car_rl.car import reasons

LONGEST_FAULT_S = 2.0


class Latch:
    """Counts the time for which faults have held the car since it last moved.

    The count survives a gap between two faults, so a camera that flickers can't keep a standing
    car armed.
    """

    def __init__(self) -> None:
        self.has_moved = False
        self._faults: list[str] = []
        self._hazards: list[str] = []
        self.restart()

    def restart(self, driven_past: Sequence[str] = ()) -> None:
        """Begin afresh, since a person has armed the gate and may start a driver at leisure.

        One who arms to take the car over in spite of ``driven_past`` arms it for that alone.
        """
        self._driven_past = driven_past
        self._faults = []
        self._faulted_s = 0.0
        self._expects_requests = False

    def moved(self, *, on_request: bool) -> None:
        self.has_moved, self._faulted_s = True, 0.0
        self._expects_requests |= on_request

    def is_known(self, hazards: list[str], *, by_gamepad: bool) -> bool:
        """A person may arm the car to drive it home by gamepad, with a hazard that it has had."""
        return by_gamepad and set(hazards) <= set(self._hazards) - {reasons.OTHER_GATE}

    def hazard(self, hazards: list[str], *, by_gamepad: bool) -> str:
        """Return the hazards that disarm the gate now, joined."""
        is_known = self.is_known(hazards, by_gamepad=by_gamepad)
        self._hazards = hazards
        return "" if is_known else reasons.joined(hazards or self._driven_past)

    def long_fault(self, stops: Sequence[str], drivers_fault: str, elapsed_s: float) -> str:
        """Return the faults that have lasted too long, even if they have just ended."""
        earlier = self._faults
        self._faults = list(filter(self._counts, stops))
        if drivers_fault and not self._faults:
            self._faults = [drivers_fault]
        if earlier and self.has_moved:
            self._faulted_s += elapsed_s
        return reasons.joined(earlier) if self._faulted_s > LONGEST_FAULT_S else ""

    def _counts(self, reason: str) -> bool:
        if reason == reasons.STALE_COMMAND:
            return self._expects_requests
        return reasons.is_stale(reason) or reason in reasons.PASSING_FAULTS

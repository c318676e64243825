"""The gate's incoming requests. An old one, as a replayed bag sends, is no request."""

import math
from collections.abc import Iterable
from typing import Any

from rc_car_rl.car.gate import Gate
from rc_car_rl.car.messages import numbers_in, request_age_s, requested_command, stamp_ns
from rc_car_rl.core.car import SECOND_NS
from rc_car_rl.core.config.sections import GateConfig

_MAX_NOTE = 500
_TOO_OLD = (
    "ignoring requests that are not stamped with this computer's time, as a replayed bag's are"
)


class Requests:
    def __init__(self, gate: Gate, config: GateConfig) -> None:
        self._gate, self._timeout_s = gate, config.timeout_s
        self.stamp_ns = 0  # of the newest that was taken
        self._note, self._is_fault = "", False
        self._refused_ns = -math.inf

    def hear(self, waiting: Iterable[Any], now_ns: int, system_ns: int) -> bool:
        """Pass the new requests to the gate, and return whether there was one."""
        has_taken = False
        for request in waiting:
            if not abs(request_age_s(request, system_ns)) <= self._timeout_s:
                self._refused_ns = now_ns
                continue
            has_taken = True
            numbers = numbers_in(request)
            self.stamp_ns = stamp_ns(request.header.stamp)
            self._note = request.header.frame_id[:_MAX_NOTE]
            self._is_fault = bool(numbers.get("fault"))
            fault = (self._note or "a fault of the driver's") if self._is_fault else ""
            freed = bool(numbers.get("freed"))
            self._gate.request(requested_command(request), now_ns, freed=freed, fault=fault)
        return has_taken

    def note(self, now_ns: int) -> str:
        """Return what the reasons leave unsaid. A driver's last fault outlasts its requests."""
        watch = self._gate.watch
        is_live = now_ns < self._gate.expires_ns
        if watch.frame_delay_s:
            return (
                f"frames arrive {watch.frame_delay_s:.1f} s after their stamps; lighten the "
                "camera's load, or set the clock of its computer"
            )
        if not is_live and now_ns - self._refused_ns < SECOND_NS:
            return _TOO_OLD
        return self._note if is_live or self._is_fault else ""

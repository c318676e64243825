"""Reports each output of the gate on ``gate/applied``, on the diagnostics and in its log."""

import logging
import time

from rc_car_rl.car import reasons, topics
from rc_car_rl.car.diagnostics import diagnostics, news_of, values_of
from rc_car_rl.car.gate import Gate, Output
from rc_car_rl.car.messages import applied_message
from rc_car_rl.ros.link import RECENT, SENSOR, Link

log = logging.getLogger(__name__)

# Its own answers can get lost on their way back, and those must not hide another gate's for long.
_MOST_UNHEARD = 20


class GateReporter:
    def __init__(self, link: Link, gate: Gate) -> None:
        self._link, self._gate = link, gate
        self._applied = link.outbox(topics.GATE_APPLIED, RECENT)
        self._diagnostics = link.outbox(topics.DIAGNOSTICS, RECENT)
        self._echoes = link.inbox(topics.GATE_APPLIED, SENSOR)
        self._unheard = 0
        self._news: object = None
        self._logged: dict[str, str] = {}
        self._diagnostics_due_s = 0.0
        self.is_moving = False

    def report(self, output: Output, request_ns: int, note: str) -> None:
        gate = self._gate
        why = reasons.joined(output.reasons)
        self._applied.send(applied_message(request_ns, output.applied, why, gate.watch.seen))
        self._unheard += 1
        is_moving = bool(output.command.motor or output.command.speed_mps)
        # The sampler reports each crash, and there are hundreds.
        if self.is_moving and not is_moving and output.reasons not in ([], [reasons.COLLISION]):
            log.warning("stopped the car: %s", why)
        self.is_moving = is_moving
        news = news_of(gate, output, note)
        if news != self._news or time.monotonic() >= self._diagnostics_due_s:
            self._news, self._diagnostics_due_s = news, time.monotonic() + 1
            namespace = self._link.namespace
            self._diagnostics.send(diagnostics(namespace, gate, output, note, time.time_ns()))
            self._log_changes(note)

    def hears_another_gate(self) -> bool:
        """Return whether it heard more answers than it gave. The graph also lists dead gates."""
        surplus = len(self._echoes.take()) - self._unheard
        self._unheard = min(max(-surplus, 0), _MOST_UNHEARD)
        self._echoes.count = 0  # hearing itself says nothing of whether this node has gone deaf
        return surplus > 0 and len(self._link.publishers_of(topics.GATE_APPLIED)) > 1

    def flush(self) -> None:
        self._diagnostics.flush()

    def _log_changes(self, note: str) -> None:
        switches, values = self._gate.switches, values_of(self._gate, note)
        cause, cap = switches.disarmed_by, values["speed_cap_mps"]
        lines = {
            "position": f"the gate is {switches.position}" + (f" by: {cause}" if cause else ""),
            "cap": cap and f"the speed cap is {cap} m/s",
            "gamepad": switches.pad_advice,
            "battery": self._gate.watch.battery.question,
        }
        for key, line in lines.items():
            if line and line != self._logged.get(key):
                log.info("%s", line)
        self._logged = lines

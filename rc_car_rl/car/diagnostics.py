"""What the gate says on ``/diagnostics``: the reason for every stop."""

import math
from typing import Any

from rc_car_rl.car import reasons, topics
from rc_car_rl.car.gate import Gate, Output
from rc_car_rl.car.messages import Header, message_class, stamp

_Array = message_class(topics.TYPES[topics.DIAGNOSTICS])
_Status = message_class("diagnostic_msgs/msg/DiagnosticStatus")
_KeyValue = message_class("diagnostic_msgs/msg/KeyValue")

DRIVING, STOP_REQUESTED = "driving", "stop requested"  # the headlines that give no reason

_OK, _WARN, _ERROR = range(3)
_EXPECTED = (reasons.DISARMED, reasons.DEADMAN, reasons.LOCKED, *reasons.OF_A_REQUEST)


def status_name(namespace: str) -> str:
    return topics.full_name(namespace, "safety_gate")


def status_in(array: Any, namespace: str) -> dict[str, str] | None:
    """Return that gate's ``message`` and values, where this DiagnosticArray has them."""
    for status in array.status:
        if status.name == status_name(namespace):
            return {"message": status.message} | {pair.key: pair.value for pair in status.values}
    return None


def headline(output: Output, note: str) -> str:
    """Return the status in a line. ``note`` is the requester's reason for its last stop."""
    if output.reasons:
        return reasons.joined(output.reasons)
    if output.command.motor or output.command.speed_mps:
        return DRIVING
    return f"{STOP_REQUESTED}: {note}" if note else STOP_REQUESTED


def reasons_in_headline(message: str) -> list[str]:
    passes_requests = message == DRIVING or message.startswith(STOP_REQUESTED)
    return [] if passes_requests else reasons.split(message)


def values_of(gate: Gate, note: str) -> dict[str, str]:
    switches = gate.switches
    speed_mps, battery_v = gate.watch.readings(gate.output_ns)
    cap_mps = switches.speed_cap_mps
    return {
        "armed": str(switches.armed).lower(),
        "estop": str(switches.estopped).lower(),
        "disarmed_by": switches.disarmed_by,
        "gamepad": switches.pad_advice,
        "battery_question": gate.watch.battery.question,
        "note": note,
        "last_crash": ", ".join(sorted(gate.last_hits)),
        "speed_mps": "" if math.isnan(speed_mps) else f"{speed_mps:.2f}",
        "battery_v": "" if math.isnan(battery_v) else f"{battery_v:.2f}",
        "speed_cap_mps": f"{min(cap_mps, gate.limit_mps):g}" if math.isfinite(cap_mps) else "",
        "max_speed_mps": f"{gate.limit_mps:g}",
    }


def news_of(gate: Gate, output: Output, note: str) -> tuple[object, ...]:
    """Return what is sent as soon as it changes. Of a reading, that is whether there is one."""
    values = values_of(gate, note)
    has_readings = bool(values.pop("speed_mps")), bool(values.pop("battery_v"))
    return headline(output, note), has_readings, values


def diagnostics(namespace: str, gate: Gate, output: Output, note: str, time_ns: int) -> Any:
    faults = [r for r in output.reasons if r not in _EXPECTED and not reasons.is_takeover([r])]
    level = _WARN if output.reasons else _OK
    status = _Status(
        _ERROR if faults or gate.switches.disarmed_by else level,
        status_name(namespace),
        headline(output, note),
        namespace,
        [_KeyValue(*pair) for pair in values_of(gate, note).items()],
    )
    return _Array(Header(stamp(time_ns), ""), [status])

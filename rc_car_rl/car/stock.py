"""The gate on F1TENTH and MuSHR, whose own teleop reads the same gamepad and outranks it.

That teleop sends zeros until RB is held, and drives at full speed while LB is held. The gate
overrides it through a higher input of the mux. A stock F1TENTH's mux has none, so the gate also
writes after the mux.
"""

import math
from collections.abc import Callable

from rc_car_rl.car.codec import MessageCodec
from rc_car_rl.car.switches import Switches
from rc_car_rl.core.car import Command, to_ns
from rc_car_rl.core.config.profile import Profile
from rc_car_rl.core.config.sections import CarConfig

Sticks = tuple[float, float]
# The mux drops requests for at most this long after an override, as config/f1tenth_mux.yaml has it.
_OUTRANKS_NS = to_ns(0.4)


class StockTeleop:
    """In each method ``sent`` is what their teleop is sending, or None while it is silent."""

    def __init__(self, car: CarConfig, switches: Switches) -> None:
        self._car, self._switches = car, switches
        self._overrode_ns = -math.inf
        self._overrode_to_move = False

    def sticks(
        self, sent: Command | None, top_mps: Callable[[float], float], now_ns: int
    ) -> Sticks | None:
        """Return a person's steering and speed, each from -1 to 1. Either stick steers."""
        pads = self._switches.live_pads(now_ns)
        for pad in pads:
            if sticks := pad.sticks:
                return sticks[0] or pad.right_stick, sticks[1]
        if pads or not (sent and sent.speed_mps):
            return None
        # The gate hears no gamepad, so this may be a keyboard.
        steer = (sent.steer_rad - self._car.profile.trim_rad) / self._car.max_steer_rad
        return steer, sent.speed_mps / max(top_mps(sent.speed_mps), abs(sent.speed_mps))

    def holds_back(self, sent: Command | None, now_ns: int) -> bool:
        """Return whether RB is not held, or the mux would not yet pass a request.

        F1TENTH's teleop stops its zeros for any button, Start included, so RB is checked too.
        """
        pads = self._switches.live_pads(now_ns)
        lacks_rb = bool(pads) and not any(pad.holds_rb for pad in pads)
        is_outranked = self._switches.armed and now_ns - self._overrode_ns <= _OUTRANKS_NS
        return sent is not None or lacks_rb or is_outranked

    def overrides(self, command: Command, sent: Command | None, by_hand: bool, now_ns: int) -> bool:
        """Return whether this command must outrank their teleop.

        A request never does, so their zeros stay a second guard for as long as RB is not held.
        """
        switches = self._switches
        stops_them = sent is not None and (bool(sent.speed_mps) or not switches.armed)
        is_due = by_hand or switches.estopped or stops_them or self._overrode_to_move
        # The VESC holds its last command, so an override ends with a zero.
        self._overrode_to_move = is_due and bool(command.speed_mps)
        if is_due:
            self._overrode_ns = now_ns
        return is_due


def override_topics(profile: Profile) -> list[str]:
    """Return where a command also goes when it must outrank the car's own teleop."""
    if not (profile.stock_teleop and profile.commands.override):
        return []
    return [*filter(None, (profile.commands.override.topic, profile.executed_topic))]


def command_messages(
    codec: MessageCodec, lock_rad: float, command: Command, time_ns: int, *, overrides: bool
) -> dict[str, bytes]:
    """Return what the gate writes for a command, by topic, with the drive first."""
    commands = codec.profile.commands
    messages = codec.encode(codec.drive_values(commands, command, lock_rad), time_ns)
    if overrides:
        messages |= dict.fromkeys(override_topics(codec.profile), messages[commands.drive.topic])
    return messages

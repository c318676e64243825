"""What a person controls: arming, the e-stop, the speed cap and the joystick."""

import math
from typing import Any

from rc_car_rl.car import reasons
from rc_car_rl.car.confirmed_pads import ConfirmedPads
from rc_car_rl.car.detect import DRIVING_MPS
from rc_car_rl.car.pad import Pad, PadEvent
from rc_car_rl.core.car import to_ns
from rc_car_rl.core.config.sections import JoystickConfig
from rc_car_rl.core.errors import ConfigError

SPEED_CAP = "speed_cap_mps"  # the gate's parameter
# Under a lower cap, a car that is stuck would go unnoticed.
LOWEST_CAP_MPS = DRIVING_MPS
# This is two of joy_node's repeats, which is less than a mux waits for its teleop input.
_REPEATS_NS = to_ns(0.1)


class Switches:
    def __init__(
        self, config: JoystickConfig, *, armed: bool, confirmed: ConfirmedPads | None = None
    ) -> None:
        self._config, self._confirmed = config, confirmed or ConfirmedPads()
        self.armed, self.estopped = armed, False
        self.armings = 0
        self.disarmed_by = ""  # joined reasons; empty while armed, and where a person disarmed it
        self.speed_cap_mps = math.inf
        self.least_mps = 0.0  # the car can't go slower, so it can't keep to a lower cap
        self._pads: dict[str, Pad] = {}
        self._live: list[Pad] = []
        self._expected: set[Pad] = set()  # those heard since the last arming
        self._masked_ns = -math.inf

    @property
    def position(self) -> str:
        return "e-stopped" if self.estopped else "armed" if self.armed else "disarmed"

    @property
    def pad_advice(self) -> str:
        """Return what to do before the gamepad can arm, or nothing if there is no obstacle."""
        return next((pad.advice for pad in self._live if pad.advice), "")

    def arm(self) -> bool:
        """Arm unless e-stopped, and forget a silent joystick unless one is required."""
        if not self.estopped:
            self.armed, self.disarmed_by = True, ""
            self.armings += 1
            self._expected.clear()
        return self.armed

    def disarm(self) -> bool:
        self.armed, self.disarmed_by = False, ""
        return True

    def trip(self, cause: str) -> None:
        """Disarm for a fault. Only the first cause since the last arming is kept."""
        if self.armed:
            self.armed, self.disarmed_by = False, cause

    def estop(self) -> bool:
        self.armed, self.estopped, self.disarmed_by = False, True, ""
        return True

    def release(self) -> bool:
        """Release the e-stop, unless its button is still down. The car stays disarmed."""
        self.estopped &= any(pad.holds_estop for pad in self._live)
        return not self.estopped

    def cap_speed(self, speed_mps: object) -> None:
        """Set the speed cap, which can only lower the config's limits."""
        lowest_mps = max(LOWEST_CAP_MPS, self.least_mps)
        if isinstance(speed_mps, bool) or not (
            isinstance(speed_mps, int | float) and speed_mps >= lowest_mps
        ):
            raise ConfigError(f"{SPEED_CAP} must be {lowest_mps} or more, not {speed_mps!r}")
        self.speed_cap_mps = float(speed_mps)

    def hear(self, joy: Any, time_ns: int, topic: str = "") -> None:
        """Act on a Joy message. Each ``topic`` is a pad of its own."""
        if topic not in self._pads:
            self._pads[topic] = Pad(self._config, self._confirmed)
        pad = self._pads[topic]
        match pad.hear(joy, time_ns):
            case PadEvent.ESTOP:
                self.estop()
            case PadEvent.DISARM:
                self.disarm()
            case PadEvent.STILL:
                self.trip(reasons.STILL_STICKS)
            case PadEvent.RELEASE:
                self.release()
            case PadEvent.ARM:
                self.arm()
        self._expected.add(pad)
        self._find_live(time_ns)

    def note_mask(self, now_ns: int) -> None:
        """Take note that the car's mux prefers its teleop input.

        A pad's silence lifts that mask before ``timeout_s`` is over, and must not free the car.
        """
        self._masked_ns = now_ns

    def stop_reasons(self, now_ns: int) -> list[str]:
        self._find_live(now_ns)
        if any(pad.holds_disarm for pad in self._live):
            self.disarm()
        found = []
        if self.estopped:
            found = [reasons.ESTOP]
        elif not self.armed:
            found = [reasons.DISARMED]
        has_deadman = self._config.deadman_button is not None
        in_hand = [pad for pad in self._live if not pad.is_abandoned]
        is_missing = (self._config.required or has_deadman) and not in_hand
        if is_missing or any(self._has_fallen_silent(pad, now_ns) for pad in self._expected):
            found.append(reasons.SILENT_JOYSTICK)
        elif has_deadman and not any(pad.holds_deadman for pad in in_hand):
            found.append(reasons.DEADMAN)
        return found

    def sticks(self, now_ns: int) -> tuple[float, float] | None:
        """Return steering and speed, each from -1 to 1, while the takeover button is held."""
        return next((pad.sticks for pad in self.live_pads(now_ns) if pad.sticks), None)

    def live_pads(self, now_ns: int) -> list[Pad]:
        self._find_live(now_ns)
        return self._live

    def _find_live(self, now_ns: int) -> None:
        self._live = [pad for pad in self._pads.values() if pad.is_live(now_ns)]

    def _has_fallen_silent(self, pad: Pad, now_ns: int) -> bool:
        lifted_the_mask = pad.heard_ns + _REPEATS_NS < self._masked_ns < now_ns
        return lifted_the_mask or not pad.is_live(now_ns)

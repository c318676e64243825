"""What a person controls: arming, the e-stop, the speed cap and the joystick."""

import math
from typing import Any

from rc_car_rl.car import reasons
from rc_car_rl.car.detect import DRIVING_MPS
from rc_car_rl.core.car import to_ns
from rc_car_rl.core.config import JoystickConfig
from rc_car_rl.core.errors import ConfigError

SPEED_CAP = "speed_cap_mps"  # the gate's parameter
# Any slower, and a car that is stuck would go unnoticed.
LOWEST_CAP_MPS = DRIVING_MPS
_DEAD_ZONE = 0.05


class Switches:
    def __init__(self, config: JoystickConfig, *, armed: bool) -> None:
        self._config = config
        self.armed, self.estopped = armed, False
        self.armings = 0
        self.disarmed_by = ""  # joined reasons; empty while armed, and where a person disarmed it
        self.pad_advice = ""  # what to do before the gamepad can arm; empty where it can
        self.speed_cap_mps = math.inf
        self._heard_ns = -math.inf
        self._was_heard = False
        self._held: set[str] = set()
        self._axes: list[float] = []

    @property
    def position(self) -> str:
        return "e-stopped" if self.estopped else "armed" if self.armed else "disarmed"

    def arm(self) -> bool:
        """Also forgets a joystick that has gone silent, unless one is required."""
        if not self.estopped:
            self.armed, self._was_heard, self.disarmed_by = True, False, ""
            self.armings += 1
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
        """The car stays disarmed. Refused while the joystick's e-stop button is down."""
        self.estopped &= "estop_button" in self._held
        return not self.estopped

    def cap_speed(self, speed_mps: object) -> None:
        """It can only lower the config's limits."""
        if isinstance(speed_mps, bool) or not (
            isinstance(speed_mps, int | float) and speed_mps >= LOWEST_CAP_MPS
        ):
            raise ConfigError(f"{SPEED_CAP} must be {LOWEST_CAP_MPS} or more, not {speed_mps!r}")
        self.speed_cap_mps = float(speed_mps)

    def hear(self, joy: Any, time_ns: int) -> None:
        down = joy.buttons.tolist()
        held = {key for key, n in self._config.buttons.items() if n < len(down) and down[n]}
        # Only a press that is seen to begin arms, so a jammed button can't arm a restarted gate.
        pressed = held - self._held if self._is_live(time_ns) else set()
        self._held, self._axes, self._heard_ns = held, joy.axes.tolist(), time_ns
        if "estop_button" in held:
            self.estop()
        elif "disarm_button" in held:
            self.disarm()
        elif "release_button" in pressed:
            self.release()
        elif "arm_button" in pressed:
            self.arm()
        self._was_heard = True

    def stop_reasons(self, now_ns: int) -> list[str]:
        config = self._config
        found = [reasons.ESTOP] if self.estopped else [] if self.armed else [reasons.DISARMED]
        has_deadman = config.deadman_button is not None
        if not self._is_live(now_ns):
            self._held = set()
            if self._was_heard or config.required or has_deadman:
                found.append(reasons.SILENT_JOYSTICK)
        elif has_deadman and not self._held & {"deadman_button", "takeover_button"}:
            found.append(reasons.DEADMAN)
        return found

    def sticks(self, now_ns: int) -> tuple[float, float] | None:
        """Steering and speed, each from -1 to 1, while a person holds the takeover button."""
        if "takeover_button" not in self._held or not self._is_live(now_ns):
            return None
        return self._axis(self._config.steer_axis), self._axis(self._config.speed_axis)

    def _axis(self, number: int) -> float:
        value = self._axes[number] if number < len(self._axes) else 0.0
        return value if _DEAD_ZONE < abs(value) <= 1 else 0.0

    def _is_live(self, now_ns: int) -> bool:
        return now_ns - self._heard_ns <= to_ns(self._config.timeout_s)

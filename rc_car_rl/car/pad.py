"""Reads one gamepad's messages for what a person is doing."""

import math
from collections import deque
from enum import Enum, auto
from typing import Any

from rc_car_rl.car.confirmed_pads import ConfirmedPads
from rc_car_rl.car.pad_buttons import (
    PRESSES,
    STOCK_STEER_AXIS,
    Buttons,
    confirmations,
    confirmed_buttons,
    how_to_confirm,
    is_wired_xbox,
    rb_numbers,
    shows_trigger_on_stock_axis,
    unconfirmed_buttons,
)
from rc_car_rl.core.car import to_ns
from rc_car_rl.core.config.sections import JoystickConfig

# A dongle can repeat its last state for ever, and no hand is as steady as that.
STILL_S = 3.0
_DEAD_ZONE = 0.05
_STUCK_ADVICE = (
    "A button of the gamepad stays down. Let go of it, or unplug the dongle if the pad is off."
)


class PadEvent(Enum):
    ESTOP = auto()
    DISARM = auto()
    STILL = auto()  # a takeover has just come to count as let go
    RELEASE = auto()
    ARM = auto()


class Pad:
    def __init__(self, config: JoystickConfig, confirmed: ConfirmedPads) -> None:
        self._config, self._confirmed = config, confirmed
        self._confirmations = confirmations(config)
        self.buttons = unconfirmed_buttons(config, is_xbox=False)
        self.heard_ns = self._changed_ns = -math.inf
        self._size = (0, 0)
        self._state = b""
        self._is_xbox = self.has_trigger_on_stock_axis = False
        self._down: set[int] = set()
        self._axes: list[float] = []
        self._presses: deque[int] = deque(maxlen=PRESSES)
        self._is_still = self._has_driven = False

    def hear(self, joy: Any, time_ns: int) -> PadEvent | None:
        was_taking_over, was_abandoned = self._holds(self.buttons.takeover), self.is_abandoned
        pressed = self._read(joy, time_ns)
        if self._confirms(pressed):
            pressed = set()
        self.buttons = buttons = self._find_buttons()
        has_driven = self._has_driven
        self._has_driven = self._holds(buttons.takeover) and (has_driven or any(self._sticks()))
        # On some pads the takeover's number is Back, which a person presses to stop.
        may_be_back = was_taking_over and not (buttons.is_certain or has_driven)
        if self.holds_estop:
            return PadEvent.ESTOP
        if self.holds_disarm or (may_be_back and not self._holds(buttons.takeover)):
            return PadEvent.DISARM
        if self.is_abandoned and not was_abandoned:
            return PadEvent.STILL
        if pressed & buttons.release:
            return PadEvent.RELEASE
        return PadEvent.ARM if pressed & buttons.arm else None

    def is_live(self, now_ns: int) -> bool:
        return now_ns - self.heard_ns <= to_ns(self._config.timeout_s)

    @property
    def holds_estop(self) -> bool:
        return self._holds(self.buttons.estop)

    @property
    def holds_disarm(self) -> bool:
        return self._holds(self.buttons.disarm)

    @property
    def holds_deadman(self) -> bool:
        return self._config.deadman_button in self._down or self._holds(self.buttons.takeover)

    @property
    def holds_rb(self) -> bool:
        """Return whether it holds the button that lets an F1TENTH or a MuSHR drive itself."""
        return self._holds(rb_numbers(self._config, self.buttons))

    @property
    def right_stick(self) -> float:
        """Return how far the right stick is to the left, from -1 to 1."""
        return self._axis(3 if self.has_trigger_on_stock_axis else STOCK_STEER_AXIS)

    @property
    def is_abandoned(self) -> bool:
        """Return whether the takeover button is down on a pad that only repeats itself."""
        return self._is_still and self._holds(self.buttons.takeover)

    @property
    def sticks(self) -> tuple[float, float] | None:
        """Return steering and speed, each from -1 to 1, while the takeover button is held."""
        if self._is_still or not self._holds(self.buttons.takeover):
            return None
        return self._sticks()

    @property
    def advice(self) -> str:
        """Return what to do before this pad can arm. It is empty where it can."""
        if self.is_abandoned or (self._is_still and (self.holds_estop or self.holds_disarm)):
            return _STUCK_ADVICE
        return "" if self.buttons.is_certain else how_to_confirm(self._config)

    def _read(self, joy: Any, time_ns: int) -> set[int]:
        """Take in a message, and return the buttons that were seen to go down.

        Only those count as pressed, so a jammed button can't arm a restarted gate.
        """
        down = set(joy.buttons.nonzero()[0].tolist())
        pressed = down - self._down if self.is_live(time_ns) else set()
        self._down = down
        self._axes = joy.axes.tolist()
        self.heard_ns = time_ns
        if (size := (len(joy.buttons), len(joy.axes))) != self._size:  # another pad, or mode
            self._size = size
            self._is_xbox = self.has_trigger_on_stock_axis = False
            pressed = set()
            self._presses.clear()
        self._is_xbox |= is_wired_xbox(len(joy.buttons), self._axes)
        self.has_trigger_on_stock_axis |= shows_trigger_on_stock_axis(self._axes)
        if (state := joy.buttons.tobytes() + joy.axes.tobytes()) != self._state:
            self._state, self._changed_ns = state, time_ns
        self._is_still = time_ns - self._changed_ns >= to_ns(STILL_S)
        return pressed

    def _confirms(self, pressed: set[int]) -> bool:
        self._presses.extend(pressed)
        if len(pressed) > 1:
            self._presses.clear()
        if (presses := tuple(self._presses)) not in self._confirmations:
            return False
        self._confirmed.add(self._size, presses)
        self._presses.clear()
        return True

    def _find_buttons(self) -> Buttons:
        for presses in self._confirmed.presses(self._size):
            if layout := self._confirmations.get(presses):
                return confirmed_buttons(self._config, layout)
        return unconfirmed_buttons(self._config, is_xbox=self._is_xbox)

    def _holds(self, numbers: set[int]) -> bool:
        return bool(numbers & self._down)

    def _sticks(self) -> tuple[float, float]:
        return self._axis(self._config.steer_axis), self._axis(self._config.speed_axis)

    def _axis(self, number: int) -> float:
        value = self._axes[number] if number < len(self._axes) else 0.0
        return value if _DEAD_ZONE < abs(value) <= 1 else 0.0

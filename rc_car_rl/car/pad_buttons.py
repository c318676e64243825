"""Which of a gamepad's buttons does what.

A Joy message has numbers and no names, and the number of one pad's B is another's X. So a button
may arm or release only where it is known not to be the one that a person presses to stop.
"""

from collections.abc import Sequence
from itertools import cycle, islice
from typing import NamedTuple

from rc_car_rl.core.config.sections import JoystickConfig


class Layout(NamedTuple):
    """The number of each job's button, in the order of the presses that confirm them."""

    estop: int | None
    release: int | None
    takeover: int | None
    disarm: int | None
    arm: int | None

    @classmethod
    def of(cls, config: JoystickConfig) -> "Layout":
        return cls(*(getattr(config, f"{job}_button") for job in cls._fields))


class Buttons(NamedTuple):
    """The numbers that do each job on one pad."""

    estop: set[int]
    release: set[int]
    takeover: set[int]
    disarm: set[int]
    arm: set[int]
    is_certain: bool


PRESSES = len(Layout._fields)

# Each layout gives joy_node's numbers for B, X, LB, Back and Start.
_XBOX = Layout(1, 2, 4, 6, 7)  # wired, and Logitech's X mode
_LAYOUTS = (
    _XBOX,
    Layout(2, 0, 4, 8, 9),  # Logitech's D mode, and PlayStation pads without Sony's driver
    Layout(1, 3, 6, 10, 11),  # Xbox over Bluetooth
    Layout(1, 3, 6, 15, 11),  # likewise, with older firmware
    Layout(1, 3, 4, 8, 9),  # PS4 and PS5
    Layout(1, 2, 9, 4, 6),  # any pad under game_controller_node
)
_FACE_BUTTONS = {0, 1, 2, 3}
# F1TENTH's and MuSHR's teleops go by these numbers, which are those of an F710 in D mode.
STOCK_RB, STOCK_STEER_AXIS = 5, 2


def is_wired_xbox(button_count: int, axes: Sequence[float]) -> bool:
    """Return whether a message shows Linux's Xbox driver, whose triggers rest at 1."""
    return (button_count, len(axes)) == (11, 8) and min(axes[2], axes[5]) > 0.9


def shows_trigger_on_stock_axis(axes: Sequence[float]) -> bool:
    """Return whether axes 2 and 5 are triggers at rest, as on an F710 in X mode."""
    return len(axes) == 8 and min(axes[STOCK_STEER_AXIS], axes[5]) > 0.9 > axes[4]


def rb_numbers(config: JoystickConfig, buttons: Buttons) -> set[int]:
    """Return the numbers that RB may have. On each known pad it comes after LB."""
    return _numbers(config.deadman_button) or {STOCK_RB, *(lb + 1 for lb in buttons.takeover)}


def confirmations(config: JoystickConfig) -> dict[tuple[int, ...], Layout]:
    """Return each run of presses that confirms a pad, with the layout that it shows."""
    own = Layout.of(config)
    if _has_own_numbers(config):
        return {tuple(islice(cycle(n for n in own if n is not None), PRESSES)): own}
    found = {}
    for layout in _LAYOUTS:
        used = Layout(*(None if mine is None else n for mine, n in zip(own, layout, strict=True)))
        if not _numbers(config.deadman_button) & _numbers(*used):
            found[tuple(n for n in layout if n is not None)] = used
    return found


def confirmed_buttons(config: JoystickConfig, layout: Layout) -> Buttons:
    estop, release, takeover, disarm, arm = map(_numbers, layout)
    # Pads of two layouts can send messages of one size, and so pass for each other.
    estop |= _numbers(*(each.estop for each in _LAYOUTS)) - _numbers(*layout, config.deadman_button)
    return Buttons(estop, release, takeover, disarm, arm, is_certain=True)


def unconfirmed_buttons(config: JoystickConfig, *, is_xbox: bool) -> Buttons:
    """Return buttons that stop the car by B and by Back, whichever layout the pad has."""
    own, possible = Layout.of(config), (_XBOX,) if is_xbox else _LAYOUTS
    every_b = _numbers(*(layout.estop for layout in possible))
    every_back = _numbers(*(layout.disarm for layout in possible))
    estop = _numbers(own.estop) | every_b
    release, takeover, disarm, arm = map(_numbers, own[1:])
    for_driving = takeover | _numbers(config.deadman_button)
    if disarm:
        disarm |= every_back - for_driving
    is_chosen = is_xbox or own.arm != _XBOX.arm
    if not is_chosen or (release | arm) & (every_b | every_back) or for_driving & every_b:
        estop |= _FACE_BUTTONS - for_driving
        return Buttons(estop, set(), takeover, disarm, set(), is_certain=False)
    return Buttons(estop, release, takeover, disarm, arm, is_certain=True)


def how_to_confirm(config: JoystickConfig) -> str:
    if _has_own_numbers(config):
        jobs = [job for job, n in Layout.of(config)._asdict().items() if n is not None]
        presses = f"its buttons for {', '.join(islice(cycle(jobs), PRESSES))}"
        otherwise = "correct"
    else:
        presses = "B, X, LB, Back, Start (PlayStation: circle, square, L1, Share, Options)"
        otherwise = "set"
    return (
        f"The gamepad can't arm or release until you have pressed, in turn, {presses}. "
        f"If it still can't, {otherwise} its numbers under joystick in the config."
    )


def _has_own_numbers(config: JoystickConfig) -> bool:
    return any(n not in (None, usual) for n, usual in zip(Layout.of(config), _XBOX, strict=True))


def _numbers(*numbers: int | None) -> set[int]:
    return {number for number in numbers if number is not None}

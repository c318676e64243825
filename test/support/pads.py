"""Gamepads as ROS's joy package shows them, numbered by SDL's database and joy's manual."""

from typing import NamedTuple

import numpy as np

from rc_car_rl.car import topics
from rc_car_rl.car.messages import Header, message_class, stamp


class Model(NamedTuple):
    names: str  # of its buttons, by number; a PlayStation pad's go by the Xbox pad's
    resting_axes: tuple

    @property
    def buttons(self):
        return self.names.split()

    def joy(self, *pressed, axes=()):
        """``pressed`` are names or numbers, and ``axes`` replace the first of those at rest."""
        down = [name in pressed or number in pressed for number, name in enumerate(self.buttons)]
        values = np.float32([*axes, *self.resting_axes[len(axes) :]])
        return message_class(topics.JOY)(Header(stamp(0), "joy"), values, np.int32(down))


XBOX = Model("A B X Y LB RB Back Start Guide LS RS", (0, 0, 1, 0, 0, 1, 0, 0))
F710_D = Model("X A B Y LB RB LT RT Back Start LS RS", (0,) * 6)
BLUETOOTH = Model("A B - X Y - LB RB - - Back Start Guide LS RS Share", (0, 0, 0, 0, 1, 1, 0, 0))
OLD_BLUETOOTH = Model("A B - X Y - LB RB - - - Start - LS RS Back Guide", BLUETOOTH.resting_axes)
PS4 = Model("A B Y X LB RB LT RT Back Start Guide LS RS", XBOX.resting_axes)
PS4_CLONE = Model("X A B Y LB RB LT RT Back Start LS RS Guide", (0, 0, 0, 1, 1, 0, 0, 0))
GAME_CONTROLLER = Model(
    "A B X Y Back Guide Start LS RS LB RB Up Down Left Right Misc P1 P2 P3 P4 Touch", (0,) * 6
)
MODELS = {
    "wired Xbox": XBOX,
    "wired Xbox whose triggers read 0 until touched": XBOX._replace(resting_axes=(0,) * 8),
    "F710 in D mode": F710_D,
    "Xbox over Bluetooth": BLUETOOTH,
    "Xbox over Bluetooth, older firmware": OLD_BLUETOOTH,
    "PS4": PS4,
    "PS4 without Sony's driver": PS4_CLONE,
    "game_controller_node": GAME_CONTROLLER,
}
CONFIRMATION = ("B", "X", "LB", "Back", "Start")

joy = XBOX.joy

"""Finding the gamepad, and which of its buttons and axes does what."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from rc_car_rl.car import topics
from rc_car_rl.car.confirmed_pads import ConfirmedPads, pads_file
from rc_car_rl.car.messages import unpack_joy
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.setup.bench import NO, YES, Bench, Graph, Owner
from rc_car_rl.setup.moves import ticks
from rc_car_rl.setup.progress import Progress

# These are in the order that confirms a pad to the gate.
BUTTONS = {
    "estop": "B (circle), which will stop the car",
    "release": "X (square), which will release that stop",
    "takeover": "LB (L1), which will let you drive",
    "disarm": "Back (View, Share), which will disarm the car",
    "arm": "Start (Menu, Options), which will arm it",
}
AXES = {"steer": "left", "speed": "forward"}
_PATIENCE_S = 60.0
_PUSHED, _AT_REST = 0.7, 0.3
_NO_PAD = "No gamepad was set up, so only the dashboard and `rc-car-rl car estop` stop the car."


def set_up_gamepad(bench: Bench, graph: Graph, progress: Progress, owner: Owner) -> None:
    config = progress.config()
    usual = [topics.full_name(config.car.namespace, topic) for topic in config.joystick.topics]
    pads = [name for name, kind in sorted(graph.spoken.items()) if kind == topics.JOY]
    name = next((name for name in usual if name in pads), pads[0] if pads else "")
    question = f"Set up the gamepad on {name}?" if name else "Do you have a gamepad?"
    if owner.ask("gamepad", question, (YES, NO)) == NO:
        progress.found.unknown["joystick"] = _NO_PAD
        return
    if not name:
        raise RcCarError("start the gamepad's node, `ros2 run joy joy_node`, and run setup again")
    if name not in usual:
        progress.add("joystick.topic", name, "the gamepad is heard there")
    bench.listen_to({name: topics.JOY})
    pad = _Pad(bench, owner, name)
    presses: list[int] = []
    for job, words in BUTTONS.items():
        owner.tell(f"With the sticks let go, press {words}.")
        while (number := pad.press()) in presses:
            owner.tell("That button has a job already. Press another.")
        presses.append(number)
        progress.add(f"joystick.{job}_button", number, words.partition(" ")[0])
    ConfirmedPads(pads_file()).add(pad.size, tuple(presses))
    for job, way in AXES.items():
        owner.tell(f"With no button held, push the left stick {way}, and let it go.")
        number, is_positive = pad.push()
        progress.add(f"joystick.{job}_axis", number, f"the left stick, {way}")
        if not is_positive:
            progress.add("joystick.takeover_button", None, f"the stick reads {way} as negative")
            progress.found.unknown["joystick.takeover_button"] = (
                "This pad would drive the car the wrong way, so it can stop and arm it, but not "
                "drive it. Under ROS's joy_node, left and forward are positive."
            )
            # Without its takeover button, the pad is confirmed by another run of presses.
            others = [n for n in presses if n != presses[list(BUTTONS).index("takeover")]]
            ConfirmedPads(pads_file()).add(pad.size, (*others, others[0]))


class _Pad:
    def __init__(self, bench: Bench, owner: Owner, name: str) -> None:
        self._bench, self._owner, self._name = bench, owner, name
        owner.tell("Let go of the gamepad.")
        bench.forget()
        # Triggers rest at 1, and a button may be jammed.
        self._rest = self._await(lambda joy: True)
        self.size = len(self._rest.buttons), len(self._rest.axes)

    def press(self) -> int:
        """Return the next button that goes down alone, once it is up again."""

        def down(joy: Any) -> Any:
            return np.flatnonzero(joy.buttons > self._rest.buttons)

        number = int(down(self._await(lambda joy: len(down(joy)) == 1))[0])
        self._await(lambda joy: not len(down(joy)))
        return number

    def push(self) -> tuple[int, bool]:
        """Return the next stick's axis that is pushed, and whether it rose, once it is back."""

        def moved(joy: Any) -> Any:
            return np.where(abs(self._rest.axes) < _AT_REST, joy.axes, 0)

        axes = moved(self._await(lambda joy: abs(moved(joy)).max(initial=0) > _PUSHED))
        number = int(abs(axes).argmax())
        self._await(lambda joy: abs(moved(joy)).max() < _AT_REST)
        return number, bool(axes[number] > 0)

    def _await(self, is_wanted: Callable[[Any], bool]) -> Any:
        for joy in self._messages():
            if is_wanted(joy):
                return joy
        raise RcCarError(
            f"the gamepad on {self._name} did not do that within {_PATIENCE_S:g} s; see that it "
            "is switched on, and run setup again"
        )

    def _messages(self) -> Iterator[Any]:
        size = getattr(self, "size", None)
        for _ in range(ticks(_PATIENCE_S)):
            for message in self._bench.tick(None):
                if message.topic == self._name:
                    joy = unpack_joy(message.body)
                    if size and size != (len(joy.buttons), len(joy.axes)):
                        raise RcCarError("the gamepad has changed its mode; run setup again")
                    yield joy

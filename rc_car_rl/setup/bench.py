"""What `setup` works with: a car behind a gate of its own, and the car's owner."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from rc_car_rl.core.car import Command, Message
from rc_car_rl.core.config.sections import Config
from rc_car_rl.doctor.checks import Check

YES, NO, UNSURE = "yes", "no", "unsure"
# This is the key of a question that follows a person's stop. No file may answer it.
IN_PERSON = "in person"


class Graph(NamedTuple):
    """The type of each topic that somebody publishes, and of each that somebody listens to."""

    spoken: dict[str, str]
    heard: dict[str, str]


class Bench(Protocol):
    """Every topic goes by its full name."""

    def graph(self) -> Graph: ...

    def stand(self, *, on_blocks: bool) -> None:
        """Take note of where the owner has stood the car. A mock is put there."""

    def listen_to(self, types: Mapping[str, str]) -> None:
        """Hear these topics from now on, besides the others."""

    def start_gate(self, config: Config) -> None:
        """Have a disarmed gate run with this config, and wait until it can reach the car."""

    def kill_gate(self) -> None:
        """End the gate in a way that gives it no chance to stop the car."""

    def switch(self, name: str) -> str:
        """Arm, disarm or release the gate. Return its refusal, if it refuses."""

    def forget(self) -> None:
        """Drop the messages that came while nobody listened."""

    def tick(self, request: Command | None, *, freed: bool = False) -> list[Message]:
        """Send the request, let one of the gate's periods pass, and return what was heard."""

    def missed_periods(self) -> int:
        """Return how many more periods than one the last ``tick`` stood for, on a slow computer."""

    def checks(self, config: Config, *, computer: bool = False) -> list[Check]:
        """Return what `doctor` says of the standing car, and if asked of this ``computer`` too."""


class Owner(Protocol):
    def tell(self, text: str) -> None: ...

    def ask(self, key: str, question: str, choices: Sequence[str]) -> str:
        """Return one of the choices. ``key`` names the question in a file of answers."""

    def says_stop(self) -> bool:
        """Return, without waiting, whether the owner has asked for this move to end."""

"""The mock behind the gate, wired together by serialised messages, with no ROS and no waiting."""

from typing import Any

from rc_car_rl.car import topics
from rc_car_rl.car.codec import codec_of
from rc_car_rl.car.confirmed_pads import ConfirmedPads
from rc_car_rl.car.gate import PERIOD_S, Gate
from rc_car_rl.car.messages import applied_message
from rc_car_rl.car.reasons import joined
from rc_car_rl.car.stock import command_messages
from rc_car_rl.car.switches import Switches
from rc_car_rl.core.car import STOP, Command, Message, to_ns
from rc_car_rl.core.config.sections import Config
from rc_car_rl.sim.mock import Mock


class GatedMock:
    """``config`` is what the gate believes, which may differ from the mock's own."""

    def __init__(self, config: Config, mock: Mock, shape: tuple[int, int, int]) -> None:
        self.mock, self._shape = mock, shape
        self.now_ns = to_ns(100)
        self.joy: Any = None  # what the gamepad is sending, if there is one
        self.start_gate(config)

    def start_gate(
        self, config: Config, *, armed: bool = True, confirmed: ConfirmedPads | None = None
    ) -> None:
        self.config, self.codec = config, codec_of(config.car.profile)
        self.gate = Gate(config, Switches(config.joystick, armed=armed, confirmed=confirmed))
        self._is_killed = False

    def kill_gate(self) -> None:
        """Leave the car to the gate's watchdog, which writes zeros."""
        self._is_killed = True

    def tick(self, request: Command | None, *, freed: bool = False) -> list[Message]:
        """Let one of the gate's periods pass, and return every message that was sent in it."""
        mock, gate = self.mock, self.gate
        mock.advance(PERIOD_S)
        self.now_ns = now_ns = self.now_ns + to_ns(PERIOD_S)
        if self.joy:
            mock.hear_joy(self.joy, now_ns)
        bodies = mock.sensors(now_ns)
        if (frame := mock.frame(now_ns, self._shape)) and mock.codec.sensors.camera:
            bodies[mock.codec.sensors.camera.topic] = frame
        sent = {topic: mock.codec.pack(topic, body) for topic, body in bodies.items()}
        if self._is_killed:
            sent |= self._write(STOP, overrides=True)
        else:
            for topic, data in sent.items():
                gate.watch.hear(topic, data, now_ns)
            if self.joy:
                gate.switches.hear(self.joy, now_ns)
            if request:
                gate.request(request, now_ns, freed=freed)
            self.output = output = gate.output(now_ns)
            answer = applied_message(
                now_ns, output.applied, joined(output.reasons), gate.watch.seen
            )
            sent |= self._write(output.command, overrides=gate.overrides)
            sent[topics.GATE_APPLIED] = self.codec.pack(topics.GATE_APPLIED, answer)
        return [Message(topic, now_ns, data) for topic, data in sent.items()]

    def _write(self, command: Command, *, overrides: bool = False) -> dict[str, bytes]:
        lock_rad = self.config.car.max_steer_rad
        messages = command_messages(self.codec, lock_rad, command, self.now_ns, overrides=overrides)
        for topic, data in messages.items():
            self.mock.command(topic, data)
        return messages

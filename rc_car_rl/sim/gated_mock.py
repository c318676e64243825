"""The mock behind the gate, wired together by serialised messages, with no ROS and no waiting."""

from typing import Any

from rc_car_rl.car import topics
from rc_car_rl.car.codec import codec_of
from rc_car_rl.car.gate import PERIOD_S, Gate
from rc_car_rl.car.messages import applied_message
from rc_car_rl.car.reasons import joined
from rc_car_rl.car.switches import Switches
from rc_car_rl.core.car import Command, Message, to_ns
from rc_car_rl.core.config.sections import Config
from rc_car_rl.sim.mock import Mock


class GatedMock:
    """``config`` is what the gate believes, which may differ from the mock's own."""

    def __init__(self, config: Config, mock: Mock, shape: tuple[int, int, int]) -> None:
        self.mock, self._shape = mock, shape
        self.now_ns = to_ns(100)
        self.joy: Any = None  # what the gamepad is sending, if there is one
        self.start_gate(config)

    def start_gate(self, config: Config, *, armed: bool = True) -> None:
        self.config, self.codec = config, codec_of(config.car.profile)
        self.gate = Gate(config, Switches(config.joystick, armed=armed))

    def tick(self, request: Command | None) -> list[Message]:
        """Let one of the gate's periods pass, and return every message that was sent in it."""
        mock, gate, config = self.mock, self.gate, self.config
        mock.advance(PERIOD_S)
        self.now_ns = now_ns = self.now_ns + to_ns(PERIOD_S)
        bodies = mock.sensors(now_ns)
        if (frame := mock.frame(now_ns, self._shape)) and mock.codec.sensors.camera:
            bodies[mock.codec.sensors.camera.topic] = frame
        sent = {topic: mock.codec.pack(topic, body) for topic, body in bodies.items()}
        for topic, data in sent.items():
            gate.watch.hear(topic, data, now_ns)
        if self.joy:
            gate.switches.hear(self.joy, now_ns)
        if request:
            gate.request(request, now_ns)
        self.output = output = gate.output(now_ns)
        commands, lock_rad = config.car.profile.commands, config.car.max_steer_rad
        values = self.codec.drive_values(commands, output.command, lock_rad)
        for topic, data in self.codec.encode(values, now_ns).items():
            mock.command(topic, data)
            sent[topic] = data
        answer = applied_message(now_ns, output.applied, joined(output.reasons), gate.watch.seen)
        sent[topics.GATE_APPLIED] = self.codec.pack(topics.GATE_APPLIED, answer)
        return [Message(topic, now_ns, data) for topic, data in sent.items()]

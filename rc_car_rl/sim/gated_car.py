"""The mock behind the gate as a Car, for a profile whose car knows less than a simulator does."""

import numpy as np
from numpy.typing import ArrayLike

from rc_car_rl.car import reasons, topics
from rc_car_rl.car.decode import decode_step, is_collision
from rc_car_rl.car.latch import LONGEST_FAULT_S
from rc_car_rl.car.lens_file import chosen_lens
from rc_car_rl.car.messages import applied_message, request_message
from rc_car_rl.core.car import STOP, Command, Message, Request, Status, StepReading, to_ns
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import Interruption
from rc_car_rl.sim.body import Body
from rc_car_rl.sim.calibration import simulated_lens
from rc_car_rl.sim.gated_mock import GatedMock
from rc_car_rl.sim.mock import Mock
from rc_car_rl.sim.mock_frames import MockFrames
from rc_car_rl.sim.sim_car import SimCar
from rc_car_rl.sim.simulator import Simulator
from rc_car_rl.sim.touches import Contact, TouchMeter

FRAME_SHAPE = 90, 160, 3
_PATIENCE_NS = to_ns(3 * LONGEST_FAULT_S)


class GatedCar(SimCar):
    """Its steps hold only what the profile's sensors and the gate say, as on ROS.

    A person is played too, who arms the gate again, and moves a car that stays in trouble. With
    ``is_scored``, a true touch counts as a crash whether or not the gate has told it.
    """

    is_scored = False
    _unread: list[Message]  # since the last step, but for the frames

    def __init__(
        self, config: Config, simulator: Simulator | None = None, frames: MockFrames | None = None
    ) -> None:
        self.config, self.profile = config, config.car.profile
        self.body = Body(config, simulator)
        self.simulator = self.body.simulator
        self.lens = chosen_lens(config, simulated_lens(self.simulator))
        self.touches = TouchMeter(self.body)
        self._shape = frames.shape if frames else FRAME_SHAPE
        self._now_ns = 0
        self.restart(np.random.default_rng(config.seed))

    def put(self, state: ArrayLike) -> None:
        self.restart(self._rng)
        super().put(state)

    def sleep_until(self, time_ns: int) -> None:
        gated = self.gated
        while self._now_ns < time_ns:
            gated.now_ns = self._now_ns
            sent = gated.tick(self._command)
            self._now_ns = gated.now_ns
            self._newest |= {m.topic: m for m in sent if m.topic in self._heard}
            self._unread += [m for m in sent if m.topic in self._heard and m.topic != self._camera]
            self._problems += self._present_problems()

    def drive(self, command: Command) -> None:
        self._command = command
        self._problems: list[str] = []
        request = request_message(self._now_ns, command)
        self._unread.append(Message(topics.GATE_REQUEST, self._now_ns, request))

    def sense(self, at_ns: int) -> StepReading:
        self.sleep_until(max(at_ns, self._now_ns + 1))
        if self._touched and self.is_scored:
            gated, now_ns = self.gated, self._now_ns
            seen = gated.gate.watch.seen
            verdict = applied_message(now_ns, gated.output.applied, reasons.COLLISION, seen)
            self._unread.append(Message(topics.GATE_APPLIED, now_ns, verdict))
        unread, self._unread, self._touched = self._unread, [], False
        fresh = {message.topic for message in unread}
        messages = [m for topic, m in self._newest.items() if topic not in fresh] + unread
        messages.sort(key=lambda message: message.time_ns)
        config, codec = self.config, self.gated.codec
        if self._problems and not any(is_collision(message, codec) for message in unread):
            raise Interruption("fault", "; ".join(dict.fromkeys(self._problems)))
        try:
            return decode_step(messages, codec, config.observation, config.car.max_steer_rad)
        except ValueError as error:
            raise Interruption("fault", str(error)) from None

    def status(self) -> Status:
        if not self._newest:
            self.sleep_until(self._now_ns + 1)
        gate, problems = self.gated.gate, self._present_problems()
        status = Status(problems, gate.watch.flipped, gate.watch.speed_mps)
        if not (problems or status.flipped):
            self._well_ns = self._now_ns
        elif self._now_ns - self._well_ns > _PATIENCE_NS:
            self.restart(self._rng)
        elif not (
            gate.switches.armed or gate.hazards(self._now_ns) or gate.watch.stale(self._now_ns)
        ):
            gate.switches.arm()
        return status

    def call_operator(self, request: Request) -> None:
        if request == "wedged":
            self.body.place(self._rng)
        self.gated.gate.request(STOP, self._now_ns, freed=True)
        self.drive(STOP)
        self.sleep_until(self._now_ns + to_ns(self.config.reset.settle_s))

    def restart(self, rng: np.random.Generator) -> None:
        """Start a new mock and a new gate too, so that a drive depends on none before it."""
        mock = Mock(self.config, self.simulator)
        mock.touches.on_contact = self._on_contact
        self.gated = GatedMock(self.config, mock, self._shape)
        self.body.place(rng)
        camera = self.profile.sensors.camera
        self._camera = camera.topic if camera else ""
        self._heard = {*self.gated.codec.heard, topics.GATE_APPLIED}
        self._rng, self._touched, self._well_ns = rng, False, self._now_ns
        self._newest: dict[str, Message] = {}
        self._unread = []
        self.drive(STOP)

    def _on_contact(self, contact: Contact) -> None:
        self._touched = True
        self.touches.on_contact(contact)

    def _present_problems(self) -> list[str]:
        passing = (*reasons.OF_A_REQUEST, reasons.FLIP)
        return [reasons.in_words(r) for r in self.gated.output.reasons if r not in passing]

"""The mock and the gate wired together by serialised messages, with no ROS and no waiting."""

from functools import cache

import numpy as np

from rc_car_rl import load_config
from rc_car_rl.car import topics
from rc_car_rl.car.codec import codec_of
from rc_car_rl.car.gate import PERIOD_S, Gate
from rc_car_rl.car.messages import (
    applied_message,
    request_message,
)
from rc_car_rl.car.reasons import joined
from rc_car_rl.car.requests import Requests
from rc_car_rl.car.stock import command_messages
from rc_car_rl.car.switches import Switches
from rc_car_rl.core.car import Command, Message, to_ns
from rc_car_rl.sim.mock import Mock
from rc_car_rl.sim.raycast import Raycaster
from rc_car_rl.sim.world import WALL_CM, World

FORWARD, BACK = Command(0.0, 1.2), Command(0.0, None, -0.22)
PROFILES = ["rccar", "f1tenth", "mushr", "cmd_vel"]
# By name, `mushr` is one whose owner has raised its top speed, so that FORWARD suits every car.
STOCK_MUSHR = "{base: mushr}"
# A car with a mux that the gate can't outrank.
WITH_A_MUX = "{base: f1tenth, stack: null}"


@cache
def _room():
    heights = np.full((120, 800), WALL_CM, np.uint8)
    heights[1:-1, 1:-1] = 0
    return World(heights, 0.05)


class Rig:
    """The car stands in a room of 40 by 6 m, ``x`` from the wall behind it."""

    def __init__(self, profile="rccar", *overrides, armed=True, x=20.0, mux_config=None):
        if profile == "mushr":
            overrides = ("car.profile.max_speed_mps=2", *overrides)
        self.config = config = load_config(None, [f"car.profile={profile}", *overrides])
        self.codec = codec_of(config.car.profile)
        self.simulator = Raycaster(_room(), config)
        self.mock = Mock(config, self.simulator, mux_config=mux_config)
        self.switches = Switches(config.joystick, armed=armed)
        self.start_gate()
        self.body = self.mock.body
        self.simulator.state[:3] = x, 3.0, 0.0
        self.now_ns = to_ns(100)
        self.joy, self.silent, self.forged = None, set(), {}
        self.frame_delay_s, self.request_age_s, self.fault = 0.0, 0.0, ""
        self.messages, self.outputs = [], []
        self.run(None, 0.1)

    def start_gate(self):
        self.gate = Gate(self.config, self.switches)
        self.requests = Requests(self.gate, self.config.gate)

    @property
    def reasons(self):
        return self.outputs[-1].reasons

    @property
    def motor(self):
        return self.body.motor

    def run(self, command, seconds=PERIOD_S):
        """Requests ``command`` all the while, or nothing. Returns every reason that was given."""
        first = len(self.outputs)
        for _ in range(round(seconds / PERIOD_S)):
            self._sense(PERIOD_S / 2)
            self._sense(PERIOD_S / 2, self.joy)
            if self.joy:
                self.switches.hear(self.joy, self.now_ns)
            if command:
                stamp_ns, fault = self.now_ns - to_ns(self.request_age_s), self.fault
                request = request_message(stamp_ns, command, fault, fault=bool(fault))
                self._keep(topics.GATE_REQUEST, request)
                self.requests.hear([request], self.now_ns, self.now_ns)
            self.outputs.append(output := self.gate.output(self.now_ns))
            self._keep(
                topics.GATE_APPLIED, applied_message(0, output.applied, joined(output.reasons))
            )
            lock_rad, overrides = self.config.car.max_steer_rad, self.gate.overrides
            self.sent = command_messages(
                self.codec, lock_rad, output.command, self.now_ns, overrides=overrides
            )
            for topic, data in self.sent.items():
                self.mock.command(topic, data)
        return {reason for output in self.outputs[first:] for reason in output.reasons}

    def until(self, reason, command=FORWARD, limit_s=10):
        """The seconds that it took."""
        for tick in range(round(limit_s / PERIOD_S)):
            if reason in self.run(command):
                return tick * PERIOD_S
        raise AssertionError(f"no {reason} in {limit_s} s")

    def freeze(self, seconds):
        """The gate does nothing for so long, while the car's sensors go on."""
        for _ in range(round(seconds / PERIOD_S)):
            self._sense(PERIOD_S, self.joy)

    def _sense(self, seconds, joy=None):
        self.mock.advance(seconds)
        self.now_ns += to_ns(seconds)
        if joy:
            self.mock.hear_joy(joy, self.now_ns)
        taken_ns = self.now_ns - to_ns(self.frame_delay_s)
        frame = {self.codec.sensors.camera.topic: self.mock.frame(taken_ns, (16, 16, 1))}
        for topic, body in (self.mock.sensors(self.now_ns) | frame | self.forged).items():
            if body is not None and topic not in self.silent:
                self.gate.watch.hear(topic, self._keep(topic, body), self.now_ns)

    def _keep(self, topic, body):
        self.messages.append(Message(topic, self.now_ns, self.codec.pack(topic, body)))
        return self.messages[-1].body

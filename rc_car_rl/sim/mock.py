"""A car's firmware on a simulated body, in the messages of any profile, with faults on demand."""

import logging
import math
from collections import deque
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rc_car_rl.car import topics
from rc_car_rl.car.codec import codec_of
from rc_car_rl.car.messages import Header, stamp, unpack
from rc_car_rl.car.watch import motor_per_mps
from rc_car_rl.core.car import Command
from rc_car_rl.core.config.profile import YAW_RATES
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import ConfigError
from rc_car_rl.sim.body import Body
from rc_car_rl.sim.faults import Faults
from rc_car_rl.sim.mock_frames import MockFrames
from rc_car_rl.sim.mock_motor import MockMotor
from rc_car_rl.sim.mock_sensors import MockSensors
from rc_car_rl.sim.simulator import Simulator, StagesAccidents, require
from rc_car_rl.sim.stock_mux import StockMux
from rc_car_rl.sim.stock_vesc import StockVesc
from rc_car_rl.sim.touches import TouchMeter
from rc_car_rl.sim.wheels import Wheels, WheelsSeen

log = logging.getLogger(__name__)

_TOGETHER_S = 1e-6
_PERSON_MPS = 0.8
_PERSON_LOOKS_RAD = np.linspace(-0.9, 0.9, 7)


class Mock:
    """The mock holds its last command for ever, as the rccar's firmware and the VESC do.

    A profile with a ``stack`` gets that stack's mux, teleop and VESC. ``mux_config`` is the
    argument of that name to F1TENTH's launch.
    """

    def __init__(
        self, config: Config, simulator: Simulator | None = None, *, mux_config: Path | None = None
    ) -> None:
        self._config, profile = config, config.car.profile
        self.codec = codec_of(profile)
        if mux_config and not (profile.stock_teleop and profile.stack == "f1tenth"):
            raise ConfigError("mux_config is for a profile whose stack is f1tenth")
        self._mux = StockMux(self.codec, mux_config) if profile.stock_teleop else None
        self._vesc = StockVesc(profile) if profile.stack else None
        self._said: dict[str, Any] = {}
        self._rng = np.random.default_rng(config.seed)
        self._noise = np.random.default_rng((config.seed, 3))
        self.body = Body(config, simulator)
        self.body.place(self._rng)
        self.touches = TouchMeter(self.body)
        self.faults = Faults(config, self.body.simulator)
        self._wheels = Wheels(self.body)
        self._sensors = MockSensors(self.body, self._wheels, self._vesc, config)
        self._own_speed_loop = False
        self._loop_mps = 0.0
        self._steer = self._asked_mps = 0.0
        self._motor = MockMotor(config.car.profile)
        self._now_s = 0.0
        self._on_their_way: deque[tuple[float, str, Any]] = deque()
        self._person: Command | None = None
        self._frame: Any = None

    @property
    def on_blocks(self) -> bool:
        return self._wheels.on_blocks

    @on_blocks.setter
    def on_blocks(self, is_so: bool) -> None:
        self._wheels.on_blocks = is_so

    @property
    def wheels(self) -> WheelsSeen:
        """Return the wheels' angle and speed, as a person beside the car would see them."""
        return WheelsSeen(self.body.wheel_angle_rad, self._wheels.speed_mps)

    @property
    def obeyed(self) -> list[str]:
        """Return the topics on which it takes commands. A stock VESC obeys its mux's output."""
        profile, mux = self.codec.profile, self._mux
        if not mux:
            return self.codec.obeyed
        inputs = [topic for topic in self.codec.obeyed if mux.has_input(topic)]
        return [*inputs, *filter(None, [profile.executed_topic])]

    def command(self, topic: str, body: Any) -> None:
        profile = self.codec.profile
        if not self._mux:
            self._send_on(topic, body)
        elif topic == profile.executed_topic:
            self._send_on(profile.commands.drive.topic, body)
        elif self._mux.passes(topic, self._now_s):
            self._put_out(body)

    def hear_joy(self, joy: Any, time_ns: int) -> None:
        """Give the gamepad's message to the stack's own teleop, where there is one."""
        if self._mux and (body := self._mux.teleop_for(joy, time_ns)):
            self._teleoperate(body)

    def take_said(self) -> dict[str, Any]:
        """Return the newest message of the stack's teleop and of its mux, once.

        ``sensors`` includes these, and a caller that wants them at once can ask here first.
        """
        said, self._said = self._said, {}
        return said

    def _teleoperate(self, body: bytes) -> None:
        teleop = self.codec.profile.teleop
        assert teleop
        self._said[teleop.drive.topic] = body
        self.command(teleop.drive.topic, body)

    def _put_out(self, body: Any) -> None:
        """Do what follows from a message that comes out of the mux."""
        profile = self.codec.profile
        if (output := profile.executed_topic) and output in self.codec.types:
            self._said[output] = body
        self._send_on(profile.commands.drive.topic, body)

    def _send_on(self, topic: str, body: Any) -> None:
        self._on_their_way.append((self._now_s + self.codec.profile.command_delay_s, topic, body))
        self._take_due_commands()

    def _take_due_commands(self) -> None:
        while self._on_their_way and self._on_their_way[0][0] <= self._now_s + _TOGETHER_S:
            self._take(*self._on_their_way.popleft()[1:])

    def _take(self, topic: str, body: Any) -> None:
        commands, codec = self.codec.profile.commands, self.codec
        if topic == topics.LOOP_SPEED and topic not in codec.written:
            speed_mps = unpack(topic, body).data
            self._loop_mps = speed_mps if math.isfinite(speed_mps) else self._loop_mps
        elif commands.speed_loop_off and topic in (topics.LOOP_ON, commands.speed_loop_off.topic):
            self._own_speed_loop = topic == topics.LOOP_ON
        with suppress(ValueError):
            if topic == commands.drive.topic:
                drive = codec.value(commands.drive, body)
                if commands.drive.unit != "share":
                    self._asked_mps = drive if math.isfinite(drive) else self._asked_mps
                elif abs(drive) <= 1:
                    self._asked_mps = codec.motor(drive) / codec.profile.motor_per_mps
            if topic == commands.steer.topic:
                lock_rad, trim_rad = self._config.car.max_steer_rad, codec.profile.trim_rad
                steer_rad = codec.steer_rad(commands.steer, body, lock_rad, self._asked_mps)
                steer = (steer_rad - trim_rad) / lock_rad
                if commands.steer.unit in ("rad", "deg", *YAW_RATES):
                    steer = float(np.clip(steer, -1, 1))
                self._steer = steer + trim_rad / lock_rad if abs(steer) <= 1 + 1e-6 else self._steer
        if self._vesc and topic == commands.drive.topic:
            steer_rad = self._steer * self._config.car.max_steer_rad - codec.profile.trim_rad
            self._asked_mps = self._vesc.take(steer_rad, self._asked_mps)
        self._obey()

    def advance(self, duration_s: float) -> None:
        while (
            self._on_their_way and (wait_s := self._on_their_way[0][0] - self._now_s) < duration_s
        ):
            self._advance(wait_s)
            duration_s -= wait_s
        self._advance(duration_s)

    def _advance(self, duration_s: float) -> None:
        if self._own_speed_loop:
            self._asked_mps = self._loop_mps
        self._obey()
        self._wheels.advance(duration_s)
        self._sensors.feel(self.touches.advance(duration_s), duration_s)
        for name in self.faults.advance(duration_s):
            log.info("fault: %s", name)
            if name == "pulse":
                self._sensors.pulse()
            elif name == "flip":
                require(self.body.simulator, StagesAccidents, name).flip()
            elif name == "wedge":
                impact_mps = require(self.body.simulator, StagesAccidents, name).wedge(self._rng)
                self._sensors.feel(impact_mps, duration_s)
        self._now_s += duration_s
        if self._mux and self._mux.passes_own_zeros(self._now_s):
            self._put_out(self._mux.message(0.0, 0.0, 0))
        self._take_due_commands()

    def put_back(self) -> None:
        self.body.place(self._rng)

    def sensors(self, time_ns: int) -> dict[str, Any]:
        """Return a message for each small topic. A jolt or a bump is reported once."""
        self._person = self._as_a_person_would() if "takeover" in self.faults else None
        if self._person and (teleop := self.codec.profile.stock_teleop):
            values = self.codec.drive_values(teleop, self._person, self._config.car.max_steer_rad)
            self._person = None  # They drive through the mux.
            self._teleoperate(self.codec.encode(values, time_ns)[teleop.drive.topic])
        self._obey()
        said = self.take_said()
        if "stall" in self.faults:
            return {}
        return self._sensors.messages(time_ns, self._person, "low_battery" in self.faults) | said

    def frame(self, time_ns: int, shape: tuple[int, int, int]) -> Any:
        """Return the camera's message, or None for a frame that is dropped."""
        camera = self.codec.sensors.camera
        if not camera or "stall" in self.faults or "dropped_frames" in self.faults:
            return None
        if self._frame is None or "frozen_frames" not in self.faults:
            frames = MockFrames(camera.type, shape)
            self._frame = frames.message(self.body, self._noise, time_ns)
        return replace(self._frame, header=Header(stamp(time_ns), "camera"))

    def _obey(self) -> None:
        body, person = self.body, self._person
        body.steer = person.steer_rad / self._config.car.max_steer_rad if person else self._steer
        self._wheels.drive(self._motor.speed_mps(_PERSON_MPS if person else self._asked_mps))

    def _as_a_person_would(self) -> Command:
        """Return a command that steers for the most room."""
        room_m = np.minimum(self.body.distances_m(_PERSON_LOOKS_RAD), 3)
        lean = float(np.clip(room_m @ _PERSON_LOOKS_RAD / 2, -1, 1))
        motor = _PERSON_MPS * motor_per_mps(self._config)
        return Command(lean * self._config.car.max_steer_rad, _PERSON_MPS, motor)

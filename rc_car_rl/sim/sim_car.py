"""A simulator as a Car, with no ROS and no waiting."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rc_car_rl.car import topics
from rc_car_rl.car.codec import codec_of
from rc_car_rl.car.decode import decode_step
from rc_car_rl.car.frames import decode_frame
from rc_car_rl.car.lens_file import chosen_lens
from rc_car_rl.car.messages import applied_message
from rc_car_rl.core.car import SECOND_NS, STOP, Command, Message, Request, Status, StepReading
from rc_car_rl.core.config.profile_file import shipped
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.sim.body import MPS_PER_MOTOR, Body
from rc_car_rl.sim.calibration import simulated_lens
from rc_car_rl.sim.instruments import Instruments, frame_message, scan_message
from rc_car_rl.sim.lidar import centred_lidar, fitted_for
from rc_car_rl.sim.mock_frames import MockFrames
from rc_car_rl.sim.simulator import HasLidar, RestoresStates, Simulator, require
from rc_car_rl.sim.touches import TouchMeter

_SENSORS = ("speed", "steer", "motor", "heading", "collision", "flip")
# A simulator's scan never shows its own car, whatever the size of that.
_LIDAR = centred_lidar(0.02, 0.02)


class SimCar:
    """A simulated car whose speed loop is ideal, and whose operator answers at once.

    Whatever the config's profile, it records in the rccar's topics, which say all that it knows.
    It has a camera and a lidar as far as ``observation.inputs`` asks for them.
    With ``frames``, it sees what the sampler would make of such frames from the mock.
    """

    is_simulated = True

    def __init__(
        self, config: Config, simulator: Simulator | None = None, frames: MockFrames | None = None
    ) -> None:
        self.config = config
        self.body = Body(config, simulator)
        self.simulator = self.body.simulator
        wanted = config.observation
        self.profile = fitted_for(shipped("rccar"), wanted, _LIDAR)
        self._lidar = None
        if wanted.has_scan:
            self._lidar = require(self.simulator, HasLidar, "the scan in observation.inputs")
        self.lens = chosen_lens(config, simulated_lens(self.simulator))
        self.touches = TouchMeter(self.body)
        self._codec = codec_of(self.profile)
        self._frames = frames
        channels = [(getattr(self.profile.sensors, name), name) for name in _SENSORS]
        self._instruments = Instruments(self.body, self._codec, config.car.max_steer_rad, channels)
        self._now_ns = 0
        self.restart(np.random.default_rng(config.seed))
        self.drive(STOP)

    @property
    def state(self) -> NDArray[np.float64]:
        return np.array((*self.body.pose, self.body.speed_mps, self.body.wheel_angle_rad))

    def put(self, state: ArrayLike) -> None:
        simulator = require(self.simulator, RestoresStates, "putting the car in a state")
        try:
            x, y, yaw, *motion = numbers = np.asarray(state, float).reshape(-1).tolist()
            speed_mps, steer_rad = motion or (0.0, 0.0)
        except (ValueError, TypeError):
            raise RcCarError(
                f"a state is x, y and yaw, and may go on with speed and steering; not {state!r}"
            ) from None
        # A state that was read back may be a rounding over its limit.
        lock_rad = self.config.car.max_steer_rad + 1e-6
        is_possible = abs(speed_mps) <= MPS_PER_MOTOR + 1e-6 and abs(steer_rad) <= lock_rad
        if not (is_possible and np.isfinite(numbers).all()):
            raise RcCarError(f"the car can't be in the state {numbers}")
        simulator.restore((x, y, yaw), speed_mps, steer_rad)
        self._touched = False
        self._now_ns += 1  # a bag starts a nanosecond before its first reading, and not before 0

    def now_ns(self) -> int:
        return self._now_ns

    def sleep_until(self, time_ns: int) -> None:
        if time_ns > self._now_ns:
            self._touched |= self.touches.advance((time_ns - self._now_ns) / SECOND_NS) != 0
            self._now_ns = time_ns

    def drive(self, command: Command) -> None:
        steer_rad, speed_mps, motor = command
        self.body.steer = steer_rad / self.config.car.max_steer_rad
        self.body.motor = motor if speed_mps is None else min(speed_mps / MPS_PER_MOTOR, 1.0)
        self._applied = Command(steer_rad, speed_mps, self.body.motor)

    def sense(self, at_ns: int) -> StepReading:
        self.sleep_until(at_ns)
        now = self._now_ns
        readings = self._instruments.read()
        readings["collision"] = self._touched or readings["flip"]
        messages = [Message(topics.GATE_APPLIED, now, applied_message(now, self._applied))]
        for topic, message in self._instruments.messages(readings, now).items():
            messages.append(Message(topic, now, message))
        if self._lidar:
            messages.append(Message(_LIDAR.topic, now, scan_message(self._lidar.scan(), 0.0, now)))
        if self.config.observation.has_camera:
            frame = frame_message(self._view(), topics.IMAGE, now)
            messages.append(Message(topics.SIM_CAMERA, now, frame))
        self._touched = False
        config = self.config
        return decode_step(messages, self._codec, config.observation, config.car.max_steer_rad)

    def status(self) -> Status:
        return Status([], self.body.flipped, self.body.speed_mps)

    def call_operator(self, request: Request) -> None:
        if request == "wedged":
            self.restart(self._rng)

    def restart(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._touched = False
        self._noise = np.random.default_rng(0)  # so that a drive depends on none before it
        self.body.place(rng)

    def close(self) -> None:
        pass

    def _view(self) -> NDArray[np.uint8]:
        wanted = self.config.observation
        if not self._frames:
            return self.body.view(wanted.shape)
        return decode_frame(self._frames.message(self.body, self._noise, self._now_ns), wanted)

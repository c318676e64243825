"""The simulator as a Car, with no ROS and no waiting."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rc_car_rl.car import topics
from rc_car_rl.car.codec import codec_of
from rc_car_rl.car.decode import decode_step
from rc_car_rl.car.messages import (
    Float32,
    Header,
    Int32,
    Vector3,
    applied_message,
    message_class,
    stamp,
)
from rc_car_rl.core.car import SECOND_NS, STOP, Command, Message, Request, Status, StepReading
from rc_car_rl.core.config.profile_file import shipped
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.sim.body import MPS_PER_MOTOR, SPEED, Body
from rc_car_rl.sim.maps import load_world

_Image = message_class(topics.IMAGE)


class SimCar:
    """Its speed loop is ideal, and its operator answers at once.

    Whatever the config's profile, it records in the rccar's topics, which say all that it knows.
    """

    profile, is_simulated = shipped("rccar"), True

    def __init__(self, config: Config) -> None:
        self.config, self._codec = config, codec_of(self.profile)
        self._shape = config.observation.shape
        self._rng = np.random.default_rng(config.seed)
        self.body = Body(load_world(config), config, self._rng)
        self._now_ns = 0
        self._touched = False
        self.drive(STOP)

    @property
    def state(self) -> NDArray[np.float64]:
        return np.array((*self.body.pose, *self.body.state[SPEED:].tolist()))

    def put(self, state: ArrayLike) -> None:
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
        pose = self.body.world.from_map(x, y, yaw)
        if not self.body.world.has_room_at(*pose[:2]):
            raise RcCarError(f"there is no room for the car at x={x:g}, y={y:g} on this map")
        self._touched = False
        self._now_ns += 1  # a bag starts a nanosecond before its first reading, and not before 0
        self.body.put(np.array((*pose, speed_mps, steer_rad)))

    def now_ns(self) -> int:
        return self._now_ns

    def sleep_until(self, time_ns: int) -> None:
        if time_ns > self._now_ns:
            self._touched |= self.body.advance((time_ns - self._now_ns) / SECOND_NS) != 0
            self._now_ns = time_ns

    def drive(self, command: Command) -> None:
        steer_rad, speed_mps, motor = command
        self.body.steer = steer_rad / self.config.car.max_steer_rad
        self.body.motor = motor if speed_mps is None else min(speed_mps / MPS_PER_MOTOR, 1.0)
        self._command = command

    def sense(self, at_ns: int) -> StepReading:
        self.sleep_until(at_ns)
        body, now = self.body, self._now_ns
        height, width, channels = self._shape
        applied = Command(self._command.steer_rad, self._command.speed_mps, body.motor)
        frame = _Image(
            Header(stamp(now), "camera"),
            height,
            width,
            "rgb8" if channels == 3 else "mono8",
            0,
            width * channels,
            body.view(self._shape).reshape(-1),
        )
        messages = [
            Message(topics.GATE_APPLIED, now, applied_message(now, applied)),
            Message("encoder/both", now, Float32(body.speed_mps)),
            Message("steer", now, Float32(body.steer)),
            Message("motor", now, Float32(body.motor)),
            Message("orientation/rpy", now, Vector3(0.0, 0.0, body.pose[2])),
            Message("collision/all", now, Int32(int(self._touched or body.flipped))),
            Message("collision/flip", now, Int32(int(body.flipped))),
            Message(topics.SIM_CAMERA, now, frame),
        ]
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
        self.body.place(rng)

    def close(self) -> None:
        pass

"""The car in MuJoCo, as a ``Simulator``."""

import math
from itertools import product
from weakref import WeakValueDictionary

import mujoco
import numpy as np
from numpy.typing import NDArray

from rc_car_rl.core.config.sections import Config, SimConfig
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.sim.feel import ImuSample
from rc_car_rl.sim.map_futures import Bicycle
from rc_car_rl.sim.maps import load_layout
from rc_car_rl.sim.mujoco.camera import Camera
from rc_car_rl.sim.mujoco.drivetrain import SERVO_RAD_S, TRIM_RAD, WHEELBASE_M, Esc, Servo
from rc_car_rl.sim.mujoco.lenses import LENSES
from rc_car_rl.sim.mujoco.optics import LARGEST_PX, Optics
from rc_car_rl.sim.mujoco.scene import build_model
from rc_car_rl.sim.mujoco.sensors import Sensors
from rc_car_rl.sim.mujoco.surfaces import pictures
from rc_car_rl.sim.outline import LENGTH_M, WIDTH_M
from rc_car_rl.sim.raycast import FLIPPED_S, Raycaster
from rc_car_rl.sim.simulator import Futures, Grid, Pose

BICYCLE = Bicycle(WHEELBASE_M, LENGTH_M, WIDTH_M, SERVO_RAD_S, TRIM_RAD)

_WHEEL_RADIUS_M = 0.05
_WHEELS = "front_left", "front_right", "rear_left", "rear_right"
_TICKS_A_SAMPLE = 5  # the servo, the ESC, the IMU and the camera's mount are read at 100 Hz
_FLIPPED_BELOW = 0.5  # the cosine of the body's tilt
_NOSE_M, _HEAD_ON = 0.2, 0.5  # a bumper is pressed by a push within 60° of straight back
_STARTS_TRIED = 200
# These are ways to drive 6 m at 1 m/s: a share of the steering lock for each quarter.
_WAYS_ON = np.array(list(product((-1, -0.4, 0, 0.4, 1), repeat=4))).repeat(3, axis=1)


class Stage:
    """All that the cars in one world can share."""

    def __init__(self, config: Config) -> None:
        layout = load_layout(config)
        self.floor_map = layout.floor_map
        self.lens = LENSES[config.sim.camera_name]
        self.model = build_model(layout, pictures(config.seed, config.sim.photos), LARGEST_PX)
        self.optics = Optics(self.model, self.lens)


_STAGES: WeakValueDictionary[tuple[int, SimConfig], Stage] = WeakValueDictionary()


class MujocoCar:
    """The physics runs in the frame of the floor map's grid."""

    wheelbase_m, length_m, width_m = WHEELBASE_M, LENGTH_M, WIDTH_M

    def __init__(self, config: Config) -> None:
        key = config.seed, config.sim
        self._stage = stage = _STAGES[key] = _STAGES.get(key) or Stage(config)
        self._config, self._model, self._world = config, stage.model, stage.floor_map
        self._data = mujoco.MjData(stage.model)
        self._camera = Camera(stage.optics, stage.lens)
        self._sensors = Sensors(stage.model, self._data)
        self.max_steer_rad = config.car.max_steer_rad
        self.calibration = stage.lens.calibration
        self._flipped_s = 0.0
        self.place(config.seed)

    @property
    def pose(self) -> Pose:
        return self._world.to_map(*self._grid_pose)

    @property
    def speed_mps(self) -> float:
        return self._sensors.wheels_mps

    @property
    def wheel_angle_rad(self) -> float:
        return self._servo.angle_rad - TRIM_RAD

    @property
    def flipped(self) -> bool:
        _, x, y, _ = self._data.qpos[3:7].tolist()
        return bool(1 - 2 * (x * x + y * y) < _FLIPPED_BELOW)

    def place(self, seed: int) -> None:
        """Put the car where it has room ahead and, if the world allows, a way on from there."""
        rng, world = np.random.default_rng(seed), self._world
        ways = np.dstack((_WAYS_ON * self.max_steer_rad, np.ones_like(_WAYS_ON)))
        starts = []
        for _ in range(_STARTS_TRIED):
            if self._has_room(pose := world.start_pose(rng)):
                starts.append(pose)
                if BICYCLE.futures(world, pose, 0, ways, 0.5).crashed[:, -1].min() < 0.1:
                    break
        if not starts:
            raise RcCarError(f"the map has no room for a car of {LENGTH_M} by {WIDTH_M} m")
        self._start_at(starts[-1], 0.0, 0.0, rng)

    def restore(self, pose: Pose, speed_mps: float, steer_rad: float) -> None:
        on_grid = self._world.from_map(*pose)
        has_room = self._world.has_room_at(*on_grid[:2], WIDTH_M / 4)
        if not (has_room and self._has_room(on_grid)):
            raise RcCarError(
                f"there is no room for the car at x={pose[0]:g}, y={pose[1]:g} on this map"
            )
        self._start_at(on_grid, speed_mps, steer_rad, np.random.default_rng(self._config.seed))

    def advance(self, steer_rad: float, speed_mps: float, duration_s: float) -> bool:
        model, data = self._model, self._data
        tick_s, readings = model.opt.timestep, data.sensordata
        self._owed_s += duration_s
        ticks = math.floor(self._owed_s / tick_s + 1e-6)
        self._owed_s -= ticks * tick_s
        self.imu_samples: list[ImuSample] = []
        self.impact_mps, self.bumper_pressed, touched = 0.0, False, False
        for _ in range(ticks):
            if self._ticks % _TICKS_A_SAMPLE == 0:
                self._actuate(steer_rad, speed_mps, _TICKS_A_SAMPLE * tick_s)
            mujoco.mj_step(model, data)
            self._ticks += 1
            self._sensors.tick()
            if readings[-1]:
                touched = True
                self._note_contact()
            if self._ticks % _TICKS_A_SAMPLE == 0:
                self.imu_samples.append(self._sensors.sample())
                self._move_camera()
        # The tyres alone may meet the floor, so a car that has gone over has crashed.
        flipped = self.flipped
        self._flipped_s = self._flipped_s + duration_s if flipped else 0.0
        if self._flipped_s >= FLIPPED_S:
            self._stand_up()
        return touched or flipped

    def picture(self) -> NDArray[np.uint8]:
        return self._camera.frame().copy()

    def scan(self) -> Grid:
        return self._sensors.scan(self._ticks * self._model.opt.timestep)

    def foresee(self, sequences: Grid, step_s: float) -> Futures:
        """Return futures on the true map. The physics would be far too slow for a planner."""
        angle_rad = self._servo.angle_rad
        return BICYCLE.futures(self._world, self._grid_pose, angle_rad, sequences, step_s)

    def flip(self) -> None:
        yaw = self._grid_pose[2]
        self._data.qpos[2:7] = 0.2, 0, math.cos(yaw / 2), math.sin(yaw / 2), 0
        self._data.qvel[:] = 0

    def wedge(self, rng: np.random.Generator) -> float:
        """Send the car at a tight corner from just before it. The physics then makes the crash."""
        finder = Raycaster(self._world, self._config)
        if speed_mps := finder.wedge(rng):
            x, y, yaw = self._world.from_map(*finder.pose)
            for back_m in np.arange(0.05, 1, 0.05):
                pose = x - back_m * math.cos(yaw), y - back_m * math.sin(yaw), yaw
                if self._has_room(pose):
                    self._put(pose, speed_mps, 0.0)
                    break
        return 0.0

    @property
    def _grid_pose(self) -> Pose:
        east, north, _, w, x, y, z = self._data.qpos[:7].tolist()
        return east, north, math.atan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))

    def _actuate(self, steer_rad: float, speed_mps: float, duration_s: float) -> None:
        data = self._data
        steer_rad = min(max(steer_rad, -self.max_steer_rad), self.max_steer_rad)
        motor_mps = self._esc.drive(speed_mps, data.ten_velocity[0], duration_s)
        data.ctrl[:] = *self._servo.turn(steer_rad, duration_s), motor_mps
        self._ahead_mps = self._sensors.true_speed_mps

    def _note_contact(self) -> None:
        self.impact_mps = max(self.impact_mps, self._ahead_mps, key=abs)
        contacts, car = self._data.contact, self._data.body("car")
        forward = car.xmat[::3]
        is_in_front = (contacts.pos - car.xpos) @ forward > _NOSE_M
        is_head_on = abs(contacts.frame[:, :3] @ forward) > _HEAD_ON
        self.bumper_pressed |= bool((is_in_front & is_head_on).any())

    def _move_camera(self) -> None:
        time_s, data = self._ticks * self._model.opt.timestep, self._data
        self._camera.follow(time_s, data.qpos[:7].copy(), data.qvel[5])

    def _has_room(self, pose: Pose) -> bool:
        trial = mujoco.MjData(self._model)
        trial.qpos[:7] = _placement(pose)
        mujoco.mj_forward(self._model, trial)
        return not trial.sensordata[-1]

    def _start_at(
        self, pose: Pose, speed_mps: float, steer_rad: float, rng: np.random.Generator
    ) -> None:
        """Forget all that came before, so that a drive follows from its start and its actions."""
        self._ticks, self._owed_s = 0, 0.0
        self.imu_samples, self.impact_mps, self.bumper_pressed = [], 0.0, False
        sensor_rng, lidar_rng, camera_rng = rng.spawn(3)
        self._camera.restart(camera_rng)
        self._put(pose, speed_mps, steer_rad)
        self._sensors.restart(sensor_rng, lidar_rng)
        self._move_camera()

    def _put(self, pose: Pose, speed_mps: float, steer_rad: float) -> None:
        data = self._data
        mujoco.mj_resetData(self._model, data)
        self._servo, self._esc = Servo(steer_rad + TRIM_RAD), Esc(speed_mps)
        self._flipped_s, self._ahead_mps = 0.0, speed_mps
        data.qpos[:7] = _placement(pose)
        data.qvel[:2] = speed_mps * math.cos(pose[2]), speed_mps * math.sin(pose[2])
        for side, angle_rad in zip(("left", "right"), self._servo.turn(0, 0), strict=True):
            data.joint(f"steer_{side}").qpos = angle_rad
        for wheel in _WHEELS:
            data.joint(wheel).qvel = speed_mps / _WHEEL_RADIUS_M
        mujoco.mj_forward(self._model, data)

    def _stand_up(self) -> None:
        """Do as a passer-by would: put the car on its wheels at the nearest place with room."""
        x, y, yaw = self._grid_pose
        for away_m, angle in product(np.arange(0, 1, 0.1), np.arange(8) * math.tau / 8):
            pose = x + away_m * math.cos(angle), y + away_m * math.sin(angle), yaw
            if self._world.has_room_at(*pose[:2], math.hypot(LENGTH_M, WIDTH_M) / 2):
                self._put(pose, 0.0, 0.0)
                return
        self.place(self._ticks)


def _placement(pose: Pose) -> tuple[float, ...]:
    x, y, yaw = pose
    return x, y, 0.0, math.cos(yaw / 2), 0.0, 0.0, math.sin(yaw / 2)

"""The IMU, the wheel odometry and the lidar, read from the physics and given noise."""

import math
from typing import Any

import mujoco
import numpy as np

from rc_car_rl.sim.feel import ImuSample
from rc_car_rl.sim.simulator import Grid

BEAMS, RANGE_M, SCANS_A_SECOND = 360, 12.0, 20
LIDAR_HEIGHT_M = 0.18

_IMU_NOISE = np.repeat((0.15, 0.01), 3)  # in m/s² and rad/s, of a sample
_IMU_BIAS = np.repeat((0.05, 0.003), 3)
_WHEELS_NOISE, _SLOWEST_MPS = 0.01, 0.01  # a share of the speed; an encoder counts nothing slower
_LIDAR_NOISE_M = 0.005
_ANGLES_RAD = np.linspace(0, math.tau, BEAMS, endpoint=False)
_BEAM_DIRECTIONS = np.column_stack((np.cos(_ANGLES_RAD), np.sin(_ANGLES_RAD), 0 * _ANGLES_RAD))
_DRAWN = np.array((1, 0, 0, 0, 0, 0), np.uint8)  # the geom groups that a beam can hit


class Sensors:
    def __init__(self, model: Any, data: Any) -> None:
        self._model, self._data = model, data
        self._car, self._imu = data.body("car"), data.sensordata[:6]

    def restart(self, rng: np.random.Generator, lidar_rng: np.random.Generator) -> None:
        """The lidar has a generator of its own, so that using it changes no other reading."""
        self._rng, self._lidar_rng = rng, lidar_rng
        self._bias = rng.normal(0, _IMU_BIAS)
        self._sum, self._ticks = np.zeros(6), 0
        self._scans, self._ranges_m = -1, np.zeros(0)
        self.wheels_mps = float(self._data.ten_velocity[0])

    @property
    def true_speed_mps(self) -> float:
        """Return the body's speed straight ahead, whatever the wheels do."""
        return float(self._data.qvel[:3] @ self._car.xmat[::3])

    def tick(self) -> None:
        self._sum += self._imu
        self._ticks += 1

    def sample(self) -> ImuSample:
        """Read the wheels, and return the IMU's mean over the ticks since the last sample."""
        noise = self._rng.standard_normal(7)
        values = (self._sum / self._ticks + self._bias + noise[:6] * _IMU_NOISE).tolist()
        self._sum[:], self._ticks = 0, 0
        speed_mps = float(self._data.ten_velocity[0] * (1 + noise[6] * _WHEELS_NOISE))
        self.wheels_mps = speed_mps if abs(speed_mps) >= _SLOWEST_MPS else 0.0
        return ImuSample(tuple(values[:3]), tuple(values[3:]))

    def scan(self, time_s: float) -> Grid:
        """Return the newest scan. It tilts with the body, so it may see the floor."""
        if (scans := int(time_s * SCANS_A_SECOND + 1e-6)) != self._scans:
            turned = self._car.xmat.reshape(3, 3)
            origin_m = self._car.xpos + turned[:, 2] * LIDAR_HEIGHT_M
            ranges_m = np.empty(BEAMS)
            mujoco.mj_multiRay(
                *(self._model, self._data, origin_m, (_BEAM_DIRECTIONS @ turned.T).ravel(), _DRAWN),
                flg_static=True,
                bodyexclude=-1,
                geomid=np.empty(BEAMS, np.int32),
                dist=ranges_m,
                normal=None,
                nray=BEAMS,
                cutoff=mujoco.mjMAXVAL,
            )
            noisy_m = (ranges_m + self._lidar_rng.normal(0, _LIDAR_NOISE_M, BEAMS)).clip(0)
            self._ranges_m = np.where((ranges_m >= 0) & (ranges_m <= RANGE_M), noisy_m, np.inf)
            self._scans = scans
        return self._ranges_m.copy()

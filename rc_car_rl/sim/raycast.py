"""The ray-casting simulator: a round car with bicycle dynamics and lag, on an occupancy grid."""

import math
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.sim.camera import Look, render
from rc_car_rl.sim.maps import load_world
from rc_car_rl.sim.rays import distances, touches
from rc_car_rl.sim.simulator import Futures, Grid, Pose
from rc_car_rl.sim.world import CAR_RADIUS_M, World

# A flipped car lies this long before a passer-by turns it upright.
FLIPPED_S = 3.0

# These index ``Raycaster.state``, and mean nothing outside this module.
_X, _Y, _YAW, _SPEED, _STEER = range(5)
_SUBSTEP_S = 0.0125
_CORNERS_TRIED = 100
_WEDGE_MPS = 1.2
_ALL_ROUND_RAD = np.linspace(0, math.tau, 24, endpoint=False)
_SCAN_RAD = np.linspace(0, math.tau, 360, endpoint=False)
_PICTURE_SHAPE = (270, 480, 3)


class Chassis(NamedTuple):
    """The car's dynamics. The defaults are the benchmark's."""

    wheelbase_m: float = 0.33
    steer_lag_s: float = 0.07
    motor_lag_s: float = 0.15


@njit(cache=True, fastmath=True)
def _move(
    heights: Grid,
    clearance: Grid,
    cell_m: float,
    chassis: tuple[float, ...],
    state: Grid,
    steer_rad: float,
    speed_mps: float,
    duration_s: float,
) -> float:
    """Advance ``state`` towards a steering angle and a speed. An obstacle stops the car dead.

    Returns the signed speed of the hardest contact, or 0 where there was none.
    """
    substeps = max(1, math.ceil(duration_s / _SUBSTEP_S - 1e-9))
    dt = duration_s / substeps
    wheelbase_m, steer_lag_s, motor_lag_s = chassis
    steer_gain, speed_gain = 1 - math.exp(-dt / steer_lag_s), 1 - math.exp(-dt / motor_lag_s)
    impact = 0.0
    for _ in range(substeps):
        state[_STEER] += steer_gain * (steer_rad - state[_STEER])
        state[_SPEED] += speed_gain * (speed_mps - state[_SPEED])
        if speed_mps == 0 and abs(state[_SPEED]) < 0.05:
            state[_SPEED] = 0.0
        distance = state[_SPEED] * dt
        turn = distance * math.tan(state[_STEER]) / wheelbase_m
        x = state[_X] + distance * math.cos(state[_YAW] + turn / 2)
        y = state[_Y] + distance * math.sin(state[_YAW] + turn / 2)
        if touches(heights, clearance, x / cell_m, y / cell_m, CAR_RADIUS_M / cell_m):
            impact = state[_SPEED] if abs(state[_SPEED]) > abs(impact) else impact
            state[_SPEED] = 0.0
        else:
            state[_X], state[_Y], state[_YAW] = x, y, state[_YAW] + turn
    return impact


@njit(cache=True)
def _foresee(
    heights: Grid,
    clearance: Grid,
    cell_m: float,
    chassis: tuple[float, ...],
    start: Grid,
    sequences: Grid,
    step_s: float,
) -> Grid:
    """Return [sequences, horizon, (ahead_m, left_m, heading_rad, speed_mps, crashed)]."""
    future = np.zeros((*sequences.shape[:2], 5))
    cos, sin = math.cos(start[_YAW]), math.sin(start[_YAW])
    for index in range(len(sequences)):
        state, crashed = start.copy(), False
        for step, action in enumerate(sequences[index]):
            steer_rad, speed_mps = float(action[0]), float(action[1])
            if not crashed:
                crashed = (
                    _move(heights, clearance, cell_m, chassis, state, steer_rad, speed_mps, step_s)
                    != 0
                )
            x, y, then = state[_X] - start[_X], state[_Y] - start[_Y], future[index, step]
            then[0], then[1] = cos * x + sin * y, cos * y - sin * x
            then[2], then[3], then[4] = state[_YAW] - start[_YAW], state[_SPEED], crashed
    return future


class Raycaster:
    """A ``Simulator`` with every optional capability.

    ``state`` is (x, y, yaw, speed_mps, steer_rad) in the grid's frame.
    """

    radius_m = CAR_RADIUS_M

    def __init__(self, world: World, config: Config) -> None:
        self.world = world
        self.chassis = Chassis()
        self.look = Look()
        self.max_steer_rad = config.car.max_steer_rad
        self.impact_mps = 0.0
        self._flip_speed_mps = config.sim.flip_speed_mps
        self.put(np.zeros(5))

    @property
    def wheelbase_m(self) -> float:
        return self.chassis.wheelbase_m

    @property
    def pose(self) -> Pose:
        x, y, yaw, _, _ = self.state.tolist()
        return self.world.to_map(x, y, yaw)

    @property
    def speed_mps(self) -> float:
        return float(self.state[_SPEED])

    @property
    def wheel_angle_rad(self) -> float:
        return float(self.state[_STEER])

    @property
    def flipped(self) -> bool:
        return self._flipped_for_s > 0

    def place(self, seed: int) -> None:
        self.place_by(np.random.default_rng(seed))

    def place_by(self, rng: np.random.Generator) -> None:
        self.put(np.array([*self.world.start_pose(rng), 0.0, 0.0]))

    def restore(self, pose: Pose, speed_mps: float, steer_rad: float) -> None:
        x, y, yaw = self.world.from_map(*pose)
        if not self.world.has_room_at(x, y):
            raise RcCarError(
                f"there is no room for the car at x={pose[0]:g}, y={pose[1]:g} on this map"
            )
        self.put(np.array((x, y, yaw, speed_mps, steer_rad)))

    def put(self, state: Grid) -> None:
        """Put the car upright in a state of the grid's frame, without a check for room."""
        self.state = state
        self._flipped_for_s = 0.0

    def advance(self, steer_rad: float, speed_mps: float, duration_s: float) -> bool:
        if self._flipped_for_s > 0:
            self._flipped_for_s -= duration_s
            self.impact_mps = 0.0
            return False
        self.impact_mps = _move(*self._physics, self.state, steer_rad, speed_mps, duration_s)
        if abs(self.impact_mps) > self._flip_speed_mps:
            self.flip()
        return self.impact_mps != 0

    def picture(self) -> NDArray[np.uint8]:
        return self.picture_as(_PICTURE_SHAPE)

    def picture_as(self, shape: tuple[int, int, int]) -> NDArray[np.uint8]:
        x, y, yaw, _, _ = self.state.tolist()
        image = render(self.world, x, y, yaw, shape, self.look)
        return image[::-1, ::-1].copy() if self._flipped_for_s > 0 else image

    def scan(self) -> Grid:
        return self.distances_m(_SCAN_RAD)

    def distances_m(self, angles_rad: Grid) -> Grid:
        x, y, yaw, _, _ = self.state.tolist()
        cell_m = self.world.resolution_m
        grid = self.world.heights_cm, self.world.clearance
        return distances(*grid, x / cell_m, y / cell_m, angles_rad + yaw) * cell_m

    def foresee(self, sequences: Grid, step_s: float) -> Futures:
        future = _foresee(*self._physics, self.state, sequences, step_s)
        return Futures(future[..., :2], future[..., 2], future[..., 3], future[..., 4])

    def flip(self) -> None:
        self._flipped_for_s = FLIPPED_S
        self.state[_SPEED] = 0.0

    def wedge(self, rng: np.random.Generator) -> float:
        """Drive into many corners and keep the tightest. Return 0 where there is none."""
        corners = []
        for _ in range(_CORNERS_TRIED):
            self.place_by(rng)
            steer_rad = rng.uniform(-0.5, 0.5) * self.max_steer_rad
            if any(
                _move(*self._physics, self.state, steer_rad, _WEDGE_MPS, 0.05) for _ in range(400)
            ):
                corners.append((np.minimum(self.distances_m(_ALL_ROUND_RAD), 1).sum(), self.state))
        if not corners:
            return 0.0
        self.state = min(corners, key=lambda corner: corner[0])[1]
        self.state[_SPEED] = 0.0
        return _WEDGE_MPS

    @property
    def _physics(self) -> tuple[Grid, Grid, float, tuple[float, ...]]:
        # Numba takes longer to recognise a named tuple than to move the car.
        world = self.world
        return world.heights_cm, world.clearance, world.resolution_m, tuple(self.chassis)


def raycast(config: Config) -> Raycaster:
    """Return the ray-casting simulator in the config's world."""
    return Raycaster(load_world(config), config)

"""The simulated car's body: bicycle dynamics with lag, collisions and flips."""

import math
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from rc_car_rl.core.config.sections import Config
from rc_car_rl.sim.camera import Look, render
from rc_car_rl.sim.rays import Grid, distances, touches
from rc_car_rl.sim.world import CAR_RADIUS_M, Pose, World

MPS_PER_MOTOR = 4.0
# A flipped car lies this long before a passer-by turns it upright.
FLIPPED_S = 3.0

X, Y, YAW, SPEED, STEER = range(5)
CRASHED = STEER  # its place in what a body foresees
_SUBSTEP_S = 0.0125
_CORNERS_TRIED, _WEDGE_MPS = 100, 1.2
_ALL_ROUND = np.linspace(0, math.tau, 24, endpoint=False)


class Chassis(NamedTuple):
    """The defaults are the benchmark's."""

    wheelbase_m: float = 0.33
    steer_lag_s: float = 0.07
    motor_lag_s: float = 0.15


@njit(cache=True, fastmath=True)
def move(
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
        state[STEER] += steer_gain * (steer_rad - state[STEER])
        state[SPEED] += speed_gain * (speed_mps - state[SPEED])
        if speed_mps == 0 and abs(state[SPEED]) < 0.05:
            state[SPEED] = 0.0
        distance = state[SPEED] * dt
        turn = distance * math.tan(state[STEER]) / wheelbase_m
        x = state[X] + distance * math.cos(state[YAW] + turn / 2)
        y = state[Y] + distance * math.sin(state[YAW] + turn / 2)
        if touches(heights, clearance, x / cell_m, y / cell_m, CAR_RADIUS_M / cell_m):
            impact = state[SPEED] if abs(state[SPEED]) > abs(impact) else impact
            state[SPEED] = 0.0
        else:
            state[X], state[Y], state[YAW] = x, y, state[YAW] + turn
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
    future = np.zeros((*sequences.shape[:2], CRASHED + 1))
    cos, sin = math.cos(start[YAW]), math.sin(start[YAW])
    for index in range(len(sequences)):
        state, crashed = start.copy(), False
        for step, action in enumerate(sequences[index]):
            steer_rad, speed_mps = float(action[0]), float(action[1])
            if not crashed:
                crashed = (
                    move(heights, clearance, cell_m, chassis, state, steer_rad, speed_mps, step_s)
                    != 0
                )
            x, y, then = state[X] - start[X], state[Y] - start[Y], future[index, step]
            then[X], then[Y] = cos * x + sin * y, cos * y - sin * x
            then[YAW], then[SPEED], then[CRASHED] = state[YAW] - start[YAW], state[SPEED], crashed
    return future


class Body:
    """Holds ``steer`` and ``motor``, each in [-1, 1], until they are set again."""

    def __init__(self, world: World, config: Config, rng: np.random.Generator) -> None:
        self.world, self.chassis, self.look = world, Chassis(), Look()
        self._flip_speed_mps = config.sim.flip_speed_mps
        self._max_steer_rad = config.car.max_steer_rad
        self.steer = self.motor = 0.0
        self.place(rng)

    def place(self, rng: np.random.Generator) -> None:
        self.put(np.array([*self.world.start_pose(rng), 0.0, 0.0]))

    def put(self, state: Grid) -> None:
        """Upright, at (X, Y, YAW, SPEED, STEER) in the grid's frame."""
        self.state, self._flipped_for_s = state, 0.0

    @property
    def flipped(self) -> bool:
        return self._flipped_for_s > 0

    @property
    def speed_mps(self) -> float:
        return float(self.state[SPEED])

    @property
    def pose(self) -> Pose:
        """In the map's frame."""
        return self.world.to_map(*self.state[:SPEED].tolist())

    def advance(self, duration_s: float) -> float:
        """Returns the signed speed of the hardest contact, or 0 where there was none."""
        if self.flipped:
            self._flipped_for_s -= duration_s
            return 0.0
        impact_mps = move(
            *self._physics,
            self.state,
            self.steer * self._max_steer_rad,
            self.motor * MPS_PER_MOTOR,
            duration_s,
        )
        if abs(impact_mps) > self._flip_speed_mps:
            self.flip()
        return impact_mps

    def flip(self) -> None:
        self._flipped_for_s, self.state[SPEED] = FLIPPED_S, 0.0

    def wedge(self, rng: np.random.Generator) -> float:
        """Crash into the tightest of many corners that a car can drive into. Returns the speed."""
        corners = []
        for _ in range(_CORNERS_TRIED):
            self.place(rng)
            steer_rad = rng.uniform(-0.5, 0.5) * self._max_steer_rad
            if any(
                move(*self._physics, self.state, steer_rad, _WEDGE_MPS, 0.05) for _ in range(400)
            ):
                corners.append((np.minimum(self.distances_m(_ALL_ROUND), 1).sum(), self.state))
        if not corners:
            return 0.0
        self.state = min(corners, key=lambda corner: corner[0])[1]
        self.state[SPEED] = 0.0
        return _WEDGE_MPS

    def distances_m(self, angles_rad: Grid) -> Grid:
        """From the car's centre to the nearest obstacle, at each angle from straight ahead."""
        world, (x, y, yaw) = self.world, self.state[:SPEED].tolist()
        cell_m, grid = world.resolution_m, (world.heights_cm, world.clearance)
        return distances(*grid, x / cell_m, y / cell_m, angles_rad + yaw) * cell_m

    def foresee(self, sequences: Grid, step_s: float) -> Grid:
        """For [n, horizon, (steer_rad, speed_mps)], [n, horizon, (X, Y, YAW, SPEED, CRASHED)].

        Poses are from where the car is now. A crashed car stays where it is.
        """
        return _foresee(*self._physics, self.state, sequences, step_s)

    def view(self, shape: tuple[int, int, int]) -> NDArray[np.uint8]:
        x, y, yaw = self.state[:SPEED].tolist()
        image = render(self.world, x, y, yaw, shape, self.look)
        return image[::-1, ::-1].copy() if self.flipped else image

    @property
    def _physics(self) -> tuple[Grid, Grid, float, tuple[float, ...]]:
        """A plain tuple, since Numba takes longer to recognise a named one than to move the car."""
        world = self.world
        return world.heights_cm, world.clearance, world.resolution_m, tuple(self.chassis)

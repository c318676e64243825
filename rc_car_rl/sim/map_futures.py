"""Where a long car would go on a map, by a bicycle model, and how close it would come to things."""

import math
from typing import NamedTuple

import numpy as np

from rc_car_rl.sim.simulator import Futures, Grid, Pose
from rc_car_rl.sim.world import World

_SUBSTEPS = 4
# The model leaves out tyres and suspension, so a gap under this counts as a chance of a crash.
_MARGIN_M = 0.3


class Bicycle(NamedTuple):
    wheelbase_m: float
    length_m: float
    width_m: float
    steer_rate_rad_s: float
    trim_rad: float

    def gaps_m(self, world: World, x: Grid, y: Grid, yaw: Grid) -> Grid:
        """Return at most the room between the body and anything, at poses in the grid's frame."""
        third_m, cell_m = self.length_m / 3, world.resolution_m
        along_m = np.reshape((-third_m, 0, third_m), (3, *[1] * np.ndim(x)))
        rows, columns = (
            ((place + along_m * part) / cell_m).astype(int).clip(0, size - 1)
            for place, part, size in zip(
                (y, x), (np.sin(yaw), np.cos(yaw)), world.clearance.shape, strict=True
            )
        )
        covering_m = math.hypot(third_m, self.width_m) / 2
        return np.asarray((world.clearance[rows, columns].min(axis=0) - 1) * cell_m - covering_m)

    def futures(
        self, world: World, pose: Pose, wheel_rad: float, sequences: Grid, step_s: float
    ) -> Futures:
        """Drive [sequences, horizon, (steer_rad, speed_mps)] from a pose in the grid's frame.

        ``crashed`` is 1 after a touch, and below 0.25 after a pass within the margin.
        """
        steer_rad, speed_mps = np.repeat(sequences, _SUBSTEPS, axis=1).astype(float).T
        dt = step_s / _SUBSTEPS
        wheels_rad, now_rad = np.empty_like(steer_rad), np.full(len(sequences), wheel_rad)
        for index, wanted_rad in enumerate(steer_rad + self.trim_rad):
            reach_rad = self.steer_rate_rad_s * dt
            next_rad = now_rad + (wanted_rad - now_rad).clip(-reach_rad, reach_rad)
            wheels_rad[index], now_rad = (now_rad + next_rad) / 2, next_rad
        slip_rad = np.arctan(np.tan(wheels_rad) / 2)  # of the centre, halfway between the axles
        turns_rad = speed_mps * dt * np.sin(slip_rad) * 2 / self.wheelbase_m
        heading_rad = turns_rad.cumsum(axis=0)
        moved = (speed_mps * dt * np.exp(1j * (heading_rad - turns_rad / 2 + slip_rad))).cumsum(0)
        placed = complex(*pose[:2]) + moved * np.exp(1j * pose[2])
        gaps_m = self.gaps_m(world, placed.real, placed.imag, pose[2] + heading_rad)
        closeness = (1 - gaps_m / _MARGIN_M).clip(0) ** 2 / 4
        crashed = np.maximum.accumulate(np.where(gaps_m > 0, closeness, 1.0))
        ends = slice(_SUBSTEPS - 1, None, _SUBSTEPS)
        position_m = np.stack((moved.real[ends].T, moved.imag[ends].T), axis=-1)
        return Futures(position_m, heading_rad[ends].T, speed_mps[ends].T, crashed[ends].T)

"""A car's outline from above, as [corners, (ahead, left)] from its centre."""

import math

import numpy as np

from rc_car_rl.sim.simulator import CastsRays, Grid, Simulator

LENGTH_M, WIDTH_M = 0.5, 0.28  # of a 1:10 car


def outline_of(simulator: Simulator | None) -> Grid:
    """Return the simulator's own, or a 1:10 car's where it gives none or there is none."""
    if isinstance(simulator, CastsRays):
        angles_rad = np.linspace(0, math.tau, 32, endpoint=False)
        return np.asarray(
            simulator.radius_m * np.stack((np.cos(angles_rad), np.sin(angles_rad)), 1)
        )
    size_m = getattr(simulator, "length_m", LENGTH_M), getattr(simulator, "width_m", WIDTH_M)
    return np.asarray(np.array([(1, 1), (-1, 1), (-1, -1), (1, -1)]) / 2 * size_m)

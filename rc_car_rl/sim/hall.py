"""The world of ``sim.lane``: an open hall, in which only paint marks the way."""

import math

import numpy as np

from rc_car_rl.sim.hallway import BOX_SIDE_M, RESOLUTION_M
from rc_car_rl.sim.world import World

HALL_SIDE_M = 13.0
LANE_WIDTH_M = 1.0
HALL_BOXES = 8
_RADIUS_M, _BOX_TO_LANE_M = 4.2, 0.7
_WAVES_M = {2: 0.45, 3: 0.45, 5: 0.25}  # by how many there are in a lap


def hall(seed: int) -> World:
    """Return a hall with a painted loop that bends both ways, and cubes beside it."""
    from rc_car_rl.sim.lane import Lane  # A car has no Numba.

    rng = np.random.default_rng(seed)
    side = round(HALL_SIDE_M / RESOLUTION_M)
    angles = np.linspace(0, math.tau, 720, endpoint=False)
    radii_m = _RADIUS_M + sum(
        size_m * np.sin(count * angles + rng.uniform(0, math.tau))
        for count, size_m in _WAVES_M.items()
    )
    centre = (
        HALL_SIDE_M / 2 + RESOLUTION_M + (radii_m * np.stack((np.cos(angles), np.sin(angles)))).T
    )
    lane = Lane(centre, LANE_WIDTH_M, (side + 2, side + 2), RESOLUTION_M)
    heights = np.zeros((side, side), np.uint8)
    outside_m = lane.outside_m[1:-1, 1:-1]
    boxes = 0
    while boxes < HALL_BOXES:
        size = round(rng.uniform(*BOX_SIDE_M) / RESOLUTION_M)
        place = tuple(slice(first, first + size) for first in rng.integers(side - size, size=2))
        if outside_m[place].min() > _BOX_TO_LANE_M:
            heights[place] = round(size * RESOLUTION_M * 100)
            boxes += 1
    return World(heights, RESOLUTION_M, lane=lane)

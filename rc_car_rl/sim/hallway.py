"""The benchmark's world. Changing it makes every published figure incomparable."""

import numpy as np

from rc_car_rl.sim.world import WALL_CM, World

SIDE_M = 20.0
WIDTH_M = 3.0
BOXES = 14
BOX_SIDE_M = (0.3, 0.7)
RESOLUTION_M = 0.05


def hallway(seed: int) -> World:
    """Return a square loop of corridor, with a cube somewhere in each fourteenth of its length."""
    rng = np.random.default_rng(seed)
    side, width = round(SIDE_M / RESOLUTION_M), round(WIDTH_M / RESOLUTION_M)
    heights = np.zeros((side, side), np.uint8)
    heights[width:-width, width:-width] = WALL_CM
    leg = side - width
    for box in range(BOXES):
        turns, along = divmod((box + rng.uniform(0.2, 0.8)) / BOXES * 4, 1)
        size = round(rng.uniform(*BOX_SIDE_M) / RESOLUTION_M)
        column = round(width / 2 + along * leg - size / 2)
        row = rng.integers(width - size + 1)
        from_this_leg = np.rot90(heights, int(turns))
        from_this_leg[row : row + size, column : column + size] = round(size * RESOLUTION_M * 100)
    return World(heights, RESOLUTION_M)

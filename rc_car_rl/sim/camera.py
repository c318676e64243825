"""A ray-cast camera: one ray for each column of the image."""

import math
from typing import NamedTuple

import numpy as np
from numba import njit, uint64
from numpy.typing import NDArray

from rc_car_rl.sim.rays import cast, distances
from rc_car_rl.sim.simulator import Grid
from rc_car_rl.sim.textures import BOX, CEILING, FLOOR, LEVELS, SIZE, TEXEL_M, WALL, textures
from rc_car_rl.sim.world import WALL_CM, World

# The view is the same at every image size, so a scaled-down frame matches a small one.
_ASPECT = 36 / 64
_MAX_SURFACES = 8
# The floor shows through the lane's paint. It is a dull blue, and in grey as dark as some tiles.
_PAINT_OPACITY, _EDGE_LINE_SHADE = 0.7, 200
_PAINT = {1: np.array([60], np.float32), 3: np.array([50, 61, 82], np.float32)}  # by channels
_LANE_ROWS = 144  # a smaller view takes several samples in each row


class Look(NamedTuple):
    """The camera, the light and the surfaces. The defaults are the benchmark's."""

    height_m: float = 0.15
    view_deg: float = 100.0
    horizon: float = 0.5  # how far down the frame
    light_across_x: int = 256  # on a face, in 256ths
    light_across_y: int = 218
    texels: NDArray[np.uint8] | None = None  # as ``textures`` gives them


def render(
    world: World,
    x: float,
    y: float,
    yaw: float,
    shape: tuple[int, int, int],
    look: Look = Look(),  # noqa: B008
) -> NDArray[np.uint8]:
    """Return the view from a pose in the grid's frame: [height, width, channels], grey or RGB."""
    image = np.empty(shape, np.uint8)
    texels = textures(shape[2] == 3) if look.texels is None else look.texels
    grid = world.heights_cm, world.clearance, world.resolution_m
    _render(*grid, texels, look[:-1], x, y, yaw, image)
    if world.lane:
        lane, lines = _PAINT_OPACITY * lane_cover(world, x, y, yaw, shape[:2], look)[..., None]
        paint = (lane - lines) * _PAINT[shape[2]] + lines * _EDGE_LINE_SHADE
        image[:] = (1 - lane) * image + paint
    return image


def lane_cover(
    world: World,
    x: float,
    y: float,
    yaw: float,
    shape: tuple[int, int],
    look: Look = Look(),  # noqa: B008
) -> NDArray[np.float32]:
    """Return [2, height, width]: the share of each pixel that shows the lane, and its lines."""
    assert world.lane
    rows, columns = shape
    cell_m = world.resolution_m
    half_width = math.tan(math.radians(look.view_deg) / 2)
    samples = max(1, _LANE_ROWS // rows)
    lefts = (1 - (2 * np.arange(columns) + 1) / columns) * half_width
    cos, sin, angles = math.cos(yaw), math.sin(yaw), np.arctan(lefts)
    rays = np.stack((cos - lefts * sin, sin + lefts * cos), 1)
    # Every obstacle is taller than the camera, and so hides all the floor behind it.
    free = distances(world.heights_cm, world.clearance, x / cell_m, y / cell_m, yaw + angles)
    down = (np.arange(rows * samples) + 0.5) / (rows * samples) - look.horizon
    depths_m = np.where(
        down > 0, look.height_m / np.maximum(2 * half_width * _ASPECT * down, 1e-9), 0
    )
    free_m = free * cell_m * np.cos(angles)
    return world.lane.cover(np.array((x, y)), rays, free_m, depths_m.reshape(rows, samples))


@njit(cache=True, fastmath=True, inline="always")
def _level(pixel_m: float) -> int:
    level, texels = 0, pixel_m / TEXEL_M
    while texels > 1.4 and level < LEVELS - 1:
        level, texels = level + 1, texels / 2
    return level


@njit(cache=True, fastmath=True, inline="always")
def _wrap(texels: float) -> int:
    return int(texels + 1024 * SIZE) & (SIZE - 1)


@njit(cache=True, fastmath=True, error_model="numpy")
def _render(
    heights: Grid,
    clearance: Grid,
    cell_m: float,
    all_texels: Grid,
    look: tuple[float, float, float, int, int],
    x: float,
    y: float,
    yaw: float,
    image: Grid,
) -> None:
    """Draw into ``image``. Unsigned indexes spare Numba a test for a negative one at each pixel."""
    rows, columns, channels = image.shape
    pixels, texels, stride = image.ravel(), all_texels.ravel(), columns * channels
    height_m, view_deg, horizon, light_across_x, light_across_y = look
    half_width = math.tan(math.radians(view_deg) / 2)
    horizon, focal = rows * horizon, rows / 2 / (half_width * _ASPECT)
    cos, sin = math.cos(yaw), math.sin(yaw)
    x_texels, y_texels = x / TEXEL_M, y / TEXEL_M

    # Each row sees the floor or the ceiling at one depth.
    flat_texels, flat_start = np.empty(rows), np.empty(rows, np.int64)
    for row in range(rows):
        is_floor, off_horizon = row + 0.5 > horizon, max(abs(row + 0.5 - horizon), 0.5)
        depth = focal * (height_m if is_floor else WALL_CM / 100 - height_m) / off_horizon
        level = _level(depth / math.sqrt(focal * off_horizon))
        flat_texels[row] = depth / TEXEL_M
        flat_start[row] = ((FLOOR if is_floor else CEILING) * LEVELS + level) * SIZE * SIZE

    hits = np.empty((_MAX_SURFACES, 5))
    for column in range(columns):
        left = (1 - (2 * column + 1) / columns) * half_width
        ray_x, ray_y, length = cos - left * sin, sin + left * cos, math.sqrt(1 + left * left)
        dx, dy = ray_x / length, ray_y / length

        # The ray passes over boxes, each taller than the last, until it meets a wall.
        t, height_cm, count, top, foot = 0.0, 0, 0, 0.0, 0.0
        while height_cm < WALL_CM and count < _MAX_SURFACES:
            t, height_cm, across_x = cast(
                heights, clearance, x / cell_m, y / cell_m, dx, dy, t, height_cm
            )
            depth = max(t * cell_m / length, 1e-3)
            top = max(horizon - focal * (height_cm / 100 - height_m) / depth, 0.0)
            foot = min(max(horizon + focal * height_m / depth, 0.0), rows)
            level = _level(depth / focal / math.sqrt(max(abs(dx if across_x else dy), 0.05)))
            surface = WALL if height_cm == WALL_CM else BOX
            along = _wrap((x + y + depth * (ray_x + ray_y)) / TEXEL_M)
            hits[count, 0], hits[count, 1], hits[count, 2] = top, foot, depth / focal / TEXEL_M
            hits[count, 3] = ((surface * LEVELS + level) * SIZE + along) * SIZE
            hits[count, 4] = light_across_x if across_x else light_across_y
            count += 1

        for channel in range(channels):
            first_pixel, first_texel = (
                column * channels + channel,
                channel * (texels.size // channels),
            )
            for first_row, end_row in ((0, math.ceil(top)), (int(foot), rows)):
                for row in range(first_row, end_row):
                    reach = flat_texels[uint64(row)]
                    texel = first_texel + flat_start[uint64(row)]
                    texel += _wrap(x_texels + reach * ray_x) * SIZE + _wrap(
                        y_texels + reach * ray_y
                    )
                    pixels[uint64(first_pixel + row * stride)] = texels[uint64(texel)]
            # Surfaces are drawn far to near. An edge row is blended by how much of it is covered.
            for hit in range(count - 1, -1, -1):
                upper, lower, row_texels = hits[hit, 0], hits[hit, 1], hits[hit, 2]
                start, light = first_texel + int(hits[hit, 3]), int(hits[hit, 4])
                first_row, last_row = int(upper), math.ceil(lower) - 1
                up = height_m / TEXEL_M + (horizon - first_row - 0.5) * row_texels
                for row in range(first_row, last_row + 1):
                    shade = texels[uint64(start + _wrap(up))] * light >> 8
                    pixel = uint64(first_pixel + row * stride)
                    if row == first_row or row == last_row:  # noqa: SIM109
                        cover = min(lower, row + 1.0) - max(upper, float(row))
                        shade = int(cover * shade + (1 - cover) * pixels[pixel])
                    pixels[pixel] = shade
                    up -= row_texels

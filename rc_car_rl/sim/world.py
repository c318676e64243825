"""A world: an occupancy grid with heights, and the places where a car may start."""

import math
from functools import cached_property
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
from numpy.typing import NDArray

from rc_car_rl.core.errors import ConfigError
from rc_car_rl.sim.simulator import Pose

# Compiled code is imported only where it runs, since a car has no Numba.
if TYPE_CHECKING:
    from rc_car_rl.sim.lane import Lane

WALL_CM = 240
CAR_RADIUS_M = 0.2
FREE_AHEAD_M = 2.0

_START_RADIUS_M = CAR_RADIUS_M + 0.05
_START_CANDIDATES = 8000
_ENCLOSED_SHARE = 0.9


class World:
    """``heights_cm`` is [rows, columns], 0 where free; row 0 is the lowest y, as in a ROS map.

    The simulator works in the grid's frame, whose corner is the rim of wall added here.
    ``origin`` is the pose of the given grid's corner in the map's frame.
    """

    def __init__(
        self,
        heights_cm: NDArray[np.uint8],
        resolution_m: float,
        origin: Pose = (0.0, 0.0, 0.0),
        lane: "Lane | None" = None,
    ) -> None:
        self.heights_cm = np.pad(heights_cm, 1, constant_values=WALL_CM)
        self.resolution_m = resolution_m
        self.origin, self.lane = origin, lane
        free = (self.heights_cm == 0).astype(np.uint8)
        self.clearance: NDArray[Any] = cv2.distanceTransform(
            free, cv2.DIST_L2, cv2.DIST_MASK_PRECISE
        )

    def to_map(self, x: float, y: float, yaw: float) -> Pose:
        x0, y0, yaw0 = self.origin
        x, y = x - self.resolution_m, y - self.resolution_m
        cos, sin = math.cos(yaw0), math.sin(yaw0)
        return x0 + cos * x - sin * y, y0 + sin * x + cos * y, math.remainder(yaw + yaw0, math.tau)

    def from_map(self, x: float, y: float, yaw: float) -> Pose:
        x, y = (self.to_cells(np.array((x, y))) * self.resolution_m).tolist()
        return x, y, yaw - self.origin[2]

    def has_room_at(self, x: float, y: float, radius_m: float = CAR_RADIUS_M) -> bool:
        """Return whether a round car fits at a point of the grid's frame."""
        from rc_car_rl.sim.rays import touches

        in_cells = (metres / self.resolution_m for metres in (x, y, radius_m))
        return not touches(self.heights_cm, self.clearance, *in_cells)

    def to_cells(self, points: NDArray[Any]) -> NDArray[Any]:
        """Convert [n, (x, y)] in the map's frame to [n, (column, row)] of ``heights_cm``."""
        x0, y0, yaw0 = self.origin
        cos, sin = math.cos(yaw0), math.sin(yaw0)
        turned = (points - (x0, y0)) @ np.array([[cos, -sin], [sin, cos]])
        return np.asarray(turned / self.resolution_m + 1)

    def start_pose(self, rng: np.random.Generator) -> Pose:
        """Return a pose in the grid's frame, on the lane or else with room straight ahead."""
        from rc_car_rl.sim.rays import is_clear_ahead

        if self.lane:
            return self.lane.pose_on(rng)
        cell_m = self.resolution_m
        for _ in range(10_000 if len(self.start_cells) else 0):
            x, y = self.start_cells[rng.integers(len(self.start_cells))] + rng.uniform(-0.5, 0.5, 2)
            yaw = rng.uniform(-math.pi, math.pi)
            ahead, radius = FREE_AHEAD_M / cell_m, _START_RADIUS_M / cell_m
            if is_clear_ahead(self.heights_cm, self.clearance, x, y, yaw, ahead, radius):
                return x * cell_m, y * cell_m, yaw
        raise ConfigError(
            f"the map has no place for the car with {FREE_AHEAD_M:g} m free ahead; "
            "check its resolution, negate and free_thresh"
        )

    @cached_property
    def painted(self) -> NDArray[np.bool_]:
        """Return the cells of the lane, for a picture from above."""
        return self.lane.outside_m < 0 if self.lane else np.zeros(self.heights_cm.shape, bool)

    @property
    def track_bounds(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return the lowest and the highest (column, row) of a picture of the track."""
        margin = 0.8 / self.resolution_m
        return self.start_cells.min(axis=0) - margin, self.start_cells.max(axis=0) + margin

    @cached_property
    def start_cells(self) -> NDArray[Any]:
        """Return the centres of cells inside the walls, as [n, (column, row)].

        Many maps mark the outdoors and the courtyards as free too. The track is the connected
        region that runs along the most wall, less the parts of it that look out at the map's edge.
        """
        from rc_car_rl.sim.rays import enclosure

        radius = _START_RADIUS_M / self.resolution_m
        roomy = self.clearance > radius
        count, regions = cv2.connectedComponents(roomy.astype(np.uint8), connectivity=4)
        if count == 1:
            return np.empty((0, 2))
        by_wall = roomy & (self.clearance <= radius + 1)
        rim = math.ceil(radius) + 2
        by_wall[:rim] = by_wall[-rim:] = by_wall[:, :rim] = by_wall[:, -rim:] = False
        along = regions[by_wall] if by_wall.any() else regions[roomy]
        track = regions == np.bincount(along).argmax()
        left, top, width, height = cv2.boundingRect((track & by_wall).astype(np.uint8))
        walled = np.argwhere(track[top : top + height, left : left + width]) + np.array((top, left))
        inside = _thin_out(walled)
        inside = inside[enclosure(self.heights_cm, self.clearance, inside, _ENCLOSED_SHARE)]
        # An open field with pillars has no inside.
        return inside if len(inside) >= 50 else _thin_out(np.argwhere(track))


def _thin_out(cells: NDArray[Any]) -> NDArray[Any]:
    chosen = np.random.default_rng(0).choice(len(cells), min(len(cells), _START_CANDIDATES), False)
    return np.ascontiguousarray(cells[chosen, ::-1] + 0.5)

"""The sampler's messages on its map and its pace, as the page takes them."""

import math
from typing import Any

import numpy as np

from rc_car_rl.car.codec import yaw_of
from rc_car_rl.car.messages import numbers_in
from rc_car_rl.core.episode import Pace
from rc_car_rl.core.view import View
from rc_car_rl.policy.ground import BLOCKED_FROM

MOST_CELLS = 512 * 512


def pace_in(status: Any) -> Pace | None:
    number = numbers_in(status).get("pace") if status else None
    return next((pace for pace in Pace if pace == number), None)


def view_in(status: Any) -> dict[str, float] | None:
    """Return the fields of the policy's ``View``, if it has one."""
    numbers = numbers_in(status) if status else {}
    view = {name: numbers.get(f"view.{name}", math.nan) for name in View._fields}
    return view if all(map(math.isfinite, view.values())) else None


def map_in(grid: Any, crashes: Any, body: Any) -> dict[str, Any] | None:
    """Return the map. ``runs`` has a kind of cell and then how many follow, row after row.

    The kinds are 0 for unknown, 1 for free and 2 for blocked.
    """
    if not (grid and 0 < len(grid.data) == grid.info.width * grid.info.height <= MOST_CELLS):
        return None
    kinds = np.digitize(grid.data, (0, round(100 * BLOCKED_FROM)))
    starts = np.flatnonzero(np.diff(kinds, prepend=-1))
    origin = grid.info.origin
    places: Any = []
    if crashes and len(crashes.data) % 16 == 0:
        places = np.frombuffer(crashes.data, "<f4").reshape(-1, 4)[:, :2]
    return {
        "columns": grid.info.width,
        "rows": grid.info.height,
        "cell_m": listed(grid.info.resolution),
        "origin": listed((origin.position.x, origin.position.y, yaw_of(origin.orientation))),
        "runs": np.column_stack((kinds[starts], np.diff(starts, append=len(kinds)))).tolist(),
        "crashes": listed(places),
        "body": listed([(corner.x, corner.y) for corner in body.polygon.points] if body else []),
    }


def listed(numbers: Any) -> Any:
    """Return the numbers as JSON can hold them, to a thousandth."""
    return (
        np.nan_to_num(np.asarray(numbers, float), posinf=0, neginf=0)
        .clip(-1e9, 1e9)
        .round(3)
        .tolist()
    )

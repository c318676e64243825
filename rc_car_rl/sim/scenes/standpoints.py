"""Where in a room a picture is taken from. The hard cases get more than their natural share."""

import math

import numpy as np
from numpy.random import Generator

from rc_car_rl.core.view import Values, View
from rc_car_rl.sim.scenes.cameras import HIGHEST_M, LOWEST_M
from rc_car_rl.sim.scenes.rooms import Room
from rc_car_rl.sim.scenes.tracer import free_ranges
from rc_car_rl.sim.simulator import Pose

# A leg fills few pixels. From close by, a low wall looks much like floor with a room beyond it.
_AIMS = {"anywhere": 0.27, "longest way": 0.15, "near": 0.16, "low": 0.26, "leg": 0.16}
_ALL_ROUND_RAD = np.arange(8) * math.tau / 8
_LEAST_ROOM_M, _TRIES = 0.07, 50
_LEG_M, _FROM_A_LOW_THING_M = 0.1, 0.8


def random_standpoint(
    room: Room, outlines: Values, view: View, rng: Generator
) -> tuple[Pose, View]:
    """Return a pose with room for a camera, and the view at the height that suits the aim.

    Where the aim is out of reach, the last try stands, which may be outside the room.
    """
    aim = rng.choice(list(_AIMS), p=list(_AIMS.values()))
    for _ in range(_TRIES):
        (x, y, yaw), height_m = _tried(room, aim, rng)
        ranges_m = free_ranges(outlines, x, y, yaw + _ALL_ROUND_RAD)
        is_inside = 0 < x < room.size_m[0] and 0 < y < room.size_m[1]
        if is_inside and ranges_m.min() > _LEAST_ROOM_M:
            break
    view = view._replace(height_m=height_m or view.height_m)
    way = ranges_m.argmax() if aim == "longest way" else 0
    yaw += float(_ALL_ROUND_RAD[way])
    on_m = max(ranges_m[way] - _close_m(view, rng), 0) if aim in ("near", "low") else 0.0
    return (x + on_m * math.cos(yaw), y + on_m * math.sin(yaw), yaw + rng.normal(0, 0.15)), view


def _tried(room: Room, aim: str, rng: Generator) -> tuple[Pose, float | None]:
    """Return a pose that may be inside something, and a height if the aim has one."""
    yaw = rng.integers(4) * math.pi / 2 + rng.normal(0, 0.15 if rng.random() < 0.5 else 3)
    if aim == "low" and room.low_things:
        shares = np.array([thing.length_m for thing in room.low_things]) ** 2
        thing = room.low_things[rng.choice(len(shares), p=shares / shares.sum())]
        yaw = thing.yaw + math.pi * (rng.normal(0.5, 0.2) + rng.integers(2))
        off_m, bearing_rad = _FROM_A_LOW_THING_M, yaw
        height_m = min(max(thing.top_m * rng.uniform(0.7, 1.4), LOWEST_M), HIGHEST_M)
    elif aim == "leg" and (legs := [t for t in room.things if max(t.length_m, t.width_m) < _LEG_M]):
        thing, height_m = legs[rng.integers(len(legs))], None
        off_m, bearing_rad = rng.uniform(0.4, 2), yaw + rng.normal(0, 0.3)
    else:
        x, y = rng.uniform(0, room.size_m).tolist()
        return (x, y, yaw), None
    x, y = thing.x - off_m * math.cos(bearing_rad), thing.y - off_m * math.sin(bearing_rad)
    return (x, y, yaw), height_m


def _close_m(view: View, rng: Generator) -> float:
    """Return a range whose floor is anywhere from a little under the horizon to below the frame."""
    down = rng.uniform(view.horizon + 0.12, 0.62)
    ahead, _, up = view.directions(np.array((0.0, down))).tolist()
    return float(max(view.height_m * ahead / -up, _LEAST_ROOM_M))

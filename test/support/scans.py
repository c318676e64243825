"""Scans of a plain room, as lidars of many kinds would send them."""

import math

import numpy as np

from rc_car_rl.car import topics
from rc_car_rl.car.messages import Header, message_class, stamp
from rc_car_rl.core.config.profile import Lidar
from rc_car_rl.core.sectors import BEARINGS_RAD

SCAN, BOTH = "observation.inputs=[scan]", "observation.inputs=[camera,scan]"
# The rccar with an F1TENTH's lidar in place of its camera, which needs no ackermann_msgs.
LIDAR_CAR = (
    "car.profile={base: rccar, sensors: {camera: null, scan: "
    "{topic: scan, type: sensor_msgs/LaserScan, front_m: 0.15, rear_m: 0.38, side_m: 0.15}}}"
)
WALLS_M = np.array((-2.0, 3.0)), np.array((-1.0, 1.5))  # behind and ahead; right and left


def lidar(ahead_m=0.0, **mounting):
    edges = {"front_m": 0.25 - ahead_m, "rear_m": 0.25 + ahead_m, "side_m": 0.14}
    return Lidar(topic="scan", type=topics.SCAN, **edges, **mounting)


def to_the_walls_m(angles_rad=BEARINGS_RAD, x_m=0.0, y_m=0.0):
    ways = np.cos(angles_rad) + 1e-12, np.sin(angles_rad) + 1e-12
    both = zip(WALLS_M, (x_m, y_m), ways, strict=True)
    return np.minimum(*(((walls - at)[:, None] / way).max(0) for walls, at, way in both))


def laser_scan(ranges_m, first_rad=0.0, step_rad=None, least_m=0.1, most_m=12.0, sweep_s=0.0):
    step_rad = math.tau / len(ranges_m) if step_rad is None else step_rad
    ranges = np.array(ranges_m, np.float32)
    angles = first_rad, first_rad + step_rad * (len(ranges) - 1), step_rad
    times_s = sweep_s / max(len(ranges), 1), sweep_s
    return message_class(topics.SCAN)(
        Header(stamp(0), "laser"), *angles, *times_s, least_m, most_m, ranges, ranges[:0]
    )


def scan_of_the_room(mounted, beams=360, span_deg=360, way=1):
    step_rad = way * math.radians(span_deg) / beams
    own_rad = step_rad * (np.arange(beams) - beams // 2)
    angles_rad = own_rad * (-1 if mounted.upside_down else 1) + mounted.yaw_rad
    ranges_m = to_the_walls_m(angles_rad, (mounted.rear_m - mounted.front_m) / 2)
    return laser_scan(ranges_m, own_rad[0], step_rad)

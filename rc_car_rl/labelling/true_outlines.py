"""The simulator outlines its own lane, as a person would in VIA."""

from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from rc_car_rl.bags.reader import naming
from rc_car_rl.bags.steps import open_bag
from rc_car_rl.core.errors import LabelError
from rc_car_rl.labelling.frames import Frame
from rc_car_rl.labelling.shapes import Polygon
from rc_car_rl.sim.camera import lane_cover
from rc_car_rl.sim.hall import hall

_ROWS, _COLUMNS, _MARGIN = 720, 1280, 3
_LEAST_PIXELS = 40  # a speck on the horizon, which nobody would outline


def seed_of_lane(bag: Path) -> int:
    with naming(bag):
        origin = open_bag(bag).start.origin
    if not (origin and origin.sim.lane):
        raise LabelError(
            f"the simulator can't outline {bag}: it outlines only what `learn` or `collect` "
            "recorded with --set sim.lane=true"
        )
    return origin.seed


def true_outlines(frame: Frame, bag: Path) -> list[Polygon]:
    """In the pixels of the frame's file."""
    world, step = hall(seed_of_lane(bag)), next(islice(open_bag(bag).steps(), frame.step, None))
    assert step.pose  # the simulator has recorded its poses for as long as it has had a lane
    pose = world.from_map(*step.pose)
    lane = np.pad(lane_cover(world, *pose, (_ROWS, _COLUMNS))[0] > 0.5, _MARGIN, "edge")
    rings, links = cv2.findContours(lane.astype(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    outlines: dict[int, list[list[int]]] = {}
    for number, ring in enumerate(rings):
        corners = cv2.approxPolyDP(ring, 1, True)[:, 0].tolist()
        if len(corners) > 2 and cv2.contourArea(ring) >= _LEAST_PIXELS:
            # VIA has no holes, so an outline goes in to each, round it, and back the same way.
            outer = number if (parent := links[0, number, 3]) < 0 else parent
            path = outlines.setdefault(outer, [])
            path += [*corners, corners[0], *path[:1]]
    scales = frame.scale * np.array((frame.width / _COLUMNS, frame.height / _ROWS))
    paths = [(np.add(p, 0.5 - _MARGIN) * scales + frame.border).round(1) for p in outlines.values()]
    if not paths and frame.border:  # a region in the border alone says that nothing is drivable
        paths = [frame.border * np.array([(0, 0), (1, 0), (0, 1)])]
    return [Polygon(all_points_x=p[:, 0].tolist(), all_points_y=p[:, 1].tolist()) for p in paths]

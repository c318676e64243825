"""The simulator outlines its own lane, as a person would in VIA."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from rc_car_rl.bags.reader import naming
from rc_car_rl.bags.steps import open_own_bag
from rc_car_rl.core.errors import LabelError
from rc_car_rl.labelling.frames import ExportedFrame
from rc_car_rl.labelling.shapes import Polygon
from rc_car_rl.sim.camera import lane_cover
from rc_car_rl.sim.hall import hall
from rc_car_rl.sim.world import World

_DRAWN_ROWS, _DRAWN_COLUMNS = 720, 1280
_EDGE_PIXELS = 3
_LEAST_PIXELS = 40  # Nobody would outline a smaller speck on the horizon.


def seed_of_lane(bag: Path) -> int:
    """Return the seed of the hall that a bag was driven in, or raise LabelError."""
    with naming(bag):
        origin = open_own_bag(bag).start.origin
    if not (origin and origin.sim.lane):
        raise LabelError(
            f"the simulator can't outline {bag}: it outlines only what `learn` or `collect` "
            "recorded with --set sim.lane=true"
        )
    return origin.seed


def true_outlines(frames: Iterable[tuple[ExportedFrame, Path]]) -> dict[str, list[Polygon]]:
    """Outline frames, each given with its bag. Return polygons in each file's pixels, by file."""
    hall_of = cache(hall)

    @cache
    def drive_in(bag: Path) -> tuple[World, list[Any]]:
        # The simulator has recorded its poses for as long as it has had a lane.
        return hall_of(seed_of_lane(bag)), [step.pose for step in open_own_bag(bag).steps()]

    outlines = {}
    for frame, bag in frames:
        world, poses = drive_in(bag)
        outlines[frame.file] = _outline(frame, world, poses[frame.step])
    return outlines


def _outline(frame: ExportedFrame, world: World, map_pose: list[float]) -> list[Polygon]:
    pose = world.from_map(*map_pose)
    lane = np.pad(
        lane_cover(world, *pose, (_DRAWN_ROWS, _DRAWN_COLUMNS))[0] > 0.5, _EDGE_PIXELS, "edge"
    )
    rings, links = cv2.findContours(lane.astype(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    outlines: dict[int, list[list[int]]] = {}
    for number, ring in enumerate(rings):
        corners = cv2.approxPolyDP(ring, 1, True)[:, 0].tolist()
        if len(corners) > 2 and cv2.contourArea(ring) >= _LEAST_PIXELS:
            # VIA has no holes, so an outline goes in to each, round it, and back the same way.
            outer = number if (parent := links[0, number, 3]) < 0 else parent
            path = outlines.setdefault(outer, [])
            path += [*corners, corners[0], *path[:1]]
    scales = frame.scale * np.array((frame.width / _DRAWN_COLUMNS, frame.height / _DRAWN_ROWS))
    paths = [
        (np.add(p, 0.5 - _EDGE_PIXELS) * scales + frame.border).round(1) for p in outlines.values()
    ]
    if not paths and frame.border:  # a region in the border alone says that nothing is drivable
        paths = [frame.border * np.array([(0, 0), (1, 0), (0, 1)])]
    return [Polygon(all_points_x=p[:, 0].tolist(), all_points_y=p[:, 1].tolist()) for p in paths]

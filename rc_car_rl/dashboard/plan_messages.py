"""A driver's decision as standard messages, for the dashboard, RViz and Foxglove.

Every place is in metres ahead and to the left of the rear axle, as it was at the decision.
"""

import math
from typing import Any

import cv2
import numpy as np

from rc_car_rl.car import topics
from rc_car_rl.car.messages import Header, message_class, named, stamp, stamp_ns
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.episode import Intent
from rc_car_rl.core.odometry import seen_from
from rc_car_rl.core.view import Values, View
from rc_car_rl.policy.driver import DriverDecision
from rc_car_rl.policy.ground import BLOCKED_FROM
from rc_car_rl.policy.hazard_map import BLOCKED, CELL_M, FREE, HazardMap
from rc_car_rl.policy.planner import Plan
from rc_car_rl.report.pace_words import LABELS, reason_for

TOPICS = (
    *(topics.PLAN_PATH, topics.PLAN_CANDIDATES, topics.PLAN_MAP, topics.PLAN_CRASHES),
    *(topics.PLAN_BODY, topics.PLAN_STATUS, topics.PLAN_CAPTION),
)
UNKNOWN = -1

_KNOWN_FROM = 0.4
_CAPTION_SHAPE = 56, 560

_Path, _Cloud, _Grid, _Outline, _Image = (
    message_class(topics.TYPES[topic])
    for topic in (
        *(topics.PLAN_PATH, topics.PLAN_CANDIDATES, topics.PLAN_MAP),
        *(topics.PLAN_BODY, topics.PLAN_CAPTION),
    )
)
_Field = message_class("sensor_msgs/msg/PointField")
_GridInfo = message_class("nav_msgs/msg/MapMetaData")
_Stamped, _Pose, _Point, _Quaternion, _Polygon, _Corner = (
    message_class(f"geometry_msgs/msg/{name}")
    for name in ("PoseStamped", "Pose", "Point", "Quaternion", "Polygon", "Point32")
)
_FIELDS = [_Field(name, 4 * n, _Field.FLOAT32, 1) for n, name in enumerate(("x", "y", "z", "risk"))]


def message_on(
    topic: str, decision: DriverDecision, view: View | None, config: Config, now_ns: int
) -> Any:
    """Return the decision's message on one of ``TOPICS``, or None where it has none."""
    header = Header(stamp(now_ns), config.planner.frame_id)
    plan, hazards = decision.state.plan, decision.state.hazards
    match topic:
        case topics.PLAN_PATH if plan:
            return _path(header, plan)
        case topics.PLAN_CANDIDATES if plan:
            # Markers take longer to pack than to plan.
            return _cloud(header, plan.candidate_paths_m, plan.candidate_risks)
        case topics.PLAN_MAP if hazards:
            return _grid(header, hazards)
        case topics.PLAN_CRASHES if hazards:
            places_m = seen_from(hazards.pose, np.pad(hazards.crashes, ((0, 0), (0, 1))))
            return _cloud(header, places_m[None, :, :2], np.ones((1, len(places_m))))
        case topics.PLAN_BODY if hazards:
            return _body(header, hazards.centre_m, config)
        case topics.PLAN_STATUS:
            return _status(header, decision.intent, view)
        case topics.PLAN_CAPTION:
            return _caption(header, decision.intent)
    return None


def _pose(x: float, y: float, yaw: float) -> Any:
    return _Pose(_Point(x, y, 0.0), _Quaternion(0.0, 0.0, math.sin(yaw / 2), math.cos(yaw / 2)))


def _path(header: Any, plan: Plan) -> Any:
    poses = [(0.0, 0.0, 0.0), *np.column_stack((plan.path_m, plan.headings_rad)).tolist()]
    return _Path(header, [_Stamped(header, _pose(*pose)) for pose in poses])


def _cloud(header: Any, places_m: Values, risks: Values) -> Any:
    """Return [rows, columns, 2] places, each with its risk."""
    points = np.dstack((places_m, np.zeros_like(risks), risks)).astype("<f4")
    rows, columns = risks.shape
    data = points.reshape(-1).view(np.uint8)
    return _Cloud(header, rows, columns, _FIELDS, False, 16, 16 * columns, data, True)


def _grid(header: Any, hazards: HazardMap) -> Any:
    """Return the cells as they are. The grid's origin turns them to the car, at no cost."""
    blocked, free = hazards.layers[BLOCKED], hazards.layers[FREE]
    cells = (100 * blocked).astype(np.int8)
    cells[(blocked < BLOCKED_FROM) & (blocked + free < _KNOWN_FROM)] = UNKNOWN
    corner_m = hazards.pose[:2] - (hazards.cells_of(hazards.pose[:2]) + 0.5) * CELL_M
    origin = _pose(*seen_from(hazards.pose, np.append(corner_m, 0)).tolist())
    rows, columns = cells.shape
    return _Grid(header, _GridInfo(header.stamp, CELL_M, columns, rows, origin), cells.reshape(-1))


def _body(header: Any, centre_m: float, config: Config) -> Any:
    ahead_m, left_m = config.car.length_m / 2, config.car.width_m / 2
    signs = (1, 1), (1, -1), (-1, -1), (-1, 1)
    corners = [_Corner(centre_m + x * ahead_m, y * left_m, 0.0) for x, y in signs]
    return _Outline(header, _Polygon(corners))


def _status(header: Any, intent: Intent, view: View | None) -> Any:
    numbers = {"pace": float(intent.pace), "room_m": intent.room_m}
    if view:
        numbers |= {f"view.{name}": value for name, value in view._asdict().items()}
    return named(stamp_ns(header.stamp), numbers, reason_for(intent.pace, intent.room_m))


def _caption(header: Any, intent: Intent) -> Any:
    """Return the reason as a picture, since RViz has no display for a string."""
    picture = np.zeros(_CAPTION_SHAPE, np.uint8)
    lines = LABELS[intent.pace].capitalize(), reason_for(intent.pace, intent.room_m)
    for words, baseline, scale in zip(lines, (22, 46), (0.7, 0.46), strict=True):
        font = cv2.FONT_HERSHEY_SIMPLEX
        cv2.putText(picture, words, (8, baseline), font, scale, (255,), 1, cv2.LINE_AA)
    height, width = _CAPTION_SHAPE
    return _Image(header, height, width, "mono8", 0, width, picture.reshape(-1))

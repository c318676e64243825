"""The newest plan, for RViz and Foxglove."""

import math
from typing import Any

import numpy as np

from rc_car_rl.car import topics
from rc_car_rl.car.messages import Header, message_class, stamp
from rc_car_rl.core.car import Clock
from rc_car_rl.core.config.sections import Config
from rc_car_rl.driving.sampler import Sampler
from rc_car_rl.policy.planner import Plan
from rc_car_rl.ros.link import NEWEST, Link

_Path, _Cloud = (message_class(topics.TYPES[t]) for t in (topics.PLAN_PATH, topics.PLAN_CANDIDATES))
_Field = message_class("sensor_msgs/msg/PointField")
_Stamped, _Pose, _Point, _Quaternion = (
    message_class(f"geometry_msgs/msg/{name}")
    for name in ("PoseStamped", "Pose", "Point", "Quaternion")
)
_FIELDS = [_Field(name, 4 * n, _Field.FLOAT32, 1) for n, name in enumerate(("x", "y", "z", "risk"))]


class PlanView:
    """It publishes as a chore, after the command has gone out, and only while someone listens."""

    def __init__(self, link: Link, clock: Clock, config: Config, sampler: Sampler) -> None:
        self._clock, self._frame_id, self._sampler = clock, config.planner.frame_id, sampler
        self._outboxes = {
            _path: link.outbox(topics.PLAN_PATH, NEWEST),
            _candidates: link.outbox(topics.PLAN_CANDIDATES, NEWEST),
        }
        self._shown: Plan | None = None

    def publish(self) -> None:
        plan = decision.state.plan if (decision := self._sampler.last_decision) else None
        if plan and plan is not self._shown:
            self._shown = plan
            for message_of, outbox in self._outboxes.items():
                if outbox.publisher.get_subscription_count():
                    header = Header(stamp(self._clock.now_ns()), self._frame_id)
                    outbox.send(message_of(header, plan))


def _path(header: Any, plan: Plan) -> Any:
    poses = [(0.0, 0.0, 0.0), *np.column_stack((plan.path_m, plan.headings_rad)).tolist()]
    return _Path(
        header,
        [
            _Stamped(
                header,
                _Pose(
                    _Point(x, y, 0.0), _Quaternion(0.0, 0.0, math.sin(yaw / 2), math.cos(yaw / 2))
                ),
            )
            for x, y, yaw in poses
        ],
    )


def _candidates(header: Any, plan: Plan) -> Any:
    """Return a row of points for each candidate. Markers take longer to pack than to plan."""
    risks = plan.candidate_risks
    points = np.dstack((plan.candidate_paths_m, np.zeros_like(risks), risks)).astype("<f4")
    rows, columns = risks.shape
    data = points.reshape(-1).view(np.uint8)
    return _Cloud(header, rows, columns, _FIELDS, False, 16, 16 * columns, data, True)

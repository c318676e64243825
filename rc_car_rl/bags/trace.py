"""What a bag says of each step besides its episode: times, plans, poses and the gate's stops."""

import math
import struct
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rc_car_rl.bags.files.mcap import McapFile
from rc_car_rl.bags.files.storage import Data, Place, Topic
from rc_car_rl.bags.format import PLANNED, POSE, TOPIC_KEY, Origin, Start, mcap_of
from rc_car_rl.bags.reader import open_mcap
from rc_car_rl.car import reasons, topics
from rc_car_rl.car.codec import yaw_of
from rc_car_rl.car.messages import TYPESTORE, numbers_in, unpack
from rc_car_rl.core.car import SECOND_NS

Values = NDArray[Any]

_POSE_TYPES = (
    "geometry_msgs/msg/PoseStamped",
    "geometry_msgs/msg/PoseWithCovarianceStamped",
    "nav_msgs/msg/Odometry",
)
_ACTED = "policy_version", "latency_s", "risk", "least_risk", "random", *PLANNED
_NOWHERE = math.nan, math.nan, math.nan


@dataclass(frozen=True)
class Trace:
    """Of T steps. NaN stands for what the bag doesn't hold."""

    origin: Origin | None
    times_s: Values  # [T + 1], since the first observation
    frame_lags_s: Values  # [T + 1]: how much longer than its quickest each frame took to come
    poses: Values  # [T + 1, (x, y, yaw)] in the map's frame
    versions: Values  # [T]
    latencies_s: Values  # [T]
    risks: Values  # [T]
    least_risks: Values  # [T]
    random: Values  # [T]: 1 for an action drawn at random
    planned: Values  # [T, (steer_rad, speed_mps)]
    stops: dict[int, list[str]]  # by step, why the gate didn't pass its command; up to a crash
    taken_after_the_crash: bool  # by a person, within the last step

    @property
    def has_intents(self) -> bool:
        """Bags have had them since format 5."""
        return not np.isnan(self.random).all()

    def part(self, first: int, steps: int) -> "Trace":
        """Return the trace of the ``steps`` that follow the bag's ``first`` ones."""
        acted, seen = slice(first, first + steps), slice(first, first + steps + 1)
        return replace(
            self,
            times_s=self.times_s[seen] - self.times_s[first],
            frame_lags_s=self.frame_lags_s[seen],
            poses=self.poses[seen],
            versions=self.versions[acted],
            latencies_s=self.latencies_s[acted],
            risks=self.risks[acted],
            least_risks=self.least_risks[acted],
            random=self.random[acted],
            planned=self.planned[acted],
            stops={n - first: said for n, said in self.stops.items() if first <= n < acted.stop},
            taken_after_the_crash=self.taken_after_the_crash and acted.stop == len(self.versions),
        )


def read_trace(bag: Path) -> Trace:
    """Of a verified bag. Most of a car's messages are passed over, and no frame is decoded."""
    file = mcap_of(bag)
    tracer = _Tracer(open_mcap(file)[0])
    McapFile(file, name_key=TOPIC_KEY).scan(tracer.sink_for)
    return tracer.trace()


@dataclass
class _Sink:
    add: Callable[[int, Data, Place], None]
    needs_bytes: int = sys.maxsize


class _Tracer:
    def __init__(self, start: Start) -> None:
        self._origin, camera = start.origin, start.profile.sensors.camera.topic
        listeners = {
            topics.ROLLOUT_STEP: self._on_step,
            topics.GATE_APPLIED: self._on_answer,
            topics.SIM_CAMERA: self._on_frame,
            camera: self._on_frame,
        }
        if start.version == 1:  # its channels have only their full names
            listeners = {topics.full_name(start.namespace, t): f for t, f in listeners.items()}
        self._listeners = listeners
        self._times_ns: list[int] = []
        self._rows: list[tuple[float, ...]] = []
        self._stops: dict[int, list[str]] = {}
        self._poses: dict[Topic, Data] = {}
        self._frame_delay_ns, self._stamp_ns = math.nan, 0
        self._has_crashed = self._taken_after_the_crash = False

    def sink_for(self, topic: Topic) -> Any:
        if topic.name in self._listeners:
            return _Sink(self._listeners[topic.name])
        if topic.type in _POSE_TYPES:
            return _Sink(lambda time_ns, data, place: self._poses.__setitem__(topic, data))
        return _Sink(lambda time_ns, data, place: None, needs_bytes=0)

    def trace(self) -> Trace:
        rows = np.array(self._rows)
        delays_s, acted = rows[:, 0] / SECOND_NS, rows[1:, 4:]
        versions, latencies_s, risks, least_risks, random = acted[:, :5].T
        return Trace(
            origin=self._origin,
            times_s=(np.array(self._times_ns) - self._times_ns[0]) / SECOND_NS,
            frame_lags_s=delays_s - np.fmin.reduce(delays_s),
            poses=rows[:, 1:4],
            versions=versions.astype(int),
            latencies_s=latencies_s,
            risks=risks,
            least_risks=least_risks,
            random=random,
            planned=acted[:, 5:],
            stops=self._stops,
            taken_after_the_crash=self._taken_after_the_crash,
        )

    def _on_step(self, time_ns: int, data: Data, place: Place) -> None:
        numbers = numbers_in(unpack(topics.ROLLOUT_STEP, bytes(data)))
        pose = [numbers[name] for name in POSE] if POSE[0] in numbers else self._pose()
        acted = (numbers.get(name, math.nan) for name in _ACTED)
        self._times_ns.append(time_ns)
        self._rows.append((self._frame_delay_ns, *pose, *acted))

    def _on_answer(self, time_ns: int, data: Data, place: Place) -> None:
        if not self._rows:  # it is of the reset
            return
        said = reasons.reasons_in(unpack(topics.GATE_APPLIED, bytes(data)))
        if self._has_crashed:
            self._taken_after_the_crash |= reasons.is_takeover(said)
            return
        self._has_crashed = reasons.is_crash(said)
        for reason in said:
            if not reasons.is_crash([reason]):
                stops = self._stops.setdefault(len(self._rows) - 1, [])
                stops += [reason] * (reason not in stops)

    def _on_frame(self, time_ns: int, data: Data, place: Place) -> None:
        """The camera's clock may be another, so only changes of the delay mean anything."""
        seconds, nanoseconds = struct.unpack_from("<iI" if data[1] else ">iI", data, 4)
        stamp_ns = seconds * SECOND_NS + nanoseconds
        is_stamped = stamp_ns not in (0, self._stamp_ns)  # some drivers never set it
        self._frame_delay_ns = time_ns - stamp_ns if is_stamped else math.nan
        self._stamp_ns = stamp_ns

    def _pose(self) -> tuple[float, float, float]:
        """From any topic that places the car in the map's frame."""
        for topic, data in self._poses.items():
            message: Any = TYPESTORE.deserialize_cdr(bytes(data), topic.type)
            if message.header.frame_id.lstrip("/") == "map":
                pose = getattr(message.pose, "pose", message.pose)
                return pose.position.x, pose.position.y, yaw_of(pose.orientation)
        return _NOWHERE

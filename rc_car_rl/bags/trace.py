"""What a bag says of each step besides its episode: times, plans, poses and the gate's stops."""

import math
import struct
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rc_car_rl.bags.format import Origin
from rc_car_rl.bags.steps import StoredStep, open_own_bag
from rc_car_rl.car import reasons, topics
from rc_car_rl.car.codec import yaw_of
from rc_car_rl.car.decode import newest_frame
from rc_car_rl.car.messages import unpack
from rc_car_rl.core.car import SECOND_NS
from rc_car_rl.core.episode import Pace

Values = NDArray[Any]

_POSE_TYPES = (
    "geometry_msgs/msg/PoseStamped",
    "geometry_msgs/msg/PoseWithCovarianceStamped",
    "nav_msgs/msg/Odometry",
)
_TRACED_TYPES = (topics.TEXT, topics.NAMED, topics.IMAGE, topics.COMPRESSED_IMAGE, *_POSE_TYPES)
_NOWHERE = math.nan, math.nan, math.nan


@dataclass(frozen=True)
class Trace:
    """The record of T steps. NaN stands for what the bag doesn't hold."""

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
    paces: Values  # [T]: each a ``Pace``, which is CRUISING before format 7
    rooms_m: Values  # [T]
    stops: dict[int, list[str]]  # by step, why the gate didn't pass its command; up to a crash
    taken_after_the_crash: bool  # a person took over within the last step

    @property
    def has_intents(self) -> bool:
        """Return whether the bag says what its driver meant, as bags do from format 5 on."""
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
            paces=self.paces[acted],
            rooms_m=self.rooms_m[acted],
            stops={n - first: said for n, said in self.stops.items() if first <= n < acted.stop},
            taken_after_the_crash=self.taken_after_the_crash and acted.stop == len(self.versions),
        )


def read_trace(bag: Path) -> Trace:
    """Return the trace of a verified bag. No frame is decoded, and most sensors are passed over."""
    opened = open_own_bag(bag, _TRACED_TYPES)
    camera, locator, gate = _FrameDelay(), _Locator(), _GateAnswers()
    times_ns: list[int] = []
    rows: list[tuple[float, ...]] = []
    for step in opened.steps():
        if rows:  # the first observation's answers are of the reset
            gate.add(len(rows) - 1, step)
        times_ns.append(step.time_ns)
        rows.append((camera.delay_ns(step), *(step.pose or locator.pose(step)), *_action_of(step)))
    table = np.array(rows)
    delays_s, poses, acted = table[:, 0] / SECOND_NS, table[:, 1:4], table[1:, 4:]
    versions, latencies_s, risks, least_risks, random, paces, rooms_m = acted[:, :7].T
    return Trace(
        origin=opened.start.origin,
        times_s=(np.array(times_ns) - times_ns[0]) / SECOND_NS,
        frame_lags_s=delays_s - np.fmin.reduce(delays_s),
        poses=poses,
        versions=versions.astype(int),
        latencies_s=latencies_s,
        risks=risks,
        least_risks=least_risks,
        random=random,
        planned=acted[:, 7:],
        paces=paces.astype(int),
        rooms_m=rooms_m,
        stops=gate.stops,
        taken_after_the_crash=gate.taken_after_the_crash,
    )


def _action_of(step: StoredStep) -> tuple[float, ...]:
    """Return the policy's version, the latency, and the intent with its action last."""
    driven = step.record.get("policy_version", math.nan), step.record.get("latency_s", math.nan)
    if not (intent := step.intent):
        return *driven, *[math.nan] * 3, Pace.CRUISING, *[math.nan] * 3
    risks = intent.risk, intent.least_risk
    return *driven, *risks, intent.is_random, intent.pace, intent.room_m, *intent.action


@dataclass
class _FrameDelay:
    """Times the frames. The camera's clock may be another, so only changes mean anything."""

    stamp_ns: int = 0

    def delay_ns(self, step: StoredStep) -> float:
        try:
            _, time_ns, data = newest_frame(step.messages, step.codec)
        except ValueError:  # a car with only a lidar
            return math.nan
        seconds, nanoseconds = struct.unpack_from("<iI" if data[1] else ">iI", data, 4)
        stamp_ns = seconds * SECOND_NS + nanoseconds
        is_stamped = stamp_ns not in (0, self.stamp_ns)  # some drivers never set it
        self.stamp_ns = stamp_ns
        return time_ns - stamp_ns if is_stamped else math.nan


@dataclass
class _Locator:
    """Follows a real car on any topic that places it in the map's frame."""

    newest: dict[str, bytes] = field(default_factory=dict)

    def pose(self, step: StoredStep) -> tuple[float, float, float]:
        for topic, _, data in step.messages:
            if step.codec.types.get(topic) in _POSE_TYPES:
                self.newest[topic] = data
        for topic, data in self.newest.items():
            message = step.codec.unpack(topic, data)
            if message.header.frame_id.lstrip("/") == "map":
                pose = getattr(message.pose, "pose", message.pose)
                return pose.position.x, pose.position.y, yaw_of(pose.orientation)
        return _NOWHERE


@dataclass
class _GateAnswers:
    """Gathers why the gate didn't pass each step's command, up to a crash."""

    stops: dict[int, list[str]] = field(default_factory=dict)
    has_crashed: bool = False
    taken_after_the_crash: bool = False

    def add(self, number: int, step: StoredStep) -> None:
        for topic, _, data in step.messages:
            if topic != topics.GATE_APPLIED:
                continue
            said = reasons.reasons_in(unpack(topic, data))
            if self.has_crashed:
                self.taken_after_the_crash |= reasons.is_takeover(said)
                continue
            self.has_crashed = reasons.is_crash(said)
            for reason in said:
                if not reasons.is_crash([reason]) and reason not in self.stops.get(number, ()):
                    self.stops.setdefault(number, []).append(reason)

"""The steps in our own bags: the record that closes each one, and the pass that reads them."""

import math
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rc_car_rl.bags.files.mcap import read_strictly
from rc_car_rl.bags.format import (
    FRAME_NUMBER,
    IMPORT_STATE,
    TOPIC_KEY,
    Ending,
    Start,
    check_version,
    mcap_of,
)
from rc_car_rl.bags.stints import ID_DIGITS, Stint, stints_of
from rc_car_rl.car import topics
from rc_car_rl.car.codec import MessageCodec, codec_of
from rc_car_rl.car.decode import decode_step, newest_frame, reading_of
from rc_car_rl.car.messages import named, numbers_in, unpack
from rc_car_rl.core.car import Message
from rc_car_rl.core.config.observation import ObservationConfig
from rc_car_rl.core.episode import Intent, Pace, Step
from rc_car_rl.core.errors import BagError, DamagedBag

# These are the names in a step's record. The plan and the pose are there from format 5 on,
# the pace and the room from format 7 on, and the policy's id from format 9 on.
_GOAL = "goal_speed_mps", "goal_heading_rad"
_ASKED = "asked_steer_rad", "asked_speed_mps"
_PLANNED = "planned_steer_rad", "planned_speed_mps"
_POSE = "x_m", "y_m", "yaw_rad"


def step_message(time_ns: int, step: Step) -> Message:
    """Return the record that follows a step's messages. It omits what those decode to."""
    numbers = dict(zip(_GOAL, step.inputs["goal"].tolist(), strict=True))
    if step.asked is not None:
        numbers.update(zip(_ASKED, step.asked.tolist(), strict=True))
        numbers.update(policy_version=step.policy_version, latency_s=step.latency_s)
    if step.policy_id:
        numbers["policy_id"] = int(step.policy_id, 16)
    if intent := step.intent:
        if intent.action is not None:
            numbers.update(zip(_PLANNED, np.ravel(intent.action).tolist(), strict=False))
        if not math.isnan(intent.risk):
            numbers.update(risk=intent.risk, least_risk=intent.least_risk)
        numbers.update(random=intent.is_random, pace=intent.pace)
        if not math.isnan(intent.room_m):
            numbers["room_m"] = intent.room_m
    if step.pose is not None:
        numbers.update(zip(_POSE, step.pose.tolist(), strict=True))
    return Message(topics.ROLLOUT_STEP, time_ns, named(time_ns, numbers))


class StoredStep(NamedTuple):
    """An observation's messages, and the record of the action that led to it."""

    start: Start
    codec: MessageCodec
    time_ns: int
    messages: list[Message]
    record: dict[str, float]

    def decode(self, observation: ObservationConfig) -> Step:
        """Return what an episode keeps of the step, decoded just as it was while the car drove."""
        reading = decode_step(self.messages, self.codec, observation, self.start.max_steer_rad)
        inputs = reading.inputs | {"goal": np.array(self._numbers(_GOAL), np.float32)}
        if _ASKED[0] not in self.record:
            return Step(inputs)
        asked = np.array(self._numbers(_ASKED), np.float32)
        version, latency_s = int(self.record["policy_version"]), self.record["latency_s"]
        return Step(inputs, asked, reading.applied, version, latency_s)

    def driving(self) -> Step:
        """Return who drove the step, with what intent, and how the car moved. It has no frame."""
        unread = None, 0, self.codec, ObservationConfig(), self.start.max_steer_rad
        state = reading_of(self.messages, *unread).state
        number = int(self.record.get("policy_id", 0))
        return Step(
            {"state": state, "goal": np.array(self._numbers(_GOAL), np.float32)},
            policy_version=int(self.record.get("policy_version", 0)),
            intent=self.intent,
            policy_id=f"{number:0{ID_DIGITS}x}" if number else "",
        )

    def frame(self) -> Any:
        """Return the camera's message as it was recorded."""
        message = newest_frame(self.messages, self.codec)
        return self.codec.unpack(message.topic, message.body)

    @property
    def intent(self) -> Intent | None:
        """Return what the driver meant, if it was recorded. What it didn't plan is NaN."""
        if "random" not in self.record:
            return None
        planned = [self.record.get(name, math.nan) for name in _PLANNED]
        risk, least_risk = (
            self.record.get("risk", math.nan),
            self.record.get("least_risk", math.nan),
        )
        pace, room_m = Pace(int(self.record.get("pace", 0))), self.record.get("room_m", math.nan)
        return Intent(planned, risk, least_risk, bool(self.record["random"]), pace, room_m=room_m)

    @property
    def pose(self) -> list[float] | None:
        """Return the simulator's (x, y, yaw) in the map's frame, if it was recorded."""
        return self._numbers(_POSE) if _POSE[0] in self.record else None

    @property
    def source_frame(self) -> float | None:
        """Return the frame's number in the recording that it was imported from, if it is known."""
        for topic, _, body in self.messages:
            if topic == IMPORT_STATE:
                return numbers_in(self.codec.unpack(topic, body)).get(FRAME_NUMBER)
        return None

    def _numbers(self, names: Iterable[str]) -> list[float]:
        return [self.record[name] for name in names]


@dataclass
class OwnBag:
    """One pass over a bag. Read either its ``messages`` or its ``steps``."""

    start: Start
    messages: Iterator[Message]  # those after the start record, in the order of their writing
    ending: Ending | None = None  # set when ``steps`` comes to it; a cut bag has none

    def steps(self) -> Iterator[StoredStep]:
        codec = codec_of(self.start.profile)
        consumed: list[Message] = []
        for message in self.messages:
            if message.topic == topics.ROLLOUT_STEP:
                record = numbers_in(unpack(message.topic, message.body))
                yield StoredStep(self.start, codec, message.time_ns, consumed, record)
                consumed = []
            elif message.topic == topics.ROLLOUT_END:
                self.ending = Ending.model_validate_json(unpack(message.topic, message.body).data)
            else:
                consumed.append(message)

    def stints(self, ending: Ending) -> list[Stint]:
        steps, start = (step.driving() for step in self.steps()), self.start
        return stints_of(steps, ending.end, ending.reason, start.step_s, start.profile.wheelbase_m)


def open_own_bag(bag: Path, only_types: Container[str] | None = None) -> OwnBag:
    """Read a bag's start record. ``only_types`` must hold the types of our own records."""
    messages = read_strictly(mcap_of(bag), TOPIC_KEY, only_types)
    first = next(messages, None)
    if first is None:
        raise DamagedBag("none of it reached the disk")
    if not first.topic.endswith(topics.ROLLOUT_START):
        raise BagError("it was not recorded by rc_car_rl")
    record = unpack(topics.ROLLOUT_START, first.body).data
    check_version(record)
    start = Start.model_validate_json(record)
    if start.version == 1:  # its channels have only their full names
        prefix = f"{start.namespace}/"
        messages = (Message(m.topic.removeprefix(prefix), m.time_ns, m.body) for m in messages)
    return OwnBag(start, messages)

"""The car's newest message on each topic. Browsers ask for it, and nothing is queued for them."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np

from rc_car_rl.car import reasons, topics
from rc_car_rl.car.codec import codec_of
from rc_car_rl.car.diagnostics import DRIVING, STOP_REQUESTED, reasons_in_headline, status_in
from rc_car_rl.car.messages import frame_delay_s, numbers_in, stamp_ns
from rc_car_rl.car.resample import resampled
from rc_car_rl.car.switches import LOWEST_CAP_MPS, SPEED_CAP
from rc_car_rl.core.car import to_ns
from rc_car_rl.core.config.fields import finite
from rc_car_rl.core.config.profile import Channel
from rc_car_rl.core.config.sections import Config
from rc_car_rl.dashboard.camera import CameraWatch
from rc_car_rl.dashboard.pictures import jpeg_of, jpeg_of_scan
from rc_car_rl.dashboard.situation import NO_GATE, Pacing, situation_of
from rc_car_rl.dashboard.surroundings import listed, map_in, pace_in, view_in

SILENT_AFTER_S = 1.5  # the gate's diagnostics come once a second
ANSWERS_SILENT_AFTER_S = 0.5  # and its answers 20 times as often
WATCHED_FOR_S = 5.0
MOST_CANDIDATES, MOST_POINTS = 48, 24

_MOCKS_ASPECT = 16 / 9  # whatever the size of its frames
_NO_BATTERY_NEWS = {reasons.stale(key) for key in ("battery", "battery_low")}


class Live:
    """The car as it is now. One thread tells it of messages, and others read it.

    Each entry is replaced whole, so that they need no lock.
    """

    def __init__(self, config: Config, camera_height_m: float, now_s: Callable[[], float]) -> None:
        self._config, self._camera_height_m, self.now_s = config, camera_height_m, now_s
        self._codec = codec_of(config.car.profile)
        self._sensors = sensors = self._codec.sensors
        shown = sensors.camera or sensors.scan
        assert shown
        self._shown = shown.topic
        # These are worth hearing only while somebody watches. The diagnostics always are.
        self.topics = {
            *(stream.topic for stream in (shown, sensors.speed, sensors.heading) if stream),
            *(topics.GATE_APPLIED, topics.SAMPLER_STATUS, topics.PLAN_PATH, topics.PLAN_CANDIDATES),
            *(topics.PLAN_MAP, topics.PLAN_CRASHES, topics.PLAN_BODY, topics.PLAN_STATUS),
        }
        self._newest: dict[str, tuple[bytes, float]] = {}
        self._gate: tuple[dict[str, str], float] = {}, -math.inf
        self._gate_clock_ns: int | None = None  # its computer's time of day, less this clock's
        self._camera = CameraWatch(
            shown.stale_s or config.car.stale_s, "camera" if sensors.camera else "lidar"
        )
        self._asked_s = -math.inf
        self._jpeg_of = lru_cache(1)(self._encode)
        # The node sets these from the ROS graph. In lockstep, the mock's time is not the clock's.
        self.is_mock = self.is_lockstep = False
        self.gates = 0

    @property
    def is_watched(self) -> bool:
        return self.now_s() - self._asked_s < WATCHED_FOR_S

    @property
    def gate(self) -> dict[str, str] | None:
        """Return the gate's status as of its newest answer, or None if it is silent or gone."""
        status, status_s = self._gate
        now_s = self.now_s()
        _, answer_s = self._newest.get(topics.GATE_APPLIED, (b"", -math.inf))
        hears_answers = answer_s > status_s - ANSWERS_SILENT_AFTER_S and not self.is_lockstep
        limit_s = ANSWERS_SILENT_AFTER_S if hears_answers else SILENT_AFTER_S
        # One lost status is no silence while its answers keep coming.
        if now_s - max(status_s, answer_s) >= limit_s or now_s - status_s >= 3 * SILENT_AFTER_S:
            return None
        if answer_s > status_s and (answer := self._message(topics.GATE_APPLIED)):
            status = _updated_by(answer, status)
        return None if status["message"] == reasons.EXITING else status

    @property
    def question(self) -> str | None:
        """Return what the sampler asks of a person, if anything, or None while it is silent."""
        status = self._message(topics.SAMPLER_STATUS)
        return status.header.frame_id if status else None

    @property
    def gate_count(self) -> int:
        """Return how many gates there are. One may have found another before this node has."""
        has_another = reasons.OTHER_GATE in _reasons_of(self.gate)
        return max(self.gates, 2 if has_another else 0)

    def hear(self, topic: str, data: bytes) -> None:
        now_s = self.now_s()
        if topic == self._shown:
            self._camera.see(data, now_s, self._delay_s(data, now_s))
        if topic != topics.DIAGNOSTICS:
            self._newest[topic] = data, now_s
            return
        with suppress(ValueError):
            array = self._codec.unpack(topic, data)
            if status := status_in(array, self._config.car.namespace):
                self._gate = status, now_s
                self._gate_clock_ns = stamp_ns(array.header.stamp) - to_ns(now_s)

    def stop_listening(self) -> None:
        """Forget the watched topics, since their silence will now say nothing about the car."""
        self._newest = {}

    def frame(self) -> bytes | None:
        """Return a JPEG, or None while the camera is silent. Raise ValueError for a bad frame."""
        self._asked_s = self.now_s()
        data = self._fresh(self._shown)
        return self._jpeg_of(data) if data else None

    def state(self) -> dict[str, Any]:
        self._asked_s = now_s = self.now_s()
        gate = self.gate
        values = gate or {}
        sampler = self._message(topics.SAMPLER_STATUS)
        question = self.question or ""
        applied_mps = (
            _applied_mps(answer) if (answer := self._message(topics.GATE_APPLIED)) else 0.0
        )
        speed_mps = self._reading(self._sensors.speed)
        present = _reasons_of(gate)
        status = self._decided(topics.PLAN_STATUS)
        pace = pace_in(status)
        pacing = None if pace is None else Pacing(pace, status.header.frame_id)
        now = NO_GATE
        if self._gate[0]:
            now = situation_of(gate, question, applied_mps, self.gate_count, pacing)
        return {
            "time_s": now_s,
            "situation": now._asdict(),
            "gate": gate
            and {
                "armed": values.get("armed") == "true",
                "estop": values.get("estop") == "true",
                "min_cap_mps": LOWEST_CAP_MPS,
                **{key: number_in(values.get(key)) for key in (SPEED_CAP, "max_speed_mps")},
                **{key: values.get(key, "") for key in ("disarmed_by", "gamepad", "note")},
            },
            "question": question,
            "sampler": {k: finite(v) for k, v in numbers_in(sampler).items()} if sampler else {},
            "speed_mps": number_in(values.get("speed_mps")) if speed_mps is None else speed_mps,
            "heading_rad": self._reading(self._sensors.heading),
            "battery_v": number_in(values.get("battery_v")),
            "battery_low": reasons.LOW_BATTERY in present
            and _NO_BATTERY_NEWS.isdisjoint(present)
            and not values.get("battery_question"),
            "plan": self._plan(),
            "map": map_in(
                *map(self._decided, (topics.PLAN_MAP, topics.PLAN_CRASHES, topics.PLAN_BODY))
            ),
            "camera": {
                "sensor": self._camera.sensor,
                "view": view_in(status),
                "fault": self._camera.fault(now_s),
                "view_deg": self._config.model.view_deg,
                "height_m": self._camera_height_m,
                "aspect": _MOCKS_ASPECT if self.is_mock else None,
            },
            "is_mock": self.is_mock,
            "without_policy": "lidar" if self._config.observation.has_scan else "random",
        }

    def _plan(self) -> dict[str, Any] | None:
        """Return the paths in metres ahead and to the left. A candidate also has its risk."""
        cloud, path = map(self._decided, (topics.PLAN_CANDIDATES, topics.PLAN_PATH))
        if not (cloud and path and 0 < len(cloud.data) == cloud.height * cloud.width * 16):
            return None
        points = np.frombuffer(cloud.data, "<f4").reshape(cloud.height, cloud.width, 4)
        shown = points[_evenly_spaced(cloud.height, MOST_CANDIDATES)][
            :, _evenly_spaced(cloud.width, MOST_POINTS)
        ]
        chosen = [(pose.pose.position.x, pose.pose.position.y) for pose in path.poses]
        return {"candidates": listed(shown[..., [0, 1, 3]]), "chosen": listed(chosen)}

    def _decided(self, topic: str) -> Any:
        """Return a message on the driver's newest decision, unless that is some steps old."""
        return self._message(topic, max(3 * self._config.step_s, 0.5))

    def _delay_s(self, frame: bytes, now_s: float) -> float | None:
        """Return a frame's age by the clock of the car's computer, which need not be this one."""
        if self._gate_clock_ns is None or self.is_lockstep:
            return None
        return frame_delay_s(frame, self._gate_clock_ns + to_ns(now_s))

    def _fresh(self, topic: str, within_s: float = SILENT_AFTER_S) -> bytes | None:
        data, heard_s = self._newest.get(topic, (b"", -math.inf))
        return data if self.now_s() - heard_s < within_s else None

    def _message(self, topic: str, within_s: float = SILENT_AFTER_S) -> Any:
        with suppress(ValueError):
            return self._codec.unpack(topic, self._fresh(topic, within_s))
        return None

    def _reading(self, channel: Channel | None) -> float | None:
        with suppress(ValueError):
            if channel and (data := self._fresh(channel.topic, channel.stale_s or SILENT_AFTER_S)):
                return finite(self._codec.value(channel, data))
        return None

    def _encode(self, data: bytes) -> bytes:
        message, lidar = self._codec.unpack(self._shown, data), self._sensors.scan
        if lidar and not self._sensors.camera:
            return jpeg_of_scan(resampled(message, lidar))
        return jpeg_of(message)


def number_in(text: str | None) -> float | None:
    try:
        return finite(float(text or ""))
    except ValueError:
        return None


def _reasons_of(status: dict[str, str] | None) -> list[str]:
    return reasons_in_headline(status["message"]) if status else []


def _applied_mps(answer: Any) -> float:
    """Return the speed that the gate let through, or its motor value: only the sign counts."""
    applied = numbers_in(answer)
    return applied.get("speed_mps") or applied.get("motor", 0.0)


def _updated_by(answer: Any, status: dict[str, str]) -> dict[str, str]:
    """Return the status with the news of a later answer.

    The status that told of a change may have been lost, and the next is a second away.
    """
    present = reasons.reasons_in(answer)
    message = reasons.joined(present) or (DRIVING if _applied_mps(answer) else STOP_REQUESTED)
    is_latched = reasons.ESTOP in present
    is_armed = not (is_latched or reasons.DISARMED in present)
    news = {"message": message, "armed": str(is_armed).lower(), "estop": str(is_latched).lower()}
    if is_armed:
        news["disarmed_by"] = ""
    if message == DRIVING and status["message"] != DRIVING:  # the note said why it stood
        news["note"] = ""
    return status | news


def _evenly_spaced(count: int, most: int) -> Any:
    """Return evenly spaced indexes, with the first and the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)

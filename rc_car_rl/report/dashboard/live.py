"""The newest word from the car on each topic. Browsers ask for it; nothing is queued for them."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np

from rc_car_rl.car import reasons, topics
from rc_car_rl.car.diagnostics import status_in
from rc_car_rl.car.dialect import dialect_of
from rc_car_rl.car.messages import numbers_in
from rc_car_rl.car.switches import LOWEST_CAP_MPS, SPEED_CAP
from rc_car_rl.core.config import Config
from rc_car_rl.core.fields import finite
from rc_car_rl.core.profile import Channel
from rc_car_rl.report.dashboard.pictures import jpeg_of
from rc_car_rl.report.dashboard.situation import situation_of

SILENT_AFTER_S = 1.5  # the gate's diagnostics come once a second
WATCHED_FOR_S = 5.0
MOST_CANDIDATES, MOST_POINTS = 48, 24

_MOCKS_ASPECT = 16 / 9  # whatever the size of its frames


class Live:
    """One thread tells it of messages and others read it. Each entry is replaced whole."""

    def __init__(self, config: Config, camera_height_m: float, now_s: Callable[[], float]) -> None:
        self._config, self._camera_height_m, self.now_s = config, camera_height_m, now_s
        self._dialect = dialect_of(config.car.profile)
        self._sensors = sensors = self._dialect.sensors
        # Worth hearing only while somebody watches. The diagnostics always are.
        self.topics = {
            *(
                stream.topic
                for stream in (sensors.camera, sensors.speed, sensors.heading)
                if stream
            ),
            *(topics.GATE_APPLIED, topics.SAMPLER_STATUS, topics.PLAN_PATH, topics.PLAN_CANDIDATES),
        }
        self._newest: dict[str, tuple[bytes, float]] = {}
        self._gate: tuple[dict[str, str], float] = {}, -math.inf
        self._asked_s = -math.inf
        self._jpeg_of = lru_cache(1)(self._encode)
        self.is_mock, self.gates = False, 0  # as the ROS graph has it

    @property
    def is_watched(self) -> bool:
        return self.now_s() - self._asked_s < WATCHED_FOR_S

    @property
    def gate(self) -> dict[str, str] | None:
        """Its status, or None while it is silent."""
        status, heard_s = self._gate
        # One lost status is no silence while its answers keep coming.
        limit_s = SILENT_AFTER_S * (3 if self._fresh(topics.GATE_APPLIED) else 1)
        return status if self.now_s() - heard_s < limit_s else None

    def hear(self, topic: str, data: bytes) -> None:
        if topic != topics.DIAGNOSTICS:
            self._newest[topic] = data, self.now_s()
            return
        with suppress(ValueError):
            if status := status_in(self._dialect.unpack(topic, data), self._config.car.namespace):
                self._gate = status, self.now_s()

    def frame(self) -> bytes | None:
        """A JPEG, or None while the camera is silent. Raises ValueError where it is no picture."""
        self._asked_s = self.now_s()
        data = self._fresh(self._sensors.camera.topic)
        return self._jpeg_of(data) if data else None

    def state(self) -> dict[str, Any]:
        self._asked_s = now_s = self.now_s()
        gate, sampler = self.gate, self._message(topics.SAMPLER_STATUS)
        applied = numbers_in(answer) if (answer := self._message(topics.GATE_APPLIED)) else {}
        question = sampler.header.frame_id if sampler else ""
        told_mps = applied.get("speed_mps") or applied.get("motor", 0.0)
        # The status that said so may have been lost, and the next is a second away.
        is_driving = told_mps and not answer.header.frame_id
        if gate and is_driving and self._newest[topics.GATE_APPLIED][1] > self._gate[1]:
            gate = gate | {"message": "driving", "armed": "true", "estop": "false"}
        values, speed_mps = gate or {}, self._reading(self._sensors.speed)
        return {
            "time_s": now_s,
            "situation": situation_of(gate, question, told_mps, self.gates)._asdict(),
            "gate": gate
            and {
                "armed": values.get("armed") == "true",
                "estop": values.get("estop") == "true",
                "min_cap_mps": LOWEST_CAP_MPS,
                **{key: number_in(values.get(key)) for key in (SPEED_CAP, "max_speed_mps")},
            },
            "question": question,
            "sampler": {k: finite(v) for k, v in numbers_in(sampler).items()} if sampler else {},
            "speed_mps": number_in(values.get("speed_mps")) if speed_mps is None else speed_mps,
            "heading_rad": self._reading(self._sensors.heading),
            "battery_v": number_in(values.get("battery_v")),
            "battery_low": reasons.LOW_BATTERY in values.get("message", ""),
            "plan": self._plan(),
            "camera": {
                "view_deg": self._config.model.view_deg,
                "height_m": self._camera_height_m,
                "aspect": _MOCKS_ASPECT if self.is_mock else None,
            },
            "is_mock": self.is_mock,
        }

    def _plan(self) -> dict[str, Any] | None:
        """In metres ahead and to the left; a candidate's points add the risk so far."""
        lasts_s = max(3 * self._config.step_s, 0.5)
        cloud, path = (
            self._message(t, lasts_s) for t in (topics.PLAN_CANDIDATES, topics.PLAN_PATH)
        )
        if not (cloud and path and 0 < len(cloud.data) == cloud.height * cloud.width * 16):
            return None
        points = np.frombuffer(cloud.data, "<f4").reshape(cloud.height, cloud.width, 4)
        shown = points[_spread(cloud.height, MOST_CANDIDATES)][:, _spread(cloud.width, MOST_POINTS)]
        chosen = [(pose.pose.position.x, pose.pose.position.y) for pose in path.poses]
        return {"candidates": _listed(shown[..., [0, 1, 3]]), "chosen": _listed(chosen)}

    def _fresh(self, topic: str, within_s: float = SILENT_AFTER_S) -> bytes | None:
        data, heard_s = self._newest.get(topic, (b"", -math.inf))
        return data if self.now_s() - heard_s < within_s else None

    def _message(self, topic: str, within_s: float = SILENT_AFTER_S) -> Any:
        with suppress(ValueError):
            return self._dialect.unpack(topic, self._fresh(topic, within_s))
        return None

    def _reading(self, channel: Channel | None) -> float | None:
        with suppress(ValueError):
            if channel and (data := self._fresh(channel.topic)):
                return finite(self._dialect.value(channel, data))
        return None

    def _encode(self, data: bytes) -> bytes:
        return jpeg_of(self._dialect.unpack(self._sensors.camera.topic, data))


def number_in(text: str | None) -> float | None:
    try:
        return finite(float(text or ""))
    except ValueError:
        return None


def _spread(count: int, most: int) -> Any:
    """Evenly spaced indexes, with the first and the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def _listed(numbers: Any) -> Any:
    return np.nan_to_num(np.asarray(numbers, float), posinf=0, neginf=0).round(3).tolist()

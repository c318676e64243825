"""Says why a car on ROS should not drive just now, in words for the operator."""

from collections.abc import Iterable

from rc_car_rl.car import reasons, topics
from rc_car_rl.car.detect import FrozenCamera
from rc_car_rl.car.messages import frame_delay_s, stamp_ns, unpack
from rc_car_rl.core.car import to_ns
from rc_car_rl.core.config.sections import Config
from rc_car_rl.ros.feed import Feed
from rc_car_rl.ros.link import Link

_NAMES_SHOWN = 5


class Health:
    def __init__(self, link: Link, feed: Feed, config: Config) -> None:
        self._link, self._feed, self._config = link, feed, config
        self._sensors = sensors = link.codec.sensors
        self.camera = FrozenCamera()
        lidar = sensors.scan if config.observation.has_scan else None
        decoded = (
            sensors.camera,
            lidar,
            sensors.speed,
            sensors.heading,
            sensors.steer,
            sensors.motor,
        )
        flags = [flag for flag in link.codec.flags.values() if not flag.only_on_change]
        streams = [stream for stream in (*decoded, *flags) if stream]
        self._stale_ns = {s.topic: to_ns(s.stale_s or config.car.stale_s) for s in streams}
        # A step reads the first kind, and waits for news of the second. Slow topics are spared.
        self.decoded = list(dict.fromkeys(stream.topic for stream in decoded if stream))
        awaited = [s.topic for s in streams if s is sensors.camera or not s.stale_s]
        self.awaited = [*dict.fromkeys(awaited), topics.GATE_APPLIED]
        self._stale_ns[topics.GATE_APPLIED] = to_ns(config.car.stale_s)

    def is_fresh(self, topic: str, now_ns: int) -> bool:
        heard = topic in self._feed.newest
        return heard and now_ns - self._feed.time_of(topic) <= self._stale_ns[topic]

    def gate_reasons(self, now_ns: int) -> list[str]:
        fresh = self.is_fresh(topics.GATE_APPLIED, now_ns)
        return reasons.reasons_in(self._feed.answer()) if fresh else []

    def gate_reasons_since(self, request_ns: int) -> list[str]:
        """Return every reason since that request, as even a brief stop spoils a step."""
        answers = (
            unpack(m.topic, m.body) for m in self._feed.unread if m.topic == topics.GATE_APPLIED
        )
        since = (answer for answer in answers if stamp_ns(answer.header.stamp) >= request_ns)
        return [reason for answer in since for reason in reasons.reasons_in(answer)]

    def problems(self, gate_reasons: Iterable[str], now_ns: int) -> list[str]:
        stale = [topic for topic in self._stale_ns if not self.is_fresh(topic, now_ns)]
        if len(stale) == len(self._stale_ns):
            return [reasons.ReasonKind.NO_CAR.value + self._link.namespace]
        problems = []
        if topics.GATE_APPLIED in stale:
            stale.remove(topics.GATE_APPLIED)
            problems.append(reasons.ReasonKind.SILENT_GATE.value)
        for reason in dict.fromkeys(gate_reasons):
            if reason in (*reasons.OF_A_REQUEST, reasons.FLIP):
                continue
            key = reasons.stale_sensor(reason)
            if key == "camera" and self._is_late():
                problems.append("the camera's frames are old when they arrive")
            elif key == "scan" and self._hears_scans(now_ns):
                problems.append("the lidar sees too little ahead of the car, or no beam returns")
            elif key and (stream := dict(self._sensors).get(key)):
                stale.append(stream.topic)
            else:
                problems.append(reasons.in_words(reason))
        if stale:
            problems.insert(0, self.nothing_new_on(stale))
        frame = self._feed.frame()
        if self._config.detect.frozen_camera and frame and self.camera.is_frozen(frame.body):
            problems.append(reasons.FROZEN_PICTURE)
        return problems

    def _hears_scans(self, now_ns: int) -> bool:
        lidar = self._sensors.scan
        return bool(lidar and lidar.topic in self._stale_ns and self.is_fresh(lidar.topic, now_ns))

    def _is_late(self) -> bool:
        frame = self._feed.frame()
        delay_s = frame and frame_delay_s(frame.body, frame.time_ns)
        return bool(frame and delay_s and to_ns(delay_s) > self._stale_ns[frame.topic])

    def nothing_new_on(self, silent: list[str]) -> str:
        names = list(map(self._link.name_of, dict.fromkeys(silent)))
        more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
        return f"{reasons.ReasonKind.SILENT_TOPICS.value}{', '.join(names[:_NAMES_SHOWN])}{more}"

"""The crash detectors on a bag, as the gate runs them live, for tuning their thresholds."""

from dataclasses import dataclass, field
from pathlib import Path

from rc_car_rl.bags.format import mcap_of
from rc_car_rl.bags.reader import open_mcap, verify
from rc_car_rl.car import topics
from rc_car_rl.car.codec import codec_of
from rc_car_rl.car.messages import numbers_in, unpack
from rc_car_rl.car.watch import Watch
from rc_car_rl.core.car import SECOND_NS, Command
from rc_car_rl.core.config.sections import Config


@dataclass
class DetectorResults:
    end: str
    seconds: float = 0.0
    first_s: dict[str, float] = field(default_factory=dict)  # when each flag or detector fired
    peak_jolt_mps2: float | None = None


def find_crashes(bag: Path, config: Config) -> DetectorResults:
    """With the bag's own profile and the config's thresholds. Every detector runs."""
    findings = DetectorResults(verify(bag).end)
    start, messages = open_mcap(mcap_of(bag))
    codec = codec_of(start.profile)
    watch, imu = Watch(codec, config, derive_all=True), codec.sensors.acceleration
    start_ns = None
    for topic, time_ns, body in messages:
        if topic == topics.GATE_APPLIED:
            watch.drive(Command(**numbers_in(unpack(topic, body))))
        watch.hear(topic, body, time_ns)
        hits = watch.take_hits()
        if start_ns is None:  # until the first step record, the messages are of the reset
            start_ns = time_ns if topic == topics.ROLLOUT_STEP else None
            continue
        findings.seconds = (time_ns - start_ns) / SECOND_NS
        for hit in sorted(hits):
            findings.first_s.setdefault(hit, findings.seconds)
        if imu and topic == imu.topic:
            level_mps2 = codec.acceleration(imu, body)[0]
            findings.peak_jolt_mps2 = max(findings.peak_jolt_mps2 or 0.0, level_mps2)
    return findings

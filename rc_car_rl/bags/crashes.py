"""Running the gate's crash detectors over a bag, for tuning their thresholds."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from rc_car_rl.bags.heavy_frames import raw_frame
from rc_car_rl.bags.reader import verify
from rc_car_rl.bags.steps import open_own_bag
from rc_car_rl.car import topics
from rc_car_rl.car.codec import MessageCodec, codec_of
from rc_car_rl.car.frames import decode_frame, size_of
from rc_car_rl.car.messages import numbers_in, unpack
from rc_car_rl.car.reasons import is_crash, reasons_in
from rc_car_rl.car.watch import Watch
from rc_car_rl.core.car import SECOND_NS, Command, Message
from rc_car_rl.core.config.observation import ObservationConfig
from rc_car_rl.core.config.sections import Config


@dataclass
class DetectorResults:
    end: str
    seconds: float = 0.0
    first_s: dict[str, float] = field(default_factory=dict)  # when each flag or detector fired
    peak_jolt_mps2: float | None = None


def find_crashes(bag: Path, config: Config) -> DetectorResults:
    """Run every detector over the bag, with its own profile and the config's thresholds."""
    results = DetectorResults(verify(bag).end)
    opened = open_own_bag(bag)
    codec = codec_of(opened.start.profile)
    watch, imu = Watch(codec, config, derive_all=True), codec.sensors.acceleration
    start_ns = None
    for message in opened.messages:
        topic, time_ns, body = _as_heard(message, codec) if watch.camera else message
        watch.hear(topic, body, time_ns)
        hits = watch.take_hits()
        if topic == topics.GATE_APPLIED:
            numbers = numbers_in(answer := unpack(topic, body))
            watch.drive(Command(*(numbers[name] for name in Command._fields)))
            # A bag has one frame a step, and the gate saw them all.
            if not codec.sensors.speed and is_crash(reasons_in(answer)):
                hits.add("the gate's own verdict")
        if start_ns is None:  # until the first step record, the messages are of the reset
            start_ns = time_ns if topic == topics.ROLLOUT_STEP else None
            continue
        results.seconds = (time_ns - start_ns) / SECOND_NS
        for hit in sorted(hits):
            results.first_s.setdefault(hit, results.seconds)
        if imu and topic == imu.topic:
            level_mps2 = codec.acceleration(imu, body)[0]
            results.peak_jolt_mps2 = max(results.peak_jolt_mps2 or 0.0, level_mps2)
    return results


def _as_heard(message: Message, codec: MessageCodec) -> Message:
    """Return a raw camera's frame in place of the JPEG that the bag has of it."""
    camera = codec.sensors.camera
    if camera and message.topic == codec.jpeg_topic != camera.topic:
        with suppress(ValueError):
            jpeg = codec.unpack(message.topic, message.body)
            width, height = size_of(jpeg)
            grey = ObservationConfig.model_construct(width=width, height=height, colour=False)
            frame = raw_frame(jpeg.header, decode_frame(jpeg, grey))
            return Message(camera.topic, message.time_ns, codec.pack(camera.topic, frame))
    return message

"""The one path from messages to a step, for live driving and for bags."""

import math
from typing import Any

import numpy as np

from rc_car_rl.car import topics
from rc_car_rl.car.codec import MessageCodec
from rc_car_rl.car.frames import decode_frame
from rc_car_rl.car.messages import (
    SEEN_HEADING,
    SEEN_SPEED,
    named,
    numbers_in,
    requested_command,
    unpack,
)
from rc_car_rl.car.reasons import is_crash, is_takeover, reasons_in
from rc_car_rl.car.resample import moved_since, resampled
from rc_car_rl.core.car import Message, StepReading
from rc_car_rl.core.config.observation import ObservationConfig
from rc_car_rl.core.observation import MAX_SPEED_MPS, STEER
from rc_car_rl.core.odometry import signed_speeds
from rc_car_rl.core.sectors import unseen_scan
from rc_car_rl.core.view import Values

_SCAN_AGE = "scan_age_s"


def decode_step(
    messages: list[Message],
    codec: MessageCodec,
    observation: ObservationConfig,
    max_steer_rad: float,
) -> StepReading:
    """Decode the messages that arrived in one step, oldest first.

    Each value comes from its topic's newest message, but a collision from any message, so a
    single pulse counts. Raises ValueError where a topic is missing or holds nonsense.
    """
    if observation.has_camera:
        frame = _kept_image(messages, observation) or newest_frame(messages, codec)
        image = decode_frame(codec.unpack(frame.topic, frame.body), observation)
    else:
        frame, image = _newest_scan(messages, codec) or messages[-1], None
    return reading_of(messages, image, frame.time_ns, codec, observation, max_steer_rad)


def scan_age_message(time_ns: int, age_s: float) -> Message:
    """Return the record of how old a step's scan is, since a bag alters times of arrival."""
    return Message(topics.SAMPLER_STATUS, time_ns, named(0, {_SCAN_AGE: age_s}))


def camera_topics(codec: MessageCodec) -> tuple[str, ...]:
    """Return where a car's frames may come."""
    camera = codec.sensors.camera
    return (camera.topic, topics.SIM_CAMERA) if camera else ()


def newest_frame(messages: list[Message], codec: MessageCodec) -> Message:
    """Return a step's frame, or the JPEG that a bag has in its place."""
    for camera in (*camera_topics(codec), codec.jpeg_topic):
        for message in messages[::-1]:
            if message.topic == camera:
                return message
    raise ValueError("no camera frame")


def reading_of(
    messages: list[Message],
    image: Any,
    frame_ns: int,
    codec: MessageCodec,
    observation: ObservationConfig,
    max_steer_rad: float,
) -> StepReading:
    """Decode a step whose frame, if that is an input, the caller has decoded already."""
    sensors = codec.sensors
    newest = {message.topic: message for message in messages}
    try:
        answer = unpack(topics.GATE_APPLIED, newest[topics.GATE_APPLIED].body)
        gate, seen = _applied(messages, answer), {} if sensors.speed else numbers_in(answer)
        applied = gate["steer_rad"], gate["speed_mps"]
        # A car that doesn't report its steering or its motor is taken to obey the gate.
        heading, speed, steer, motor = (
            codec.value(channel, newest[channel.topic].body) if channel else otherwise
            for channel, otherwise in (
                (sensors.heading, seen.get(SEEN_HEADING, 0.0)),
                (sensors.speed, seen.get(SEEN_SPEED, 0.0)),
                (sensors.steer, gate["steer_rad"]),
                (sensors.motor, gate["motor"]),
            )
        )
    except KeyError as missing:
        raise ValueError(f"no {missing.args[0]}") from None
    if not (math.isfinite(heading + steer + motor + sum(applied)) and abs(speed) <= MAX_SPEED_MPS):
        raise ValueError(f"impossible values: {heading=}, {speed=}, {steer=}, {motor=}, {applied=}")
    if not (sensors.steer and sensors.steer.unit == "share"):
        steer /= max_steer_rad
    collision = any(is_collision(message, codec) for message in messages)
    state = np.array(
        (
            collision,
            math.remainder(heading, math.tau),
            speed,
            _clip_to_unit(steer),
            _clip_to_unit(motor),
        ),
        np.float32,
    )
    # Scaled after rounding to float32, as a message that has been through a bag already is.
    state[STEER] *= max_steer_rad
    if sensors.steer:  # The car reports the command that it got, which makes up for its trim.
        state[STEER] = min(
            max(state[STEER] + codec.profile.trim_rad, -max_steer_rad), max_steer_rad
        )
    inputs = {"image": image} if observation.has_camera else {}
    if observation.has_scan:
        inputs["scan"] = _scan_in(messages, state, codec)
    inputs["state"] = state
    return StepReading(inputs, np.array(applied, np.float32), frame_ns, messages)


def _kept_image(messages: list[Message], observation: ObservationConfig) -> Message | None:
    """Return what the driver saw of a heavy frame, if that has the observation's shape."""
    for message in messages:
        if message.topic == topics.ROLLOUT_IMAGE:
            image = unpack(message.topic, message.body)
            shape = image.height, image.width, 3 if image.encoding == "rgb8" else 1
            return message if shape == observation.shape else None
    return None


def _newest_scan(messages: list[Message], codec: MessageCodec) -> Message | None:
    lidar = codec.sensors.scan
    return next((m for m in reversed(messages) if lidar and m.topic == lidar.topic), None)


def _scan_in(messages: list[Message], state: Values, codec: MessageCodec) -> Values:
    """Return the newest scan from where the car is now. Without one, nothing is seen."""
    if not ((lidar := codec.sensors.scan) and (newest := _newest_scan(messages, codec))):
        return unseen_scan()
    scan, age_s = codec.unpack(newest.topic, newest.body), 0.0
    for topic, _, body in messages:
        if topic == topics.SAMPLER_STATUS:
            age_s = numbers_in(unpack(topic, body))[_SCAN_AGE]
    motion = float(signed_speeds(state)), float(state[STEER]), codec.profile.wheelbase_m
    return resampled(scan, lidar, moved_since(scan, age_s, *motion))


def is_collision(message: Message, codec: MessageCodec) -> bool:
    """Say whether a message tells of a crash, by the car's own flag or by the gate's verdict."""
    if message.topic == topics.GATE_APPLIED:
        return is_crash(reasons_in(unpack(message.topic, message.body)))
    return bool(codec.raised_flags(message.topic, message.body))


def _applied(messages: list[Message], newest_answer: Any) -> dict[str, float]:
    """Return the command that drove the car in this step.

    The gate stops a car that has crashed. That stop is not the action that led to the crash, and
    a model that was shown it would learn that stopping is what crashes.
    """
    numbers, reasons = numbers_in(newest_answer), reasons_in(newest_answer)
    if not is_crash(reasons) or is_takeover(reasons):
        return numbers
    requested = False
    for topic, _, body in messages:
        if topic == topics.GATE_REQUEST and not requested:
            steer_rad, speed_mps, motor = requested_command(unpack(topic, body))
            numbers = {"steer_rad": steer_rad, "speed_mps": speed_mps or 0.0, "motor": motor}
            requested = True
        elif topic == topics.GATE_APPLIED and requested:
            answer = unpack(topic, body)
            if not is_crash(reasons_in(answer)):
                numbers = numbers_in(answer)
    return numbers


def _clip_to_unit(value: float) -> float:
    return min(1.0, max(-1.0, value))

"""The one path from messages to a step, for live driving and for bags."""

import math
from functools import lru_cache

import numpy as np

from rc_car_rl.car import topics
from rc_car_rl.car.frames import decode_compressed, decode_raw
from rc_car_rl.car.messages import numbers_in, unpack
from rc_car_rl.core.car import Message, Reading
from rc_car_rl.core.config import ObservationConfig
from rc_car_rl.core.episode import STEER

MAX_SPEED_MPS = 50.0

_COLLISIONS = frozenset(topics.COLLISIONS)


def decode_step(
    messages: list[Message], observation: ObservationConfig, max_steer_rad: float
) -> Reading:
    """Decode the messages that arrived in one step, oldest first.

    Each value comes from its topic's newest message, but a collision from any message, so a
    single pulse counts. Raises ValueError where a topic is missing or holds nonsense.
    """
    newest = {message.topic: message for message in messages}
    frame = newest.get(topics.CAMERA) or newest.get(topics.RAW_CAMERA)
    if frame is None:
        raise ValueError("no camera frame")
    decode_frame = decode_compressed if frame.topic == topics.CAMERA else decode_raw
    image = decode_frame(unpack(frame.topic, frame.body), observation)
    try:
        heading = unpack(topics.ORIENTATION, newest[topics.ORIENTATION].body).z
        speed = unpack(topics.SPEED, newest[topics.SPEED].body).data
        steer = unpack(topics.STEER, newest[topics.STEER].body).data
        motor = unpack(topics.MOTOR, newest[topics.MOTOR].body).data
        gate = numbers_in(unpack(topics.GATE_APPLIED, newest[topics.GATE_APPLIED].body))
        applied = gate["steer_rad"], gate["speed_mps"]
    except KeyError as missing:
        raise ValueError(f"no {missing.args[0]}") from None
    if not (math.isfinite(heading + steer + motor + sum(applied)) and abs(speed) <= MAX_SPEED_MPS):
        raise ValueError(f"impossible values: {heading=}, {speed=}, {steer=}, {motor=}, {applied=}")
    collision = any(is_collision(m) for m in messages if m.topic in _COLLISIONS)
    state = np.array(
        (collision, math.remainder(heading, math.tau), speed, _unit(steer), _unit(motor)),
        np.float32,
    )
    # Scaled after rounding to float32, as a message that has been through a bag already is.
    state[STEER] *= max_steer_rad
    return Reading(image, state, np.array(applied, np.float32), frame.time_ns, messages)


def is_collision(message: Message) -> bool:
    if message.topic not in _COLLISIONS:
        return False
    return _is_raised(message.body) if isinstance(message.body, bytes) else bool(message.body.data)


@lru_cache(maxsize=16)
def _is_raised(flag: bytes) -> bool:
    """Cached, because a step holds over a hundred flags and nearly all are the same bytes."""
    return bool(unpack(topics.COLLISION, flag).data)


def _unit(value: float) -> float:
    return min(1.0, max(-1.0, value))

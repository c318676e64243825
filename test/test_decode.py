import math

import cv2
import numpy as np
import pytest

from rc_car_rl.car import topics
from rc_car_rl.car.decode import decode_step
from rc_car_rl.car.messages import Float32, Int32, Vector3, applied_message, pack
from rc_car_rl.core.car import Command, Message
from rc_car_rl.core.config import Config, ObservationConfig
from rc_car_rl.sim.mock import Mock

MOCK = Mock(Config())


def decode(*later, without="", observation=None):
    bodies = {
        **MOCK.sensors(0),
        topics.CAMERA: MOCK.frame(0, (72, 128, 1)),
        topics.GATE_APPLIED: applied_message(0, Command(0.25, 1.5, 0.3)),
    }
    pairs = [pair for pair in (*bodies.items(), *later) if pair[0] != without]
    messages = [Message(topic, n, pack(topic, body)) for n, (topic, body) in enumerate(pairs)]
    return decode_step(messages, observation or ObservationConfig(), 0.4)


def frame_of(data):
    frame = MOCK.frame(0, (16, 16, 1))
    frame.data = np.frombuffer(data, np.uint8)
    return topics.CAMERA, frame


def test_the_newest_values_count_in_metres_and_radians():
    reading = decode(
        (topics.SPEED, Float32(9)),
        (topics.SPEED, Float32(0.5)),
        (topics.STEER, Float32(-0.5)),
        (topics.MOTOR, Float32(0.25)),
        (topics.ORIENTATION, Vector3(0, 0, 1.5 * math.pi)),
    )
    assert reading.state.tolist() == pytest.approx([0, -math.pi / 2, 0.5, -0.2, 0.25])
    assert reading.applied.tolist() == [0.25, 1.5]


@pytest.mark.parametrize("topic", topics.COLLISIONS)
def test_a_single_pulse_on_any_collision_topic_counts(topic):
    assert decode((topic, Int32(1)), (topic, Int32(0))).collision


@pytest.mark.parametrize("extension", [".jpg", ".png"])
def test_colour_frames_come_out_as_rgb(extension):
    red = cv2.imencode(extension, np.full((480, 640, 3), (0, 0, 250), np.uint8))[1]
    image = decode(frame_of(red), observation=ObservationConfig(colour=True)).image
    assert image.shape == (36, 64, 3)
    assert np.abs(image.astype(int) - (250, 0, 0)).max() < 4


@pytest.mark.parametrize(
    ("arguments", "without", "message"),
    [
        ([], topics.CAMERA, "no camera frame"),
        ([], topics.SPEED, "no encoder/both"),
        ([(topics.SPEED, Float32(math.nan))], "", "impossible"),
        ([(topics.ORIENTATION, Vector3(0, 0, math.inf))], "", "impossible"),
        ([frame_of(b"")], "", "not a JPEG"),
        ([frame_of(b"words, not a picture")], "", "not a JPEG"),
        ([frame_of(cv2.imencode(".png", np.zeros((4100, 4100), np.uint8))[1])], "", "4100x4100"),
    ],
)
def test_nonsense_is_refused_with_its_cause(arguments, without, message):
    with pytest.raises(ValueError, match=message):
        decode(*arguments, without=without)

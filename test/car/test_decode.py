import math

import pytest

from rc_car_rl.car import topics
from rc_car_rl.car.codec import codec_of
from rc_car_rl.car.decode import decode_step
from rc_car_rl.car.messages import Float32, Int32, Vector3, applied_message
from rc_car_rl.core.car import Command, Message
from rc_car_rl.core.config.observation import ObservationConfig
from rc_car_rl.core.config.sections import Config
from rc_car_rl.sim.mock import Mock

MOCK, RCCAR = Mock(Config()), codec_of(Config().car.profile)
CAMERA = RCCAR.sensors.camera.topic


def decode(*later, without=""):
    bodies = {
        **MOCK.sensors(0),
        CAMERA: MOCK.frame(0, (72, 128, 1)),
        topics.GATE_APPLIED: applied_message(0, Command(0.25, 1.5, 0.3)),
    }
    pairs = [pair for pair in (*bodies.items(), *later) if pair[0] != without]
    messages = [Message(topic, n, RCCAR.pack(topic, body)) for n, (topic, body) in enumerate(pairs)]
    return decode_step(messages, RCCAR, ObservationConfig(), 0.4)


def test_the_newest_values_count_in_metres_and_radians():
    reading = decode(
        ("encoder/both", Float32(9)),
        ("encoder/both", Float32(0.5)),
        ("steer", Float32(-0.5)),
        ("motor", Float32(0.25)),
        ("orientation/rpy", Vector3(0, 0, 1.5 * math.pi)),
    )
    assert reading.state.tolist() == pytest.approx([0, -math.pi / 2, 0.5, -0.2, 0.25])
    assert reading.applied.tolist() == [0.25, 1.5]


@pytest.mark.parametrize("flag", ["all", "flip", "jolt", "stuck", "bumper"])
def test_a_single_pulse_on_any_collision_topic_counts(flag):
    assert decode((f"collision/{flag}", Int32(1)), (f"collision/{flag}", Int32(0))).collision


@pytest.mark.parametrize(
    ("arguments", "without", "message"),
    [
        ([], CAMERA, "no camera frame"),
        ([], "encoder/both", "no encoder/both"),
        ([("encoder/both", Float32(math.nan))], "", "impossible"),
        ([("orientation/rpy", Vector3(0, 0, math.inf))], "", "impossible"),
    ],
)
def test_nonsense_is_refused_with_its_cause(arguments, without, message):
    with pytest.raises(ValueError, match=message):
        decode(*arguments, without=without)

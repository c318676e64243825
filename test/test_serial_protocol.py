import math
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from board import frame_bytes
from rc_car_rl.car.board import Board
from rc_car_rl.car.serial_protocol import FrameReader, command_bytes
from rc_car_rl.core.config import DetectConfig

# Its bytes hold both of the frame's markers.
MARKED = struct.unpack("<f", b"<>\x3c\x3e")[0]


def said_after(*runs, forward=1):
    """Each run is a count of frames, 10 ms apart, and their numbers."""
    board, reader = Board(DetectConfig(), 6.8, forward), FrameReader()
    data = b"".join(frame_bytes(**numbers) * count for count, numbers in runs)
    return [board.messages(f, n * 10_000_000) for n, f in enumerate(reader.read(data))][-1]


def test_commands_run_from_0001_to_9999_with_5000_neutral():
    assert command_bytes(0, 0) == b"(50005000)"
    assert command_bytes(-1, 1) == b"(00019999)"
    assert command_bytes(0.5, -0.22) == b"(75003900)"


@given(
    st.lists(st.binary(max_size=90) | st.integers(1, 60).map(lambda n: frame_bytes()[:n])),
    st.integers(1, 200),
)
def test_every_whole_frame_is_read_whatever_lies_between_and_however_it_is_cut_up(junk, size):
    frames = [frame_bytes(steer=MARKED, bumper=n) for n in range(len(junk))]
    data, reader = b"".join(a + b for a, b in zip(junk, frames, strict=True)), FrameReader()
    read = [f for at in range(0, len(data), size) for f in reader.read(data[at : at + size])]
    assert [(frame.steer, frame.bumper) for frame in read] == [
        (MARKED, n) for n in range(len(junk))
    ]


def test_a_frame_becomes_the_rccars_topics():
    said = said_after((1, {"mode": 1, "steer": 0.25, "motor": 0.5, "wheels": 1.5}))
    names = "mode", "steer", "motor", "encoder/both", "battery/b", "battery/low", "collision/all"
    assert [said[name].data for name in names] == [1, 0.25, 0.5, 1.5, 8.25, 0, 0]
    assert said["orientation/rpy"].z == pytest.approx(2 * math.atan2(0.6, 0.8))
    assert (said["orientation/quat"].w, said["imu"].angular.z) == pytest.approx((0.8, 0.5))


def test_the_unsigned_encoders_take_the_sign_of_the_last_drive():
    said = said_after((1, {"motor": -0.2, "wheels": 0.5}), (1, {"wheels": 0.25}))
    assert said["encoder/both"].data == -0.25


def test_a_car_whose_motor_runs_the_other_way_is_found_stuck_too():
    assert said_after((110, {"motor": -0.2}), forward=-1)["collision/stuck"].data
    assert not said_after((110, {"motor": -0.2}))["collision/stuck"].data


@pytest.mark.parametrize(
    ("topic", "count", "numbers"),
    [
        ("collision/jolt", 1, {"forward": -11}),
        ("collision/flip", 60, {"down": 9}),
        ("collision/stuck", 110, {"motor": 0.2}),
        ("collision/bumper", 1, {"motor": 0.2, "wheels": 1, "bumper": 131}),
        ("battery/low", 110, {"volts": 6.5}),
    ],
)
def test_each_flag_rises_alone_on_its_own_sign(topic, count, numbers):
    said = said_after((1, {}), (count, numbers))
    raised = {t for t in said if t.startswith(("collision", "battery/low")) and said[t].data}
    assert raised == {topic, "collision/all" if "collision" in topic else topic}

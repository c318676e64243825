import math
import random
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from board import STALL_MS, Sketch, frame_bytes
from rc_car_rl.car.board import Board
from rc_car_rl.car.serial_protocol import CommandWriter, FrameReader, command_bytes
from rc_car_rl.core.config.sections import DetectConfig

# Its bytes hold both of the frame's markers.
MARKED = struct.unpack("<f", b"<>\x3c\x3e")[0]


def said_after(*runs, forward=1, low_v=0):
    """Each run is a count of frames, 10 ms apart, and their numbers."""
    board, reader = Board(DetectConfig(), low_v, forward), FrameReader()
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


@pytest.mark.parametrize(
    ("a_v", "b_v", "low_v", "is_low"),
    [
        (12.6, 7.4, 0, False),
        (10.0, 8.4, 0, True),
        (12.6, 6.6, 0, True),
        (8.7, 12.6, 0, True),
        (0.0, 11.1, 0, False),
        (0.0, 0.0, 0, False),
        (8.7, 0.3, 6.8, False),
        (9.6, 0.0, 7.0, False),
        (11.0, 12.6, 11.1, True),
    ],
)
def test_each_pack_is_judged_by_its_own_cells_unless_a_voltage_is_given(a_v, b_v, low_v, is_low):
    said = said_after((110, {"volts": a_v, "volts_b": b_v}), low_v=low_v)
    assert said["battery/low"].data == is_low


class Wired:
    """A writer that is asked every 1 to 10 ms, on the sketch."""

    def __init__(self, seed, **options):
        self.rng, self.sketch = random.Random(seed), Sketch(**options)
        self._reader, self._writer = FrameReader(), CommandWriter()

    def run(self, duration_ms, motor):
        """The board's motor value in each millisecond."""
        sketch, motors = self.sketch, []
        while len(motors) < duration_ms:
            sketch.write(self._writer.due(0, motor, sketch.now_ms * 10**6))
            for _ in range(self.rng.randint(1, 10)):
                for frame in self._reader.read(sketch.tick()):
                    self._writer.hear(frame)
                motors.append(round(sketch.motor, 2))
        return motors


def motor_after(*bursts):
    sketch = Sketch()
    for burst in bursts:
        sketch.write(burst)
        for _ in range(40):
            sketch.tick()
    return round(sketch.motor, 2)


def test_the_stand_in_obeys_the_first_command_of_a_burst_and_misreads_a_cut_one():
    assert motor_after(b"(50006000)(50005000)") == 0.2
    assert motor_after(b"(50006000)", b"(50005000)") == 0
    assert motor_after(b"(50006000)", b"(50005000)(50") == 0.2
    assert motor_after(b"(50006000)\n(50005000)\n") == 0
    assert motor_after(b"(5000500(50005000)\n") == -0.9


@pytest.mark.parametrize("seed", range(3))
def test_a_stop_is_obeyed_within_a_few_frames_of_any_stall_whatever_was_queued(seed):
    wired = Wired(seed, stall_every_ms=470)
    for _ in range(100):
        asked = {0.0}
        for _ in range(wired.rng.randint(1, 8)):
            asked.add(motor := wired.rng.randint(10, 60) / 100)
            assert set(wired.run(wired.rng.randint(1, 60), motor)) <= asked
        motors = wired.run(STALL_MS + 100, 0)
        assert set(motors) <= asked and not any(motors[STALL_MS + 45 :])


@pytest.mark.parametrize("seed", range(3))
def test_a_command_from_before_the_radio_took_over_is_not_obeyed_after_it(seed):
    wired = Wired(seed, stall_every_ms=10**9)
    for _ in range(100):
        wired.run(wired.rng.randint(60, 120), 0.3)
        wired.sketch.switch(wired.rng.choice((0, 1)))
        wired.run(60, 0.4)  # the gate has yet to hear of it
        wired.run(wired.rng.randint(0, 600), 0)
        wired.sketch.switch(2)
        assert not any(wired.run(100, 0))

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rc_car_rl.car.gate import PERIOD_S, Gate
from rc_car_rl.car.messages import named, request_message, requested_command
from rc_car_rl.core.car import STOP, Command, to_ns
from rc_car_rl.core.config import Config


def output(command, after_s=0.0, speed_age_s=0.0):
    gate, now_ns = Gate(Config()), to_ns(100 + after_s)
    gate.request(requested_command(request_message(0, command)), to_ns(100))
    gate.measure(0.0, now_ns - to_ns(speed_age_s))
    return gate.output(now_ns)


def drive(gate, mps_per_motor, start_s, end_s):
    speed_mps = 0.0
    for tick in range(round(start_s / PERIOD_S), round(end_s / PERIOD_S)):
        now_ns = to_ns(tick * PERIOD_S)
        gate.request(Command(0, 1.2), now_ns)
        gate.measure(speed_mps, now_ns)
        motor = gate.output(now_ns)[0].motor
        speed_mps += 0.3 * (mps_per_motor * motor - speed_mps)
    return speed_mps, motor


def test_a_new_gate_says_stop():
    assert Gate(Config()).output(0) == (STOP, "stale command")


def test_a_command_passes_until_it_is_stale():
    command = Command(0.1, None, -0.22)
    assert output(command, after_s=0.39) == (command, "")
    assert output(command, after_s=0.4) == (STOP, "stale command")


def test_the_speed_loop_never_runs_blind():
    assert output(Command(0, 1.0), speed_age_s=0.4)[0].motor > 0
    assert output(Command(0, 1.0), speed_age_s=0.6) == (STOP, "stale speed")


@pytest.mark.parametrize(
    "command",
    [
        Command(math.nan, 1),
        Command(0, math.inf),
        Command(0, -1),
        Command(0, None, math.nan),
        requested_command(named(0, {"speed_mps": 1})),
    ],
)
def test_nonsense_is_a_stop(command):
    assert output(command) == (STOP, "invalid command")


@given(st.floats(), st.none() | st.floats(), st.floats())
def test_no_request_passes_the_limits(steer_rad, speed_mps, motor):
    command, _ = output(Command(steer_rad, speed_mps, motor))
    assert abs(command.steer_rad) <= 0.4
    assert abs(command.motor) <= 0.6
    assert 0 <= (command.speed_mps or 0) <= 2.0


@pytest.mark.parametrize("mps_per_motor", [2.5, 4, 8])
def test_the_speed_loop_reaches_its_target_on_cars_of_other_strengths(mps_per_motor):
    assert drive(Gate(Config()), mps_per_motor, 0, 20)[0] == pytest.approx(1.2, abs=0.02)


def test_a_car_that_was_held_for_long_is_no_faster_when_let_go():
    held_briefly, held_long = Gate(Config()), Gate(Config())
    drive(held_briefly, 0, 95, 100)
    drive(held_long, 0, 0, 100)
    assert drive(held_long, 4, 100, 103) == pytest.approx(drive(held_briefly, 4, 100, 103))


def test_a_stop_forgets_what_the_speed_loop_had_built_up():
    gate = Gate(Config())
    assert drive(gate, 0, 0, 5)[1] == 0.6
    gate.request(STOP, to_ns(5))
    assert gate.output(to_ns(5))[0].motor == 0
    assert drive(gate, 0, 6, 6.05)[1] == pytest.approx(0.36)

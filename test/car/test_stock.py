"""The gate on F1TENTH and MuSHR, against their mux, their teleop and their VESC."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from folders import ROOT
from pads import BLUETOOTH, CONFIRMATION, F710_D, PS4, XBOX
from rc_car_rl.core.car import Command
from rc_car_rl.core.errors import ConfigError
from rig import STOCK_MUSHR, Rig

AHEAD, FULL = Command(0.0, 0.8), (0, 1)
CARS = {
    "f1tenth": ("f1tenth", None),
    "f1tenth+mux": ("f1tenth", ROOT / "config" / "f1tenth_mux.yaml"),
    "mushr": (STOCK_MUSHR, None),
}
each_car = pytest.mark.parametrize("car", CARS)
each_mux_with_our_input = pytest.mark.parametrize("car", ["f1tenth+mux", "mushr"])


def rig_of(car, *overrides, **keywords):
    profile, mux_config = CARS[car]
    return Rig(profile, *overrides, mux_config=mux_config, **keywords)


def motor_mps(rig):
    return rig.motor * 4


def hold(rig, *buttons, axes=(), seconds=0.3, pad=F710_D, command=AHEAD):
    """The reasons at the end."""
    rig.joy = pad.joy(*buttons, axes=axes)
    rig.run(command, seconds)
    return rig.reasons


@each_car
def test_the_car_drives_itself_only_while_rb_is_held(car):
    rig = rig_of(car)
    assert (hold(rig, seconds=2.5), rig.motor) == (["deadman released"], 0)
    assert (hold(rig, "RB", seconds=0.5), motor_mps(rig)) == ([], pytest.approx(0.8))
    assert (hold(rig, seconds=0.05), rig.motor) == (["deadman released"], 0)
    assert rig.switches.armed


@each_car
def test_with_no_gamepad_the_car_drives(car):
    rig = rig_of(car)
    assert (rig.run(AHEAD, 0.3), motor_mps(rig)) == (set(), pytest.approx(0.8))


def test_no_other_button_lets_the_car_go_though_it_stops_f1tenths_zeros():
    rig = rig_of("f1tenth")
    assert (hold(rig, "RT", seconds=0.5), rig.motor) == (["deadman released"], 0)


def test_the_gate_passes_no_request_that_their_mux_would_drop():
    assert hold(rig_of("mushr"), "RB", "RT") == ["deadman released"]


@each_car
def test_a_pad_that_dies_with_rb_up_frees_nothing(car):
    rig = rig_of(car)
    hold(rig)
    rig.joy, pose = None, rig.body.pose
    assert "silent joystick" in rig.run(AHEAD, 0.7)
    assert rig.body.pose == pose


@each_car
def test_lb_drives_within_the_cap_until_the_estop(car):
    rig = rig_of(car)
    rig.switches.cap_speed(0.5)
    assert hold(rig, "LB", axes=FULL) == ["takeover: joystick"]
    assert motor_mps(rig) == rig.outputs[-1].applied.speed_mps == pytest.approx(0.5)
    hold(rig, "LB", "B", axes=FULL, seconds=0.05)
    assert (hold(rig, "LB", axes=FULL), rig.motor) == (["e-stop", "takeover: joystick"], 0)


def motor_after_one_message_of_lb(rig):
    """The gate has had no time to answer it."""
    rig.mock.hear_joy(F710_D.joy("LB", axes=FULL), rig.now_ns)
    return motor_mps(rig)


@each_mux_with_our_input
def test_not_one_command_of_lbs_gets_past_an_estop(car):
    rig = rig_of(car)
    rig.switches.estop()
    hold(rig, "RB")
    assert motor_after_one_message_of_lb(rig) == 0


@each_mux_with_our_input
def test_lb_moves_no_disarmed_car(car):
    rig = rig_of(car, armed=False)
    hold(rig)
    assert motor_after_one_message_of_lb(rig) == 0


def test_a_stock_f1tenths_mux_passes_each_command_of_lbs_before_the_gate_overwrites_it():
    rig = rig_of("f1tenth")
    rig.switches.estop()
    hold(rig)
    assert motor_after_one_message_of_lb(rig) > 3
    rig.run(None)
    assert rig.motor == 0


@pytest.mark.parametrize(("pad", "axis"), [(F710_D, 0), (F710_D, 2), (XBOX, 3), (PS4, 3)])
@pytest.mark.parametrize("car", ["mushr"])
def test_either_stick_steers_a_takeover(car, pad, axis):
    rig, axes = rig_of(car), list(pad.resting_axes)
    hold(rig, "LB", pad=pad)
    assert rig.body.steer == 0  # Their teleop steers by a trigger on two of these pads.
    axes[axis] = -0.5
    hold(rig, "LB", "RB", axes=axes, pad=pad)
    assert rig.body.steer == pytest.approx(-0.5)


@each_car
def test_a_takeover_ends_in_a_stop_and_then_the_policy_drives(car):
    rig = rig_of(car)
    hold(rig, "LB", axes=(0, -1))
    assert motor_mps(rig) < -0.9
    for _ in range(20):
        hold(rig, "RB", seconds=0.05)
        assert motor_mps(rig) == pytest.approx(rig.outputs[-1].command.speed_mps, abs=0.02)
    assert (rig.reasons, motor_mps(rig)) == ([], pytest.approx(0.8))


def test_a_keyboards_teleop_is_a_takeover_within_the_cap_and_ends_in_a_stop():
    rig = rig_of("f1tenth+mux", "faults.duration_s=0.5")
    rig.switches.cap_speed(0.4)
    rig.mock.faults.ask_for("takeover")
    assert (rig.run(None, 0.4), motor_mps(rig)) == ({"takeover: joystick"}, pytest.approx(0.4))
    while rig.reasons == ["takeover: joystick"]:
        rig.run(None)
    assert rig.motor == 0


def test_a_button_that_only_their_teleop_takes_for_lb_moves_nothing():
    rig = rig_of("f1tenth+mux")
    for button in (None, *CONFIRMATION):
        hold(rig, button, pad=BLUETOOTH, seconds=0.05)
    rig.switches.release()
    assert rig.switches.arm()
    hold(rig, pad=BLUETOOTH, seconds=0.5)
    assert (hold(rig, "Y", axes=FULL, pad=BLUETOOTH), rig.motor) == (["deadman released"], 0)
    assert hold(rig, "RB", pad=BLUETOOTH, seconds=0.8) == []


def test_a_pad_that_sticks_with_lb_down_stops_the_car_for_good():
    rig = rig_of("mushr")
    hold(rig, "LB", axes=FULL, seconds=3.1)
    assert (rig.switches.disarmed_by, rig.motor) == ("still sticks", 0)
    rig.switches.arm()
    hold(rig, "LB", axes=FULL)
    assert rig.motor == 0


def test_a_cap_below_the_least_speed_is_refused():
    rig, refusal = rig_of("mushr"), ""
    try:
        rig.switches.cap_speed(0.2)
    except ConfigError as error:
        refusal = str(error)
    assert "must be 0.26 or more" in refusal


HANDS = st.tuples(
    st.sets(st.sampled_from(["LB", "RB", "RT", "B"])),
    st.sampled_from([-1, 0, 0.3, 1]),
    st.sampled_from([None, "arm", "release", "disarm"]),
    st.sampled_from([0.05, 0.3]),
)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.sampled_from(list(CARS)), st.lists(HANDS, min_size=4, max_size=8))
def test_whatever_is_pressed_the_motor_keeps_to_the_gates_word(car, hands):
    rig = rig_of(car)
    rig.switches.cap_speed(0.5)
    for buttons, stick, switch, seconds in hands:
        if switch:
            getattr(rig.switches, switch)()
        hold(rig, *buttons, axes=(0, stick), seconds=seconds)
        may_move = rig.switches.armed and buttons & {"LB", "RB"}
        assert abs(motor_mps(rig)) <= (0.5001 if may_move else 0)

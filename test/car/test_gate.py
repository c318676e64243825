"""Each of the gate's rules, on a car that would otherwise be driving."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pads import joy
from rc_car_rl.car.diagnostics import diagnostics
from rc_car_rl.car.messages import Float32, Int32, named, requested_command
from rc_car_rl.car.switches import Switches
from rc_car_rl.core.car import STOP, Command
from rc_car_rl.core.config.sections import JoystickConfig
from rc_car_rl.core.errors import ConfigError
from rig import BACK, FORWARD, PROFILES, WITH_A_MUX, Rig

ESTOP, RELEASE, TAKEOVER, DEADMAN, DISARM, ARM = 1, 2, 4, 5, 6, 7
PLANNED_BACK = Command(0, -0.5)


def driving(*arguments, **keywords):
    rig = Rig(*arguments, **keywords)
    assert rig.run(FORWARD, 1) == set()
    assert rig.motor > 0.2
    return rig


def assert_stopped(rig, *reasons):
    assert (rig.reasons, rig.motor) == (list(reasons), 0)
    status = diagnostics("/rccar", rig.gate, rig.outputs[-1], "", 0).status[0]
    assert (status.message, status.level > 0) == ("; ".join(reasons), True)


def test_a_disarmed_gate_passes_nothing_until_it_is_armed():
    rig = Rig(armed=False)
    rig.run(FORWARD, 1)
    assert_stopped(rig, "disarmed")
    rig.switches.arm()
    assert (rig.run(FORWARD), rig.motor > 0) == (set(), True)
    rig.switches.disarm()
    rig.run(FORWARD)
    assert_stopped(rig, "disarmed")


def test_an_estop_holds_until_it_is_released_and_the_gate_is_armed_again():
    rig = driving()
    rig.switches.estop()
    assert not rig.switches.arm()
    rig.run(FORWARD, 2)
    assert_stopped(rig, "e-stop")
    rig.switches.release()
    rig.run(FORWARD)
    assert_stopped(rig, "disarmed")
    assert rig.switches.arm()
    assert rig.run(FORWARD) == set()


def test_the_joysticks_buttons_work_the_switches():
    rig = driving()
    presses = [(ESTOP, "e-stopped"), (ARM, "e-stopped"), (RELEASE, "disarmed"), (ARM, "armed")]
    for button, position in [*presses, (DISARM, "disarmed")]:
        for rig.joy in (joy(), joy(button), joy()):
            rig.run(FORWARD)
        assert (rig.switches.position, rig.motor > 0) == (position, position == "armed")


def test_a_jammed_button_neither_arms_nor_lets_the_estop_be_released():
    rig = Rig(armed=False)
    rig.joy = joy(ARM)
    assert rig.run(FORWARD, 1) == {"disarmed"}
    rig.joy = joy(ESTOP)
    rig.run(FORWARD)
    assert not rig.switches.release()


def test_a_joystick_that_falls_silent_stops_the_car():
    rig = driving()
    rig.joy = joy()
    rig.run(FORWARD)
    rig.joy = None
    assert rig.until("silent joystick") == pytest.approx(0.5)
    assert_stopped(rig, "silent joystick")


@pytest.mark.parametrize("setting", ["required=true", f"deadman_button={DEADMAN}"])
def test_a_joystick_that_is_needed_must_be_there_from_the_start(setting):
    rig = Rig("rccar", f"joystick.{setting}")
    rig.switches.arm()
    rig.run(FORWARD)
    assert_stopped(rig, "silent joystick")


def test_the_car_drives_only_while_the_deadman_is_held():
    rig = Rig("rccar", f"joystick.deadman_button={DEADMAN}")
    rig.joy = joy(DEADMAN)
    assert rig.run(FORWARD, 0.5) == set()
    rig.joy = joy()
    rig.run(FORWARD)
    assert_stopped(rig, "deadman released")


def test_a_command_passes_until_it_is_stale():
    rig = driving()
    assert rig.run(None, 0.35) == set()
    rig.run(None)
    assert_stopped(rig, "stale command")


@pytest.mark.parametrize(
    ("profile", "key"),
    [
        *(("rccar", key) for key in ("camera", "speed", "mode", "battery_low", "bumper")),
        ("f1tenth", "scan"),
        ("cmd_vel", "acceleration"),
    ],
)
def test_a_stale_sensor_stops_the_car_until_it_is_back(profile, key):
    rig = driving(profile)
    rig.silent = {getattr(rig.codec.sensors, key).topic}
    assert rig.until(f"stale {key}") == pytest.approx(0.5)
    assert_stopped(rig, f"stale {key}")
    rig.silent = set()
    assert rig.run(FORWARD) == set()


def test_a_sensor_that_says_nan_is_as_good_as_silent():
    rig = driving()
    rig.forged = {"encoder/both": Float32(math.nan)}
    rig.run(FORWARD, 0.6)
    assert_stopped(rig, "stale speed")


@pytest.mark.parametrize(
    ("beam", "reasons"), [(math.nan, {"stale scan"}), (0, {"stale scan"}), (math.inf, set())]
)
def test_a_blind_lidar_is_stale_but_one_in_the_open_is_not(beam, reasons):
    rig = Rig("mushr")
    scan = rig.mock.sensors(0)["scan"]
    scan.ranges[:] = beam
    rig.forged = {"scan": scan}
    assert rig.run(BACK, 1) == reasons


def test_a_message_that_does_not_fit_its_definition_is_as_good_as_silence():
    rig = driving("cmd_vel")
    rig.forged = {"odom": b"\0\1\0\0" + bytes(20)}
    rig.run(FORWARD, 0.6)
    assert_stopped(rig, "stale speed")


def test_a_locked_car_gets_no_command_to_leap_off_with():
    rig = driving()
    rig.forged = {"mode": Int32(0)}
    rig.run(FORWARD)
    assert_stopped(rig, "not in autonomous mode")


def test_the_low_battery_flag_stops_the_car():
    rig = driving()
    rig.mock.faults.ask_for("low_battery")
    rig.run(FORWARD)
    assert_stopped(rig, "disarmed", "low battery")


def test_low_volts_stop_the_car_but_a_sag_does_not_and_resting_is_no_recharge():
    rig = driving("rccar", "gate.min_battery_v=7")
    low = {"disarmed", "low battery"}
    for volts, seconds, reasons in ((6, 0.8, set()), (7.2, 1, set()), (6.9, 1.2, low)):
        rig.forged = {"battery/a": Float32(volts)}
        assert rig.run(FORWARD, seconds) == reasons
    rig.forged = {"battery/a": Float32(7.2)}
    rig.run(FORWARD, 1)
    assert_stopped(rig, "disarmed", "low battery")


@pytest.mark.parametrize("profile", ["rccar", "f1tenth", "cmd_vel"])
def test_a_flipped_car_turns_its_wheels_neither_way(profile):
    rig = driving(profile)
    rig.simulator.flip()
    assert rig.until("flip") <= 0.55
    rig.run(BACK, 0.5)
    assert (rig.motor, rig.reasons[:2]) == (0, ["disarmed", "flip"])


@pytest.mark.parametrize(
    "command",
    [
        Command(math.nan, 1),
        Command(0.41, 1),
        Command(0, math.inf),
        Command(0, math.nan),
        Command(0, 21),
        Command(0, -21),
        Command(0, None, math.nan),
        Command(0, None, -1.01),
        requested_command(named(0, {"speed_mps": 1})),
    ],
)
def test_nonsense_and_what_is_out_of_range_are_a_stop(command):
    rig = driving()
    rig.run(command)
    assert_stopped(rig, "invalid command")


@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize("command", [Command(0, 2), Command(0, None, 1), Command(0, None, -1)])
def test_speed_is_capped_however_it_is_asked_for(profile, command):
    rig = Rig(profile, "gate.max_speed_mps=1.2", "gate.max_reverse_mps=0.6")
    speeds = [rig.run(command) or abs(rig.body.speed_mps) for _ in range(60)]
    cap_mps = 0.6 if command.motor < 0 else 1.2
    assert cap_mps * 0.7 < np.mean(speeds[30:]) < cap_mps * 1.1
    assert max(speeds) < cap_mps * 1.35
    assert all(output.command.motor for output in rig.outputs[-30:])  # it has stopped stuttering


@pytest.mark.parametrize("profile", ["rccar", "cmd_vel"])
def test_acceleration_is_capped_but_a_stop_is_not(profile):
    rig = Rig(profile, "gate.max_acceleration_mps2=0.5")
    rig.run(FORWARD, 1)
    assert 0.3 < rig.body.speed_mps < 0.55
    rig.run(FORWARD, 3)
    assert rig.body.speed_mps == pytest.approx(1.2, abs=0.1)
    rig.run(STOP)
    assert rig.motor == 0


def test_a_flood_of_requests_does_not_hurry_the_ramp():
    rig = Rig("cmd_vel", "gate.max_acceleration_mps2=1")
    for _ in range(100):
        rig.now_ns += 1_000_000
        rig.gate.request(FORWARD, rig.now_ns)
        speed_mps = rig.gate.output(rig.now_ns).command.speed_mps
    assert speed_mps <= 0.151


@given(st.lists(st.tuples(st.floats(), st.none() | st.floats(), st.floats()), max_size=8))
def test_no_request_passes_the_limits(commands):
    rig = Rig("rccar", "gate.max_acceleration_mps2=100")
    for command in commands:
        rig.run(Command(*command))
        steer_rad, speed_mps, motor = rig.outputs[-1].command
        assert abs(steer_rad) <= 0.4
        assert abs(motor) <= 0.6
        assert speed_mps <= 2.4


def crashed(*arguments):
    rig = Rig(*arguments, x=38.0)
    rig.until("collision")
    return rig


@pytest.mark.parametrize("profile", PROFILES)
def test_after_a_collision_the_car_must_back_away_before_it_goes_forward(profile):
    rig = crashed(profile)
    rig.run(FORWARD, 2)
    assert_stopped(rig, "collision")
    assert rig.run(BACK, 1) == set()
    rig.run(STOP, 0.5)
    assert (rig.run(FORWARD, 0.2), rig.motor > 0) == (set(), True)


@pytest.mark.parametrize(("limit", "metres"), [("max_reverse_s=2", 1.76), ("max_reverse_m=1", 1)])
def test_the_reverse_after_a_collision_is_bounded_pauses_and_all(limit, metres):
    rig = crashed("rccar", f"gate.{limit}")
    crashed_at = rig.body.pose[0]
    for _ in range(6):
        rig.run(STOP, 0.1)
        rig.run(BACK, 1)
    assert_stopped(rig, "reverse limit")
    assert crashed_at - rig.body.pose[0] == pytest.approx(metres, abs=0.3)


@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize(("asked_mps", "expected_mps"), [(-0.5, -0.5), (-2, -0.8)])
def test_a_negative_speed_reverses_no_faster_than_its_cap(profile, asked_mps, expected_mps):
    rig = Rig(profile, "gate.max_reverse_mps=0.8")
    assert rig.run(FORWARD, 1) == rig.run(STOP, 0.5) == set()
    speeds = []
    for _ in range(50):
        assert rig.run(Command(0, asked_mps)) == set()
        speeds.append(rig.body.speed_mps)
    assert np.mean(speeds[30:]) == pytest.approx(expected_mps, rel=0.1)
    assert min(speeds) > 1.2 * expected_mps
    assert rig.outputs[-1].applied.speed_mps == expected_mps


def test_a_reverse_keeps_its_speed_by_an_encoder_that_counts_up_either_way():
    rig = Rig()
    for _ in range(60):
        rig.forged = {"encoder/both": Float32(abs(rig.body.speed_mps))}
        rig.run(PLANNED_BACK)
    assert rig.body.speed_mps == pytest.approx(-0.5, rel=0.1)


@pytest.mark.parametrize("profile", ["rccar", "cmd_vel"])
@pytest.mark.parametrize(("limit", "metres"), [("max_reverse_s=2", 1), ("max_reverse_m=0.6", 0.6)])
def test_a_planned_backup_is_bounded_until_the_next_drive_forward(profile, limit, metres):
    rig = Rig(profile, f"gate.{limit}")
    for _ in ("at first", "after a drive forward"):
        start_m = rig.body.pose[0]
        for _ in range(4):
            rig.run(STOP, 0.1)
            rig.run(PLANNED_BACK, 1)
        assert_stopped(rig, "reverse limit")
        assert start_m - rig.body.pose[0] == pytest.approx(metres, abs=0.2)
        assert rig.run(FORWARD, 0.1) == set()


@pytest.mark.parametrize("profile", ["rccar", "cmd_vel"])
def test_a_bump_in_a_planned_backup_is_a_crash_that_the_car_may_drive_away_from(profile):
    rig = Rig(profile, x=1.0)
    rig.until("obstacle behind", Command(0, -1.0))
    assert_stopped(rig, "obstacle behind", "collision")
    rig.run(STOP, 0.5)
    assert (rig.run(FORWARD, 0.5), rig.motor > 0) == (set(), True)


def test_lidar_stops_a_reverse_short_of_what_is_behind():
    rig = Rig("mushr", x=1.5)
    assert rig.run(BACK, 4) == {"obstacle behind"}
    assert 0.1 < rig.body.pose[0] - 0.25 < 0.45


def test_with_no_lidar_a_bump_from_behind_ends_the_reverse():
    rig = Rig(x=1.0)
    rig.run(BACK, 3)
    assert_stopped(rig, "obstacle behind")
    assert rig.run(FORWARD, 0.5) == set()


def test_a_persons_word_frees_a_crashed_car():
    rig = crashed()
    rig.run(STOP, 0.2)
    rig.gate.request(STOP, rig.now_ns, freed=True)
    assert rig.run(STOP) == set()


@pytest.mark.parametrize(("profile", "how"), [("rccar", "radio"), (WITH_A_MUX, "mux")])
def test_a_takeover_silences_the_gate_which_reports_what_the_person_drives(profile, how):
    rig = driving(profile)
    rig.simulator.state[1] = 1.0  # near a wall, so that they steer away
    rig.mock.faults.ask_for("takeover")
    rig.run(Command(-0.3, 1.2), 0.2)
    command, applied, reasons = rig.outputs[-1]
    assert (command.motor, command.speed_mps, reasons) == (0, 0, [f"takeover: {how}"])
    assert applied.speed_mps == pytest.approx(0.8)
    assert applied.steer_rad == pytest.approx(rig.body.steer * rig.config.car.max_steer_rad)
    assert applied.steer_rad > 0.05
    rig.run(FORWARD, 4.5)
    assert rig.reasons == []


def test_the_joystick_wins_over_requests_and_faults_but_not_over_the_estop():
    rig = driving()
    rig.joy = joy(TAKEOVER, axes=(0.5, -0.5))
    rig.silent = {"camera/image_raw/compressed"}
    assert rig.run(FORWARD, 1.5) == {"takeover: joystick"}
    assert (rig.body.steer, rig.motor) == pytest.approx((0.5, -0.125))
    assert rig.outputs[-1].applied[:2] == pytest.approx((0.2, -0.5))
    rig.switches.estop()
    rig.run(FORWARD)
    assert_stopped(rig, "e-stop", "takeover: joystick")


def hold_speed(rig, mps_per_motor, seconds):
    speed_mps = 0.0
    for _ in range(round(seconds / 0.05)):
        rig.forged = {"encoder/both": Float32(speed_mps)}
        rig.simulator.state[:3] = 20, 3, 0
        rig.run(FORWARD)
        speed_mps += 0.3 * (mps_per_motor * rig.motor - speed_mps)
    return speed_mps


@pytest.mark.parametrize("mps_per_motor", [2.5, 4, 8])
def test_the_speed_loop_reaches_its_target_on_cars_of_other_strengths(mps_per_motor):
    assert hold_speed(Rig(), mps_per_motor, 20) == pytest.approx(1.2, abs=0.02)


def test_a_car_that_was_held_for_long_is_no_faster_when_let_go():
    briefly, for_long = Rig(), Rig()
    hold_speed(briefly, 0, 5)
    hold_speed(for_long, 0, 30)
    assert hold_speed(for_long, 4, 3) == pytest.approx(hold_speed(briefly, 4, 3))


def test_a_stop_forgets_what_the_speed_loop_had_built_up():
    rig = Rig("rccar", "gate.max_acceleration_mps2=100")
    hold_speed(rig, 0, 5)
    assert rig.motor == pytest.approx(0.6)
    rig.run(STOP)
    hold_speed(rig, 0, 0.05)
    assert rig.motor == pytest.approx(0.36)


@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize("command", [FORWARD, Command(0.0, None, 0.3), BACK])
def test_a_speed_cap_slows_a_car_that_is_driving_until_it_is_lifted(profile, command):
    rig = Rig(profile)

    def speeds():
        assert rig.run(command, 1.5) == set()
        return [rig.run(command) or abs(rig.gate.watch.speed_mps) for _ in range(10)]

    assert min(speeds()) > 0.7
    rig.switches.cap_speed(0.4)
    assert speeds() == pytest.approx([0.35] * 10, abs=0.12)
    rig.switches.cap_speed(math.inf)
    assert min(speeds()) > 0.7


def test_a_speed_cap_binds_the_joystick_and_never_raises_the_configs_limit():
    rig = Rig("cmd_vel", "gate.max_speed_mps=1.5")
    rig.joy = joy(TAKEOVER, axes=(0, 1))
    for cap_mps, speed_mps in [(0.5, 0.5), (9, 1.5)]:
        rig.switches.cap_speed(cap_mps)
        rig.run(None, 1)
        assert rig.outputs[-1].command.speed_mps == pytest.approx(speed_mps)


@pytest.mark.parametrize("cap", [0, 0.1, -1.0, math.nan, True, "slow", None, [1.0]])
def test_a_speed_cap_that_makes_no_sense_leaves_the_previous_one(cap):
    switches = Switches(JoystickConfig(), armed=True)
    switches.cap_speed(1)
    with pytest.raises(ConfigError, match=r"speed_cap_mps must be 0\.2 or more"):
        switches.cap_speed(cap)
    assert switches.speed_cap_mps == 1

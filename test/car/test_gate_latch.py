"""Stops that stay stopped, and those that need nobody."""

import json
import math

import pytest

from pads import joy
from rc_car_rl.car.diagnostics import values_of
from rc_car_rl.car.messages import (
    Float32,
    Int32,
    named,
    request_age_s,
    request_message,
    sent_at,
)
from rc_car_rl.car.switch_file import SwitchFile, cars_file
from rc_car_rl.car.switches import Switches
from rc_car_rl.core.car import STOP, Command, to_ns
from rc_car_rl.core.config.sections import JoystickConfig
from rig import BACK, FORWARD, PROFILES, Rig
from test_gate import TAKEOVER, crashed, driving

CAMERA = "camera/image_raw/compressed"
# By what they disarm with: the rig's attributes during the fault, and the request.
FAULTS = {
    "stale camera": ({"silent": {CAMERA}}, FORWARD),
    "stale speed": ({"silent": {"encoder/both"}}, FORWARD),
    "stale command": ({}, None),
    "invalid command": ({}, Command(math.nan, 1)),
    "not in autonomous mode": ({"forged": {"mode": Int32(0)}}, FORWARD),
    "silent joystick": ({"joy": None}, FORWARD),
    "the camera's picture is frozen": ({"fault": "the camera's picture is frozen"}, STOP),
}


def suffer(rig, name, seconds):
    changes, command = FAULTS[name]
    healthy = {key: getattr(rig, key) for key in changes}
    vars(rig).update(changes)
    rig.run(command, seconds)
    vars(rig).update(healthy)


def with_a_gamepad():
    rig = driving()
    rig.joy = joy()
    rig.run(FORWARD)
    return rig


def assert_needs_a_person(rig, cause):
    """With the cause gone, nothing moves until an arming."""
    rig.run(FORWARD, 3)
    assert not any(output.command.motor for output in rig.outputs[-60:])
    assert rig.reasons[0] == "disarmed"
    assert cause not in rig.reasons
    assert values_of(rig.gate, "")["disarmed_by"] == cause
    assert rig.gate.refusal_to_arm(rig.now_ns) == ""
    rig.switches.arm()
    assert (rig.run(FORWARD, 0.2), rig.motor > 0) == (set(), True)
    assert values_of(rig.gate, "")["disarmed_by"] == ""


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_that_stops_the_car_for_over_two_seconds_disarms(name):
    rig = with_a_gamepad()
    suffer(rig, name, 2.7)
    assert_needs_a_person(rig, name)


@pytest.mark.parametrize("name", FAULTS)
def test_shorter_ones_need_nobody_however_many(name):
    rig = with_a_gamepad()
    for _ in range(3):
        suffer(rig, name, 1.9)
        assert (rig.run(FORWARD, 0.2), rig.motor > 0) == (set(), True)


def test_faults_add_up_while_the_car_stands():
    rig = with_a_gamepad()
    for _ in range(3):
        rig.silent = {CAMERA}
        rig.run(STOP, 1.5)
        rig.silent = set()
        rig.run(STOP, 0.2)
    assert_needs_a_person(rig, "stale camera")


def test_a_gate_that_is_armed_early_waits_for_the_car_and_for_its_first_request():
    rig = Rig(armed=False)
    rig.switches.arm()
    rig.silent = {CAMERA, "encoder/both"}
    rig.run(None, 5)
    rig.silent = set()
    rig.run(STOP, 1)
    rig.run(None, 5)
    assert (rig.run(FORWARD, 0.2), rig.motor > 0) == (set(), True)


def test_each_arming_waits_for_a_driver_but_not_for_a_camera_that_is_still_dead():
    rig = driving()
    rig.run(None, 3)
    rig.switches.arm()
    rig.run(None, 5)
    assert rig.switches.armed
    suffer(rig, "stale camera", 3)
    assert_needs_a_person(rig, "stale camera")


def test_driving_by_gamepad_expects_no_requests():
    rig = Rig()
    rig.joy = joy(TAKEOVER, axes=(0, 0.5))
    rig.run(None, 1)
    assert rig.motor > 0
    rig.joy = joy()
    rig.run(None, 5)
    assert rig.switches.armed


@pytest.mark.parametrize("profile", PROFILES)
def test_a_crash_a_long_wait_and_a_backup_need_nobody(profile):
    rig = crashed(profile)
    rig.run(STOP, 4)
    rig.run(BACK, 1.6)
    rig.run(STOP, 4)
    assert (rig.run(FORWARD, 0.2), rig.motor > 0) == (set(), True)


@pytest.mark.parametrize("profile", ["rccar", "f1tenth", "cmd_vel"])
def test_a_righted_car_stays_still_in_the_hands_that_hold_it(profile):
    rig = driving(profile)
    rig.simulator.flip()
    rig.until("flip")
    assert "on its back" in rig.gate.refusal_to_arm(rig.now_ns)
    rig.run(BACK, 3.2)
    assert not rig.body.flipped
    assert_needs_a_person(rig, "flip")


def test_a_roll_that_ends_on_the_wheels_between_two_passes_disarms_too():
    rig = driving()
    rig.gate.watch.hear("collision/flip", Int32(1), rig.now_ns)
    assert_needs_a_person(rig, "flip")


def test_a_pack_that_sags_under_load_stops_the_car_once():
    rig, starts = driving(), 0
    for _ in range(500):
        rig.forged = {"battery/low": Int32(rig.body.speed_mps > 1)}
        before = rig.motor
        rig.run(FORWARD)
        starts += rig.motor > 0 and not before
    assert starts == 0
    assert_needs_a_person(rig, "low battery")


@pytest.mark.parametrize(
    ("cause", "changes"),
    [
        ("low battery", {"forged": {"battery/low": Int32(1)}}),
        ("stale camera", {"silent": {CAMERA}}),
    ],
)
def test_an_arming_to_drive_home_ends_with_the_takeover_even_if_the_fault_has(cause, changes):
    rig = with_a_gamepad()
    vars(rig).update(changes)
    rig.run(FORWARD, 3)
    rig.joy = joy(TAKEOVER, axes=(0, 0.5))
    rig.run(FORWARD)
    rig.switches.arm()
    rig.run(FORWARD)
    rig.forged, rig.silent = {}, set()
    rig.run(FORWARD, 1)
    assert rig.motor > 0
    rig.joy = joy()
    assert_needs_a_person(rig, cause)


def test_a_board_that_dies_during_a_radio_takeover_is_a_fault():
    rig = driving()
    rig.mock.faults.ask_for("takeover")
    rig.until("takeover: radio")
    rig.silent = {"mode"}
    rig.run(FORWARD, 5)
    rig.silent = set()
    assert_needs_a_person(rig, "stale mode")


def test_a_gate_with_no_watchdog_stops_the_car_and_winds_up_no_speed_loop():
    rig = driving()
    motor, rig.gate.is_watched = rig.motor, False
    assert (rig.run(FORWARD, 1.5), rig.motor) == ({"no watchdog"}, 0)
    rig.gate.is_watched = True
    assert rig.run(FORWARD, 1) == set()
    assert max(output.command.motor for output in rig.outputs[-20:]) < 1.2 * motor
    rig.gate.is_watched = False
    rig.run(FORWARD, 2.2)
    rig.gate.is_watched = True
    assert_needs_a_person(rig, "no watchdog")


def test_a_person_may_drive_a_flat_car_home_by_gamepad_and_no_further():
    rig = driving()
    rig.joy = joy(TAKEOVER, axes=(0, 0.5))
    rig.run(FORWARD)
    rig.forged = {"battery/low": Int32(1)}
    rig.run(FORWARD)
    assert (rig.motor, rig.switches.disarmed_by) == (0, "low battery")
    assert rig.gate.refusal_to_arm(rig.now_ns) == ""
    rig.switches.arm()
    rig.run(FORWARD, 1)
    assert rig.motor > 0
    rig.joy = joy()
    rig.run(FORWARD)
    assert "battery is low" in rig.gate.refusal_to_arm(rig.now_ns)
    rig.forged = {}
    assert_needs_a_person(rig, "low battery")


def test_a_thawed_gate_is_disarmed_and_takes_no_arming_that_waited_for_it():
    rig = driving()
    rig.freeze(0.35)
    assert "frozen" in rig.gate.refusal_to_arm(rig.now_ns)
    rig.run(FORWARD)
    rig.switches.arm()
    assert_needs_a_person(rig, "gate was frozen")


@pytest.mark.parametrize(("seconds", "is_armed"), [(1, True), (3, False)])
def test_an_arming_may_wait_a_moment_for_a_disarmed_gate(seconds, is_armed):
    rig = Rig(armed=False)
    rig.freeze(seconds)
    rig.switches.arm()
    rig.run(FORWARD)
    assert (rig.motor > 0) == is_armed


@pytest.mark.parametrize("pad", [None, joy(TAKEOVER, axes=(0, 0.5))])
def test_a_gate_beside_another_disarms(pad):
    rig = driving()
    rig.joy = pad
    for _ in range(2):
        rig.switches.arm()
        rig.gate.hear_another_gate(rig.now_ns)
        rig.run(FORWARD)
        assert rig.motor == 0
        assert "another safety_gate" in rig.gate.refusal_to_arm(rig.now_ns)
    rig.joy = pad and joy()
    rig.run(FORWARD, 1)
    assert_needs_a_person(rig, "another gate")


@pytest.mark.parametrize("age_s", [0.5, 99, -0.5, -3600])
def test_an_old_request_moves_nothing_and_the_note_says_why(age_s):
    rig = Rig()
    rig.request_age_s = age_s
    assert (rig.run(FORWARD, 1), rig.motor) == ({"stale command"}, 0)
    assert "replayed bag" in rig.requests.note(rig.now_ns)


def test_an_old_request_neither_replaces_a_new_one_nor_frees_a_crashed_car():
    rig = crashed()
    old = request_message(1, FORWARD, freed=True)
    rig.requests.hear([request_message(rig.now_ns, STOP), old], rig.now_ns, rig.now_ns)
    assert rig.run(None, 0.2) == {"collision"}
    assert rig.requests.stamp_ns > 1


def test_a_request_with_no_stamp_is_new_and_so_is_one_from_before_the_clock_was_set():
    assert request_age_s(named(0, {"steer_rad": 0, "motor": 0.2}), to_ns(1.8e9)) == 0
    sent = sent_at(request_message(to_ns(50), FORWARD), to_ns(1.8e9))
    assert request_age_s(sent, to_ns(1.8e9 + 0.1)) == pytest.approx(0.1, abs=1e-3)
    assert request_age_s(sent, to_ns(1.8e9 + 60)) == pytest.approx(60)


@pytest.mark.parametrize("profile", ["rccar", "cmd_vel"])
def test_frames_that_are_old_when_they_arrive_are_a_stale_camera(profile):
    rig = driving(profile)
    rig.frame_delay_s = 1
    assert (rig.run(FORWARD), rig.motor) == ({"stale camera"}, 0)
    assert "1.0 s after their stamps" in rig.requests.note(rig.now_ns)
    rig.run(FORWARD, 2.2)
    rig.frame_delay_s = 0
    assert_needs_a_person(rig, "stale camera")


@pytest.mark.parametrize("delay_s", [0.3, -5, 90, "no stamp"])
def test_frames_that_are_a_little_late_or_on_another_clock_are_good(delay_s):
    rig = driving()
    if delay_s == "no stamp":
        rig.forged = {CAMERA: rig.mock.frame(0, (16, 16, 1))}
    else:
        rig.frame_delay_s = delay_s
    assert rig.run(FORWARD, 1) == set()


def test_the_diagnostics_give_no_reading_of_a_dead_car_and_no_note_that_is_over():
    rig = driving()
    rig.forged = {"battery/a": Float32(7.5)}
    rig.requests.hear([request_message(rig.now_ns, STOP, "waiting")], rig.now_ns, rig.now_ns)
    rig.run(None)
    values = values_of(rig.gate, rig.requests.note(rig.now_ns))
    assert (values["battery_v"], values["note"]) == ("7.50", "waiting")
    assert float(values["speed_mps"]) > 1
    rig.mock.faults.ask_for("stall")
    rig.forged = {}
    rig.run(None, 2.2)
    values = values_of(rig.gate, rig.requests.note(rig.now_ns))
    assert (values["battery_v"], values["speed_mps"], values["note"]) == ("", "", "")


def test_the_diagnostics_give_the_cap_that_is_in_effect():
    rig = Rig()
    rig.switches.cap_speed(99)
    assert values_of(rig.gate, "")["speed_cap_mps"] == "2"


def restarted(file, change=lambda switches: None, limit_mps=2.0, cap_mps=math.inf):
    """The switches of a new gate, which makes a change and is killed."""
    switches, switch_file = Switches(JoystickConfig(), armed=True), SwitchFile(file)
    switches.cap_speed(cap_mps)
    switch_file.restore(switches)
    found = switches.position, switches.speed_cap_mps
    change(switches)
    switch_file.keep(switches, limit_mps)
    switch_file.close()
    return found


def test_an_estop_and_a_cap_outlive_the_gate_until_a_person_lifts_them(tmp_path):
    file = tmp_path / "new" / "gate.json"
    assert restarted(file, Switches.estop) == ("armed", math.inf)
    assert restarted(file, lambda switches: switches.cap_speed(0.5)) == ("e-stopped", math.inf)
    assert json.loads(file.read_text()) == {"version": 1, "estop": True, "speed_cap_mps": 0.5}
    assert restarted(file, Switches.release, limit_mps=0.3, cap_mps=1) == ("e-stopped", 0.5)
    assert restarted(file, lambda switches: switches.cap_speed(2)) == ("armed", 0.5)
    assert restarted(file, limit_mps=3) == ("armed", math.inf)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "\0\0\0",
        '{"version": 2, "estop": false, "speed_cap_mps": null}',
        '{"version": 1, "estop": false, "speed_cap_mps": -1}',
    ],
)
def test_a_file_that_can_not_be_read_is_an_estop_that_can_be_released(tmp_path, text):
    (file := tmp_path / "gate.json").write_text(text)
    assert restarted(file, Switches.release)[0] == "e-stopped"
    assert restarted(file)[0] == "armed"


def test_a_disk_that_takes_nothing_does_not_keep_the_gate_from_stopping(tmp_path, caplog):
    (tmp_path / "file").touch()
    assert restarted(tmp_path / "file" / "gate.json", Switches.estop)[0] == "armed"
    assert "a restart would forget" in caplog.text


def test_each_car_has_its_own_file(monkeypatch, tmp_path):
    monkeypatch.setenv("ROS_HOME", str(tmp_path))
    cars = [(0, "/"), (0, "/a"), (1, "/a"), (0, "/a/b"), (0, "/a_b")]
    files = {cars_file(*car) for car in cars}
    assert (len(files), {file.parent for file in files}) == (5, {tmp_path / "rc_car_rl"})

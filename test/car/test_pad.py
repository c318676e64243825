"""The gamepad: its buttons on each model, their confirmation, and a dongle that repeats itself."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from folders import SAMPLES
from pads import CONFIRMATION, F710_D, GAME_CONTROLLER, MODELS, PS4, PS4_CLONE, XBOX, joy
from rc_car_rl import load_config
from rc_car_rl.car.confirmed_pads import ConfirmedPads
from rc_car_rl.car.switches import Switches
from rc_car_rl.core.car import Command, to_ns
from rig import FORWARD, WITH_A_MUX, Rig

OWN_F710 = ["estop_button=2", "release_button=0", "disarm_button=8", "arm_button=9"]
each_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


class Hand:
    """Holds a pad whose node repeats its state at 20 Hz, to switches with no car."""

    def __init__(self, model, *settings, armed=False, file=None, config_file=None):
        config = load_config(config_file, [f"joystick.{setting}" for setting in settings])
        self.switches = Switches(config.joystick, armed=armed, confirmed=ConfirmedPads(file))
        self.model, self.now_ns = model, 0
        self.hold()

    def hold(self, *buttons, axes=(), seconds=0.05, topic="joy"):
        for _ in range(round(seconds / 0.05)):
            self.now_ns += to_ns(0.05)
            self.switches.hear(self.model.joy(*buttons, axes=axes), self.now_ns, topic)
        return self.switches.stop_reasons(self.now_ns)

    def press(self, *buttons):
        """Return the position after each press."""
        positions = []
        for button in buttons:
            for held in ([], [button], []):
                self.hold(*held)
            positions.append(self.switches.position)
        return positions

    @property
    def sticks(self):
        return self.switches.sticks(self.now_ns)


def assert_works_as_labelled(hand):
    positions = hand.press("B", "Start", "X", "Start", "Back")
    assert positions == ["e-stopped", "e-stopped", "disarmed", "armed", "disarmed"]
    assert not hand.switches.pad_advice


def driving(*arguments):
    rig = Rig(*arguments)
    rig.joy = joy()
    assert (rig.run(FORWARD, 1), rig.motor > 0.2) == (set(), True)
    return rig


@each_model
@pytest.mark.parametrize("config_file", [None, SAMPLES / "config_format_1" / "config.yaml"])
def test_b_and_back_stop_the_car_on_a_pad_that_nobody_has_confirmed(model, config_file):
    for button, position in (("B", "e-stopped"), ("Back", "disarmed")):
        hand = Hand(model, armed=True, config_file=config_file)
        assert hand.press(button, button, button) == [position] * 3


@each_model
def test_no_other_button_than_x_releases_and_none_but_start_arms(model):
    for number, name in enumerate(model.buttons):
        hand = Hand(model)
        assert hand.press(number) != ["armed"] or name == "Start"
        hand.switches.estop()
        assert hand.press(number) == ["e-stopped"] or name == "X"


@pytest.mark.slow
@each_model
@pytest.mark.parametrize("settings", [[], OWN_F710, ["arm_button=5"], ["release_button=3"]])
def test_whatever_was_pressed_or_plugged_in_before_a_stop_button_stops(model, settings):
    rng, hand = np.random.default_rng(0), Hand(model, *settings)
    others = [other for other in MODELS.values() if other != model]
    for _ in range(30):
        hand.model = others[rng.integers(len(others))]
        hand.press(*CONFIRMATION[: rng.integers(6)])
        hand.model = model
        hand.press(*rng.integers(len(model.buttons), size=6).tolist())
        hand.switches.disarm()
        assert hand.press("Back") != ["armed"]
        hand.switches.release()
        hand.switches.arm()
        assert hand.press("B", "B") == ["e-stopped"] * 2


def test_a_wired_xbox_pad_needs_no_confirmation():
    assert_works_as_labelled(Hand(XBOX))


@each_model
def test_five_presses_confirm_a_pad_for_good_and_start_nothing(model, tmp_path):
    hand = Hand(model, file=tmp_path / "pads.json")
    assert ("B, X, LB, Back, Start" in hand.switches.pad_advice) == (model != XBOX)
    assert "armed" not in hand.press(*CONFIRMATION)
    assert_works_as_labelled(hand)
    assert_works_as_labelled(restarted := Hand(model, file=tmp_path / "pads.json"))
    restarted.switches.arm()
    assert restarted.hold("RB") == []  # which F1TENTH's teleop needs to be held
    restarted.hold("LB", axes=(0.5, 1))
    assert (restarted.sticks, restarted.hold()) == ((0.5, 1), [])


@pytest.mark.parametrize("presses", ["X B LB Back Start", "A B LB Back Start", "B X LB Back"])
def test_other_presses_confirm_nothing(presses):
    hand = Hand(F710_D)
    hand.press(*presses.split(), "Y")
    assert hand.press("X", "B", "A", "RT", "Start") == ["e-stopped"] * 5
    assert hand.switches.pad_advice


def test_each_mode_of_a_pad_keeps_its_own_buttons():
    hand = Hand(F710_D)
    hand.press(*CONFIRMATION)
    for hand.model in (XBOX, F710_D, XBOX):
        assert_works_as_labelled(hand)
    hand.model = GAME_CONTROLLER
    assert hand.press("B", "X", "Start") == ["e-stopped"] * 3


def test_a_pad_that_passes_for_a_confirmed_one_still_stops_and_can_be_confirmed():
    hand = Hand(PS4)
    hand.press(*CONFIRMATION, "X", "Start")
    hand.model = PS4_CLONE
    assert hand.press("B") == ["e-stopped"]
    hand.press(*CONFIRMATION)
    assert_works_as_labelled(hand)


def test_a_button_that_is_down_as_the_pad_changes_is_no_press():
    hand = Hand(F710_D)
    hand.model = XBOX
    assert hand.hold("Start") == ["disarmed"]


def test_own_numbers_work_at_once_where_none_that_starts_the_car_is_a_stop_on_some_pad():
    assert_works_as_labelled(Hand(F710_D, *OWN_F710))
    assert Hand(XBOX, "arm_button=3").press("Y", "B", "X") == ["armed", "e-stopped", "disarmed"]


def test_own_numbers_that_may_be_a_stop_work_once_they_have_been_pressed():
    own = ["takeover_button=null", "disarm_button=4", "arm_button=6"]
    hand = Hand(GAME_CONTROLLER, *own)
    assert "estop, release, disarm, arm, estop." in hand.switches.pad_advice
    assert hand.press("B", "X", "Back", "Start", "B") == ["e-stopped"] * 5
    assert_works_as_labelled(hand)
    hand.model = XBOX
    assert hand.press("Back") == ["disarmed"]


def test_a_confirmation_neither_overrides_own_numbers_nor_restores_a_null(tmp_path):
    Hand(F710_D, file=(file := tmp_path / "pads.json")).press(*CONFIRMATION)
    hand = Hand(F710_D, "arm_button=null", file=file)
    assert hand.press("B", "X", "Start") == ["e-stopped", "disarmed", "disarmed"]
    hand = Hand(F710_D, *OWN_F710[:3], "arm_button=3", file=file)
    assert hand.press("Start", "Y") == ["disarmed", "armed"]


def test_a_deadman_is_never_also_the_button_that_releases():
    hand = Hand(F710_D, "deadman_button=0")
    assert hand.press(*CONFIRMATION, "X")[-1] == "e-stopped"


def test_stored_confirmations_open_and_two_gates_keep_each_others(tmp_path):
    file = Path(shutil.copy(SAMPLES / "gamepads_format_1" / "gamepads.json", tmp_path))
    for hand in [Hand(PS4, file=file), Hand(GAME_CONTROLLER, file=file)]:
        hand.press(*CONFIRMATION)
    for model in (F710_D, PS4, GAME_CONTROLLER):
        assert_works_as_labelled(Hand(model, file=file))


@pytest.mark.parametrize("data", [b"", b"\0" * 9, b"\xff[", b"[]", b'{"version": 2}', None])
def test_a_file_that_cannot_be_used_only_costs_a_confirmation(data, tmp_path, caplog):
    file = tmp_path / "pads.json"
    file.mkdir() if data is None else file.write_bytes(data)
    hand = Hand(F710_D, file=file)
    assert (bool(hand.switches.pad_advice), "pads.json" in caplog.text) == (True, True)
    hand.press(*CONFIRMATION)
    assert_works_as_labelled(hand)


def test_an_unconfirmed_f710_takes_over_by_lb_and_leaves_rb_to_the_cars_teleop():
    hand = Hand(F710_D, armed=True)
    assert hand.hold("RB", seconds=5) == []
    assert (hand.hold("LB", axes=(0, 0.5, 1)), hand.sticks) == ([], (0, 0.5))
    assert (hand.hold("LB"), hand.hold()) == ([], [])


def test_a_jammed_button_neither_arms_nor_lets_a_stop_be_ended():
    rig = Rig(armed=False)
    rig.joy = joy("Start")
    assert rig.run(FORWARD, 1) == {"disarmed"}
    rig.joy = joy("Back")
    rig.run(FORWARD)
    rig.switches.arm()
    assert rig.gate.output(rig.now_ns).reasons == ["disarmed"]
    rig.joy = joy("B")
    rig.run(FORWARD, 3.1)
    assert not rig.switches.release()
    assert "unplug the dongle" in rig.switches.pad_advice
    rig.joy = None
    rig.run(FORWARD, 0.6)
    assert (rig.switches.release(), rig.switches.pad_advice) == (True, "")


def test_a_repeated_start_does_not_arm_again_even_after_a_silence():
    hand = Hand(XBOX)
    assert hand.hold("Start") == []
    hand.switches.disarm()
    hand.now_ns += to_ns(1)
    assert hand.hold("Start", seconds=5) == ["disarmed"]


def test_each_of_two_pads_stops_the_car_by_a_button_or_by_its_silence():
    hand = Hand(XBOX, armed=True)
    assert hand.hold(topic="teleop/joy") == []
    assert hand.hold(seconds=1) == ["silent joystick"]
    assert hand.hold("B", topic="teleop/joy") == ["e-stop"]
    assert hand.press("X") == ["e-stopped"]


@pytest.mark.parametrize("axes", [(0, 1), (0.01, 0.4), (0, 0), (np.nan, 1)])
def test_still_sticks_stop_the_car_and_hand_it_to_nobody(axes):
    rig = driving()
    rig.joy = joy("LB", axes=axes)
    assert rig.run(FORWARD, 3) == {"takeover: joystick"}
    assert (rig.run(FORWARD, 1), rig.motor) == ({"disarmed"}, 0)
    assert rig.switches.disarmed_by == "still sticks"
    rig.switches.arm()
    assert (rig.run(None, 1), rig.motor) == ({"stale command"}, 0)
    rig.joy = joy("LB", axes=(0.1, 1))
    assert (rig.run(None, 0.5), rig.motor > 0) == ({"takeover: joystick"}, True)


@pytest.mark.parametrize("wiggled", [(0.002, 1), (0, 1, 0.3)], ids=["steering", "axis 2"])
def test_full_stick_down_a_straight_goes_on_while_anything_moves(wiggled):
    hand = Hand(F710_D, armed=True)
    for axes in [(0, 1), wiggled] * 3:
        assert (hand.hold("LB", axes=axes, seconds=2.5), hand.sticks) == ([], (0, 1))


@pytest.mark.parametrize("setting", ["required=true", "deadman_button=5"])
def test_a_pad_that_repeats_a_takeover_does_not_count_as_the_one_that_is_needed(setting):
    hand = Hand(XBOX, setting, armed=True)
    hand.hold("LB", "RB", axes=(0, 1), seconds=4)
    hand.switches.arm()
    assert hand.hold("LB", "RB", axes=(0, 1)) == ["silent joystick"]


def test_a_pad_that_dies_does_not_free_the_car_that_its_teleop_was_holding():
    rig = Rig(WITH_A_MUX)
    rig.joy, teleop = joy(), rig.config.car.profile.teleop
    zeros = rig.codec.drive_values(teleop, Command(0.0, 0.0), rig.config.car.max_steer_rad)
    rig.forged = rig.codec.encode(zeros, rig.now_ns)
    assert rig.run(FORWARD, 1) == {"takeover: mux"}
    rig.joy, rig.forged, rig.outputs = None, {}, []
    assert "silent joystick" in rig.run(FORWARD, 1)
    assert not any(output.command.speed_mps for output in rig.outputs)

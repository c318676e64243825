"""The dashboard shows only what holds now, and says what to do about it."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rc_car_rl import load_config
from rc_car_rl.car import reasons, topics
from rc_car_rl.car.gate import Output
from rc_car_rl.car.messages import Int32
from rc_car_rl.core.car import STOP, to_ns
from rc_car_rl.dashboard.live import Live
from rc_car_rl.dashboard.situation import situation_of
from rig import PROFILES, Rig
from stage import Stage

CAMERA = "camera/image_raw/compressed"
_WORDS = [v for name, v in vars(reasons).items() if name.isupper() and name[0] != "_"]
REASONS = sorted(
    {word for word in _WORDS if isinstance(word, str) and not word.endswith(" ")}
    | {takeover.value for takeover in reasons.Takeover}
    | {reasons.stale(key) for p in PROFILES for key in Rig(p).gate.watch.stale(to_ns(999))}
)


def shown(stage):
    return stage.live.state()["situation"]


def said(situation):
    return " ".join([*situation["why"], *situation["disarmed_by"], *situation["notes"]])


def of_status(message, **values):
    return situation_of({"message": message, **values}, "", 1.0, 1)._asdict()


def test_a_car_that_dies_beside_a_living_gate_has_no_speed_no_battery_and_one_short_reason():
    stage = Stage()
    stage.pass_time(1)
    state = stage.live.state()
    assert state["speed_mps"] > 0.5 < state["battery_v"]
    stage.rig.silent |= set(stage.rig.codec.heard)
    stage.pass_time(3)
    state = stage.live.state()
    assert [state[key] for key in ("speed_mps", "heading_rad", "battery_v")] == [None] * 3
    assert state["camera"]["fault"] == "No picture from the camera"
    assert shown(stage)["why"] == ["the car is silent, and may not have heard the stop"]
    assert shown(stage)["disarmed_by"] == ["the car fell silent"]
    assert shown(stage)["next_step"] == "Check the car's power and cable, stand clear, and arm."


def test_a_dead_gate_says_within_half_a_second_that_the_car_may_still_be_driving():
    stage = Stage()
    stage.pass_time(0.9, lose=[topics.DIAGNOSTICS])
    assert shown(stage)["title"] == "Driving"
    stage.now_s += 0.51
    assert "the car may still be driving" in said(shown(stage))
    assert "cut its power" in shown(stage)["next_step"]


@pytest.mark.parametrize("lose", [topics.DIAGNOSTICS, topics.GATE_APPLIED])
def test_a_gate_that_exits_is_not_taken_for_a_disarmed_one(lose, monkeypatch):
    stage = Stage()
    monkeypatch.setattr(stage.rig.gate, "output", lambda _: Output(STOP, STOP, [reasons.EXITING]))
    stage.pass_time(0.05, lose=[lose])
    assert "the car may still be driving" in said(shown(stage))


def test_a_gate_that_was_never_heard_is_not_said_to_have_died():
    live = Live(load_config(), 0.15, lambda: 0.0)
    assert live.state()["situation"]["next_step"].startswith("Launch the car")


def test_a_gate_whose_answers_are_not_listened_to_is_not_taken_for_dead():
    stage = Stage()
    stage.live.stop_listening()
    stage.now_s += 1
    assert shown(stage)["title"] == "Driving"


def test_a_flip_is_a_reason_while_it_lasts_and_what_disarmed_the_gate_until_it_is_armed():
    stage = Stage()
    stage.rig.forged["collision/flip"] = Int32(1)
    stage.pass_time(0.2)
    now = shown(stage)
    assert (now["why"], now["disarmed_by"]) == (["the car is on its back"], ["it flipped"])
    assert now["next_step"] == "Put it on its wheels, stand clear, and arm."
    stage.rig.forged.clear()
    stage.pass_time(0.2)
    now = shown(stage)
    assert (now["title"], now["why"], now["disarmed_by"]) == ("Disarmed", [], ["it flipped"])
    assert now["next_step"] == "Stand clear, and arm."
    stage.rig.switches.arm()
    stage.pass_time(0.05, STOP, lose=[topics.DIAGNOSTICS])
    assert "flip" not in str(stage.live.state())


def test_a_battery_that_has_recovered_at_rest_is_still_to_be_changed():
    stage = Stage()
    for is_low in (True, False):
        stage.rig.forged["battery/low"] = Int32(is_low)
        stage.pass_time(0.2)
        assert stage.live.state()["battery_low"] == is_low
        assert shown(stage)["next_step"] == "Change the battery, stand clear, and arm."


def test_no_old_reason_shows_as_the_car_moves_off():
    stage = Stage()
    stage.rig.switches.estop()
    stage.pass_time(0.1)
    assert shown(stage)["next_step"] == "Stand clear, release, and arm."
    stage.rig.switches.release()
    stage.rig.switches.arm()
    for lose in ([topics.DIAGNOSTICS], []):
        stage.pass_time(0.1, STOP, lose=lose)
        assert shown(stage)["why"] == ["it is between two moves"]


def test_why_the_car_stood_is_gone_once_it_drives_though_that_status_was_lost():
    stage = Stage()
    stage.pass_time(0.1, STOP, note="the run has no policy that fits")
    stage.pass_time(0.05, lose=[topics.DIAGNOSTICS])
    assert (shown(stage)["title"], said(shown(stage))) == ("Driving", "")


def test_a_stop_whose_status_was_lost_shows_at_once():
    stage = Stage()
    stage.rig.switches.estop()
    stage.pass_time(0.05, lose=[topics.DIAGNOSTICS])
    assert (shown(stage)["title"], stage.live.state()["gate"]["estop"]) == ("E-stop", True)


def test_a_samplers_fault_is_given_once_in_its_own_words():
    fault = "the camera's picture is frozen"
    now = of_status("disarmed", disarmed_by=fault, note=fault)
    assert (now["why"], now["disarmed_by"], now["notes"]) == ([], [fault], [])


@pytest.mark.parametrize("message", ["driving", "stop requested", "disarmed", "stale command"])
def test_a_note_shows_but_for_its_lists_of_topics(message):
    news = "the run has no policy that fits"
    plain = of_status(message, note=news)
    assert news in said(plain)
    for names in ("nothing new on /rccar/imu, /rccar/mode", "no car and no gate in /rccar"):
        assert of_status(message, note=reasons.joined([names, news])) == plain


def test_a_pack_of_unknown_size_is_not_called_low():
    question = "a pack may have 4 or 5 cells; set gate.min_battery_v"
    now = of_status("disarmed; low battery", note=question, battery_question=question)
    assert (said(now), now["next_step"]) == (question, "Settle that, stand clear, and arm.")


def test_only_a_takeover_that_can_move_the_car_is_called_one():
    assert of_status("e-stop; takeover: joystick")["title"] == "E-stop"
    assert "E-STOP does not stop" in said(of_status("e-stop; takeover: radio"))


@given(
    present=st.lists(st.sampled_from(REASONS), min_size=1, max_size=9, unique=True),
    causes=st.lists(st.sampled_from([*REASONS, "nothing new on /rccar/imu"]), max_size=9),
    question=st.sampled_from(["", "wedged", "ready", "keep", "retry", "unheard of"]),
)
def test_every_stop_has_one_sentence_of_what_to_do_and_no_topic(present, causes, question):
    status = {"message": reasons.joined(present), "disarmed_by": reasons.joined(causes)}
    now = situation_of(status, question, 0.0, 1)._asdict()
    assert re.fullmatch(r"[A-Z][^.]{10,100}\.", now["next_step"])
    assert not re.search("/|stale|_[^g]|see to that", said(now) + now["next_step"].lower())
    if now["kind"] in ("safe", "estop"):
        assert {reasons.DISARMED, reasons.ESTOP} & set(present)


def test_a_picture_is_marked_when_frames_stop_repeat_or_are_late():
    stage = Stage()
    rig = stage.rig

    def fault_after(seconds, frame=None, **keywords):
        for _ in range(round(seconds / 0.1)):
            rig.forged = {CAMERA: frame()} if frame else {}
            stage.pass_time(0.1, STOP, **keywords)
        return stage.live.state()["camera"]["fault"]

    def stamped(time_ns):
        return rig.mock.frame(time_ns, (16, 16, 1))

    assert fault_after(2) == ""
    assert fault_after(0.6, lose=[CAMERA]) == "No picture from the camera"
    assert fault_after(0.1, lambda: stamped(rig.now_ns - to_ns(1))).startswith("Late")
    for on_another_clock in (0, to_ns(5000)):
        assert fault_after(0.1, lambda: stamped(on_another_clock)) == ""  # noqa: B023
    rig.mock.faults.ask_for("frozen_frames")
    assert fault_after(1.3).startswith("Frozen")
    assert fault_after(rig.config.faults.duration_s) == ""

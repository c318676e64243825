"""What the dashboard says of a car, and what it lets a person do to it."""

import asyncio
import json
import math
import os
import select
import sys
import threading
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rc_car_rl.car import topics
from rc_car_rl.car.diagnostics import diagnostics
from rc_car_rl.car.messages import Float32, Header, message_class, stamp
from rc_car_rl.cli import supervisor
from rc_car_rl.core.car import STOP
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.dashboard import controls
from rc_car_rl.dashboard.live import MOST_CANDIDATES, MOST_POINTS
from rc_car_rl.dashboard.pictures import jpeg_of
from rig import BACK
from stage import Stage

HEADER = Header(stamp(0), "")


@pytest.fixture(autouse=True)
def little_patience(monkeypatch):
    monkeypatch.setattr(controls, "PATIENCE_S", 0.2)
    monkeypatch.setattr(controls, "AGAIN_EVERY_S", 0.01)
    monkeypatch.setattr(controls, "ANSWER_AGAIN_EVERY_S", 0.05)


def press(stage, verb, seen_s=None):
    return asyncio.run(stage.controls.press(verb, seen_s))


def situation(stage):
    found = stage.live.state()["situation"]
    return found["title"], "; ".join(found["why"])


def test_it_says_what_the_car_does_and_why_it_is_stopped():
    stage = Stage(armed=False)
    assert situation(stage)[0] == "Disarmed"
    press(stage, "arm")
    assert situation(stage) == ("Driving", "")
    stage.tell(BACK)
    assert situation(stage) == ("Backing up", "")
    stage.tell(STOP, note="the camera's picture is frozen")
    assert situation(stage) == ("Stopped, still armed", "the camera's picture is frozen")
    stage.tell(STOP, question="wedged")
    assert situation(stage)[0] == "Needs help"
    press(stage, "estop")
    assert situation(stage)[0] == "E-stop"


def test_nothing_of_a_silent_car_passes_for_current():
    stage = Stage()
    state = stage.live.state()
    assert (state["gate"]["armed"], state["battery_v"]) == (True, pytest.approx(8, abs=0.5))
    assert stage.live.frame()
    stage.now_s += 1.6
    state = stage.live.state()
    assert [state[key] for key in ("gate", "battery_v", "speed_mps")] == [None] * 3
    assert (situation(stage)[0], stage.live.frame()) == ("No word from the car", None)


def test_another_cars_gate_is_not_taken_for_this_ones():
    stage, other = Stage(), Stage(armed=False).rig
    said = diagnostics("/red", other.gate, other.outputs[-1], "", 0)
    stage.live.hear(topics.DIAGNOSTICS, other.codec.pack(topics.DIAGNOSTICS, said))
    assert situation(stage)[0] == "Driving"


def test_the_car_is_listened_to_only_while_somebody_asks():
    stage = Stage()
    assert not stage.live.is_watched
    stage.live.state()
    assert stage.live.is_watched
    stage.now_s += 6
    assert not stage.live.is_watched


def test_a_large_plan_is_thinned_and_an_old_one_is_not_shown():
    stage, points = Stage(), np.zeros((500, 100, 4), "<f4")
    points[-1, -1] = 3, -1, 0, 0.75
    points[0, 0] = math.nan
    data = points.reshape(-1).view(np.uint8)
    said = {
        topics.PLAN_CANDIDATES: (HEADER, 500, 100, [], False, 16, 1600, data, True),
        topics.PLAN_PATH: (HEADER, []),
    }
    for topic, fields in said.items():
        message = message_class(topics.TYPES[topic])(*fields)
        stage.live.hear(topic, stage.rig.codec.pack(topic, message))
    candidates = np.array(stage.live.state()["plan"]["candidates"])
    assert candidates.shape == (MOST_CANDIDATES, MOST_POINTS, 3)
    assert (candidates[-1, -1].tolist(), np.isfinite(candidates).all()) == ([3, -1, 0.75], True)
    stage.now_s += 1
    assert stage.live.state()["plan"] is None


@pytest.fixture
def stage():
    return Stage()


@given(data=st.data())
def test_no_message_makes_a_state_that_a_browser_cant_read(stage, data):
    said = {message.topic: message.body for message in stage.rig.messages}
    said["encoder/both"] = stage.rig.codec.pack(
        "encoder/both", Float32(data.draw(st.floats(width=32)))
    )
    for topic in sorted(stage.live.topics | {topics.DIAGNOSTICS}):
        whole = said.get(topic, b"\0\1\0\0")
        kept = data.draw(st.integers(0, len(whole)))
        stage.live.hear(topic, whole[:kept] + data.draw(st.binary(max_size=40)))
    assert json.loads(json.dumps(stage.live.state(), allow_nan=False))["gate"]["armed"]


def test_a_large_raw_frame_is_shrunk_and_keeps_its_colours():
    red = np.tile(np.uint8((255, 0, 0)), 1280 * 720)
    frame = message_class(topics.IMAGE)(HEADER, 720, 1280, "rgb8", 0, 3 * 1280, red)
    shown = cv2.imdecode(np.frombuffer(jpeg_of(frame), np.uint8), cv2.IMREAD_COLOR)
    assert (shown.shape, shown[9, 9].tolist()) == ((360, 640, 3), pytest.approx((0, 0, 255), abs=3))


@pytest.mark.parametrize("verb", ["estop", "disarm"])
def test_a_stop_is_repeated_until_it_is_answered_however_late_it_comes(verb, monkeypatch):
    monkeypatch.setattr(controls, "PATIENCE_S", 120)
    stage = Stage()
    stage.lost += [f"gate/{verb}"] * 3
    stage.now_s += 60
    press(stage, verb, seen_s=0)
    assert (len(stage.calls), stage.rig.motor) == (4, 0)


def test_a_stop_that_nobody_answers_is_never_reported_as_done():
    stage = Stage()
    stage.lost += ["gate/estop"] * 99
    with pytest.raises(controls.NoAnswer, match="nobody answers gate/estop"):
        press(stage, "estop")


def test_whatever_could_move_the_car_is_refused_when_it_comes_late():
    stage = Stage(armed=False)
    seen_s = stage.live.state()["time_s"]
    stage.now_s += 4
    stage.tell()
    for late in (
        *(stage.controls.press(verb, seen_s) for verb in ("arm", "release", "continue")),
        stage.controls.cap_speed(2.0, seen_s),
        stage.controls.set_goal({"goal.speed_mps": 2.0}, seen_s),
    ):
        with pytest.raises(RcCarError, match="too long to get here"):
            asyncio.run(late)
    assert stage.calls == []


def test_an_arm_that_a_stop_has_overtaken_is_refused():
    stage = Stage(armed=False)
    seen_s = stage.live.state()["time_s"]
    press(stage, "disarm")
    with pytest.raises(RcCarError, match="stopped the car since"):
        press(stage, "arm", seen_s)
    stage.now_s += 0.2
    press(stage, "arm", stage.live.state()["time_s"])
    assert stage.calls == ["gate/disarm", "gate/arm"]


def test_a_silent_gate_is_not_sent_an_arm():
    stage = Stage(armed=False)
    stage.now_s += 2
    with pytest.raises(RcCarError, match="silent"):
        press(stage, "arm")
    assert stage.calls == []


@pytest.mark.parametrize("verb", ["arm", "continue"])
def test_a_go_that_gets_no_answer_is_not_repeated_but_taken_back(verb):
    stage = Stage()
    stage.lost.append(topics.VERBS[verb])
    with pytest.raises(RcCarError, match="the gate is disarmed"):
        press(stage, verb)
    assert stage.calls == [topics.VERBS[verb], "gate/disarm"]


def test_a_continue_that_a_new_sampler_missed_is_given_again(monkeypatch):
    monkeypatch.setattr(controls, "PATIENCE_S", 120)
    stage = Stage()
    stage.tell(STOP, question="ready")
    stage.lost.append(topics.OPERATOR_CONTINUE)
    press(stage, "continue")
    assert stage.calls == [topics.OPERATOR_CONTINUE] * 2


@pytest.mark.parametrize("is_stopped", [False, True])
def test_a_continue_with_no_reply_is_not_given_again_to_the_next_question_or_after_a_stop(
    is_stopped, monkeypatch
):
    monkeypatch.setattr(controls, "PATIENCE_S", 120)
    stage = Stage()
    stage.tell(STOP, question="wedged")
    stage.lost.append(topics.OPERATOR_CONTINUE)

    async def meanwhile():
        if is_stopped:
            await stage.controls.press("disarm", None)
        stage.tell(STOP, question="wedged" if is_stopped else "ready")

    async def both():
        going = stage.controls.press("continue", None)
        return await asyncio.gather(going, meanwhile(), return_exceptions=True)

    said, _ = asyncio.run(both())
    assert stage.calls.count(topics.OPERATOR_CONTINUE) == 1
    assert ("no longer waiting" in str(said)) == stage.rig.switches.armed == (not is_stopped)


@pytest.mark.parametrize(("asked_mps", "said"), [(0.5, "0.5 m/s"), (99, "{top:g} m/s, the most")])
def test_a_cap_is_echoed_as_the_one_in_effect(asked_mps, said):
    stage = Stage()
    top_mps = stage.rig.gate.limit_mps
    assert said.format(top=top_mps) in asyncio.run(stage.controls.cap_speed(asked_mps, None))
    assert stage.live.state()["gate"]["speed_cap_mps"] == pytest.approx(min(asked_mps, top_mps))


@pytest.mark.parametrize("verb", ["estop", "disarm"])
def test_a_stop_is_done_only_when_every_gate_has_confirmed_it(verb):
    stage = Stage()
    stage.live.gates = 2
    with pytest.raises(controls.NoAnswer, match="only 1 of 2 gates"):
        press(stage, verb)
    stage.others.append(other := Stage().rig.switches)
    assert "all 2 gates" in press(stage, verb)
    assert not other.armed


def test_a_gate_that_only_the_gate_has_found_counts_too():
    stage = Stage()
    stage.rig.gate.hear_another_gate(stage.rig.now_ns)
    stage.tell()
    assert situation(stage)[0] == "More than one car"
    with pytest.raises(controls.NoAnswer, match="only 1 of 2 gates"):
        press(stage, "estop")


def test_a_driving_car_is_not_called_disarmed_when_a_status_is_lost():
    stage, driving = Stage(armed=False), Stage().rig
    stage.now_s += 0.1
    stage.live.hear(topics.GATE_APPLIED, driving.messages[-1].body)
    assert (situation(stage)[0], stage.live.state()["gate"]["armed"]) == ("Driving", True)
    stage.now_s += 0.1
    said = diagnostics("/rccar", stage.rig.gate, stage.rig.outputs[-1], "", 0)
    stage.live.hear(topics.DIAGNOSTICS, driving.codec.pack(topics.DIAGNOSTICS, said))
    assert situation(stage)[0] == "Disarmed"


def test_two_cars_of_one_name_are_sent_only_stops():
    stage = Stage(armed=False)
    stage.live.gates = 2
    assert situation(stage)[0] == "More than one car"
    for go in (
        *(stage.controls.press(verb, None) for verb in ("arm", "release", "continue")),
        stage.controls.cap_speed(2.0, None),
        stage.controls.set_goal({"goal.speed_mps": 2.0}, None),
    ):
        with pytest.raises(RcCarError, match="more than one safety_gate"):
            asyncio.run(go)
    stage.others.append(Stage().rig.switches)
    press(stage, "estop")
    assert stage.calls == ["gate/estop"]


def test_an_enter_from_during_a_drive_does_not_end_the_wait_after_one_answered_over_ros(
    monkeypatch,
):
    fingers, terminal = os.openpty()
    clock = SimpleNamespace(monotonic=lambda: 100)
    monkeypatch.setattr(supervisor, "time", clock, raising=False)
    with os.fdopen(terminal) as stdin, os.fdopen(fingers, "wb", 0) as keys:
        monkeypatch.setattr(sys, "stdin", stdin)
        keyboard = supervisor.Keyboard(0.25, threading.Event())
        assert not keyboard.says_go()
        clock.monotonic = lambda: 105
        for is_meant in (False, True):
            keys.write(b"\n")
            select.select([stdin], [], [], 60)
            assert keyboard.says_go() == is_meant

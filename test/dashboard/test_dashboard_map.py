"""The remembered map and the reason for the car's speed, from a decision to the page."""

import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from playwright.sync_api import expect

from browser import phone
from drives import quick_config
from rc_car_rl.car import topics
from rc_car_rl.core.car import STOP
from rc_car_rl.core.episode import Intent, Pace
from rc_car_rl.core.odometry import Steering
from rc_car_rl.core.view import View
from rc_car_rl.dashboard.plan_messages import TOPICS, message_on
from rc_car_rl.policy.driver import DriverDecision, DriverState
from rc_car_rl.policy.hazard_map import BLOCKED, FREE, HazardMap
from rc_car_rl.run.directory import RunDir
from rig import BACK, FORWARD
from stage import Stage, served

VIEW = View(0.6, 0.4, 1.5, 0.02, -0.03, 0.2, 0.1, 0.2, 0.3, 0.0, -1.0, 1.0)


def decided(pace=Pace.CRUISING):
    """The car faces north. A box is 2 m ahead and 1 m left, and a crash 1 m to its right."""
    hazards = HazardMap(np.zeros((1, 5)), Steering(3.0, 0.0), np.array((7.01, 3.02, math.pi / 2)))
    x, y = np.rint(hazards.cells_of(np.array((6.01, 5.02)))).astype(int)
    hazards.layers[FREE, 60:160, 60:140] = 1
    hazards.layers[BLOCKED, y - 3 : y + 4, x - 3 : x + 4] = 0.9
    state = DriverState(hazards=replace(hazards, crashes=np.array([(8.01, 3.02)])))
    return DriverDecision(state, None, Intent(pace=pace, room_m=1.25))


def publish(stage, decision):
    for topic in TOPICS:
        if message := message_on(topic, decision, VIEW, stage.rig.config, 0):
            stage.live.hear(topic, stage.rig.codec.pack(topic, message))


def test_the_map_is_in_the_cars_frame_and_an_old_one_is_not_shown():
    stage = Stage()
    publish(stage, decided())
    found = stage.live.state()["map"]
    kinds = np.repeat(*np.transpose(found["runs"])).reshape(found["rows"], found["columns"])
    y_m, x_m = (np.argwhere(kinds == 2).mean(0) + 0.5) * found["cell_m"]
    ahead_m, left_m, yaw = found["origin"]
    box = complex(ahead_m, left_m) + complex(x_m, y_m) * np.exp(1j * yaw)
    assert box == pytest.approx(2 + 1j, abs=0.03)
    assert (kinds[0, 0], kinds[100, 100], found["crashes"]) == (0, 1, [[0, -1]])
    assert np.ptp(found["body"], axis=0) == pytest.approx((0.5, 0.28))
    stage.now_s += 1
    state = stage.live.state()
    assert (state["map"], state["camera"]["view"]) == (None, None)


@pytest.mark.parametrize(
    ("pace", "command", "question", "title", "why"),
    [
        (Pace.CRUISING, FORWARD, "", "Driving", ""),
        (Pace.LEARNING, FORWARD, "", "Driving slowly", "further between crashes"),
        (Pace.LEARNING, BACK, "", "Backing up", ""),  # after a crash
        (Pace.SLOWING, FORWARD, "", "Slowing", "1.2 m of room"),
        (Pace.STOPPING, STOP, "", "Stopped, still armed", "no way ahead"),
        (Pace.BACKING, BACK, "", "Backing up", "room for a turn"),
        (Pace.TURNING, FORWARD, "", "Turning round", "several moves"),
        (Pace.CHECKING, FORWARD, "", "Checking", "may touch it"),
        (Pace.STUCK, STOP, "wedged", "Needs help", "no way out"),
    ],
)
def test_the_banner_says_why_the_car_is_slow(pace, command, question, title, why):
    stage = Stage()
    stage.tell(command, question=question)
    publish(stage, decided(pace))
    now = stage.live.state()["situation"]
    assert (now["title"], bool(now["why"])) == (title, bool(why))
    assert why in "".join(now["why"])


def test_the_gates_stop_is_not_put_down_to_the_driver():
    stage = Stage(armed=False)
    publish(stage, decided(Pace.STOPPING))
    now = stage.live.state()["situation"]
    assert (now["title"], now["why"]) == ("Disarmed", [])


def test_only_what_is_heard_goes_out_and_a_stuck_car_repeats_it(monkeypatch):
    plan_view = pytest.importorskip("rc_car_rl.ros.plan_view")
    monkeypatch.setattr(plan_view, "_REPEAT_EVERY_S", 0)
    sent, asked = [], [""]

    def outbox(topic, qos):
        publisher = SimpleNamespace(get_subscription_count=lambda: topic == topics.PLAN_MAP)
        return SimpleNamespace(publisher=publisher, send=lambda message: sent.append(topic))

    sampler = SimpleNamespace(last_decision=decided(Pace.STUCK))
    link, clock = SimpleNamespace(outbox=outbox), SimpleNamespace(now_ns=lambda: 0)
    view = plan_view.PlanView(link, clock, quick_config(), sampler, lambda: None, lambda: asked[0])
    for asked[0] in ("", "", "wedged"):
        view.publish()
    assert sent == [topics.PLAN_MAP] * 2


@pytest.mark.slow
def test_the_page_draws_the_map_and_lays_paths_through_the_measured_view(tmp_path, browser):
    run, stage = RunDir(tmp_path / "run"), Stage()
    run.adopt(quick_config(), drives=True)
    publish(stage, decided())
    colour_at = """(canvas, [ahead, left]) => {
      const scale = canvas.height / 6;
      const place = [canvas.width / 2 - left * scale, (4 - ahead) * scale];
      return [...canvas.getContext("2d").getImageData(...place, 1, 1).data].slice(0, 3);
    }"""
    with served(run, stage) as client, phone(client.url, browser) as page:
        above = page.locator("#above")
        expect(above).to_be_visible()
        colours = [above.evaluate(colour_at, at) for at in ((2, 1), (2, -1.4), (0, -1), (0.2, 0))]
        assert colours == [[251, 146, 60], [71, 85, 105], [239, 40, 40], [37, 99, 235]]
        script = page.locator("script").text_content()
        function = script[script.index("function placeInView") :].split("\n}\n")[0] + "}"
        call = f"(view) => {{ const NEAREST_M = 0; return ({function})(view, [1.3, 0.4]); }}"
        place = page.evaluate(call, client("live")["camera"]["view"])
        assert place == pytest.approx(VIEW.places(np.array((1.0, 0.4, -0.2))))
        stage.now_s += 1
        expect(above).to_be_hidden()

"""The page in headless Chromium, on a phone's screen, with no ROS."""

import asyncio
import re
import shutil

import pytest
from playwright.sync_api import expect

from browser import phone
from commands import result_of
from drives import StandIn, quick_config
from rc_car_rl.core.car import STOP
from rc_car_rl.core.errors import Interruption
from rc_car_rl.driving.sampler import sampler_in
from rc_car_rl.env.car_env import CarEnv
from rc_car_rl.policy.driver import random_driver
from rc_car_rl.run.directory import RunDir
from stage import Stage, served

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)><b id=made>bold"
_HOLD_TIME = """() => {
  window.nowMs = performance.now();
  performance.now = () => nowMs;
  AbortController.prototype.abort = () => {};
  const token = new URLSearchParams(location.search).get("token");
  window.post = { method: "POST", headers: { Authorization: `Bearer ${token}` } };
}"""
_TAP = """(pausesMs) => {
  const [sent, real] = [[], fetch];
  window.fetch = (url, how) => sent.push(url.split(/[/?]/)[2]) && real(url, how);
  for (const ms of pausesMs) {
    nowMs += ms;
    document.getElementById("switch").click();
  }
  window.fetch = real;
  return sent;
}"""


def record_a_fault(run, reason):
    def on_step(so_far):
        if len(so_far) == 3:
            raise Interruption("fault", reason)

    config = quick_config()
    with sampler_in(run, CarEnv(StandIn(config), config), config, trains=True) as sampler:
        sampler.record("train", random_driver(config.action), 9, on_step=on_step)


def test_rollouts_are_scrubbed_and_edited_and_their_text_stays_text(run, browser):
    run = RunDir(shutil.move(run.path, run.path.with_name(MARKUP)))
    record_a_fault(run, MARKUP)

    def pooled():
        rows = result_of("episodes", run.path)["episodes"]
        return {row["name"]: row["end"] for row in rows if row["status"] == "pooled"}

    before = pooled()
    with served(run) as client, phone(client.url, browser) as page:
        expect(page.locator("#list a")).to_have_count(len(before))
        expect(page.locator("#estop")).to_be_hidden()
        page.locator("#list a").first.tap()
        expect(page.locator("#picture")).to_have_attribute("data-step", "0")
        page.locator("#scrub").fill("3")
        expect(page.locator("#picture")).to_have_attribute("data-step", "3")
        expect(page.locator("#facts")).to_contain_text(MARKUP)
        expect(page.locator("#run-name")).to_have_text(MARKUP)
        assert page.locator("img, #made").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

        page.get_by_role("button", name="Exclude").tap()
        expect(page.locator("#exclude")).to_have_text("Restore")
        assert before.keys() - pooled().keys() == {name := max(before)}
        page.get_by_text("Correct the ending").tap()
        page.get_by_role("button", name="crashed").tap()
        expect(page.locator("#facts")).to_contain_text("Recorded as")
        page.get_by_role("button", name="Restore").tap()
        expect(page.locator("#exclude")).to_have_text("Exclude")
        assert pooled() == before | {name: "collision"}


def test_a_lost_connection_shows_and_an_estop_is_tried_until_it_gets_through(run, browser):
    stage = Stage()
    stage.tell(STOP, note=MARKUP)
    with served(run, stage) as client, phone(client.url, browser) as page:
        expect(page.locator("#why")).to_contain_text(MARKUP)

        # A finger that scrolls the page from the slider leaves the cap alone.
        expect(page.locator("#camera")).to_have_attribute("data-frames", re.compile(r"\d"))
        expect(page.locator("#last")).to_be_visible()
        page.set_viewport_size({"width": 390, "height": 900})
        box, touch = page.locator("#cap").bounding_box(), page.context.new_cdp_session(page)
        for kind, up in [("Start", 0), *(("Move", 30 * n) for n in range(1, 5)), ("End", None)]:
            points = [] if up is None else [{"x": 150, "y": box["y"] + 20 - up}]
            touch.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
        page.wait_for_function("() => scrollY > 0")

        held = []  # as on Wi-Fi that has gone: no answer, and no error either
        page.route("**/api/**", lambda route: held.append(route))
        expect(page.locator("#title")).to_have_text("Connection lost")
        expect(page.locator("#speed")).to_have_text("\N{EN DASH}")
        page.route("**/api/car/estop", lambda route: route.abort())
        page.locator("#estop").tap()
        expect(page.locator("#title")).to_have_text("E-stop not confirmed")
        assert stage.calls == []
        page.unroute_all(behavior="ignoreErrors")
        expect(page.locator("#title")).to_have_text("E-stop")
        assert set(stage.calls) == {"gate/estop"}


def test_the_estop_waits_for_no_other_request_and_only_two_calm_taps_arm(run, monkeypatch, browser):
    stage, pressed = Stage(), []
    press = stage.controls.press

    async def with_answers_lost(verb, seen_s):
        pressed.append(verb)
        if verb == "continue" or (verb == "estop" and pressed.count(verb) == 1):
            await asyncio.Event().wait()
        return await press(verb, None)

    monkeypatch.setattr(stage.controls, "press", with_answers_lost)
    with served(run, stage) as client, phone(client.url, browser) as page:
        expect(page.locator("#title")).to_have_text("Driving")
        # From here the page's time moves only when it is told to, and no request times out.
        page.evaluate(_HOLD_TIME)

        def taps(*pauses_ms):
            """What they send."""
            return page.evaluate(_TAP, pauses_ms)

        def until(is_so):
            assert any(is_so() or page.wait_for_timeout(20) for _ in range(3000))

        assert taps(0) == ["disarm"]
        expect(page.locator("#switch")).to_have_text("Arm")
        assert taps(*[30] * 50, *[500] * 9) == []  # a held key, and then a hammering finger
        for pause_ms in (0, 800, 800):  # each too short to pass for a lost connection
            page.evaluate(f"nowMs += {pause_ms}")
            for _ in range(3):
                page.wait_for_event("request", lambda request: request.url.endswith("/live"))
        assert taps(0) == []  # one tap may be a pocket's
        assert taps(600) == ["arm"]
        expect(page.locator("#title")).to_have_text("Driving")

        # These take all the connections that a browser has for a host.
        page.evaluate("() => { for (let n = 0; n < 9; n++) fetch(`api/car/continue?${n}`, post) }")
        until(lambda: pressed.count("continue") == 6)
        page.locator("#estop").dispatch_event("pointerdown")
        until(lambda: stage.rig.switches.estopped)

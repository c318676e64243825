"""The Live view in headless Chromium, as the car, the link and the screen change."""

import re

import pytest
from playwright.sync_api import expect

from browser import phone
from rc_car_rl.core.car import STOP
from stage import Stage, served

pytestmark = pytest.mark.slow

DASH = "\N{EN DASH}"
# Upright, on its side, and as small as a page that is zoomed to twice its size.
SCREENS = [(390, 760), (760, 340), (195, 380), (380, 170)]
_ESTOP = """() => {
  const button = document.getElementById("estop");
  const label = document.createRange();
  label.selectNodeContents(button);
  const [box, text] = [button.getBoundingClientRect(), label.getBoundingClientRect()];
  const holds = (a, b) =>
    a.left <= b.left && a.top <= b.top && b.right <= a.right && b.bottom <= a.bottom;
  const screen = { left: 0, top: 0, right: innerWidth, bottom: innerHeight };
  const isOnTop = [box.top + 4, box.bottom - 4].every(
    (y) => document.elementFromPoint(box.left + box.width / 2, y) === button
  );
  return {
    place: [box.x, box.y, box.width, box.height],
    isWhole: holds(screen, box) && holds(box, text)
      && label.getClientRects().length === 1 && isOnTop,
  };
}"""


def test_the_estop_stays_whole_and_in_one_place(run, browser):
    stage = Stage()
    with served(run, stage) as client, phone(client.url, browser) as page:

        def places():
            found = []
            for width, height in SCREENS:
                page.set_viewport_size({"width": width, "height": height})
                for text_px in (16, 32, 48):
                    page.evaluate(f"document.documentElement.style.fontSize = '{text_px}px'")
                    estop = page.evaluate(_ESTOP)
                    assert estop["isWhole"], (width, height, text_px)
                    found.append(estop["place"])
                assert found[-1] == found[-2] == found[-3]
            return found

        expect(page.locator("#title")).to_have_text("Driving")
        first = places()
        stage.rig.switches.estop()
        stage.tell(STOP, note="a long note " * 40)
        expect(page.locator("#switch")).to_have_text("Release")
        assert places() == first


def test_the_live_view_needs_no_first_answer_and_nothing_on_it_outlasts_the_server(run, browser):
    stage = Stage()
    stage.tell(STOP, question="ready")
    with served(run, stage) as client, phone(client.url, browser) as page:
        title, mark = page.locator("#title"), page.locator("#camera-note")
        page.route("**/api/live", lambda route: route.abort())
        page.reload()
        expect(title).to_have_text("Connection lost")
        expect(page.locator("#camera")).to_be_visible()
        page.locator("#estop").tap()
        page.unroute_all(behavior="ignoreErrors")
        expect(title).to_have_text("E-stop")

        stage.tell(STOP, question="ready")
        expect(page.locator("#next-step")).to_have_text("Stand clear, release, and arm.")
        expect(page.locator("#answer-continue")).to_be_hidden()
        stage.rig.switches.release()
        stage.rig.switches.arm()
        stage.rig.switches.trip("flip")
        stage.tell(STOP)
        expect(page.locator("#disarmed-by")).to_have_text("Disarmed because it flipped.")
        stage.rig.switches.arm()
        stage.tell(STOP, question="ready")
        expect(page.locator("#answer-continue")).to_be_visible()
        expect(page.locator("#battery")).to_have_text(re.compile("V"))
        expect(mark).to_be_hidden()

        stage.pass_time(0.6, STOP, lose=["camera/image_raw/compressed"])
        expect(mark).to_have_text("No picture from the camera")
        stage.tell(STOP, question="ready")
        expect(mark).to_be_hidden()

        page.route("**/api/**", lambda route: None)  # no answer, and no error either
        expect(page.locator("#why")).to_have_text("The car may still be driving.")
        for value in ("speed", "battery", "policy", "cap-value"):
            expect(page.locator(f"#{value}")).to_have_text(DASH)
        expect(mark).to_be_visible()
        expect(page.locator("#answer-continue")).to_be_hidden()
        page.unroute_all(behavior="ignoreErrors")

        stage.live.gates = 2
        page.locator("#estop").tap()
        expect(title).to_have_text("E-stop not confirmed")
        expect(page.locator("#why")).to_contain_text("only 1 of 2 gates")
        stage.others.append(Stage().rig.switches)
        expect(title).to_have_text("More than one car")

        assert page.goto(client.url[:-1]).status == 403
        expect(page.get_by_role("heading")).to_have_text("This link does not work")
        assert "token" in client.ask("/api/live", Authorization=None)[1]["detail"]

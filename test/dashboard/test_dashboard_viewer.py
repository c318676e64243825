"""The list and the viewer in headless Chromium, on tubs."""

import re

import pytest
from playwright.sync_api import expect

from browser import phone
from commands import printed, result_of
from rc_car_rl.run.directory import RunDir
from stage import drive_a_real_car, ingest_tub, served

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)> & #?"
# The second press comes just as the button has become its own undo, however slow the machine.
_PRESS_TWICE = """(button) => new Promise((resolve) => {
  const press = () => resolve(button.click());
  new MutationObserver((_, observer) => press(observer.disconnect()))
    .observe(button, { childList: true });
  button.click();
})"""


def episodes_of(run):
    return result_of("episodes", run.path)["episodes"]


def shows_step(page, number):
    expect(page.locator("#picture")).to_have_attribute("data-step", str(number))


def go_to_step(page, number):
    expect(page.locator("#picture")).to_have_attribute("data-step", re.compile(r"\d"))
    page.locator("#scrub").fill(str(number))
    shows_step(page, number)


def test_a_tub_is_marked_crash_after_crash_and_nothing_is_edited_by_accident(tmp_path, browser):
    run = ingest_tub(RunDir(tmp_path / "run"), tmp_path / MARKUP, 40)
    with served(run) as client, phone(client.url, browser) as page:
        posts, state = [], page.locator("#state")
        page.on("request", lambda request: request.method == "POST" and posts.append(request.url))
        expect(page.locator("#totals")).to_contain_text(
            "In the pools: nothing. Not trained on: 1 unknown."
        )
        row = page.locator("#list a > *")
        expect(row).to_contain_text([MARKUP, "crashes unknown", "frames 0", "not trained on"])
        page.get_by_role("link", name="Learning").click()
        expect(page.locator("#no-curve")).to_contain_text("1 imported rollout")
        expect(page.locator("#holdings")).to_contain_text("1 rollout, 40 steps: not trained on")
        page.go_back()
        row.first.click()
        shows_step(page, 0)
        expect(page.locator("#mark")).to_be_disabled()
        assert page.locator("img").count() == 0

        page.get_by_text("Correct the ending").click()
        controls = page.locator("#edits button:visible:enabled").all()
        for control in controls:
            control.focus()
            for key in ("ArrowRight", "ArrowRight", "ArrowLeft", "ArrowDown", "ArrowUp"):
                page.keyboard.press(key)
        shows_step(page, len(controls))
        assert (len(controls) >= 7, posts) == (True, [])

        go_to_step(page, 10)
        page.locator("#mark").dblclick()
        expect(state).to_have_text("crash marked, not trained on")
        page.locator("#vouch").dblclick()
        expect(state).to_have_text(re.compile(r"crash marked, \w+ pool"))
        page.get_by_role("link", name="What follows").click()
        expect(state).to_have_text("crashes unknown, not trained on")
        go_to_step(page, 7)
        page.locator("#mark").click()
        expect(state).to_have_text("crash marked, not trained on")
        facts = [(row["steps"], row["end"], row["labelled"]) for row in episodes_of(run)]
        assert facts[:2] == [(10, "collision", True), (7, "collision", False)]

        page.locator("#unmark").click()
        expect(state).to_have_text("crashes unknown, not trained on")
        shows_step(page, 7)
        expect(page.locator("#exclude")).to_be_enabled()
        page.locator("#exclude").evaluate(_PRESS_TWICE)
        expect(page.locator("#exclude")).to_be_enabled()
        page.locator("#exclude").dispatch_event("click", {"detail": 2})  # a slow double click
        expect(page.locator("#exclude")).to_be_enabled()
        assert ([row["status"] for row in episodes_of(run)], len(posts)) == (
            ["pooled", "excluded"],
            5,
        )


def test_the_viewer_follows_edits_made_elsewhere_and_a_stale_one_is_refused(tmp_path, browser):
    run = ingest_tub(RunDir(tmp_path / "run"), tmp_path / "tub", 40)
    name = episodes_of(run)[0]["name"]
    path = f"rollouts/{name}"
    with served(run) as client, phone(client.url, browser) as page:
        moment, stale = page.locator("#moment"), client(path)
        page.route(f"**/api/{path}", lambda route: route.fulfill(json=stale))
        page.locator("#list a").click()
        go_to_step(page, 30)
        printed("episodes", run.path, name, "--exclude")
        page.locator("#mark").click()
        expect(page.locator("#toast")).to_contain_text("not changed: this rollout was edited")
        assert [row["steps"] for row in episodes_of(run)] == [40]
        page.unroute_all(behavior="wait")
        expect(page.locator("#exclude")).to_have_text("Restore")
        expect(moment).to_have_text(re.compile("frame 150,.*step 30 of 40", re.S))

        client(f"{path}/mark", {"steps": 10})
        expect(moment).to_have_text(re.compile("frame 50,.*step 10 of 10", re.S))
        page.get_by_role("link", name="the frame that you were on").click()
        expect(page).to_have_url(re.compile(f"{name}-from-"))
        expect(moment).to_contain_text("frame 150,")

        client(f"{path}/unmark", {})
        expect(page.locator("#picture-note")).to_have_text("This rollout is gone")
        expect(page.locator("#mark")).to_be_hidden()
        page.get_by_role("link", name="the frame that you were on").click()
        expect(moment).to_contain_text("step 30 of 40")
        shows_step(page, 30)


def test_an_odd_rollout_says_why_and_is_pooled_on_the_users_word(run, browser):
    drive_a_real_car(run)

    def statuses():
        return sorted(row["status"] for row in episodes_of(run))

    *odd, _ = before = statuses()
    assert set(odd) == {"odd"}
    with served(run) as client, phone(f"{client.url}#rollouts?show=odd", browser) as page:
        expect(page.locator("#list a")).to_have_count(len(odd))
        page.locator("#list a").first.click()
        expect(page.locator("#odd")).to_contain_text("the simulator, beside a real car's drives")
        page.get_by_role("button", name="It belongs").dblclick()
        expect(page.locator("#state")).to_contain_text("pool")
        assert set(statuses()) == {"pooled"}
        page.get_by_role("button", name="It doesn't belong").click()
        expect(page.locator("#state")).to_contain_text("odd, not trained on")
        assert statuses() == before


def test_the_list_keeps_its_filter_its_place_and_its_arrows(tmp_path, browser):
    run = ingest_tub(RunDir(tmp_path / "run"), tmp_path / "long tub", *[2] * 72)
    names = [row["name"] for row in episodes_of(run)]
    ingest_tub(run, tmp_path / "other", 3)
    with served(run) as client, phone(client.url, browser) as page:
        place = page.locator("#place")

        def is_viewing(number):
            expect(page.locator("#facts")).to_contain_text(names[number])

        def is_listing(words):
            expect(place).to_have_text(words)
            expect(page.locator("#show")).to_have_value("unknown")
            expect(page.locator("#search")).to_have_value("long tub")

        expect(place).to_have_text("1 to 50 of 73")
        page.locator("#show").select_option("unknown")
        page.locator("#search").fill("long tub")
        is_listing("1 to 50 of 72")
        page.locator("#list a").nth(49).click()
        page.locator("#vouch").click()  # which takes it out of the filter
        expect(page.locator("#state")).to_contain_text("pool")
        go_to_step(page, 2)
        expect(page).to_have_url(re.compile("frame=2"))
        page.reload()
        shows_step(page, 2)
        for number in (50, 51):
            page.locator("#next[href]").click()
            is_viewing(number)
        page.locator("#back").click()
        is_listing("51 to 71 of 71")

        last = page.locator("#list a").last
        last.click()
        is_viewing(71)
        for come_back in (page.go_back, page.reload):
            come_back()
            is_listing("51 to 71 of 71")
            expect(last).to_be_in_viewport()
            expect(page.locator("#search")).not_to_be_in_viewport()

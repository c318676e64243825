"""Drives with scripted paces are recorded, and the report reads them back from the bags."""

from contextlib import closing

import numpy as np
import pytest

from drives import empty_room, quick_config
from pages import Page
from rc_car_rl.cli.outcome import Outcome, shown_together
from rc_car_rl.core.episode import Intent, Pace
from rc_car_rl.dashboard.bag_frames import BagFrames
from rc_car_rl.driving.measures import Score
from rc_car_rl.driving.sampler import resume_sampler
from rc_car_rl.env.sim_env import SimEnv
from rc_car_rl.policy.driver import replay_driver
from rc_car_rl.report import pace_figures, stop_cards
from rc_car_rl.report.causes import Approach, explain
from rc_car_rl.report.chart import png_of
from rc_car_rl.report.paces import PaceSpan
from rc_car_rl.run.directory import RunDir, bags_in
from rc_car_rl.run.touch_log import log_touches
from rc_car_rl.toolkit.playback import playback

STRAIGHT = np.zeros(1, "f4")


def steps(count, pace, speed_mps, room_m):
    return [Intent(STRAIGHT, 0.9, 0.9, pace=pace, speed_mps=speed_mps, room_m=room_m)] * count


CRAWL, STOP = steps(3, Pace.LEARNING, 0.5, np.inf), steps(2, Pace.STOPPING, 0.0, 0.15)
BACK, CHECK = steps(4, Pace.BACKING, -0.5, 0.4), steps(2, Pace.CHECKING, 0.5, 0.1)
# Each starts at this x, facing the wall at 6 m.
DRIVES = (
    (2.0, CRAWL + STOP + CRAWL + STOP + BACK + CRAWL + STOP + CHECK + CRAWL + STOP),
    (5.1, CRAWL + STOP + 9 * CHECK),
    (0.6, STOP + 9 * BACK),
    (2.0, CRAWL + STOP + steps(20, Pace.STUCK, 0.0, 0.0)),
)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stops")
    run, config = RunDir(folder / "run"), quick_config(f"sim.map={empty_room(folder)}")
    run.adopt(config, drives=True)
    env = SimEnv(config)
    log_touches(env.touches, run)
    sampler = resume_sampler(run, env, 0, simulated=True)
    with closing(sampler.recorder):
        for x_m, intents in DRIVES:
            driver = replay_driver([STRAIGHT] * len(intents), 1, intents)
            sampler.record("train", driver, len(intents), state=(x_m, 1.5, 0, 0, 0))
    return run


@pytest.fixture(scope="module")
def page(run):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("rc_car_rl.report.gallery.png_of", lambda *arguments: b"")
        patch.setattr("rc_car_rl.report.findings._baseline", lambda *arguments: None)
        patch.setattr(stop_cards, "MOST_CARDS", 6)
        return Page(run.path)


def test_every_stop_is_counted_by_what_came_of_it_and_the_newest_have_cards(page):
    (found,) = page.runs
    stops = found["own_stops"]
    outcomes = ["backed_out", "checked", "cut_short", "crashed", "crashed", "stuck"]
    assert [card["outcome"] for card in stops["cards"]] == outcomes
    assert (stops["total"], stops["outcomes"]["drove_on"]) == (7, 1)
    for outcome, count in stops["outcomes"].items():
        assert sum(span["stops"][outcome] for span in found["driving"]["paces"]) == count
    assert {"pace", "own-stops"} <= page.figures
    assert "The newest 6 have cards" in page.text


def test_a_card_says_what_the_car_saw_what_it_did_and_what_came_of_it(page):
    card = page.runs[0]["own_stops"]["cards"][0]
    assert card["words"] == [
        "At 0.5 m/s, it saw only 0.15 m of room on its best plan.",
        "It braked for 0.5 s and backed 0.5 m.",
        "Then it drove on with its whole plan clear.",
    ]
    assert card["asked_mps"][card["times_s"].index(0) :][:3] == [0, 0, -0.5]
    assert "Something was there, and it touched that. See crash 1." in page.text
    assert "It found no way out" in page.text


def test_a_crash_while_checking_or_backing_has_its_own_cause_and_the_gate_no_blame(page):
    (found,) = page.runs
    causes = [[finding["cause"] for finding in crash["findings"]] for crash in found["crashes"]]
    assert causes == [["checking"], ["backing"]]
    assert "0.5 m/s in reverse" in page.text
    counts = {stop["kind"]: stop["count"] for stop in found["stops"]}
    assert counts == {"driver": 7, "collision": 2, "timeout": 1, "fault": 1}


def test_gentle_touches_are_told_beside_the_hard_hits(page):
    assert [page.runs[0]["totals"][key] for key in ("touches", "hard_hits")] == [2, 0]
    assert "touches in all its driving, backups included, with 0 hard hits" in page.text
    score = Score(100, 100, 1, 0, 1, 1)
    outcome = Outcome({"touches": 9, "hard_hits": 2}, score, score, {"run": "here"})
    result, lines = shown_together({1: outcome, 2: outcome})
    assert (result["touches"], result["hard_hits"]) == (18, 4)
    assert "Touches: 9. Hard hits: 2." in lines[0]


def test_a_bag_with_stops_and_backups_plays_back_exactly_and_scrubs_with_its_paces(run):
    bag = bags_in(run.bags)[0]
    assert playback(bag)[0].exact
    with closing(BagFrames(bag)) as frames:
        assert [frames.steps[n]["pace"] for n in (3, 10)] == ["stopping short", "backing out"]


def test_the_figures_stack_only_what_happened():
    shares = {pace.name.lower(): 0.5 * (pace < Pace.SLOWING) for pace in Pace}
    spans = [PaceSpan(0, 1, shares, dict.fromkeys(stop_cards.TITLES, 0) | {"stuck": 3})]
    heights = []

    def draw(axes):
        pace_figures.paces(axes, spans)
        pace_figures.stops(axes, spans)
        heights.extend((bar.get_y(), bar.get_height()) for bar in axes.patches)

    png_of("", draw, 3)
    assert heights == [(0, 0.5), (0.5, 0.5), (0, 3)]


@pytest.mark.parametrize(
    ("pace", "room_m", "strayed", "driven_mps", "cause"),
    [
        (Pace.SLOWING, 1.0, None, 0.5, "unseen"),  # though the whole plan's risk was high
        (Pace.CRUISING, 0.0, None, 0.5, "no_way_out"),
        (Pace.CRUISING, 1.0, -1, 0.5, "exploration"),
        (Pace.CRUISING, 1.0, -3, 0.5, "unseen"),
        (Pace.STOPPING, 0.1, -2, 0.0, "stopping"),
        (Pace.LEARNING, 1.0, None, 1.2, "override"),
    ],
)
def test_a_driver_that_brakes_is_judged_by_its_room(pace, room_m, strayed, driven_mps, cause):
    planned = np.tile((0.0, 0.5), (8, 1))
    asked, never, risks = planned.copy(), np.zeros(8, bool), np.full(8, 0.9)
    if strayed:
        asked[strayed, 0] = 0.3
    applied = np.column_stack((asked[:, 0], np.full(8, driven_mps)))
    approach = Approach(
        *(0.25, 0.4, False, "car", asked, asked, applied, planned, never, risks, risks),
        *(np.zeros(8), np.zeros(8), never, [[]] * 8, np.full(8, pace), np.full(8, room_m)),
    )
    assert explain(approach)[0].cause == cause

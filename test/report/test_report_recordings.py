"""The report of a run whose episodes are unlabelled, marked, odd or converted."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from commands import printed, result_of
from drives import planning_driver, policy_file, quick_config, record, untrained_policy
from folders import SAMPLES
from pages import Page
from rc_car_rl import read_episode
from rc_car_rl.bags.trace import read_trace
from rc_car_rl.run.directory import RunDir
from stage import drive_a_real_car, ingest_tub
from wired import drive_wired

pytestmark = pytest.mark.usefixtures("undrawn")


@pytest.fixture
def run(tmp_path):
    return RunDir(tmp_path / "run")


def rows_of(run):
    return result_of("episodes", run.path)["episodes"]


def test_unlabelled_episodes_are_unknown_and_never_free_of_crashes(run, tmp_path):
    page = Page(ingest_tub(run, tmp_path / "tub", 20, 4).path)
    assert "Unknownwhether it crashed in 2 episodes (0.10 min)" in page.text
    assert "nothing to train on until you mark its crashes" in page.text
    for untrue in ("no crash is", "0 crashes", "0crashes", "train pool", "makes one from its bags"):
        assert untrue not in page.text.lower()
    (found,) = page.runs
    assert (found["driving"]["by_people"], found["stops"]) == (None, [])

    printed("episodes", run.path, "--all", "--vouch")
    page = Page(run.path)
    assert "No crash is on record." in page.text
    assert "unknown" not in page.text.lower()
    assert page.runs[0]["driving"]["by_people"]["minutes"] == pytest.approx(0.1)


@pytest.mark.slow
def test_each_marked_crash_of_a_tub_has_a_card_of_its_own_steps(run, tmp_path):
    ingest_tub(run, tmp_path / "tub", 40)
    printed("episodes", run.path, rows_of(run)[0]["name"], "--crash-at", 10)
    printed("episodes", run.path, rows_of(run)[1]["name"], "--crash-at", 18)
    page, rows = Page(run.path), rows_of(run)
    assert "Unknownwhether there were other crashes in 3 episodes" in page.text
    assert page.text.count("It is not trained on: its episode has no collision signal") == 2

    printed("episodes", run.path, "--all", "--vouch")
    printed("episodes", run.path, "--all", "--side", "train")
    printed("episodes", run.path, rows[2]["name"], "--side", "holdout")
    page = Page(run.path, "--policy", policy_file(tmp_path, quick_config("model.hidden=8")))
    (found,), whole = page.runs, read_episode(rows[0]["bag"])
    for card, row in zip(found["crashes"], rows[:2], strict=True):
        applied = whole.applied[row["first_step"] :][: row["steps"], 0]
        assert card["applied_steer_rad"] == pytest.approx(applied[-16:], abs=1e-6)
        assert (card["episode"], card["marked"], card["side"]) == (row["name"], True, "train")
        assert card["source"] == f"{tmp_path / 'tub'}, frame {row['source']['frames'][1]}"
        assert card["risk_in_hindsight"][-1] > 0
    steps = sum(row["steps"] for row in rows)
    rate = found["driving"]["by_people"]
    assert (rate["crashes"], rate["minutes"]) == (2, pytest.approx(steps / 240))
    assert rate["metres"] == pytest.approx(sum(row["metres"] for row in rows))
    assert f"{40 - steps} steps between a marked crash and the car being clear" in page.text
    assert found["predictions"]["train"]["crashes"] == 2
    assert "Holdout has no crash, so nothing here shows" in page.text
    assert "not trained on" not in page.text
    run.policies.mkdir()
    policy_file(tmp_path).rename(run.policy_file(1))
    assert "Before it drives a car, follow" in Page(run.path).text


@pytest.mark.slow
def test_a_crash_marked_in_the_cars_own_drive_lies_where_the_car_was_then(run):
    record(run, config := quick_config("minutes=0.2"))
    row = max(rows_of(run), key=lambda row: row["steps"])
    before = Page(run.path).runs[0]
    printed("episodes", run.path, row["name"], "--crash-at", 3)
    (found,) = Page(run.path).runs
    (card,) = (card for card in found["crashes"] if card["marked"])
    assert card["position_m"] == pytest.approx(read_trace(Path(row["bag"])).poses[3, :2])
    assert found["totals"]["crashes"] == before["totals"]["crashes"] + 1
    steps = sum(row["steps"] for row in rows_of(run))
    assert found["totals"]["minutes"] == pytest.approx(steps * config.step_s / 60)
    assert {"kind": "collision", "reason": "as marked", "count": 1} in found["stops"]


@pytest.mark.slow
def test_a_simulated_run_still_says_so_and_keeps_its_curve_once_a_tub_is_added(tmp_path):
    run = RunDir(shutil.copytree(SAMPLES / "format_5", tmp_path / "run"))
    before = Page(run.path)
    page = Page(ingest_tub(run, tmp_path / "tub", 24).path)
    assert "· Simulated" in before.text
    assert "Simulated: 2 episodes, 0.07 min. Not simulated: 2 episodes, 0.10 min." in page.text
    assert page.runs[0]["driving"] == before.runs[0]["driving"]


def test_odd_episodes_show_why_they_are_not_trained_on(run):
    drive_a_real_car(run)
    printed("ingest", SAMPLES / "format_5", "--out", run.path)
    page, why = Page(run.path), "driven by the simulator, beside a real car's drives"
    assert page.runs[0]["odd"] == [{"why": why, "episodes": 2, "steps": 16}]
    assert "2odd episodes, not trained on" in page.text
    assert f"It is not trained on: it was {why}." in page.text
    assert "--belongs" in page.text


@pytest.mark.slow
def test_drives_with_a_wrong_speed_scale_are_in_no_rate_of_the_corrected_car(run):
    drive_wired(run, is_mock=True, steps=1)
    drive_wired(run, {"sensors": {"speed": {"scale": 0.5}}}, steps=8)
    drive_wired(run, steps=8)
    run.policies.mkdir()
    run.policy_file(1).write_bytes(b"one")
    page, rows = Page(run.path), rows_of(run)
    pooled = [row for row in rows if row["status"] == "pooled"]
    rate = page.runs[0]["driving"]["overall"]
    assert rate["metres"] == pytest.approx(sum(row["metres"] for row in pooled))
    assert (rate["crashes"], len(page.runs[0]["crashes"])) == (len(pooled), len(rows))
    assert f"rates, the map, timing and stops: {len(rows) - len(pooled)}." in page.text
    assert "To score its policy on your car" in page.text


@pytest.mark.slow
def test_a_policy_from_before_an_edit_is_not_passed_off_as_trained_on_it(run, tmp_path):
    keys = "model.hidden=8", "trainer.start_after_steps=1", "trainer.updates_per_step=0.1"
    record(run, quick_config("minutes=0.1", "sampler.gentle=false", *keys))
    advice = f"To train on the pools as they are now: rc-car-rl train {run.path}"
    printed("train", run.path)
    printed("episodes", run.path, rows_of(run)[0]["name"], "--exclude")
    page = Page(run.path)
    assert "Its policy was made before 1 episode was excluded" in page.text
    assert advice in page.text
    printed("train", run.path)
    ingest_tub(run, tmp_path / "tub", 20)
    assert advice not in Page(run.path).text
    printed("episodes", run.path, "--all", "--vouch")
    assert "has not been trained on 20 steps" in Page(run.path).text


def test_a_corrected_sign_turns_a_cards_plans_with_its_steering(run, monkeypatch):
    config = quick_config("model.hidden=8", "planner.candidates=8")
    with monkeypatch.context() as patch:
        driver = planning_driver(untrained_policy(config), config)
        patch.setattr("rc_car_rl.driving.sampler.Sampler._next", lambda _: ("train", driver, 6))
        mirrored = {"commands": {"steer": {"sign": -1}}, "sensors": {"steer": {"sign": -1}}}
        (live,) = drive_wired(run, mirrored, steps=1)
    drive_wired(run, steps=8)
    row = rows_of(run)[0]
    assert row["converted"]
    printed("episodes", run.path, row["name"], "--end", "collision")
    page = Page(run.path)
    card = page.runs[0]["crashes"][0]
    assert np.abs(live.asked[:, 0]).min() > 0.05
    assert card["planned_steer_rad"] == pytest.approx(-live.asked[:, 0], abs=1e-6)
    assert card["applied_steer_rad"] == pytest.approx(card["planned_steer_rad"])
    assert "are converted to the profile of its newest drive" in page.text

"""Drives that don't belong together are converted, or kept out of the pools."""

import shlex
import shutil
import threading

import numpy as np
import pytest

from commands import printed, result_of
from drives import quick_config, record
from foreign import write_mcap
from imports import scripted, take
from rc_car_rl import Dataset
from rc_car_rl.core.observation import HEADING, STEER
from rc_car_rl.run.directory import RunDir, bags_in
from rc_car_rl.run.upload import Uploader
from rc_car_rl.training.trainer import open_trainer
from wired import config_with, drive_wired

MIRRORED = {"commands": {"steer": {"sign": -1}}, "sensors": {"steer": {"sign": -1}}}


@pytest.fixture
def run(tmp_path):
    return RunDir(tmp_path / "run")


def rows_of(run):
    return result_of("episodes", run.path)["episodes"]


def steps_by(run, key="status"):
    found = {}
    for row in rows_of(run):
        found[row[key]] = found.get(row[key], 0) + row["steps"]
    return found


def steps_in(episodes):
    return sum(map(len, episodes))


def turn_per_steer(episode):
    turned = np.diff(np.unwrap(episode.states[:, HEADING]))
    return float(turned @ episode.applied[:, 0])


def follow_the_advice(run):
    (line,) = [line for line in printed("episodes", run.path).splitlines() if "--belongs" in line]
    printed(*shlex.split(line.partition("rc-car-rl ")[2]))


@pytest.mark.slow
def test_drives_from_before_a_corrected_steering_sign_are_mirrored_back(run):
    before = drive_wired(run, MIRRORED)
    assert sum(map(turn_per_steer, Dataset(run.path).episodes())) < 0
    after = drive_wired(run)
    pooled = list(Dataset(run.path).episodes())
    signs = [-1] * len(before) + [1] * len(after)
    for sign, live, learned in zip(signs, before + after, pooled, strict=True):
        assert np.array_equal(learned.applied, live.applied * (sign, 1))
        assert np.array_equal(learned.states[:, STEER], live.states[:, STEER] * sign)
        assert np.array_equal(learned.images, live.images)
    assert sum(map(turn_per_steer, pooled[: len(before)])) > 0
    assert f"{steps_in(before)} steps were driven before" in printed("inspect", run.path)


def test_drives_from_before_a_corrected_heading_sign_turn_the_right_way(run):
    before = drive_wired(run, {"sensors": {"heading": {"sign": -1}}})
    drive_wired(run)
    learned = list(Dataset(run.path).episodes())[: len(before)]
    assert -sum(map(turn_per_steer, before)) == pytest.approx(sum(map(turn_per_steer, learned)))
    assert sum(map(turn_per_steer, learned)) > 0


def test_a_measured_lock_rescales_the_older_steering(run):
    before = drive_wired(run, "rccar", "car.max_steer_rad=0.6", "action.max_steer_rad=0.4")
    drive_wired(run)
    learned = next(iter(Dataset(run.path).episodes()))
    assert learned.applied[:, 0] == pytest.approx(before[0].applied[:, 0] * 0.4 / 0.6)


def test_a_sign_that_changed_with_the_wiring_is_not_taken_for_a_correction(run, tmp_path):
    (rewired := tmp_path / "rewired.yaml").write_text(str({"base": "rccar", **MIRRORED}))
    before, after = drive_wired(run), drive_wired(run, MIRRORED, wiring=rewired)
    assert steps_by(run) == {"odd": steps_in(before), "pooled": steps_in(after)}


@pytest.mark.slow
def test_the_older_drives_are_odd_after_a_correction_that_cannot_be_converted(run):
    before = drive_wired(run, {"sensors": {"speed": {"scale": 0.5}}})
    after = drive_wired(run)
    assert steps_by(run) == {"odd": steps_in(before), "pooled": steps_in(after)}
    assert "before sensors.speed was changed" in rows_of(run)[0]["why"]
    assert steps_in(Dataset(run.path).episodes()) == steps_in(after)
    follow_the_advice(run)
    assert steps_by(run) == {"pooled": steps_in(before + after)}
    result_of("episodes", run.path, "--all", "--apart")
    assert steps_by(run)["odd"] == steps_in(before)


@pytest.mark.slow
@pytest.mark.parametrize("mock_is_first", [True, False])
def test_the_mocks_drives_are_odd_beside_a_real_cars_whichever_came_first(tmp_path, mock_is_first):
    mock, real, both = (RunDir(tmp_path / name) for name in ("mock", "real", "both"))
    rehearsed, driven = drive_wired(mock, is_mock=True), drive_wired(real, "rccar", "seed=5")
    assert steps_by(mock) == {"pooled": steps_in(rehearsed)}
    for source in (mock, real) if mock_is_first else (real, mock):
        said = printed("ingest", source.path, "--out", both.path)
    assert "driven by the mock" in said
    assert steps_by(both) == {"odd": steps_in(rehearsed), "pooled": steps_in(driven)}


@pytest.mark.slow
def test_a_fleet_of_like_cars_is_pooled_and_an_unlike_newcomer_waits(run, tmp_path, caplog):
    def arrive(name, profile):
        car = RunDir(tmp_path / name)
        episodes = drive_wired(car, profile, f"car.namespace=/{name}", steps=8)
        Uploader(car, str(run.path), lambda: False).upload()
        with open_trainer(run, config_with("rccar")) as trainer:
            trainer.ingest(threading.Event())
        return steps_in(episodes), trainer.train.steps

    (one, _), (two, pooled) = arrive("one", "rccar"), arrive("two", {"wheelbase_m": 0.34})
    assert (pooled, "kept out" in caplog.text) == (one + two, False)
    truck, pooled = arrive("a_truck", {"wheelbase_m": 0.6})
    assert (pooled, "its wheelbase is 0.6 m, not 0.33" in caplog.text) == (one + two, True)
    follow_the_advice(run)
    again, pooled = arrive("a_truck", {"wheelbase_m": 0.6})
    assert pooled == one + two + truck + again


def test_a_verdict_outlives_the_cache_and_a_copy_of_the_run(run, tmp_path):
    drive_wired(run, {"sensors": {"speed": {"scale": 0.5}}})
    drive_wired(run)
    verdicts = [(row["name"], row["status"]) for row in rows_of(run)]
    shutil.rmtree(run.cache)
    copy = RunDir(tmp_path / "copy")
    shutil.copytree(run.path, copy.path, ignore=shutil.ignore_patterns("bags"))
    for bag in reversed(bags_in(run.bags)):
        shutil.copytree(bag, copy.bags / bag.name, copy_function=shutil.copyfile)
    assert [(row["name"], row["status"]) for row in rows_of(copy)] == verdicts


def test_old_drives_that_are_ingested_on_purpose_are_pooled(run, tmp_path):
    record(run, quick_config("minutes=0.1"))
    take(write_mcap(tmp_path / "old.mcap", scripted()), run.path, "trainer.holdout_share=0.3")
    assert list(steps_by(run)) == ["pooled"]


def mirrored_in(run):
    """Return how many pooled episodes turn against their steering, and how many with it."""
    turns = [turn_per_steer(e) for e in Dataset(run.path).episodes() if len(e) > 4]
    return sum(turn < 0 for turn in turns), sum(turn > 0 for turn in turns)


@pytest.fixture(scope="module")
def bad_and_good(tmp_path_factory):
    """A long run with a mirrored profile, and a later, shorter one with the right one."""
    bad, good = (RunDir(tmp_path_factory.mktemp(name)) for name in ("bad", "good"))
    drive_wired(bad, MIRRORED, steps=60)
    drive_wired(good, "rccar", "seed=5")
    return bad, good, mirrored_in(bad)[0] + mirrored_in(good)[1]


@pytest.mark.slow
@pytest.mark.parametrize("order", [1, -1])
def test_a_mirrored_run_is_turned_to_the_right_one_in_any_order(bad_and_good, run, tmp_path, order):
    *runs, episodes = bad_and_good
    printed("ingest", *(each.path for each in runs[::order]), "--out", run.path)
    printed("ingest", run.path, "--out", (again := RunDir(tmp_path / "again")).path)
    trainer = RunDir(tmp_path / "trainer")
    for each in runs[::order]:
        Uploader(each, str(trainer.path), lambda: False).upload()
        with open_trainer(trainer, config_with("rccar")) as opened:
            opened.ingest(threading.Event())
    assert [mirrored_in(each) for each in (run, again, trainer)] == [(0, episodes)] * 3


def test_a_car_that_now_drives_mirrored_is_told_so_and_turns_no_sound_drive(bad_and_good, run):
    printed("ingest", bad_and_good[1].path, "--out", run.path)
    wrong = drive_wired(run, MIRRORED)
    assert (mirrored_in(run)[0], steps_by(run)["odd"]) == (0, steps_in(wrong))
    assert "turns against the steering" in printed("episodes", run.path)


def test_a_correction_holds_when_the_drives_after_it_are_excluded(run):
    drive_wired(run, MIRRORED)
    mirrored, old = mirrored_in(run)[0], len(rows_of(run))
    drive_wired(run, steps=1)
    result_of("episodes", run.path, *(row["name"] for row in rows_of(run)[old:]), "--exclude")
    assert mirrored_in(run) == (0, mirrored)


def test_a_mirrored_car_is_odd_in_a_fleet_whatever_its_name(bad_and_good, run, tmp_path):
    blue = drive_wired(RunDir(tmp_path / "blue"), MIRRORED, "car.namespace=/blue")
    printed("ingest", tmp_path / "blue", bad_and_good[1].path, "--out", run.path)
    assert (mirrored_in(run)[0], steps_by(run)["odd"]) == (0, steps_in(blue))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("profile", "statuses"),
    [
        ({"commands": {"steer": {"offset": 0.08}}}, {"pooled"}),
        ({"max_steer_rad": 0.6}, {"pooled", "odd"}),
    ],
    ids=["another trim", "another lock"],
)
def test_two_cars_with_one_name_are_not_taken_for_a_correction(
    bad_and_good, run, tmp_path, profile, statuses
):
    drive_wired(other := RunDir(tmp_path / "other"), profile)
    for car in (first := bad_and_good[1], other):
        printed("ingest", car.path, "--out", run.path)
    rows = {row["name"]: row for row in rows_of(run)}
    assert {row["status"] for row in rows.values()} == statuses
    assert all(rows[row["name"]]["status"] == "pooled" for row in rows_of(first))
    assert not any(row["converted"] for row in rows.values())


def test_after_a_corrected_wheelbase_the_new_drives_are_the_ones_that_count(run):
    before, after = drive_wired(run, steps=8), drive_wired(run, {"wheelbase_m": 0.26}, steps=20)
    assert steps_by(run) == {"odd": steps_in(before), "pooled": steps_in(after)}
    name = rows_of(run)[0]["name"]
    result_of("episodes", run.path, name, "--exclude")
    result_of("episodes", run.path, name, "--restore", "--belongs")
    assert steps_by(run) == {"pooled": steps_in(before + after)}


def test_another_kind_of_car_in_the_same_run_is_the_newcomer(run):
    first = drive_wired(run, steps=8)
    truck = drive_wired(run, {"wheelbase_m": 0.6, "max_steer_rad": 0.6}, steps=20)
    assert steps_by(run) == {"pooled": steps_in(first), "odd": steps_in(truck)}


def test_a_rehearsal_gives_way_to_recordings_unless_the_mock_drives_on(run, tmp_path):
    rehearsed = drive_wired(run, is_mock=True, steps=8)
    take(write_mcap(tmp_path / "old.mcap", scripted()), run.path, "trainer.holdout_share=0")
    assert steps_by(run) == {"odd": steps_in(rehearsed), "pooled": 19}
    drive_wired(run, is_mock=True, steps=8)
    assert list(steps_by(run)) == ["pooled"]
    assert "the mock's drives beside real ones" in printed("episodes", run.path)

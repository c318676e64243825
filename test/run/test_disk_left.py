"""The hours of driving that the disk has room for."""

import threading

import pytest

from drives import quick_config, record
from rc_car_rl.bags.format import mcap_of
from rc_car_rl.dashboard.run_view import RunView
from rc_car_rl.doctor.checks import Survey, TopicSurvey
from rc_car_rl.doctor.machine_checks import check_disk
from rc_car_rl.run.directory import RunDir, bags_in
from rc_car_rl.run.disk_left import disk_left

CONFIG = quick_config("minutes=0.05", "sampler.min_free_mb=500")


@pytest.fixture
def free_mb(monkeypatch):
    return lambda mb: monkeypatch.setattr("rc_car_rl.run.disk_left.free_mb", lambda folder: mb)


def test_hours_are_the_room_above_the_minimum_at_the_bags_own_rate(tmp_path, free_mb):
    record(run := RunDir(tmp_path), CONFIG)
    size = sum(mcap_of(bag).stat().st_size for bag in bags_in(run.bags))
    (run.bags / "999999-open").mkdir()
    free_mb(2500)
    left = disk_left(run, CONFIG)
    assert (left.is_measured, left.hours) == (True, pytest.approx(2000e6 / (size / 3) / 3600))
    assert RunView(run, CONFIG, threading.Event()).overview()["disk"]["hours"] == left.hours
    assert check_disk(tmp_path, Survey(1, {}, {}), CONFIG).detail == left.words


@pytest.mark.parametrize(("mb", "status"), [(400, "fail"), (1000, "warn"), (5000, "ok")])
def test_before_any_bag_doctor_and_the_dashboard_guess_alike(tmp_path, free_mb, mb, status):
    free_mb(mb)
    run = RunDir(tmp_path / "new")
    shown = RunView(run, CONFIG, threading.Event()).overview()["disk"]
    assert (shown["is_measured"], shown["is_low"]) == (False, status != "ok")
    assert shown["hours"] == pytest.approx(max(mb - 500, 0) / 1101.6)
    assert check_disk(run.path, Survey(1, {}, {}), CONFIG).status == status


def test_doctor_counts_a_heavy_topic_that_it_has_heard(tmp_path, free_mb):
    free_mb(5000)
    survey = Survey(1, {"points": TopicSurvey(total_bytes=5_000_000)}, {})
    assert check_disk(tmp_path, survey, CONFIG).status == "warn"

"""Runs with a lidar: from the simulator to bags, policies, labels and what a user is shown."""

import threading

import numpy as np
import pytest
from scans import BOTH, LIDAR_CAR, SCAN

from commands import printed, result_of
from drives import quick_config, record
from plugged import install
from rc_car_rl import Dataset, RcCarError, load_config, playback, read_episode
from rc_car_rl.bags.format import METADATA_FILE
from rc_car_rl.core.calibration import Calibration
from rc_car_rl.core.odometry import Steering
from rc_car_rl.core.progress import no_progress
from rc_car_rl.core.view import View, bin_of
from rc_car_rl.dashboard.bag_frames import BagFrames
from rc_car_rl.driving.open_policy import completed, driver_of, opened
from rc_car_rl.driving.rollout import run_episode
from rc_car_rl.driving.sampler import sampler_in
from rc_car_rl.env.sim_env import SimEnv
from rc_car_rl.model.file import pack_policy, untrained_policy
from rc_car_rl.policy.driver import random_driver
from rc_car_rl.replay.pools import Pools
from rc_car_rl.replay.range_labels import RangeLabels
from rc_car_rl.report.write import write_report
from rc_car_rl.run.directory import RunDir, bags_in
from rc_car_rl.sim.lidar import for_the_mock
from rc_car_rl.sim.raycast import Raycaster
from rc_car_rl.training import loops

CAMERA = "observation.inputs=[camera]"


def drive(run, config, steps=30):
    env = SimEnv(config)
    with sampler_in(run, env, config, trains=True) as sampler:
        driven = sampler.record("train", random_driver(config.action), steps, seed=1)
    return driven, sampler.last_bag


@pytest.mark.parametrize("inputs", [SCAN, BOTH, LIDAR_CAR])
def test_a_bag_gives_back_the_scans_that_were_seen_and_plays_back_exactly(tmp_path, inputs):
    config = load_config(None, [inputs])
    driven, bag = drive(run := RunDir(tmp_path / "run"), config)
    assert driven.observations[0] in SimEnv(config).observation_space
    assert ("image" in driven.observations[0]) == (inputs == BOTH)
    assert read_episode(bag, config) == driven.episode == next(Dataset(run.path).episodes())
    assert playback(bag)[0].exact
    (bag / METADATA_FILE).unlink()
    run.recover_bags()
    assert read_episode(bag, config if inputs == BOTH else None) == driven.episode


def test_a_run_with_a_lidar_alone_learns_and_is_shown_with_no_camera(
    tmp_path, monkeypatch, undrawn
):
    monkeypatch.setattr(Raycaster, "picture_as", None)
    keys = "minutes=0.5", "trainer.holdout_share=0", "model.frames=2"
    config, run = quick_config(SCAN, *keys, "planner.candidates=32"), RunDir(tmp_path / "run")
    loops.learn(run, config, threading.Event(), no_progress)
    assert not any(summary.end == "collision" for summary in run.driven())
    assert run.driven()[-1].policy_versions[-1] > 0
    measured = result_of("inspect", run.promoted_policy())["calibration"]
    assert measured["steps"] > 60
    assert measured["steering"]["turn_per_m"] == pytest.approx(1 / 0.33, rel=0.1)

    driven, bag = drive(run, config, 200)
    assert driven.end == "collision"
    assert "data:image/webp" in write_report(run.path).path.read_text()
    assert result_of("export", bag, "--out", tmp_path / "a.mp4")["frames"] == len(driven) + 1
    frames = BagFrames(bag)
    assert frames.frame(0) != frames.frame(len(driven))
    frames.close()
    for words in (
        ("label", "export", run.path, "--out", tmp_path / "frames"),
        ("imitate", run.path, "--out", tmp_path / "student.safetensors"),
        ("pretrain", "--set", SCAN, "--out", tmp_path / "start.safetensors"),
    ):
        with pytest.raises(RcCarError, match="needs a camera"):
            printed(*words)


def test_a_bag_that_lacks_what_a_run_reads_is_skipped_and_left_where_it_is(tmp_path):
    run = RunDir(tmp_path / "run")
    drive(run, load_config(), 5)
    drive(run, load_config(None, [SCAN]), 5)
    for inputs, words in ((SCAN, "no lidar scans"), (BOTH, "no camera frames")):
        (pools := Pools(run, load_config(None, [inputs]), "owner")).refresh()
        ((_, reason),) = pools.catalog.skipped
        assert words in reason
    assert not pools.pool().episode(0).inputs["scan"].any()
    assert len(bags_in(run.bags)) == 2


def test_a_policy_with_a_camera_drives_with_or_without_a_lidar(tmp_path):
    def drives(made_for, shown):
        policy = untrained_policy(quick_config(made_for, "observation.width=48"))
        (file := tmp_path / "policy.safetensors").write_bytes(pack_policy(policy))
        env = SimEnv(completed(opened(file), load_config(None, [shown])))
        return run_episode(env, driver_of(file, env), np.random.default_rng(0), max_steps=2)

    assert "scan" not in drives(BOTH, CAMERA).observations[0]
    assert "scan" in drives(CAMERA, BOTH).observations[0]
    for made_for, shown in ((BOTH, SCAN), (SCAN, CAMERA)):
        with pytest.raises(RcCarError, match=r"made for observation\.inputs"):
            drives(made_for, shown)


@pytest.mark.parametrize("late_steps", [0, 1])
def test_the_lidar_labels_each_frame_with_the_ranges_of_when_it_was_taken(tmp_path, late_steps):
    config, run = load_config(None, [BOTH]), RunDir(tmp_path / "run")
    driven, _ = drive(run, config, 12)
    (pools := Pools(run, config, "guest")).refresh()
    steering, simulator = Steering(1 / 0.33, 0.07), SimEnv(config).simulator
    view = View.of_width(100, ahead_m=steering.centre_m, delay_s=0.25 * late_steps)
    steps = np.arange(2, len(driven))
    labels = RangeLabels(Calibration(view, steering), config).of(pools.pool(), steps)
    truths = []
    for step in steps:
        simulator.restore(driven.states[step - late_steps][:3], 0, 0)
        truths.append(bin_of(simulator.distances_m(view.bearings_rad(64))).clip(0, 28.5))
    assert np.mean(abs(labels.argmax(2) + 0.5 - truths) <= 1) > 0.9
    assert labels.sum(2).mean() < 2  # and each is sure


def test_frames_with_no_scan_are_still_labelled_by_parallax(tmp_path):
    record(run := RunDir(tmp_path / "run"), quick_config("minutes=0.1"))
    calibration, labels = Calibration(View.of_width(100), Steering(3.0, 0.07)), []
    for config in (quick_config(), quick_config(BOTH)):
        (pools := Pools(run, config, "guest")).refresh()
        labels.append(RangeLabels(calibration, config).of(pools.pool(), np.arange(6)))
    assert np.array_equal(*labels)
    assert labels[0].min() < 0.1


def test_a_users_simulator_needs_only_a_scan(tmp_path, monkeypatch):
    install(monkeypatch, tmp_path / "site", box="plugged:Box", lidar="plugged:BoxWithLidar")
    with pytest.raises(RcCarError, match=r"observation\.inputs needs .* lidar.* box lacks"):
        printed("learn", "--out", tmp_path / "run", "--set", "sim.backend=box", "--set", SCAN)
    assert not (tmp_path / "run").exists()
    keys = "sim.backend=lidar", "car.width_m=0.5", "car.max_steer_rad=0.3", "minutes=0.2"
    record(run := RunDir(tmp_path / "run"), load_config(None, [SCAN, *keys]))
    (summary,) = run.driven()
    assert (summary.end, summary.steps) == ("timeout", 48)
    assert summary.metres > 3


def test_the_mock_is_given_the_sensors_that_are_observed():
    assert for_the_mock(load_config()) == load_config()
    sensors = for_the_mock(load_config(None, [SCAN])).car.profile.sensors
    assert (sensors.camera, sensors.scan.front_m) == (None, 0.25)
    with pytest.raises(RcCarError, match=r"no sensors\.camera"):
        for_the_mock(load_config(None, [LIDAR_CAR, BOTH]))

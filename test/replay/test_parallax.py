import threading

import numpy as np
import pytest
from sighted import STEERING

from rc_car_rl import collect, load_config
from rc_car_rl.core.calibration import Calibration
from rc_car_rl.core.observation import HEADING
from rc_car_rl.core.odometry import seen_from
from rc_car_rl.core.view import RANGE_BINS, View, bin_of
from rc_car_rl.driving.rollout import run_episode
from rc_car_rl.env.sim_env import SimEnv
from rc_car_rl.policy.driver import replay_driver
from rc_car_rl.replay.parallax import Parallax
from rc_car_rl.replay.pools import Pools
from rc_car_rl.replay.range_labels import RangeLabels
from rc_car_rl.replay.scrapes import scrapes_in
from rc_car_rl.run.directory import RunDir

VIEW = View.of_width(100, 1.05, ahead_m=0.0)


def share_of_ranges_found(colour, move_scale=1.0):
    """Of the hallway's things within 2 m, to a bin or so, from a few starts."""
    env, found = SimEnv(load_config(None, ["seed=10", f"observation.{colour=}"])), []
    parallax = Parallax(VIEW, 36, 64)
    for seed in range(8):
        frames, poses, ranges_m = [], [], []
        env.reset(seed=seed)
        for _ in range(5):
            frames.append(env.step(np.array([0.2], "f4"))[0]["image"])
            poses.append(env.state[:3])
            ranges_m.append(env.simulator.distances_m(VIEW.bearings_rad(64)))
        others = [(frames[n], move_scale * seen_from(poses[3], poses[n])) for n in (2, 4)]
        likeliest = parallax.likelihoods(frames[3], others).argmax(1) + 0.5
        found += list(abs(likeliest - bin_of(ranges_m[3]))[ranges_m[3] < 2] < 1.6)
    assert len(found) > 100
    return np.mean(found)


@pytest.mark.parametrize("colour", [True, False])
def test_parallax_finds_the_range_of_most_near_things_but_only_from_the_true_move(colour):
    assert share_of_ranges_found(colour) > 0.7 > 0.5 > share_of_ranges_found(colour, -1.0)


def test_blank_frames_prefer_no_range_that_they_show():
    blank = np.full((36, 64, 3), 90, np.uint8)
    likelihoods = Parallax(VIEW, 36, 64).likelihoods(blank, [(blank, np.array((0.3, 0, 0)))])
    assert np.ptp(likelihoods[32, 6:RANGE_BINS]) < 1e-4


def test_a_heading_or_a_picture_that_goes_against_the_command_is_a_scrape():
    weave = replay_driver([[0.15], [-0.15]] * 3)
    sound = run_episode(SimEnv(), weave, np.random.default_rng(0), max_steps=6, seed=0).episode
    true, loose = (STEERING._replace(scatter_rad=rad) for rad in (0.005, 0.05))
    assert not scrapes_in(sound, true, 0.25).any()

    states, images = sound.states.copy(), sound.images.copy()
    states[3:, HEADING] += 0.15
    knocked = sound.with_inputs(state=states)
    assert np.flatnonzero(scrapes_in(knocked, true, 0.25)).tolist() == [2]
    assert not scrapes_in(knocked, loose, 0.25).any()
    images[5:] = images[4]
    assert np.flatnonzero(scrapes_in(sound.with_inputs(image=images), true, 0.25)).tolist() == [
        4,
        5,
    ]


@pytest.mark.parametrize("step_s", [0.25, 0.05])
def test_a_crawl_is_labelled_however_short_its_steps(tmp_path, step_s):
    speeds = "action.min_speed_mps=0.5", "action.max_speed_mps=0.5"
    config = load_config(None, [f"{step_s=}", "trainer.holdout_share=0", *speeds])
    collect(lambda seen: np.array([0.2], "f4"), tmp_path, round(3 / step_s), config)
    pool = Pools(RunDir(tmp_path), config, "owner")
    pool.refresh(threading.Event())
    labels = RangeLabels(Calibration(VIEW, STEERING), config)
    found = labels.of(pool.pool("train"), np.array([round(1.5 / step_s)]))
    assert (found.mean(2) < 0.3).mean() > 0.7

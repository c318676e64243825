"""The whole loop, from random weights on the simulator, really learns."""

import threading

import numpy as np
import pytest

from drives import record
from rc_car_rl import load_config
from rc_car_rl.core.observation import inputs_of
from rc_car_rl.core.progress import no_progress
from rc_car_rl.core.view import RANGES_M
from rc_car_rl.env.sim_env import SimEnv
from rc_car_rl.inference.file import open_predictor
from rc_car_rl.model.file import load_policy
from rc_car_rl.replay.pools import Pools
from rc_car_rl.run.directory import RunDir
from rc_car_rl.run.policies import policy_path
from rc_car_rl.run.touch_log import hard_hits_in
from rc_car_rl.toolkit.evaluate import evaluate
from rc_car_rl.training import loops
from rc_car_rl.training.scoring import score

pytestmark = [pytest.mark.slow, pytest.mark.timeout(800)]


def brier_skill(policy, run):
    """Return the share of a blind guess's squared error that the policy removes on a run's drives.

    The guess knows how often those drives have crashed by each step ahead, and nothing else.
    """
    config = run.load_config(None, [])
    (pools := Pools(run, config, "guest")).refresh()
    pool = pools.pool()
    windows = pool.windows(np.arange(pool.steps), config.model, np.random.default_rng(0))
    crashed = np.ma.masked_array(windows.crashed, ~windows.known)
    blind_brier = ((crashed - crashed.mean(axis=0)) ** 2).mean()
    return 1 - score(load_policy(policy).model, pool, config.model).brier / blind_brier


def range_error(policy, config):
    """Return the median error of the ranges that a policy sees, as the log of their ratio."""
    predictor, env, errors = open_predictor(policy.read_bytes()), SimEnv(config), []
    for seed in range(40):
        inputs = inputs_of(env.reset(seed=seed)[0])
        seen = {"image": inputs["image"][None, None], "state": inputs["state"][None]}
        (chances,) = predictor.see(seen).ranges
        true_m = env.simulator.distances_m(predictor.view.bearings_rad(len(chances)))
        said_m = RANGES_M.take((chances.cumsum(1) < 0.5).sum(1), mode="clip")
        errors.extend(np.log(said_m / true_m)[true_m < 3])
    return np.median(np.abs(errors))


def test_three_minutes_teach_the_car_to_see_ranges_to_foresee_crashes_and_to_avoid_them(
    tmp_path, monkeypatch
):
    run, config = RunDir(tmp_path / "run"), load_config(None, ["minutes=3", "seed=0"])
    loops.learn(run, config, threading.Event(), no_progress)
    policy = policy_path(run.path)
    # With the parallax labels shuffled, this error is 0.18 for 0.13, and the skill 0.3 for 0.7.
    assert range_error(policy, config) < 0.16
    assert hard_hits_in(run) <= 3

    # Metres per crash differ fivefold between seeds, and this skill far less. No model has a say
    # in these random drives, so they are the same on any CPU.
    at_full_speed = load_config(None, ["minutes=1.5", "seed=9", "sampler.gentle=false"])
    record(unseen := RunDir(tmp_path / "unseen"), at_full_speed)
    assert brier_skill(policy, unseen) > 0.5

    monkeypatch.setattr("rc_car_rl.toolkit.evaluate.SCORED_S", 40)
    learned = evaluate(policy, config, episodes=4, cars=4)
    assert learned.metres_per_crash > 6 * evaluate("random", config, episodes=15).metres_per_crash
    assert learned.progress > 0.7

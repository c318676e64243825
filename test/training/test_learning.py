"""The whole loop, from random weights on the simulator, really learns."""

import threading

import numpy as np
import pytest

from drives import record
from rc_car_rl import load_config
from rc_car_rl.core.progress import no_progress
from rc_car_rl.model.file import load_policy
from rc_car_rl.replay.pools import Pools
from rc_car_rl.run.directory import RunDir
from rc_car_rl.run.policies import policy_path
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


def test_four_minutes_teach_the_car_to_foresee_crashes_and_to_avoid_them(tmp_path):
    run, config = RunDir(tmp_path / "run"), load_config(None, ["minutes=4", "seed=0"])
    loops.learn(run, config, threading.Event(), no_progress)
    policy = policy_path(run.path)

    # Metres per crash differ fivefold between seeds, and this skill only from 0.6 to 0.8. No
    # model has a say in these random drives, so they are the same on any CPU.
    record(unseen := RunDir(tmp_path / "unseen"), load_config(None, ["minutes=2", "seed=9"]))
    assert brier_skill(policy, unseen) > 0.5

    learned = evaluate(policy, config, episodes=8, cars=8)
    assert learned.metres_per_crash > 6 * evaluate("random", config, episodes=15).metres_per_crash
    assert learned.progress > 0.7

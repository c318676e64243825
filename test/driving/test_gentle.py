from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
from sighted import COLUMNS, driven, room, sighted_car, sure_of

from rc_car_rl import load_config
from rc_car_rl.core.episode import Intent, Pace
from rc_car_rl.driving.gentle import Record
from rc_car_rl.driving.rollback import is_evidence
from rc_car_rl.driving.sampler import FixedPolicy, resume_sampler
from rc_car_rl.policy.driver import DriverDecision, DriverState, replay_driver
from rc_car_rl.policy.pacing import held_to
from rc_car_rl.run.directory import RunDir

CONFIG = load_config()
QUIET = "sampler.random_steps=0", "sampler.epsilon=[[0, 0]]", "sampler.gaussian=[[0, 0]]"


def rollouts(*metres, end="collision", human=False):
    return [SimpleNamespace(metres=m, end=end, human=human, is_clip=False) for m in metres]


def test_speed_is_earned_by_driving_far_and_lost_by_crashing():
    assert Record([], CONFIG).earned_mps(100) == 0.5
    assert Record([], CONFIG).earned_mps(300) > 1.2
    proven = rollouts(500, end="timeout")
    assert Record(proven + rollouts(5), CONFIG).earned_mps(0) > 1.2
    assert Record(proven + rollouts(5, 5, 5, 5), CONFIG).earned_mps(0) == 0.5
    assert Record(rollouts(500, end="takeover", human=True), CONFIG).earned_mps(0) == 0.5


@pytest.mark.parametrize("key", ["sampler.gentle=false", "sampler.policy=deployed"])
def test_a_deployed_car_need_not_earn_its_speed(key):
    assert Record([], load_config(None, [key])).earned_mps(0) == np.inf


def test_the_earned_speed_only_ever_slows_a_decision():
    config = load_config(None, ["action.min_speed_mps=0.8"])
    fast = DriverDecision(DriverState(), np.array((0.1, 1.2), "f4"))
    assert held_to(1.0, fast, config).action == pytest.approx((0.1, 1.0))
    crawling = held_to(0.5, fast, config)
    assert (crawling.action[1], crawling.intent.speed_mps) == (pytest.approx(0.8), 0.5)
    backing = DriverDecision(fast.state, fast.action, Intent(pace=Pace.BACKING, speed_mps=-0.5))
    assert held_to(0.5, backing, config) is backing


def test_a_new_run_crawls_and_does_not_hit_the_same_unseen_thing_twice(tmp_path):
    env, sight, driver = sighted_car(room(9, 6, (3, 2.9, 3.2, 3.2)), *QUIET, "max_rollout_steps=40")
    sight.ranges = lambda: sure_of(np.full(COLUMNS, 99.0))
    env.simulator.put(np.array((1.5, 3.1, 0, 0, 0)))
    speeds_mps = []
    env.touches.on_contact = lambda contact: speeds_mps.append(contact.speed_mps)
    policies = FixedPolicy(driver)
    sampler = resume_sampler(RunDir(tmp_path), env, 0, simulated=True, policies=policies)
    with closing(sampler.recorder):
        first = sampler.drive()
        assert (first.end, {intent.pace for intent in first.intents}) == (
            "collision",
            {Pace.LEARNING},
        )
        assert speeds_mps == [pytest.approx(0.5)]
        second = sampler.drive()
    assert len(second) > 20
    assert len(sampler.last_decision.state.hazards.crashes) == 3


def test_only_a_crash_of_the_policys_own_making_counts_against_it():
    env = sighted_car(room(4, 3))[0]
    far, near = (driven(env, replay_driver([[0]] * 30), (x, 1.5, 0), 30).episode for x in (1, 2.7))
    assert len(near) > CONFIG.reset.short_steps
    assert is_evidence(far, [Intent()] * len(far), CONFIG)
    assert not is_evidence(near, [], CONFIG)
    assert not is_evidence(far, [Intent(is_random=True), Intent()], CONFIG)
    assert not is_evidence(far, [Intent(pace=Pace.CHECKING)], CONFIG)

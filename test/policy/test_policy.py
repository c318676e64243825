import math
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from drives import planning_driver, quick_config, untrained_policy
from rc_car_rl import RcCarError
from rc_car_rl.core.config.fields import scheduled
from rc_car_rl.core.odometry import Steering
from rc_car_rl.driving.rollout import run_episode
from rc_car_rl.env.sim_env import SimEnv
from rc_car_rl.model.file import Policy, pack_policy, unpack_policy
from rc_car_rl.policy.driver import DriverState, PerCarDriver, replay_driver
from rc_car_rl.policy.explore import exploring_driver
from rc_car_rl.policy.file_info import read_policy
from rc_car_rl.policy.planning_driver import PlanningDriver
from rc_car_rl.policy.predictor import Seen
from rc_car_rl.policy.task import Outlook

POLICY = untrained_policy(quick_config(), 3)
PACKED = pack_policy(POLICY)


STRAIGHT = replay_driver(np.zeros((1, 1)), version=5)


def explore(*overrides, steps_before=1000, policy=None):
    explorer = exploring_driver(quick_config(*overrides), lambda: policy, steps_before)
    decisions = explorer.act([DriverState()] * 2000, [{}] * 2000, [np.random.default_rng(0)] * 2000)
    return np.concatenate([decision.action for decision in decisions]), decisions[-1].version


def test_schedules_are_linear_between_their_points_and_level_outside():
    points = ((10, 1.0), (20, 0.5), (40, 0.0))
    assert [scheduled(points, step) for step in (0, 15, 30, 99)] == [1, 0.75, 0.25, 0]


@pytest.mark.parametrize("keys", [{"policy": None}, {"policy": STRAIGHT, "steps_before": 19}])
def test_driving_is_random_at_first_and_until_there_is_a_policy(keys):
    actions, version = explore(**keys)
    assert (actions.std(), version) == (pytest.approx(0.8 / math.sqrt(12), rel=0.05), 0)


def test_epsilon_and_gaussian_noise_follow_their_schedules():
    falling = "[[0, 0.5], [2000, 0]]"
    actions, version = explore(
        f"sampler.epsilon={falling}", "sampler.gaussian=[[0, 0]]", policy=STRAIGHT
    )
    assert (np.mean(actions != 0), version) == (pytest.approx(0.25, abs=0.03), 5)
    actions, _ = explore("sampler.epsilon=[[0, 0]]", f"sampler.gaussian={falling}", policy=STRAIGHT)
    assert actions.std() == pytest.approx(0.25 * 0.4, rel=0.05)


def test_a_policy_file_drives_as_the_policy_did():
    seen = SimEnv().reset(seed=0)[0]
    loaded = unpack_policy(PACKED)
    drivers = [planning_driver(policy, quick_config()) for policy in (POLICY, loaded)]
    assert loaded.info == POLICY.info
    assert len({driver.decide(DriverState(), seen, None).action.item() for driver in drivers}) == 1


class Clear:
    """A predictor without torch, which foresees no crash and keeps the frames that it is shown."""

    takes_any_horizon, steering, view = False, Steering(3.0, 0.07), None

    def __init__(self, config, version):
        self.info = read_policy(pack_policy(untrained_policy(config, version)))[0]
        self.shown, self.tried = [], []

    def see(self, inputs, dropout_samples=0, seed=0):
        self.shown.append(inputs["image"][0])
        return Seen(self.foresee, None)

    def foresee(self, tried):
        self.tried.append(tried[0])
        none = np.zeros(tried.shape[:-1])
        cues = {"collision": none, "takeover": none, "speed": tried[..., 1], "heading": none}
        return Outlook(none[None, ..., 0], cues, tried)


def test_a_policy_that_takes_over_in_mid_rollout_has_the_frames_and_the_plan_from_before():
    keys = "sampler.random_steps=0", "planner.method=cem", "planner.rounds=1", "model.frames=4"
    config = quick_config(*keys)
    first, second = (Clear(config, version) for version in (1, 2))
    policies = iter([None, None, PlanningDriver(first, config), PlanningDriver(second, config)])
    explorer, plans = exploring_driver(config, policies.__next__, 0), []

    def noting(state, observation, rng):
        plans.append(state.plan)
        return explorer.decide(state, observation, rng)

    rng = np.random.default_rng(0)
    driven = run_episode(SimEnv(config), PerCarDriver(noting), rng, max_steps=4, seed=0)
    assert driven.episode.policy_versions.tolist() == [0, 0, 1, 2]
    assert np.array_equal(first.shown, driven.episode.images[None, [0, 0, 1, 2]])
    assert np.array_equal(second.shown, driven.episode.images[None, :4])
    assert np.array_equal(second.tried[0][-1, :-1], plans[3].actions[1:])


def test_the_state_keeps_as_many_observations_as_any_network_reads():
    state = DriverState()
    for step in range(100):
        state = state.after(step)
    for section in ("model", "student"):
        with pytest.raises(RcCarError, match="frames"):
            quick_config(f"{section}.frames={len(state.recent) - 7}")  # a student catches up on 8
    assert (state.step, state.recent[-1], len(state.recent)) == (100, 99, 24)


WITHOUT_TORCH = """
import importlib, pkgutil, sys
for package in ("rc_car_rl.policy", "rc_car_rl.driving"):
    for module in pkgutil.iter_modules(importlib.import_module(package).__path__):
        importlib.import_module(f"{package}.{module.name}")
from rc_car_rl.driving.open_policy import opened
print(opened(sys.argv[1]).info().version, "torch" in sys.modules)
"""


@pytest.mark.slow
def test_drivers_and_the_sampler_load_no_torch_and_nor_does_reading_what_a_file_says(tmp_path):
    (file := tmp_path / "policy.safetensors").write_bytes(PACKED)
    assert subprocess.check_output([sys.executable, "-c", WITHOUT_TORCH, file]) == b"3 False\n"


@given(st.floats(0, 1, exclude_max=True), st.booleans())
def test_a_cut_or_changed_policy_is_refused(place, cut):
    at = int(place * len(PACKED))
    data = PACKED[:at] + (b"" if cut else bytes([PACKED[at] ^ 1]) + PACKED[at + 1 :])
    with pytest.raises(RcCarError, match="damaged"):
        unpack_policy(data)


def test_a_policy_that_is_not_finite_or_from_a_later_release_is_refused():
    broken = untrained_policy(quick_config())
    torch.nn.init.constant_(broken.model.motion.constants, math.nan)
    with pytest.raises(RcCarError, match="not finite"):
        unpack_policy(pack_policy(broken))
    with pytest.raises(RcCarError, match="format 6; upgrade"):
        unpack_policy(
            pack_policy(Policy(POLICY.info.model_copy(update={"format": 6}), POLICY.model))
        )


@pytest.mark.parametrize("change", ["observation.width=32", "action.min_speed_mps=1", "step_s=0.2"])
def test_a_policy_for_other_settings_does_not_fit(change):
    with pytest.raises(RcCarError, match=f"made for {change.split('.')[0].split('=')[0]}"):
        planning_driver(POLICY, quick_config(change))

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from drives import quick_config, untrained_policy
from rc_car_rl import RcCarError
from rc_car_rl.core.config.fields import scheduled
from rc_car_rl.env.sim_env import SimEnv
from rc_car_rl.model.file import Policy, pack_policy, unpack_policy
from rc_car_rl.model.model_driver import ModelDriver
from rc_car_rl.policy.explore import Explorer

POLICY = untrained_policy(quick_config(), 3)
PACKED = pack_policy(POLICY)


class Straight:
    version = 5

    def act(self, history, rng):
        return np.zeros(1, np.float32)


def explore(*overrides, steps_before=1000, policy=None):
    explorer, rng = Explorer(quick_config(*overrides)), np.random.default_rng(0)
    explorer.policy, explorer.steps_before = policy, steps_before
    return np.concatenate([explorer.act([{}], rng) for _ in range(2000)]), explorer.version


def test_schedules_are_linear_between_their_points_and_level_outside():
    points = ((10, 1.0), (20, 0.5), (40, 0.0))
    assert [scheduled(points, step) for step in (0, 15, 30, 99)] == [1, 0.75, 0.25, 0]


@pytest.mark.parametrize("keys", [{"policy": None}, {"policy": Straight(), "steps_before": 19}])
def test_driving_is_random_at_first_and_until_there_is_a_policy(keys):
    actions, version = explore(**keys)
    assert (actions.std(), version) == (pytest.approx(0.8 / math.sqrt(12), rel=0.05), 0)


def test_epsilon_and_gaussian_noise_follow_their_schedules():
    falling = "[[0, 0.5], [2000, 0]]"
    actions, version = explore(
        f"sampler.epsilon={falling}", "sampler.gaussian=[[0, 0]]", policy=Straight()
    )
    assert (np.mean(actions != 0), version) == (pytest.approx(0.25, abs=0.03), 5)
    actions, _ = explore(
        "sampler.epsilon=[[0, 0]]", f"sampler.gaussian={falling}", policy=Straight()
    )
    assert actions.std() == pytest.approx(0.25 * 0.4, rel=0.05)


def test_a_policy_file_drives_as_the_policy_did():
    history = [SimEnv().reset(seed=0)[0]]
    loaded = unpack_policy(PACKED)
    drivers = [ModelDriver(policy, quick_config()) for policy in (POLICY, loaded)]
    assert loaded.info == POLICY.info
    assert len({driver.act(history, np.random.default_rng(0)).item() for driver in drivers}) == 1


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
    with pytest.raises(RcCarError, match="format 3; upgrade"):
        unpack_policy(
            pack_policy(Policy(POLICY.info.model_copy(update={"format": 3}), POLICY.model))
        )


@pytest.mark.parametrize("change", ["observation.width=32", "action.min_speed_mps=1", "step_s=0.2"])
def test_a_policy_for_other_settings_does_not_fit(change):
    with pytest.raises(RcCarError, match=f"made for {change.split('.')[0].split('=')[0]}"):
        ModelDriver(POLICY, quick_config(change))

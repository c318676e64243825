import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from drives import quick_config, untrained_policy
from rc_car_rl import RcCarError
from rc_car_rl.env.sim_env import SimEnv
from rc_car_rl.policy.explore import Explorer, scheduled
from rc_car_rl.policy.file import Policy, pack_policy, unpack_policy
from rc_car_rl.policy.loss import errors
from rc_car_rl.policy.model_driver import ModelDriver
from rc_car_rl.policy.planner import Planner
from rc_car_rl.replay.pool import Windows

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


def test_the_chance_of_a_crash_never_falls_and_never_depends_on_later_actions():
    images = torch.randint(256, (8, 2, 36, 64, 1), dtype=torch.uint8)
    actions = torch.randn(8, 12, 2)
    survival = POLICY.model(images, torch.zeros(8, 5), actions)
    assert (survival.diff(dim=1) <= 0).all()
    actions[:, 6:] *= -1
    changed = POLICY.model(images, torch.zeros(8, 5), actions)
    assert torch.equal(changed[:, :6], survival[:, :6])
    assert not torch.equal(changed[:, 6:], survival[:, 6:])


def test_the_loss_is_cross_entropy_on_known_labels_alone():
    model = untrained_policy(quick_config()).model
    torch.nn.init.zeros_(model.hazard.weight)
    torch.nn.init.zeros_(model.hazard.bias)  # a hazard of a half at every step
    windows = Windows(
        np.zeros((1, 2, 36, 64, 1), np.uint8),
        np.zeros((1, 5), np.float32),
        np.zeros((1, 3, 2), np.float32),
        driven=np.ones((1, 3), bool),
        crashed=np.array([[False, True, False]]),
        known=np.array([[True, True, False]]),
    )
    cross_entropy, squared = errors(model, windows)
    assert cross_entropy.tolist() == pytest.approx([-math.log(0.5), -math.log(0.75)], abs=1e-5)
    assert squared.tolist() == pytest.approx([0.25, 0.0625])


def test_the_planner_steers_from_danger_and_otherwise_keeps_straight_at_the_goals_speed():
    planner = Planner(quick_config("action.min_speed_mps=0.2", "planner.candidates=2000"), 12)
    steer, speed = planner.choose(np.zeros((2000, 12)), 0.5)
    assert (steer, speed) == pytest.approx((0, 0.5), abs=0.12)
    assert planner.choose(planner.sequences[..., 0] < 0.2, 0.5)[0] >= 0.2
    assert planner.sequences[..., 0].mean() == pytest.approx(0, abs=1e-6)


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
    torch.nn.init.constant_(broken.model.hazard.bias, math.nan)
    with pytest.raises(RcCarError, match="not finite"):
        unpack_policy(pack_policy(broken))
    with pytest.raises(RcCarError, match="format 2; upgrade"):
        unpack_policy(
            pack_policy(Policy(POLICY.info.model_copy(update={"format": 2}), POLICY.model))
        )


@pytest.mark.parametrize("change", ["observation.width=32", "action.min_speed_mps=1", "step_s=0.2"])
def test_a_policy_for_other_settings_does_not_fit(change):
    with pytest.raises(RcCarError, match=f"made for {change.split('.')[0].split('=')[0]}"):
        ModelDriver(POLICY, quick_config(change))

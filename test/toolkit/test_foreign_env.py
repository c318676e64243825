"""A policy file drives any environment that has its spaces."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import FlattenObservation, RescaleAction, TransformObservation

from commands import result_of
from drives import policy_file, student_file
from rc_car_rl import RcCarError, load_config, rollout, rollout_many
from rc_car_rl.env.sim_env import SimEnv

SMALL = "observation.width=32", "observation.height=18"


class Theirs(gymnasium.Env):
    """It hides the simulator, and gives doubles, in buffers that it reuses, with one more key."""

    def __init__(self, **other_spaces):
        self._hidden = SimEnv()
        ours = self._hidden.observation_space
        boxes = {key: spaces.Box(-np.inf, np.inf, box.shape, float) for key, box in ours.items()}
        boxes |= {"image": ours["image"], "state": spaces.Box(0, 1, (9,)), **other_spaces}
        self.observation_space = spaces.Dict({key: box for key, box in boxes.items() if box})
        self.action_space = spaces.Box(-0.4, 0.4, (1,), float)
        self._seen = self.observation_space.sample()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._observed(self._hidden.reset(seed=seed)[0]), {}

    def step(self, action):
        seen, reward, terminated, truncated, _ = self._hidden.step(action)
        return self._observed(seen), reward, terminated, truncated, {}

    def _observed(self, seen):
        for key, values in seen.items():
            self._seen[key][:] = values
        return self._seen


def actions_of(env, policy):
    return np.array(rollout(env, policy, seeds=[1], max_steps=4)[0].actions)


@pytest.mark.slow
@pytest.mark.parametrize("file_in", [policy_file, student_file])
def test_it_drives_as_it_does_our_own(file_in, tmp_path):
    policy = file_in(tmp_path)
    (ours,), (theirs,) = (
        rollout(env, policy, seeds=[1], max_steps=4)
        for env in ("RcCarSim-v0", gymnasium.wrappers.TimeLimit(Theirs(), 9))
    )
    assert len({str(info) for info in ours.policy_infos}) == 4  # what it sees does matter
    np.testing.assert_equal(
        (theirs.actions, theirs.policy_infos), (ours.actions, ours.policy_infos)
    )
    many = [rollout_many(env, policy, seeds=[1, 2], steps=3) for env in (SimEnv, Theirs)]
    assert np.array_equal(many[0].actions, many[1].actions)


def test_the_command_drives_it_by_its_id(tmp_path, monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("Theirs-v0", Theirs, disable_env_checker=True)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    command = "rollout", policy_file(tmp_path), "--steps", 3
    (ours,), (theirs,) = (result_of(*command, *env)["episodes"] for env in ((), ("--env", spec.id)))
    assert (theirs["actions"], theirs["steps"]) == (ours["actions"], 3)


def test_a_wrapper_may_bring_a_cars_pictures_to_the_policys_size(tmp_path):
    small = load_config(None, SMALL)
    halved = TransformObservation(
        SimEnv(),
        lambda seen: seen | {"image": seen["image"][::2, ::2]},
        SimEnv(small).observation_space,
    )
    assert actions_of(halved, policy_file(tmp_path, small)).shape == (4, 1)


def seeing(**values):
    return TransformObservation(env := Theirs(), lambda seen: seen | values, env.observation_space)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: FlattenObservation(SimEnv()), "observes a Dict of image, .* has a Box"),
        (lambda: RescaleAction(SimEnv(), -1, 1), r"acts in Box\(-0.4, .* takes Box\(-1.0"),
        (lambda: Theirs(goal=None), "observes goal as .* this environment has none"),
        (lambda: Theirs(image=spaces.Box(0, 1, (36, 64, 1))), "image as .*uint8.* has .*float32"),
        (lambda: Theirs(image=spaces.Box(0, 255, (9, 9, 3), np.uint8)), r"has .*\(9, 9, 3\)"),
        (lambda: seeing(speed=np.array([np.nan])), r"observed speed as \[nan\]"),
        (lambda: seeing(speed=1.0), r"observed speed of the shape \(\), not \(1,\)"),
    ],
)
def test_what_differs_is_named(make, words, tmp_path):
    with pytest.raises(RcCarError, match=words):
        actions_of(make(), policy_file(tmp_path))

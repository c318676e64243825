"""The public rollout function, on the simulator and on other environments."""

from typing import ClassVar

import cv2
import gymnasium
import numpy as np
import pygame
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from commands import printed, result_of
from drives import StandIn, policy_file, student_file
from rc_car_rl import CarEnv, RcCarError, load_config, rollout
from rc_car_rl.env.sim_env import SimEnv
from rc_car_rl.sim.world import World


class Counter(gymnasium.Env):
    """Counts up by each action, in one array that it reuses, and terminates at ``top``."""

    metadata: ClassVar = {"render_modes": ["rgb_array"]}
    observation_space = action_space = gymnasium.spaces.Box(-100, 100, (1,), float)
    closed = 0

    def __init__(self, top=3, render_mode=None):
        self.top, self.render_mode, self.state = top, render_mode, np.zeros(1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state[:] = (options or {}).get("state", 0)
        return self.state, {"seed": seed}

    def step(self, action):
        self.state += action
        return self.state, 2 * action[0], self.state[0] >= self.top, False, {"at": self.state[0]}

    def render(self):
        return np.full((60, 40, 3), self.state[0], np.uint8)

    def close(self):
        Counter.closed += 1


class Rising:
    def reset(self):
        self.steps = 0

    def __call__(self, observation):
        self.steps += 1
        return np.array([self.steps], float), {"steps": self.steps}


def one(observation):
    return np.ones(1)


def flat(values):
    return np.ravel(values).tolist()


def test_a_rollout_has_every_observation_with_the_last_and_both_infos():
    closed = Counter.closed
    (driven,) = rollout(Counter, Rising(), env_kwargs={"top": 5}, seeds=[7])
    assert flat(driven.observations) == flat(driven.states) == [0, 1, 3, 6]
    assert (flat(driven.actions), driven.rewards) == ([1, 2, 3], [2, 4, 6])
    assert [info["steps"] for info in driven.policy_infos] == [1, 2, 3]
    assert driven.env_infos == [{"seed": 7}, {"at": 1}, {"at": 3}, {"at": 6}]
    assert (driven.end, Counter.closed) == ("terminated", closed + 1)
    assert rollout(Counter(), one, max_steps=2)[0].end == "timeout"
    assert Counter.closed == closed + 1  # that one was the caller's


def test_an_array_that_is_reused_inside_a_dict_is_kept_as_it_was():
    env = gymnasium.wrappers.TransformObservation(Counter(), lambda at: {"at": at}, None)
    assert flat([seen["at"] for seen in rollout(env, one)[0].observations]) == [0, 1, 2, 3]


def test_carrying_on_resets_the_policy_and_stops_at_the_cap():
    rollouts = rollout(Counter, Rising(), max_steps=5, carry_on=True, seeds=[1])
    assert [flat(driven.actions) for driven in rollouts] == [[1, 2], [1, 2], [1]]
    assert [driven.seed for driven in rollouts] == [1, None, None]


def test_the_callback_sees_each_step_and_a_strategy_takes_the_place_of_step():
    seen = []
    (driven,) = rollout(
        Counter,
        one,
        env_kwargs={"top": 6},
        states=[[2.0]],
        step=lambda env, action: env.step(2 * action),
        on_step=lambda so_far: seen.append((len(so_far), so_far.observations[-1][0])),
    )
    assert (seen, flat(driven.actions)) == ([(0, 2), (1, 4), (2, 6)], [1, 1])


def test_noise_is_uniform_seeded_and_within_the_limits():
    def actions(policy, noise):
        options = {"env_kwargs": {"top": 1e9}, "max_steps": 2000, "seeds": [0]}
        return np.ravel(rollout(Counter, policy, noise=noise, **options)[0].actions)

    noise = actions(one, 0.5) - 1
    assert (abs(noise).max(), noise.std()) == pytest.approx((0.5, 0.5 / 3**0.5), rel=0.05)
    assert (noise == actions(one, 0.5) - 1).all()
    assert actions(lambda _: np.array([99.0]), 5).max() == 100


@pytest.mark.slow
@pytest.mark.parametrize("make", [policy_file, student_file])
def test_a_policy_file_repeats_by_its_seed_and_explores_only_when_asked(make, tmp_path):
    def actions(**options):
        (driven,) = rollout("RcCarSim-v0", make(tmp_path), seeds=[3], max_steps=6, **options)
        assert {info["version"] for info in driven.policy_infos} == {1}
        assert driven.policy_infos[0].keys() & {"risk", "mean"}
        return flat(driven.actions)

    assert actions() == actions() != actions(explore=True) == actions(explore=True)


def test_another_env_takes_random_actions_by_its_seed_and_a_model_with_predict():
    first, again, other = rollout("CartPole-v1", "random", seeds=[1, 1, 2])
    assert first.actions == again.actions != other.actions

    class Model:
        def predict(self, observation, state, episode_start, deterministic):
            assert episode_start[0] == (state is None)
            return np.array([1.0 + deterministic]), "memory"

    assert [len(driven) for driven in rollout(Counter, Model(), seeds=[0, 1])] == [2, 2]
    assert len(rollout(Counter, Model(), explore=True)[0]) == 3


@pytest.mark.slow
@settings(max_examples=10)
@given(seed=st.integers(0, 2**32), yaw=st.floats(-3, 3))
def test_the_simulator_goes_on_alike_from_any_state_that_it_gave(seed, yaw):
    env = SimEnv()
    world = env.simulator.world
    env.simulator.world = World(world.heights_cm, world.resolution_m, (-3, 7, yaw))
    (whole,) = rollout(env, "random", seeds=[seed])
    middle, actions = len(whole) // 2, iter(whole.actions[len(whole) // 2 :])
    (rest,) = rollout(env, lambda _: next(actions), states=[whole.states[middle]])
    assert rest.end == whole.end == "collision"
    assert np.array(rest.states) == pytest.approx(np.array(whole.states[middle:]), abs=1e-9)


@pytest.mark.parametrize(
    ("env", "policy", "options", "words"),
    [
        ("CartPole-v1", "random", {"states": [[0, 0, 0, 0]]}, "can't start from a state"),
        ("CartPole-v1", "random", {"noise": 0.1}, "needs actions that are numbers"),
        ("CartPole-v1", "expert", {}, "the car's own observations"),
        ("Nowhere-v0", "random", {}, "can't make Nowhere-v0"),
        ("RcCarSim-v0", "random", {"env_kwargs": {"speed": 1}}, "speed"),
        ("RcCarSim-v0", "random", {"states": [(1e9, 0, 0)]}, "no room for the car"),
        ("RcCarSim-v0", "random", {"states": [(np.nan, 1, 0)]}, "can't be in the state"),
        ("RcCarSim-v0", "random", {"states": [(1, 1, 0, 1)]}, "a state is x, y and yaw"),
        ("RcCarSim-v0", "absent.safetensors", {}, "can't use the policy absent"),
        (Counter, one, {"seeds": [1], "states": []}, "1 seeds for 0 states"),
        (Counter, one, {"seeds": [-1]}, "whole number"),
        (Counter, one, {"carry_on": True}, "needs a cap"),
        (Counter, one, {"explore": True}, "give it noise"),
        (Counter, one, {"render": "frames"}, "render_mode"),
        (Counter, 7, {}, "a policy is"),
    ],
)
def test_a_mistake_is_named(env, policy, options, words):
    with pytest.raises(RcCarError, match=words):
        rollout(env, policy, **options)


def test_a_seed_does_not_make_a_real_car_forget_to_back_up():
    car = StandIn(config := load_config())
    first, second = rollout(CarEnv(car, config), lambda _: np.zeros(1), seeds=[0, 1])
    assert (first.end, len(second) > 2) == ("collision", True)


@pytest.mark.parametrize(("step", "ends"), [(1, ["takeover"]), (3, ["timeout"])])
def test_a_takeover_in_a_step_or_a_reset_stops_the_rest_and_keeps_what_was_driven(step, ends):
    car = StandIn(config := load_config())

    def take_over(so_far):
        car.trouble = "takeover" if len(so_far) == step else None

    rollouts = rollout(CarEnv(car, config), "random", seeds=[0, 1], max_steps=3, on_step=take_over)
    assert [driven.end for driven in rollouts] == ends


def test_frames_show_a_goal_beside_the_view_where_there_is_one():
    def frames(goal):
        env = Counter(render_mode="rgb_array")
        if goal is not None:
            env = gymnasium.wrappers.TransformObservation(
                env, lambda _: {"desired_goal": goal}, env.observation_space
            )
        return np.array(rollout(env, one, render="frames")[0].frames)

    assert frames(None)[:, 0, -1, 0].tolist() == [0, 1, 2, 3]
    assert (frames(np.full((6, 3), 200, np.uint8))[:, :, 40:] == np.full((60, 30, 3), 200)).all()
    assert (frames(np.array([1.0])) != frames(np.array([2.0]))).any()


def test_the_arrow_beside_the_cars_view_points_to_its_goal():
    def side(heading_rad):
        env = SimEnv(load_config(None, [f"goal.{heading_rad=}"]))
        (driven,) = rollout(env, "random", states=[(1.5, 1.5, 0)], max_steps=0, render="frames")
        panel = driven.frames[0][:, 480:].astype(int)
        return np.sign(np.argwhere(panel[..., 2] - panel[..., 0] > 100)[:, 1].mean() - 90)

    assert (side(1.5), side(-1.5)) == (-1, 1)


def test_a_window_shows_each_frame_until_it_is_closed(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    shown = []

    def look(so_far):
        shown.append(pygame.display.get_surface().get_at((0, 0))[0])
        if len(so_far) == 1:
            pygame.event.post(pygame.event.Event(pygame.QUIT))

    env = Counter(9, "rgb_array")
    (driven,) = rollout(env, one, seeds=[0, 1], render="window", on_step=look)
    assert (shown, len(driven), driven.end) == ([0, 1], 2, "shutdown")
    monkeypatch.setenv("SDL_VIDEODRIVER", "offscreen")
    with pytest.raises(RcCarError, match="no display"):
        rollout(env, one, render="window")


def test_the_command_drives_any_env_and_writes_a_video(tmp_path):
    video = tmp_path / "drive.mp4"
    flags = "--start", "1.5,1.5,0", "--steps", 5, "--episodes", 2, "--video", video
    episodes = result_of("rollout", "expert", *flags)["episodes"]
    assert [episode["states"][0] for episode in episodes] == [
        pytest.approx([1.5, 1.5, 0, 0, 0])
    ] * 2
    assert cv2.VideoCapture(str(video)).get(cv2.CAP_PROP_FRAME_COUNT) == 12
    flags = "--env", "Pendulum-v1", "--env-arg", "max_episode_steps=3", "--carry-on", "--steps", 7
    assert [line[0] for line in printed("rollout", "random", *flags).splitlines()] == list("331")

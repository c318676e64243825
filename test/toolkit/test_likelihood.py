"""Likelihoods, against torch's distributions and the standard library's."""

import json
import math
from dataclasses import replace
from statistics import NormalDist

import numpy as np
import pytest
import torch
from torch import distributions as D

from commands import result_of
from drives import numbered_episode, policy_file, student_file
from rc_car_rl import Dataset, RcCarError, load_config, rollout, score
from rc_car_rl.core.observation import STEER
from rc_car_rl.model.file import load_either, load_policy
from rc_car_rl.policy.mixture import Mixture
from rc_car_rl.policy.sequences import drawn

TWO_ACTIONS = "action.min_speed_mps=0.6"


@pytest.fixture(scope="module")
def episodes():
    kwargs = {"config": load_config(None, [TWO_ACTIONS])}
    found = [
        r.episode for r in rollout("RcCarSim-v0", "random", env_kwargs=kwargs, seeds=(2, 3, 4))
    ]
    assert len(set(map(len, found))) > 1
    return found


@pytest.mark.parametrize("recurrent", [False, True])
@pytest.mark.parametrize("context", [None, (0.7, 2.0)])
def test_a_students_are_those_of_its_network_over_each_whole_episode(
    episodes, tmp_path, recurrent, context
):
    file = student_file(tmp_path, TWO_ACTIONS, f"student.{recurrent=}", "student.sees_heading=true")
    network = load_either(file).model
    for episode, found in zip(episodes, score(file, episodes, context=context), strict=True):
        images = torch.tensor(episode.images[:-1])
        stacks = torch.stack((torch.cat((images[:1], images[:-1])), images), 1)
        goals = torch.tensor(context or (1.2, 0.0)).expand(len(episode), 2)
        states = torch.tensor(episode.states[None, :-1])
        mean, std, _ = network({"image": stacks[None], "state": states, "goal": goals[None]})
        expected = D.Normal(mean[0], std[0]).log_prob(torch.tensor(episode.applied)).sum(1)
        assert found.steps == pytest.approx(expected.tolist(), abs=1e-3)
        assert found.total == pytest.approx(expected.sum().item(), abs=1e-2)


def test_a_planners_is_a_softmax_of_its_costs_over_gaussians_about_its_candidates(
    episodes, tmp_path
):
    # The grid's plans are rated by the model alone, and so their costs can be worked out here.
    task = "planner={collision_cost: 2, circling_cost: 0}"
    config = load_config(None, [TWO_ACTIONS, task, "model.encoder=grid"])
    file, episode = policy_file(tmp_path, config), episodes[0]
    model = load_policy(file).model
    tried = torch.tensor(drawn(config.action, 128, 12, np.random.default_rng(0)))
    sight = model.see(
        {
            "image": torch.tensor(episode.images[:-1, None]),
            "state": torch.tensor(episode.states[:-1]),
        }
    )
    cues = model.predict(sight, tried.expand(len(episode), -1, -1, -1)).cues
    crash, takeover = (1 - cues[name][0].exp() for name in ("collision", "takeover"))
    comfort = 0.12 * (tried[..., 0] / 0.4) ** 2 + 0.2 * (cues["speed"][0] - 1.2) ** 2
    now_rad = torch.tensor(episode.states[:-1, None, STEER, None]).expand(-1, 128, 1)
    swerves_rad = tried[..., 0].expand(len(episode), -1, -1).diff(prepend=now_rad)
    comfort += 0.02 * (swerves_rad / 0.4) ** 2
    costs = (2 * crash + 0.5 * takeover + comfort).mean(-1)
    parts = D.Normal(tried[:, 0].expand(len(episode), -1, -1), 0.15 * torch.tensor((0.4, 0.3)))
    mixture = D.MixtureSameFamily(D.Categorical(logits=-costs / 2 / 0.01), D.Independent(parts, 1))
    expected = mixture.log_prob(torch.tensor(episode.applied)).tolist()
    assert score(file, episode, config)[0].steps == pytest.approx(expected, abs=1e-3)


def test_a_mixture_draws_by_the_density_that_it_gives():
    mixture = Mixture(np.log([0.2, 0.8]), np.array([[-1.0], [1.0]]), np.array([0.5]))
    rng, grid = np.random.default_rng(0), np.linspace(-5, 5, 1001)
    masses = np.exp([mixture.log_density(np.array([x])) for x in grid]) * 0.01
    draws = np.array([mixture.sample(rng) for _ in range(3000)])
    assert masses.sum() == pytest.approx(1)
    assert (draws < 0).mean() == pytest.approx(masses[grid < 0].sum(), abs=0.02)


def test_a_recurrent_function_is_reset_for_each_episode_and_given_the_context():
    class Counting:
        def reset(self):
            self.steps = 0

        def __call__(self, observation, context):
            self.steps += 1
            return [context[0], self.steps], [1, 2]

    found = score(Counting(), [numbered_episode(5, n, "timeout") for n in (3, 1)], context=[4])
    each = math.log(NormalDist(4, 1).pdf(5) * NormalDist(0, 2).pdf(0))
    assert [s.steps.tolist() for s in found] == [pytest.approx([each] * n) for n in (3, 1)]


def test_precomputed_distributions_and_the_uniform_one(episodes):
    given = [(np.zeros((len(episode), 1)), 0.3) for episode in episodes]
    for episode, found in zip(episodes, score(None, episodes, distributions=given), strict=True):
        expected = [
            math.log(NormalDist(0, 0.3).pdf(steer)) for steer in episode.applied[:, 0].tolist()
        ]
        assert found.steps == pytest.approx(expected)
    for wrong, words in ((given[:2], "fewer"), (given * 2, "more"), (given[::-1], "needs means")):
        with pytest.raises(RcCarError, match=words):
            score(None, episodes, distributions=wrong)
    edge = replace(episodes[0], applied=np.float32([[0.4, 1], [0.41, 1]]))
    (uniform,) = score("random", edge, load_config(None, [TWO_ACTIONS]))
    assert uniform.steps == pytest.approx([-math.log(0.8 * 0.6), -math.inf])


@pytest.mark.slow
def test_the_command_scores_a_run_and_stores_that_by_episode(run, tmp_path):
    student = student_file(tmp_path)
    result = result_of("score", student, run.path, "--context", "1,0", "--store", "slow")
    stored = json.loads((run.scores / "slow.json").read_text())
    assert stored["episodes"] == {row["name"]: row["steps"] for row in result["episodes"]}
    assert set(stored["episodes"]) == {
        e["name"] for e in result_of("episodes", run.path)["episodes"]
    }
    direct = score(student, Dataset(run.path).episodes(), context=(1, 0))
    assert result["mean"] == pytest.approx(sum(each.total for each in direct) / 120)
    assert (stored["version"], stored["context"]) == (1, [1, 0])
    with pytest.raises(RcCarError, match="name is of letters"):
        score(student, run.path, store="../outside")

"""Cues from a labeller, installed as a user's package would install it."""

import threading

import numpy as np
import pytest
import torch

from commands import result_of
from drives import planning_driver, pool_of, quick_config
from rc_car_rl import RcCarError
from rc_car_rl.core.config.learning import CueConfig
from rc_car_rl.core.observation import STEER, input_specs
from rc_car_rl.core.progress import no_progress
from rc_car_rl.env.sim_env import SimEnv
from rc_car_rl.model.file import load_policy, new_model
from rc_car_rl.model.network import chance
from rc_car_rl.policy.driver import DriverState
from rc_car_rl.replay.examples import examples_at
from rc_car_rl.replay.labellers import Labellers
from rc_car_rl.run.policies import policy_path
from rc_car_rl.training import loops


def lean(episode):
    return np.where(np.arange(len(episode) + 1) % 4, episode.states[:, STEER] / 0.4, np.nan)


def going_left(episode):
    return episode.states[:, STEER] > 0


def counted(episode):
    return episode.images[:, 0, 1, 0]


def short(episode):
    return np.zeros(len(episode))


def failing(episode):
    return 1 / 0


@pytest.fixture(autouse=True)
def installed(tmp_path, monkeypatch):
    (package := tmp_path / "site" / "mine-1.0.dist-info").mkdir(parents=True)
    (package / "METADATA").write_text("Name: mine\nVersion: 1.0\n")
    names = "lean", "going_left", "counted", "short", "failing", "unwritten"
    lines = ["[rc_car_rl.cues]", *(f"{name} = test_cues:{name}" for name in names)]
    (package / "entry_points.txt").write_text("\n".join(lines))
    monkeypatch.syspath_prepend(package.parent)


def examples_with(cues):
    config = quick_config("model.horizon=2", f"model.cues={cues}")
    with pool_of([(1, "timeout"), (2, "collision")]) as pool:
        labellers, rng = Labellers(config.model.cues), np.random.default_rng(0)
        return examples_at(pool, np.arange(3), config, labellers, rng), config


@pytest.mark.parametrize(
    ("mirrored", "first"), [("same", 1), ("opposite", -1), ("unknown", np.nan)]
)
def test_a_label_follows_its_action_stays_in_its_episode_and_is_mirrored_as_told(mirrored, first):
    examples, config = examples_with({"counted": {"mirrored": mirrored}})
    examples.mirror(slice(1), input_specs(config.observation), config.model)
    expected = [[first, np.nan], [1, 2], [2, np.nan]]
    np.testing.assert_array_equal(examples.labels["counted"][:, 0], expected)


@pytest.mark.parametrize(
    ("cues", "message"),
    [
        ({"absent": {}}, "no installed package .*counted, failing"),
        ({"unwritten": {}}, "can't load the labeller of unwritten"),
        ({"short": {}}, r"shape \(1,\), and not \(2,\)"),
        ({"failing": {}}, "failed on the episode 1: ZeroDivisionError"),
        ({"counted": {"loss": "cross_entropy"}}, "from 0 to 1"),
        ({"speed": {}}, "built in"),
    ],
)
def test_a_missing_or_faulty_labeller_is_named(cues, message):
    with pytest.raises(RcCarError, match=message):
        examples_with(cues)


@pytest.mark.slow
def test_labelled_cues_are_learned_and_one_policy_then_follows_either_goal(run):
    cues = "{lean: {loss: huber, mirrored: opposite}, going_left: {loss: cross_entropy}}"
    config = run.load_config(None, [f"model.cues={cues}", "trainer.publish_every_updates=999"])
    loops.train(run, config, 300, threading.Event(), no_progress)
    policy, seen = load_policy(policy_path(run.path)), SimEnv().reset(seed=0)[0]
    images = torch.tensor(np.stack([seen["image"]] * 2))[None]
    actions = torch.tensor([[0.3, 1.2], [-0.3, 1.2]]).expand(1, 1, 2, 2).repeat(1, 1, 6, 1)
    said = policy.model.predict(
        policy.model.see({"image": images, "state": torch.zeros(1, 5)}), actions
    ).cues
    assert said["lean"].ravel()[:2].tolist() == pytest.approx([0.75, -0.75], abs=0.25)
    assert chance(said["going_left"]).ravel()[:2].tolist() == pytest.approx([1, 0], abs=0.25)
    unbraked = "planner.brake=false"  # or it would turn from the wall that the cue leads into
    for goal in (-0.5, 0.5):
        task = run.load_config(None, [f"planner.cues.lean={{cost: 100, goal: {goal}}}", unbraked])
        action = planning_driver(policy, task).decide(DriverState(), seen, None).action
        assert action[0] == pytest.approx(0.4 * goal, abs=0.1)


def test_labels_are_cached_until_the_labeller_or_the_episode_changes(tmp_path, monkeypatch):
    def labelled(end="timeout"):
        with pool_of([(2, end)]) as pool:
            labellers = Labellers({"counted": CueConfig()}, cache=tmp_path / "cues")
            assert labellers.of(pool, 0)["counted"].tolist() == [0, 1, 2]
            return len(labellers.labelled)

    assert [labelled(), labelled(), labelled("collision")] == [1, 0, 1]
    monkeypatch.setattr(counted, "version", "new weights", raising=False)
    assert [labelled(), labelled()] == [1, 0]
    (tmp_path / "site/mine-1.0.dist-info/METADATA").write_text("Name: mine\nVersion: 1.1\n")
    assert [labelled(), labelled()] == [1, 0]
    (edited := tmp_path / "edited.py").write_text("# another source")
    monkeypatch.setitem(globals(), "__file__", str(edited))
    assert [labelled(), labelled()] == [1, 0]
    for file in (tmp_path / "cues").iterdir():
        file.write_bytes(file.read_bytes().replace(b"AAAA", b"AAAB"))
    assert labelled() == 1


def test_apply_adds_an_installed_cue_and_a_faulty_one_leaves_the_run_as_it_was(run):
    before = run.config_file.read_bytes()
    for flags, message in {
        (): "give a SEGMENTER",
        ("--set", "model.cues.short={}"): "shape",
    }.items():
        with pytest.raises(RcCarError, match=message):
            result_of("label", "apply", run.path, *flags)
    with pytest.raises(RcCarError, match="no installed package"):
        result_of("train", run.path, "--set", "model.cues.mistyped={}")
    with pytest.raises(RcCarError, match=r"lean, which is not in model\.cues"):
        result_of("train", run.path, "--set", "planner.cues.lean.cost=1")
    assert run.config_file.read_bytes() == before
    result = result_of("label", "apply", run.path, "--set", "model.cues.lean.mirrored=opposite")
    assert 0.5 < result["cues"]["lean"]["known"] / result["frames"] < 0.8
    assert list(run.load_config(None, []).model.cues) == ["lean"]


def test_a_model_takes_each_head_by_its_cue():
    old, new = (new_model(quick_config(f"model.cues={c}")) for c in ({"b": {}}, {"a": {}, "b": {}}))
    old.members[0].heads.bias.data = torch.tensor([-7.0, 0.25])
    new.start_from(old)
    sight = new.see({"image": torch.zeros(1, 2, 36, 64, 3), "state": torch.zeros(1, 5)})
    cues = new.predict(sight, torch.zeros(1, 1, 1, 2)).cues
    assert (cues["a"].item(), cues["b"].item()) == (0, 0.25)

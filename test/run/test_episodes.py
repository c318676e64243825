"""Looking at a run, editing it, and taking its data elsewhere."""

import shutil
import threading

import cv2
import minari
import numpy as np
import pytest

from commands import printed, rc_car_rl, result_of
from drives import quick_config
from foreign import tub_record, write_mcap, write_tub
from imports import episodes_in, scripted, take
from rc_car_rl import Dataset, RcCarError
from rc_car_rl.core.progress import no_progress
from rc_car_rl.run.directory import RunDir, bags_in
from rc_car_rl.training import loops


def files_in(*folders):
    return {f: f.read_bytes() for folder in folders for f in folder.rglob("*") if f.is_file()}


@pytest.fixture
def run(tmp_path):
    """A crash after 9 steps and 8 more steps, from a bag; and 11 unlabelled steps from a tub."""
    write_mcap(tmp_path / "in" / "a.mcap", scripted(collision__all=lambda tick: int(tick == 42)))
    write_tub(tmp_path / "in" / "tub", [tub_record(index) for index in range(60)])
    take(tmp_path / "in", tmp_path / "run", "trainer.holdout_share=0")
    return RunDir(tmp_path / "run")


def listed(run, *arguments):
    return result_of("episodes", run.path, *arguments)["episodes"]


def test_edits_reach_the_pools_outlive_the_cache_and_touch_no_bag(run):
    before, (crash, after, tub) = files_in(run.imports), listed(run)
    assert [(e["steps"], e["end"]) for e in (crash, tub)] == [(9, "collision"), (11, "shutdown")]
    listed(run, crash["name"][:14], "--end", "TIMEOUT")
    listed(run, after["bag"], "--exclude")
    listed(run, tub["source"]["path"], "--side", "holdout", "--end", "collision", "--vouch")
    shutil.rmtree(run.cache)
    data = Dataset(run.path)
    (train,), (holdout,) = data.episodes("train"), data.episodes("holdout")
    assert (train.end, train.states[:, 0].any()) == ("timeout", False)
    assert (holdout.end, holdout.states[-1, 0], holdout.labelled) == ("collision", 1, True)
    assert not data.batch(200).crashed.any()
    assert data.batch(200, "holdout").crashed[:, -1].all()
    listed(run, "--all", "--restore", "--side", "auto")
    assert [(e["status"], e["side"]) for e in listed(run)] == [("pooled", "train")] * 3
    assert files_in(run.imports) == before


def test_edits_follow_their_episodes_into_another_run(run, tmp_path):
    listed(run, listed(run)[0]["name"], "--exclude")
    assert result_of("ingest", run.path, "--out", tmp_path / "new")["excluded_steps"] == 9


def test_training_leaves_out_what_has_no_labels_until_it_is_vouched_for(run, tmp_path):
    listed(run, tmp_path / "in" / "a.mcap", "--exclude")
    config = quick_config("trainer.holdout_share=0")
    with pytest.raises(RcCarError, match="--all --vouch"):
        loops.train(run, config, 1, threading.Event(), no_progress)
    listed(run, "--all", "--vouch")
    assert loops.train(run, config, 1, threading.Event(), no_progress).train.steps == 11
    facts = result_of("inspect", result_of("inspect", run.path)["policy"])
    assert (facts["kind"], facts["updates"], facts["steps"]) == ("policy", 1, 11)
    assert "after 1 updates" in printed("inspect", run.promoted_policy())


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--exclude", "or else give --all"),
        ("import- --exclude", "3 episodes start with"),
        ("nothing --exclude", "no episode nothing"),
    ],
)
def test_an_edit_that_is_not_clear_changes_nothing(run, arguments, words):
    with pytest.raises(RcCarError, match=words):
        listed(run, *arguments.split())
    assert not run.edits.exists()


@pytest.mark.parametrize(
    ("line", "words"),
    [('{"episode": "a", "exclude": true}', "is no edit"), ('{"version": 3}', "upgrade")],
)
def test_an_edit_that_cannot_be_read_is_never_ignored(run, line, words):
    run.edits.write_text(f"\n{line}\n")
    with pytest.raises(RcCarError, match=f"line 2 .*{words}"):
        Dataset(run.path)


def test_inspect_writes_nothing_and_tells_each_kind_apart(run, tmp_path):
    shutil.rmtree(run.cache)
    before, facts = files_in(tmp_path), result_of("inspect", run.path)
    assert (facts["episodes"], facts["collisions"], facts["unlabelled_steps"]) == (3, 1, 11)
    paths = tmp_path / "in", tmp_path / "in" / "tub", bags_in(run.imports)[0]
    assert [result_of("inspect", path)["kind"] for path in paths] == ["folder", "tub", "bag"]
    assert files_in(tmp_path) == before


def test_minari_loads_the_export_bit_for_bit(run, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    result_of("export", run.path, "--out", tmp_path / "hall-v0")
    dataset, episodes = minari.load_dataset("hall-v0"), list(Dataset(run.path).episodes())
    assert dataset.total_steps == sum(map(len, episodes)) == dataset.spec.total_steps
    for theirs, ours in zip(dataset.iterate_episodes(), episodes, strict=True):
        assert np.array_equal(theirs.observations["image"], ours.images)
        assert np.array_equal(theirs.actions, ours.applied)
        ends = [False] * (len(ours) - 1)
        assert theirs.terminations.tolist() == [*ends, ours.end == "collision"]
        assert theirs.truncations.tolist() == [*ends, ours.end != "collision"]
        assert theirs.infos["labelled"].all() == ours.labelled
        assert {key: v[-1] for key, v in theirs.observations.items()} in dataset.observation_space
        assert all(action in dataset.action_space for action in theirs.actions)
    assert dataset.action_space.high[1] == max(episode.applied[:, 1].max() for episode in episodes)
    with pytest.raises(RcCarError, match="exists"):
        printed("export", run.path, "--out", tmp_path / "hall-v0")


@pytest.mark.slow
def test_without_minari_export_says_what_to_install(run, tmp_path):
    result = rc_car_rl("export", run.path, "--out", tmp_path / "a", without=["minari", "torch"])
    assert (result.returncode, "rc_car_rl[minari]" in result.stderr) == (1, True)


@pytest.mark.parametrize("by", ["name", "bag"])
def test_a_video_has_each_frame_of_its_episode_and_marks_the_crash(run, tmp_path, by):
    crash = listed(run)[0]
    source = (run.path, crash["name"]) if by == "name" else (crash["bag"],)
    printed("export", *source, "--out", tmp_path / "crash.MP4")
    video = cv2.VideoCapture(str(tmp_path / "crash.MP4"))
    frames = [video.read()[1] for _ in range(10)]
    assert (video.read()[0], video.get(cv2.CAP_PROP_FPS)) == (False, 4)
    assert [f[200, 320].mean() for f in frames] == pytest.approx(range(1, 50, 5), abs=4)
    assert [f[2, 320, 2] > 150 for f in frames] == [False] * 9 + [True]


def test_batches_follow_the_given_settings_and_never_another_split(run):
    config = quick_config("observation.width=32", "model.horizon=5", "trainer.holdout_share=0.9")
    data = Dataset(run.path, config)
    first, again = (data.batch(7, rng=np.random.default_rng(1)) for _ in range(2))
    assert (first.images.shape, first.actions.shape) == ((7, 2, 36, 32, 3), (7, 5, 2))
    assert np.array_equal(first.actions, again.actions)
    assert len(list(data.episodes("train"))) == len(episodes_in(run.path))
    with pytest.raises(RcCarError, match="holdout pool of 0 steps"):
        data.batch(1, "holdout")

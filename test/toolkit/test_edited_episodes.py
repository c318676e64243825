"""The toolkit takes a run's episodes as its pools do: cut at marks, converted, or left out."""

import shlex
import shutil

import minari
import numpy as np
import pytest

from commands import printed, result_of
from rc_car_rl import Dataset, RcCarError, SimCar, collect, load_config, playback, score
from rc_car_rl.labelling.frame_choice import named
from rc_car_rl.replay.pools import Pools
from rc_car_rl.run.directory import RunDir, bags_in
from rc_car_rl.toolkit import imitation
from wired import drive_wired

MIRRORED = {"commands": {"steer": {"sign": -1}}, "sensors": {"steer": {"sign": -1}}}


def rows_of(run):
    return result_of("episodes", run.path)["episodes"]


@pytest.fixture(scope="module")
def unmarked(tmp_path_factory):
    run = RunDir(tmp_path_factory.mktemp("unmarked"))
    collect("expert", run.path, 30, load_config(None, ["trainer.holdout_share=0"]))
    return run


@pytest.fixture
def marked(unmarked, tmp_path):
    """One bag of 30 steps, with a crash marked after 10."""
    run = RunDir(shutil.copytree(unmarked.path, tmp_path / "marked"))
    printed("episodes", run.path, rows_of(run)[0]["name"], "--crash-at", 10)
    return run


def test_playback_stops_at_a_marked_crash_and_names_the_episode_after_it(marked, caplog):
    (first,) = playback(*bags_in(marked.bags))
    assert (len(first.rollout), first.recorded.end, first.exact) == (10, "collision", True)
    result = result_of(*shlex.split(caplog.messages[-1].partition("rc-car-rl ")[2]))
    rest = rows_of(marked)[1]
    assert result["recorded"] == {"steps": rest["steps"], "end": "timeout"}
    (second,) = playback(marked.path, episode=rest["name"])
    learned = list(Dataset(marked.path).episodes())[1]
    assert second.recorded == learned
    assert np.array_equal(second.rollout.episode.images, learned.images)
    with pytest.raises(RcCarError, match="is a run; name one of its episodes"):
        playback(marked.path)


def test_a_dataset_has_each_piece_with_its_own_name_steps_and_end(marked, tmp_path):
    rows, result = rows_of(marked), result_of("export", marked.path, "--out", tmp_path / "d")
    dataset = minari.MinariDataset(tmp_path / "d" / "data")
    assert result["steps"] == dataset.total_steps == sum(row["steps"] for row in rows) < 30
    assert [e.terminations[-1] for e in dataset.iterate_episodes()] == [True, False]
    facts = dataset.storage.get_episode_metadata([0, 1])
    assert [each["name"] for each in facts] == [row["name"] for row in rows]


def test_no_step_is_imitated_just_before_a_mark_or_twice_from_two_runs(marked, unmarked):
    config, rows = marked.load_config(None, ["imitation.before_crash_s=1"]), rows_of(marked)
    lessons, _ = imitation._recorded([marked.path, unmarked.path], config, people_only=False)
    assert [lesson.shown.sum() for lesson in lessons] == [10 - 4, rows[1]["steps"]]
    scores = score("random", [unmarked.path, marked.path])
    assert [len(each.steps) for each in scores] == [30]


def test_a_frame_is_found_in_its_own_piece_even_if_the_first_is_excluded(marked):
    first, rest = rows_of(marked)
    printed("episodes", marked.path, first["name"], "--exclude")
    (pools := Pools(marked, marked.load_config(None, []), "guest")).refresh()
    picks = named(pools, [f"{first['name']}-00030", f"{rest['name']}-{rest['steps']}"])
    assert [(pick.entry.name, pick.step_in_bag) for pick in picks] == [(rest["name"], 30)] * 2
    with pytest.raises(RcCarError, match="has no frame"):
        named(pools, [f"{first['name']}-00003"])


def test_a_drive_from_before_a_corrected_sign_is_played_back_the_right_way_round(tmp_path):
    before = drive_wired(run := RunDir(tmp_path), MIRRORED)
    drive_wired(run)
    longest = int(np.argmax(list(map(len, before))))
    for flag in ("--restore", "--exclude"):
        printed("episodes", run.path, rows_of(run)[longest]["name"], flag)
        (replay,) = playback(bags_in(run.bags)[longest], car=SimCar(load_config()))
        steered = replay.rollout.episode.applied[:, 0]
        assert steered.any()
        assert steered == pytest.approx(-before[longest].applied[: len(steered), 0])


@pytest.mark.slow
def test_an_odd_drive_is_not_exported_and_moves_no_car_until_it_belongs(tmp_path, capsys):
    drive_wired(run := RunDir(tmp_path / "run"), {"sensors": {"speed": {"scale": 0.5}}})
    after, odd = drive_wired(run), bags_in(run.bags)[0]
    assert result_of("export", run.path, "--out", tmp_path / "d")["steps"] == sum(map(len, after))
    assert "left out the episodes that were driven before" in capsys.readouterr().err
    with pytest.raises(RcCarError, match=r"before sensors\.speed was changed") as refusal:
        playback(odd, car=SimCar(load_config()))
    printed(*shlex.split(str(refusal.value).partition("rc-car-rl ")[2]))
    assert len(playback(odd, car=SimCar(load_config()))[0].rollout)

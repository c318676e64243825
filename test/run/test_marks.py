"""Crashes that a user marks inside an episode."""

import shutil
import threading
from itertools import pairwise

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from commands import printed, result_of
from folders import REAL_DATA
from foreign import tub_record, write_tub
from imports import shades, take
from rc_car_rl import Dataset, RcCarError
from rc_car_rl.core.progress import no_progress
from rc_car_rl.run.directory import RunDir
from rc_car_rl.training import loops

WALLS = REAL_DATA / "real" / "minicar_walls"


def ingested(folder, records):
    take(write_tub(folder / "tub", records), folder / "run", "trainer.holdout_share=0")
    return RunDir(folder / "run")


@pytest.fixture
def run(tmp_path):
    """One unlabelled episode of 40 steps. After n steps, its picture's shade is 5 n."""
    return ingested(tmp_path, [tub_record(index) for index in range(201)])


def listed(run, *arguments):
    return result_of("episodes", run.path, *arguments)["episodes"]


def mark(run, index, steps):
    return listed(run, listed(run)[index]["name"], "--crash-at", steps)


def spans(run):
    return [(row["first_step"], row["steps"], row["end"]) for row in listed(run)]


def test_a_mark_ends_the_episode_and_what_follows_is_marked_in_turn(run):
    bags = {file: file.read_bytes() for file in run.imports.rglob("*.*")}
    assert [row["source"]["frames"] for row in mark(run, 0, 10)] == [[0, 50], [60, 200]]
    mark(run, 1, 8)
    assert spans(run) == [(0, 10, "collision"), (12, 8, "collision"), (22, 18, "shutdown")]
    listed(run, "--all", "--vouch")
    shutil.rmtree(run.cache)
    first, second, last = Dataset(run.path).episodes()
    assert [shades(e) for e in (first, second)] == [[*range(0, 51, 5)], [*range(60, 101, 5)]]
    assert (shades(last)[0], last.states[:, 0].any()) == (110, False)
    assert second.states[:, 0].tolist() == [0] * 8 + [1]
    assert second.applied[:, 0] == pytest.approx(-0.4 * np.arange(62, 100, 5) / 1000, abs=1e-5)
    assert {file: file.read_bytes() for file in run.imports.rglob("*.*")} == bags


def test_batches_learn_the_marked_crash_and_never_look_across_it(run):
    mark(run, 0, 10)
    assert not listed(run)[0]["labelled"], "a mark doesn't vouch for the steps before it"
    listed(run, "--all", "--vouch")
    batch = Dataset(run.path).batch(400, rng=np.random.default_rng(0))
    steps = (batch.images[:, -1].mean(axis=(1, 2, 3)) / 5).round().astype(int)
    assert set(steps.tolist()) == {*range(10), *range(12, 40)}
    ahead = steps[:, None] + np.arange(1, batch.crashed.shape[1] + 1)
    assert np.array_equal(batch.crashed, (steps[:, None] < 10) & (ahead >= 10))


def test_undoing_a_mark_gives_the_whole_episode_back(run):
    whole = listed(run)
    mark(run, 0, 10)
    mark(run, 1, 8)
    listed(run, listed(run)[0]["name"], "--unmark")
    assert spans(run) == [(0, 20, "collision"), (22, 18, "shutdown")]
    listed(run, "--all", "--unmark")
    assert listed(run) == whole
    with pytest.raises(RcCarError, match="doesn't end in a marked crash"):
        listed(run, "--all", "--unmark")


def test_an_earlier_mark_keeps_the_later_ones_and_what_was_said_of_their_episodes(run):
    mark(run, 0, 30)
    listed(run, listed(run)[0]["name"], "--vouch")
    listed(run, listed(run)[1]["name"], "--exclude")
    mark(run, 0, 10)
    assert [(r["steps"], r["end"], r["labelled"], r["status"]) for r in listed(run)] == [
        (10, "collision", True, "pooled"),
        (18, "collision", True, "pooled"),
        (8, "shutdown", False, "excluded"),
    ]


def test_steps_that_were_excluded_or_doubted_do_not_slip_in_when_a_mark_is_undone(run):
    first, second = mark(run, 0, 10)
    listed(run, first["name"], "--vouch")
    listed(run, second["name"], "--exclude", "--side", "holdout")
    (joined,) = listed(run, first["name"], "--unmark")
    assert (joined["steps"], joined["labelled"], joined["status"]) == (40, False, "excluded")
    assert joined["side"] == "holdout"


def test_an_edit_from_a_run_with_other_marks_means_the_same_steps(run, tmp_path):
    printed("ingest", run.path, "--out", (other := RunDir(tmp_path / "other")).path)
    mark(other, 0, 10)
    mark(other, 1, 18)
    listed(run, "--all", "--exclude", "--vouch")
    take(run.path, other.path, "trainer.holdout_share=0")
    assert [(row["status"], row["labelled"]) for row in listed(other)] == [("excluded", True)] * 3


def test_an_edit_that_comes_back_from_another_run_undoes_nothing(run, tmp_path):
    listed(run, "--all", "--exclude")
    take(run.path, tmp_path / "other")
    listed(run, "--all", "--restore")
    printed("ingest", tmp_path / "other", "--out", run.path)
    assert listed(run)[0]["status"] == "pooled"


def test_a_mark_that_takes_in_a_later_one_says_so_and_gives_it_back(run):
    mark(run, 0, 11)
    said = printed("episodes", run.path, listed(run)[0]["name"], "--crash-at", 10)
    assert "part of this crash" in said
    listed(run, listed(run)[0]["name"], "--unmark")
    assert spans(run) == [(0, 11, "collision"), (13, 27, "shutdown")]


@pytest.mark.parametrize("steps", [0, -3, 41])
def test_a_mark_outside_the_episode_changes_nothing(run, steps):
    with pytest.raises(RcCarError, match="after 1 to 40"):
        mark(run, 0, steps)
    assert not run.edits.exists()


def test_a_car_that_is_stuck_with_its_throttle_on_is_not_yet_clear(tmp_path):
    write_tub(tmp_path / "tub", records := [tub_record(index) for index in range(201)])
    pictures = np.random.default_rng(0).integers(0, 256, (201, 12, 16), np.uint8)
    pictures[50:111] = pictures[50]
    for record, picture in zip(records, pictures, strict=True):
        file = tmp_path / "tub" / "images" / record["cam/image_array"]
        cv2.imwrite(str(file), cv2.resize(picture, (32, 24)))
    take(tmp_path / "tub", tmp_path / "run")
    assert [r["source"]["frames"] for r in mark(RunDir(tmp_path / "run"), 0, 10)] == [
        [0, 50],
        [120, 200],
    ]


def test_a_video_and_a_copy_of_the_run_follow_the_marks(run, tmp_path):
    _, rest = mark(run, 0, 30)
    printed("export", run.path, rest["name"], "--out", tmp_path / "rest.mp4")
    video = cv2.VideoCapture(str(tmp_path / "rest.mp4"))
    assert video.get(cv2.CAP_PROP_FRAME_COUNT) == 9
    assert video.read()[1][200, 320].mean() == pytest.approx(160, abs=4)
    printed("ingest", run.path, "--out", tmp_path / "copy")
    assert (
        spans(RunDir(tmp_path / "copy"))
        == spans(run)
        == [(0, 30, "collision"), (32, 8, "shutdown")]
    )


@pytest.mark.slow
@settings(max_examples=10)
@given(st.lists(st.tuples(st.booleans(), st.integers(0, 9), st.integers(0, 99)), max_size=5))
def test_any_marks_leave_episodes_that_never_overlap_and_can_all_be_undone(run, moves):
    run.edits.unlink(missing_ok=True)
    rows = whole = listed(run)
    for is_undo, index, steps in moves:
        row = rows[index % len(rows)]
        change = (
            ("--unmark",) if is_undo and row["marked"] else ("--crash-at", 1 + steps % row["steps"])
        )
        listed(run, row["name"], *change)
        rows = listed(run)
    for row, following in pairwise(rows):
        assert row["marked"]
        assert row["first_step"] + row["steps"] < following["first_step"]
    for row, episode in zip(rows, sorted(Dataset(run.path).episodes(), key=shades), strict=True):
        assert shades(episode) == [5 * (row["first_step"] + n) for n in range(row["steps"] + 1)]
    while any(row["marked"] for row in listed(run)):
        listed(run, "--all", "--unmark")
    assert listed(run) == whole


@pytest.mark.slow
@pytest.mark.skipif(not WALLS.exists(), reason="the real recordings are not here")
def test_a_real_cars_tub_teaches_the_crashes_that_are_marked_in_it(tmp_path):
    printed("ingest", WALLS / "contacts", "--out", (run := RunDir(tmp_path / "run")).path)
    for steps in (61, 65):
        mark(run, -1, steps)
    frames = [row["source"]["frames"] for row in listed(run, "--all", "--vouch")]
    assert [end for _, end in frames] == pytest.approx([4842, 5176, 5496], abs=4)
    assert 5275 <= frames[2][0] <= 5310, "it is stuck at the wall until about record 5275"
    config = run.load_config(None, ["trainer.batch_size=8"])
    trainer = loops.train(run, config, 1, threading.Event(), no_progress)
    assert trainer.train.crashes.sum() + trainer.holdout.crashes.sum() == 2

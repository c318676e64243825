"""Folders of recordings into a run: each once, and nothing lost or stopped by a bad one."""

import os
import shutil
import subprocess
import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from commands import RC_CAR_RL, printed, result_of
from drives import quick_config, record
from foreign import write_mcap, write_ros1, write_rosbag2
from imports import CAMERA, episodes_in, reason_for, scripted, settled, shades, take
from rc_car_rl import Dataset, RcCarError, read_episode
from rc_car_rl.bags.format import mcap_of
from rc_car_rl.run.directory import RunDir, bags_in


def drive(number, ticks=100):
    return scripted(ticks, cmd__steer=lambda tick: number / 20)


@pytest.fixture
def folder(tmp_path):
    """Three drives of 19 steps."""
    write_mcap(tmp_path / "in" / "a.mcap", drive(1))
    write_ros1(tmp_path / "in" / "deep" / "er" / "b.bag", drive(2))
    write_rosbag2(tmp_path / "in" / "c", drive(3), "db3")
    return settled(tmp_path / "in")


def test_bad_files_stop_nothing_and_each_has_its_cause(folder, tmp_path):
    (folder / "0 empty.bag").touch()
    (folder / "1 text.mcap").write_text("hello")
    (folder / "2 \x1b[2J.zip").write_text("PK")
    (folder / "loop").symlink_to(folder)
    write_mcap(folder / "3 blind.mcap", scripted(camera=None))
    text = printed("ingest", settled(folder), "--out", tmp_path / "run")
    assert "Loaded 3 of 7 recordings (43%), adding 57 steps" in text
    for cause in ("it is empty", "is no bag", "unpack it first", "no camera topic; this bag has"):
        assert cause in text
    assert "\x1b" not in text


def test_it_fails_only_while_the_run_has_nothing(folder, tmp_path):
    blind = settled(write_mcap(tmp_path / "blind.mcap", scripted(camera=None)))
    with pytest.raises(RcCarError, match="no recording could be used"):
        printed("ingest", blind, "--out", tmp_path / "run")
    take(folder, tmp_path / "run")
    assert result_of("ingest", blind, "--out", tmp_path / "run")["steps"] == 57


def test_a_second_run_adds_nothing_and_a_renamed_copy_is_a_duplicate(folder, tmp_path):
    shutil.copy(folder / "a.mcap", folder / "a (copy).mcap")
    first = take(folder, tmp_path / "run")
    second = take(folder.rename(tmp_path / "moved"), tmp_path / "run")
    assert (first.added_steps, first.loaded, second.added_steps) == (57, 3, 0)
    assert [reason for _, reason in second.skipped] == ["the run has it already"] * 4


def test_the_same_drive_in_another_container_is_a_duplicate(folder, tmp_path):
    take(folder, tmp_path / "run")
    converted = write_mcap(tmp_path / "b.mcap", drive(2))
    assert reason_for(converted, tmp_path / "run") == "the run has it already"


@pytest.mark.slow
@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("cut_name", ["1 cut.mcap", "3 cut.mcap"])
def test_a_copy_that_was_cut_short_adds_no_step_twice(tmp_path, cut_name, workers):
    data = write_mcap(tmp_path / "in" / "2.mcap", drive(1, 200), chunk_size=8000).read_bytes()
    (tmp_path / "in" / cut_name).write_bytes(data[: len(data) // 2])
    take(tmp_path / "in", tmp_path / "run", workers=workers)
    steps = [shade for episode in episodes_in(tmp_path / "run") for shade in shades(episode)[:-1]]
    assert steps == list(range(1, 196, 5))


def test_two_drives_that_only_start_alike_are_both_taken(tmp_path):
    write_mcap(tmp_path / "in" / "a.mcap", messages := drive(1))
    dark = next(message.data for message in messages if message.topic.endswith(CAMERA))
    other = [m._replace(data=dark) if m.topic.endswith(CAMERA) else m for m in messages]
    write_mcap(tmp_path / "in" / "b.mcap", messages[:300] + other[300:])
    report = take(tmp_path / "in", tmp_path / "run")
    assert (report.added_steps, len({e.summary.id for e in report.catalog.entries})) == (38, 1)


def test_a_recording_is_not_read_again_with_other_settings_and_that_is_said(folder, tmp_path):
    take(folder, tmp_path / "run")
    assert "another --profile or --rate" in reason_for(folder / "a.mcap", tmp_path / "run", rate=10)


@pytest.mark.slow
def test_two_workers_give_what_one_does(folder, tmp_path):
    shutil.copy(folder / "a.mcap", folder / "a2.mcap")
    one, two = (take(folder, tmp_path / f"{n}", workers=n) for n in (1, 2))
    assert one.skipped == two.skipped
    assert [e.name for e in one.catalog.entries] == [e.name for e in two.catalog.entries]


def test_max_steps_caps_what_is_added_and_the_rest_comes_later(folder, tmp_path):
    added = [take(folder, tmp_path / "run", max_steps=25).added_steps for _ in range(4)]
    assert added == [25, 25, 7, 0]
    steps = [
        (round(action[0] * 100), shade)
        for episode in episodes_in(tmp_path / "run")
        for action, shade in zip(episode.applied, shades(episode), strict=False)
    ]
    assert sorted(steps) == [(steer, shade) for steer in (2, 4, 6) for shade in range(1, 96, 5)]


def test_a_bag_that_is_open_for_writing_is_left_for_later(folder, tmp_path):
    with (folder / "a.mcap").open("ab"):
        assert "still being written" in reason_for(folder, tmp_path / "run")
    assert take(folder, tmp_path / "run").added_steps == 19


@pytest.mark.slow
def test_a_killed_ingest_carries_on_with_nothing_twice(tmp_path):
    for number in range(12):
        write_mcap(tmp_path / "in" / f"{number}.mcap", drive(number))
    run = RunDir(tmp_path / "run")
    with subprocess.Popen([*RC_CAR_RL, "ingest", settled(tmp_path / "in"), "--out", run.path]) as p:
        while p.poll() is None and not bags_in(run.imports):
            time.sleep(0.005)
        p.kill()
    assert take(tmp_path / "in", run.path).catalog.totals["steps"] == 12 * 19
    assert not run.staging.exists()


def test_capacity_drops_the_oldest_from_the_pools_and_keeps_their_bags(tmp_path):
    run = RunDir(tmp_path / "run")
    for number in (1, 2, 3):
        take(
            write_mcap(tmp_path / f"{number}.mcap", drive(number)),
            run.path,
            "trainer.capacity_steps=40",
        )
    assert sorted(round(e.applied[0, 0] * 100) for e in Dataset(run.path).episodes()) == [4, 6]
    assert len(bags_in(run.imports)) == 3
    assert result_of("inspect", run.path, "--set", "trainer.capacity_steps=60")["steps"] == 57


def test_the_cache_keeps_each_frame_once_and_is_safe_to_delete(folder, tmp_path):
    take(folder, (run := RunDir(tmp_path / "run")).path)
    before, (images,) = episodes_in(run.path), run.cache.glob("*/images")
    assert images.stat().st_size == (57 + 3) * 36 * 64 * 3
    shutil.rmtree(run.cache)
    shutil.rmtree(folder)
    assert episodes_in(run.path) == before


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    run = RunDir(tmp_path_factory.mktemp("ours"))
    record(run, quick_config("minutes=0.1", "sampler.gentle=false"))
    return max(bags_in(run.bags), key=lambda bag: len(read_episode(bag)))


@pytest.mark.slow
@settings(max_examples=50)
@given(st.booleans(), st.floats(0, 1), st.binary(max_size=8), st.booleans())
def test_our_own_bag_cut_or_corrupt_gives_its_true_start_or_a_cause(
    ours, tmp_path_factory, in_metadata, share, junk, loses_metadata
):
    folder = tmp_path_factory.mktemp("harm")
    bag = shutil.copytree(ours, folder / "bag")
    file = bag / "metadata.yaml" if in_metadata else mcap_of(bag)
    data = file.read_bytes()
    at = int(share * len(data))
    file.write_bytes(data[:at] + (junk and junk + data[at + len(junk) :]))
    if loses_metadata:
        (bag / "metadata.yaml").unlink()
    before = {name: (bag / name).read_bytes() for name in os.listdir(bag)}  # noqa: PTH208
    report = take(bag, folder / "run")
    assert {name: (bag / name).read_bytes() for name in before} == before
    assert report.loaded + len(report.skipped) == 1
    assert not any("Error" in reason for _, reason in report.skipped)
    if report.loaded:
        (episode,), whole = Dataset(folder / "run").episodes(), read_episode(ours)
        for name, values in episode.arrays().items():
            assert np.array_equal(values, whole.arrays()[name][: len(values)])
        assert episode.end != "collision" or episode == whole
        assert report.catalog.totals["steps"] == len(episode)

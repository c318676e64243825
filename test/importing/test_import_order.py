"""Messages, chunks and parts that lie in another order than they were driven in."""

import json
import os
import sqlite3
from contextlib import closing
from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from commands import result_of
from folders import TROUBLES
from foreign import (
    START_NS,
    STORE,
    Logged,
    fill_sqlite,
    jpeg,
    logged,
    write_mcap,
    write_ros1,
    write_sqlite,
)
from imports import CAMERA, episodes_in, scripted, settled, shades, take
from rc_car_rl.core.car import to_ns
from rc_car_rl.importing import bag as bags
from rc_car_rl.importing import recordings
from rc_car_rl.importing.bag import open_bag
from rc_car_rl.importing.numbering import Numbering
from rc_car_rl.importing.recordings import find_recordings

WRITERS = {"mcap": write_mcap, "db3": write_sqlite, "bag": write_ros1}
TICK = 5  # messages


def drive(ticks=120, crash=100, namespace="/rccar", turn=1):
    return scripted(
        ticks,
        namespace,
        cmd__steer=lambda tick: 0.5 + turn * tick / 600,
        collision__all=lambda tick: int(tick == crash),
    )


DRIVE = drive()
FRAMES = [m for m in DRIVE if m.topic.endswith(CAMERA)]
CONTROL = [m for m in DRIVE if m not in FRAMES]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    take(write_mcap(folder / "whole.mcap", DRIVE), folder / "run")
    episodes = episodes_in(folder / "run")
    assert [(shades(e), e.end) for e in episodes] == [(list(range(1, 102, 5)), "collision")]
    return episodes


def later(messages, seconds):
    return [m._replace(time_ns=m.time_ns + to_ns(seconds)) for m in messages]


def split(folder, name, messages=DRIVE, parts=6):
    """``name`` is formatted with each part's number."""
    size = -(-len(messages) // parts)
    write = WRITERS[name.rpartition(".")[2]]
    return [write(folder / name.format(n), messages[n * size :][:size]) for n in range(parts)]


def with_metadata(folder):
    (folder / "metadata.yaml").write_text("rosbag2_bagfile_information: {}")
    return folder


def joined_in(folder):
    return sorted([file.name for file in r.files] for r in find_recordings([folder]))


def steps_in(run):
    """Return the ticks that each step lies between, and those of the crashes."""
    episodes = episodes_in(run)
    ticks = [tick for e in episodes for tick in range(shades(e)[0], shades(e)[-1])]
    return ticks, [shades(e)[-1] for e in episodes if e.end == "collision"]


@pytest.mark.parametrize("write", [write_mcap, write_sqlite, write_ros1])
def test_a_camera_track_has_the_stamp_of_each_frame(tmp_path, write):
    stamps_ns = [START_NS + 123_456_789, 0, 5]
    frames = [jpeg(np.zeros((8, 8), np.uint8), stamp_ns) for stamp_ns in stamps_ns]
    messages = [logged("/camera", START_NS + n, frame) for n, frame in enumerate(frames)]
    if write is not write_ros1:
        kind = messages[0].type
        big_endian = bytes(STORE.serialize_cdr(frames[0], kind, little_endian=False))
        for data in (big_endian, b"", b"\0\1\0\0\7", b"\x28\xb5\x2f\xfd" + bytes(range(20))):
            messages.append(Logged("/camera", kind, START_NS + 9, data))
        stamps_ns += [stamps_ns[0], 0, 0, 0]

    with open_bag([write(tmp_path / "bag", messages)]) as bag:
        assert bag.tracks[0].stamps_ns.tolist() == stamps_ns


@pytest.mark.parametrize("page_size", [512, 4096])
@pytest.mark.parametrize("change", ["", "DELETE FROM messages WHERE id % 7 = 3"])
def test_each_frame_of_a_large_database_has_its_own_stamp(page_size, change, tmp_path):
    rng = np.random.default_rng(0)
    pixels = [rng.integers(0, 255, (8 + n % 90, 64), np.uint8) for n in range(400)]
    frames = [logged("/camera", START_NS + n, jpeg(p, 1 + n)) for n, p in enumerate(pixels)]
    with closing(sqlite3.connect(tmp_path / "a.db3")) as database:
        database.execute(f"PRAGMA page_size = {page_size}")
        fill_sqlite(database, [m for frame in frames for m in (frame, *CONTROL[:2])])
        database.executescript(change)
    with open_bag([tmp_path / "a.db3"]) as bag:
        camera = bag.tracks[0]
        assert camera.count > 300
        assert camera.stamps_ns.tolist() == [1 + ns - START_NS for ns in camera.times_ns]


def test_a_topic_that_two_recorders_heard_comes_in_the_order_of_its_times(tmp_path):
    files = [write_mcap(tmp_path / n, m) for n, m in APART["a topic in both"].items()]
    with open_bag(files, lambda topic: True) as bag:
        assert list(bag.tracks[0].times_ns) == sorted(m.time_ns for m in 2 * SPEEDS)


@pytest.mark.skipif(not TROUBLES.is_dir(), reason="needs other projects' files")
@pytest.mark.parametrize(
    ("name", "steps", "end"),
    [
        ("counter-first-split", 41, "collision"),
        ("counter-first-split-killed", 41, "collision"),
        ("ros1-split-crash-at-joint", 24, "collision"),
        ("mcap-chunks-out-of-order", 25, "collision"),
        ("mcap-one-chunk-zero-tail", 20, "shutdown"),
        ("ros1-in-mcap", 25, "collision"),
        ("topics-in-two-bags", 25, "collision"),
    ],
)
def test_a_reported_trouble_gives_the_drive(name, steps, end, tmp_path):
    result = result_of("ingest", TROUBLES / name / "in", "--out", tmp_path)
    (episode,) = episodes_in(tmp_path)
    assert (result["found"], len(episode), episode.end) == (1, steps, end)
    bars = episode.images[:, 18, [10, 32, 53], 0] // 16
    assert (bars @ (256, 16, 1)).tolist() == list(range(0, 5 * steps + 1, 5))
    steering = json.loads((TROUBLES / name / "truth.json").read_text())["steer"]
    assert episode.applied[:, 0] == pytest.approx(steering[: 5 * steps : 5], abs=1e-3)


@pytest.mark.slow
@settings(max_examples=25)
@given(
    st.sets(st.integers(1, len(DRIVE) - 1), min_size=1, max_size=6),
    st.sampled_from(["car_{}.bag", "{}_drive_2026_06_15.mcap", "ring_{}.db3", "{}.mcap"]),
    st.randoms(use_true_random=False),
    st.sampled_from(["folder", "metadata", "one by one"]),
)
def test_any_split_and_naming_of_a_drive_gives_the_same_episode(
    whole, tmp_path_factory, joints, name, random, given_as
):
    folder, edges = tmp_path_factory.mktemp("split"), [0, *sorted(joints), len(DRIVE)]
    numbers, write = random.sample(range(15), len(joints) + 1), WRITERS[name.rpartition(".")[2]]
    files = [
        write(folder / "in" / name.format(number), DRIVE[start:end])
        for number, start, end in zip(numbers, edges, edges[1:], strict=False)
    ]
    if given_as == "metadata" and write is not write_ros1:
        with_metadata(folder / "in")
    settled(folder / "in")
    report = take(sorted(files) if given_as == "one by one" else folder / "in", folder / "run")
    assert (report.found, episodes_in(folder / "run")) == (1, whole)


@pytest.mark.slow
@settings(max_examples=20)
@given(st.sampled_from(list(WRITERS)), st.sampled_from([1, 4, 10, 25, 60]), st.integers(0, 99))
def test_chunks_in_any_order_give_the_same_episode(whole, tmp_path_factory, kind, ticks, seed):
    folder, size = tmp_path_factory.mktemp("chunks"), ticks * TICK
    chunks = [DRIVE[start : start + size] for start in range(0, len(DRIVE), size)]
    Random(seed).shuffle(chunks)
    take(WRITERS[kind](folder / f"a.{kind}", [m for c in chunks for m in c]), folder / "run")
    assert episodes_in(folder / "run") == whole


@pytest.mark.parametrize("back_s", [0.6, 1.025, 3])
@pytest.mark.parametrize("parts", [1, 2])
def test_a_clock_that_jumps_back_is_not_sorted_into_its_past(back_s, parts, tmp_path):
    messages = DRIVE[: 60 * TICK] + later(DRIVE[60 * TICK :], -back_s)
    split(tmp_path / "in", "drive_{}.mcap", messages, parts)
    take(tmp_path / "in", tmp_path / "run")
    first, second = map(shades, episodes_in(tmp_path / "run"))
    assert (first, second) == (list(range(1, 57, 5)), list(range(65, 106, 5)))


def test_parts_that_repeat_a_moment_at_their_joint_are_one_drive(whole, tmp_path):
    write_ros1(tmp_path / "in" / "a.bag", DRIVE[: 68 * TICK])
    write_ros1(tmp_path / "in" / "b.bag", DRIVE[60 * TICK :])
    take(tmp_path / "in", tmp_path / "run")
    assert episodes_in(tmp_path / "run") == whole


def test_a_last_part_that_was_killed_is_joined_and_an_empty_one_does_no_harm(whole, tmp_path):
    write_ros1(tmp_path / "in" / "car_0.bag", DRIVE[: 100 * TICK])
    file = write_ros1(tmp_path / "in" / "car_1.bag.active", DRIVE[100 * TICK :], chunk_size=2000)
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 2 // 3])
    (tmp_path / "in" / "car_2.bag.active").touch()
    report = take(tmp_path / "in", tmp_path / "run")
    assert episodes_in(tmp_path / "run") == whole
    assert "joined 2 bags into one drive, by their times: car_0.bag, car_1" in report.notes[0][1]


def of_topic(messages, ending):
    return [message for message in messages if message.topic.endswith(ending)]


SPEEDS, FLAGS = of_topic(DRIVE, "both"), of_topic(DRIVE, "all")
APART = {
    "two folders": {"jetson/cam/cam_0.mcap": FRAMES, "pi/control/control_0.db3": CONTROL},
    "ROS 1 and ROS 2": {"camera.mcap": FRAMES, "control.bag": CONTROL},
    "the flag apart": {"a.bag": [m for m in DRIVE if m not in FLAGS], "b.bag": FLAGS},
    "a topic in both": {"a.db3": SPEEDS + FRAMES, "b.db3": CONTROL},
    "the steering in both": {"a.bag": [m for m in DRIVE if m not in FLAGS], "b.bag": CONTROL},
    "each split": {
        "1.bag": FRAMES[70:],
        "2.bag": CONTROL[:100],
        "3.bag": FRAMES[:70],
        "4.bag": CONTROL[100:],
    },
}


@pytest.mark.parametrize("kind", APART)
def test_topics_that_were_recorded_apart_are_one_drive(kind, whole, tmp_path):
    for name, messages in APART[kind].items():
        WRITERS[name.rpartition(".")[2]](tmp_path / "in" / name, messages)
    assert take(tmp_path / "in", tmp_path / "run").found == 1
    assert episodes_in(tmp_path / "run") == whole
    assert result_of("inspect", tmp_path / "in")["files"] == len(APART[kind])


def test_profile_suggest_sees_all_the_parts(tmp_path):
    write_mcap(tmp_path / "camera.mcap", FRAMES)
    write_mcap(tmp_path / "control.mcap", CONTROL)
    camera = result_of("profile", "suggest", tmp_path)["profile"]["sensors"]["camera"]
    assert camera["topic"].endswith("compressed")


@pytest.mark.parametrize("name", ["carN_{0}.bag", "{0}_carN_2026_06_15-10_00_0{0}.mcap"])
@pytest.mark.parametrize("namespace", ["/rccar", "/other"])
def test_two_cars_that_were_recorded_at_once_stay_two_drives(name, namespace, tmp_path):
    first = split(tmp_path, name.replace("N", "1"), parts=3)
    second = split(tmp_path, name.replace("N", "2"), drive(namespace=namespace, turn=-1), 3)
    assert joined_in(tmp_path) == [[file.name for file in car] for car in (first, second)]


def test_drives_with_a_pause_or_another_camera_between_them_are_not_joined(tmp_path):
    write_mcap(tmp_path / "a.mcap", DRIVE)
    write_mcap(tmp_path / "b.mcap", later(DRIVE, 8))
    other = [m._replace(topic=m.topic.replace("image_raw", "left")) for m in DRIVE]
    write_mcap(tmp_path / "c.mcap", later(other, 14))
    write_mcap(tmp_path / "blind.mcap", drive(namespace="/other")[1::TICK])
    assert joined_in(tmp_path) == [["a.mcap"], ["b.mcap"], ["blind.mcap"], ["c.mcap"]]


@pytest.mark.parametrize(("start_ns", "apart_ns"), [(0, 0), (START_NS, 0), (START_NS, 10_000)])
def test_drives_whose_log_times_are_not_their_own_stay_apart(start_ns, apart_ns, tmp_path):
    both = drive(60) + drive(60, turn=-1)
    both = [m._replace(time_ns=start_ns + n * apart_ns) for n, m in enumerate(both)]
    split(tmp_path / "in", "drive{}.mcap", both, 2)
    take(tmp_path / "in", tmp_path / "run", rate=20)
    episodes = episodes_in(tmp_path / "run")
    assert [shades(e) == sorted(shades(e)) and len(e) >= 10 for e in episodes] == [True, True]


def test_each_camera_goes_with_the_steering_in_its_own_folder(tmp_path):
    for car in "ab":
        write_mcap(tmp_path / car / f"{car} camera.mcap", FRAMES)
        write_mcap(tmp_path / car / f"{car} control.mcap", CONTROL)
    assert joined_in(tmp_path) == [[f"{c} camera.mcap", f"{c} control.mcap"] for c in "ab"]


def test_a_camera_that_fits_two_cars_is_joined_to_neither_and_the_advice_works(whole, tmp_path):
    camera = write_mcap(tmp_path / "in" / "camera.mcap", FRAMES)
    control = write_mcap(tmp_path / "in" / "one.mcap", CONTROL)
    write_mcap(tmp_path / "in" / "two.mcap", of_topic(drive(turn=-1), ("steer", "motor")))
    report = take(tmp_path / "in", tmp_path / "run")
    assert ["only one car's bags at a time" in why for _, why in report.skipped] == [True] * 3
    take([camera, control], tmp_path / "run")
    assert episodes_in(tmp_path / "run") == whole


def test_any_part_or_the_folder_names_a_joined_recording(tmp_path):
    parts = split(tmp_path / "in", "car_{}.bag")
    other = split(tmp_path / "in" / "next", "drive_{}.mcap", later(DRIVE, 60))
    with_metadata(other[0].parent)
    take(tmp_path / "in", run := tmp_path / "run")

    def named_by(path):
        return sorted(row["source"]["path"] for row in result_of("episodes", run, path)["episodes"])

    assert named_by(parts[0]) == named_by(parts[-1]) == [str(parts[0])]
    assert named_by(other[3]) == [str(other[0].parent)]
    assert named_by(tmp_path / "in") == [str(parts[0]), str(other[0].parent)]


@pytest.mark.slow
@settings(max_examples=20)
@given(
    st.sampled_from([2, 3, 5, 6]),
    st.lists(st.integers(0, 5), unique=True, min_size=1),
    st.sampled_from([60, 72, 80, 96, 100]),
)
def test_parts_that_were_taken_first_give_no_step_twice_and_the_crash_is_kept(
    tmp_path_factory, parts, taken, crash
):
    folder = tmp_path_factory.mktemp("pieces")
    files = split(folder / "in", "car_{}.bag", drive(crash + 20, crash), parts)
    for number in taken:
        take(files[number % parts], folder / "run")
    take(folder / "in", folder / "run")
    ticks, crashes = steps_in(folder / "run")
    assert len(set(ticks)) == len(ticks) > crash - 10 * parts
    assert len(crashes) == 1 and crash - 1 <= crashes[0] <= crash + 5
    assert take(folder / "in", folder / "run").added_steps == 0


def test_the_rest_of_a_drive_is_added_to_its_first_part_which_keeps_its_edits(tmp_path):
    files, run = split(tmp_path / "in", "car_{}.bag", parts=3), tmp_path / "run"
    take(files[0], run)
    (first,) = result_of("episodes", run, files[0], "--side", "holdout")["episodes"]
    report = take(tmp_path / "in", run)
    assert "only the rest was added" in report.notes[-1][1]
    assert steps_in(run) == (list(range(1, 101)), [101])
    assert result_of("episodes", run, first["name"])["episodes"] == [first]


@pytest.mark.parametrize("edit", [["--exclude"], ["--end", "collision"]])
def test_a_crash_at_a_joint_is_not_added_to_a_piece_that_the_user_has_closed(edit, tmp_path):
    first = write_ros1(tmp_path / "in" / "car_0.bag", DRIVE[: 100 * TICK])
    write_ros1(tmp_path / "in" / "car_1.bag", DRIVE[100 * TICK :])
    take(first, tmp_path / "run")
    result_of("episodes", tmp_path / "run", first, *edit)
    assert take(tmp_path / "in", tmp_path / "run").added_steps == 0


def test_a_crash_that_only_the_joined_bags_show_among_held_steps_is_told_of(tmp_path):
    files = [write_ros1(tmp_path / "in" / n, m) for n, m in APART["the flag apart"].items()]
    take(files[0], tmp_path / "run")
    ((_, why),) = take(tmp_path / "in", tmp_path / "run").skipped
    assert "has it already, but it shows a crash" in why


@pytest.mark.parametrize("cap", [7, 1000])
def test_a_folder_that_a_run_read_in_the_order_of_its_names_gives_no_step_twice(
    cap, tmp_path, monkeypatch
):
    split(tmp_path / "in", "{}_drive.mcap", drive(240, 220), 12)
    with monkeypatch.context() as before_format_6:
        before_format_6.setattr(recordings, "by_numbers", str)
        before_format_6.setattr(bags, "is_out_of_order", lambda *_: False)
        before_format_6.setattr(Numbering, "stored", lambda *_: {})
        take(with_metadata(tmp_path / "in"), tmp_path / "run", max_steps=cap)
    (tmp_path / "in" / "metadata.yaml").unlink()
    take(tmp_path / "in", tmp_path / "run")
    ticks, crashes = steps_in(tmp_path / "run")
    assert len(set(ticks)) == len(ticks) > 200
    assert len(crashes) == 1


def test_a_part_or_a_run_of_pieces_adds_nothing_to_the_whole_drive(whole, tmp_path):
    files, run = split(tmp_path / "in", "car_{}.bag", parts=3), tmp_path / "run"
    take(tmp_path / "in", run)
    take(files[1], tmp_path / "pieces")
    assert [take(source, run).added_steps for source in (files[1], tmp_path / "pieces")] == [0, 0]
    assert episodes_in(run) == whole


def test_a_cap_takes_a_shuffled_drive_in_turns_with_each_step_once(tmp_path):
    file = write_mcap(tmp_path / "a.mcap", DRIVE[300:] + DRIVE[:300])
    assert [take(file, tmp_path / "run", max_steps=9).added_steps for _ in range(4)] == [9, 9, 2, 0]
    assert steps_in(tmp_path / "run") == (list(range(1, 101)), [101])


def test_a_process_that_ends_while_writers_are_looked_for_does_no_harm(tmp_path, monkeypatch):
    file, scandir = settled(write_mcap(tmp_path / "a.mcap", DRIVE)), os.scandir

    def others_have_ended(path):
        if str(path).endswith("/fd") and f"/{os.getpid()}/" not in str(path):
            raise FileNotFoundError(path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", others_have_ended)
    with file.open("ab"):
        assert recordings.Writers().are_writing(find_recordings([file])[0])


def test_a_bag_that_lacks_the_other_half_is_told_to_name_it_and_that_works(whole, tmp_path):
    halves = [write_mcap(tmp_path / "a.mcap", FRAMES), write_mcap(tmp_path / "b.mcap", CONTROL)]
    for half in halves:
        ((_, why),) = take(half, tmp_path / "run").skipped
        assert "or name the bag that has" in why
    take(halves, tmp_path / "run")
    assert episodes_in(tmp_path / "run") == whole


def test_a_bag_that_heard_other_steering_is_another_cars(tmp_path):
    write_mcap(tmp_path / "a.mcap", [m for m in DRIVE if m not in FLAGS])
    write_mcap(tmp_path / "b.mcap", of_topic(drive(turn=-1), ("steer", "motor", "all")))
    assert joined_in(tmp_path) == [["a.mcap"], ["b.mcap"]]


def test_one_cars_camera_is_not_joined_to_the_next_cars_steering(tmp_path):
    write_mcap(tmp_path / "a.mcap", of_topic(drive(namespace="/car1"), CAMERA))
    write_mcap(tmp_path / "b.mcap", of_topic(drive(namespace="/car2"), ("steer", "motor")))
    assert joined_in(tmp_path) == [["a.mcap"], ["b.mcap"]]


@pytest.mark.parametrize(("ticks", "drives"), [(120, 1), (200, 2)])
def test_times_from_a_boot_join_a_sensor_only_if_it_starts_and_ends_alike(ticks, drives, tmp_path):
    since_boot_s = 5 - START_NS / 1e9
    write_mcap(tmp_path / "a.mcap", later([m for m in DRIVE if m not in FLAGS], since_boot_s))
    write_mcap(tmp_path / "b.mcap", later(of_topic(drive(ticks), "all"), since_boot_s))
    assert len(joined_in(tmp_path)) == drives


@pytest.mark.parametrize("parts", [1, 3])
@pytest.mark.parametrize("copy", ["drive_{}.mcap", "recovered_{}.db3"])
def test_a_copy_inside_a_bags_folder_gives_no_step_twice(copy, parts, whole, tmp_path):
    split(tmp_path / "in", "drive_{}.db3", parts=parts)
    split(tmp_path / "in", copy, parts=parts)
    take(with_metadata(tmp_path / "in"), tmp_path / "run")
    assert episodes_in(tmp_path / "run") == whole


@pytest.mark.slow
@settings(max_examples=12)
@given(
    st.sampled_from([2, 3, 5, 6]),
    st.lists(st.integers(0, 5), unique=True, min_size=1),
    st.sampled_from([60, 72, 96, 100]),
)
def test_a_file_that_merges_parts_which_the_run_has_gives_no_step_twice(
    tmp_path_factory, parts, taken, crash
):
    folder, messages = tmp_path_factory.mktemp("merged"), drive(crash + 20, crash)
    files = split(folder / "in", "car_{}.bag", messages, parts)
    for number in taken:
        take(files[number % parts], folder / "run")
    merged = write_mcap(folder / "merged.mcap", messages)
    take(merged, folder / "run")
    ticks, crashes = steps_in(folder / "run")
    assert len(set(ticks)) == len(ticks) > crash - 10 * parts
    assert len(crashes) == 1
    assert take(merged, folder / "run").added_steps == 0


def test_a_drive_with_the_same_times_and_frames_but_other_steering_is_new(tmp_path):
    take(split(tmp_path / "in", "car_{}.bag", parts=3)[1], tmp_path / "run")
    other = write_mcap(tmp_path / "other.mcap", drive(turn=-1))
    assert take(other, tmp_path / "run").added_steps == 20


@pytest.mark.parametrize(("kind", "time_ns"), [("bag", START_NS), ("db3", START_NS), ("mcap", 0)])
def test_parts_that_each_repeat_an_old_latched_message_are_joined(kind, time_ns, tmp_path):
    latched, names = FLAGS[0]._replace(topic="/tf_static", time_ns=time_ns), []
    for part in range(3):
        names.append(f"car_{part + 5}.{kind}")
        WRITERS[kind](tmp_path / names[-1], [latched, *DRIVE[200 * part :][:200]])
    assert joined_in(tmp_path) == [names]

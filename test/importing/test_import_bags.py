"""Other tools' bags: every container, whole or damaged."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from commands import result_of
from foreign import Logged, fill_sqlite, write_mcap, write_ros1, write_rosbag2, write_sqlite
from imports import episodes_in, reason_for, scripted, shades, take
from rc_car_rl import RcCarError, read_episode
from rc_car_rl.bags.files import compression
from rc_car_rl.importing.recordings import find_recordings
from rc_car_rl.run.directory import RunDir, bags_in

DRIVE = scripted(
    200,
    cmd__steer=lambda tick: tick / 200,
    collision__all=lambda tick: int(tick == 60),
)
CONTAINERS = {
    "ros1": lambda at, m: write_ros1(at / "a.bag", m, chunk_size=8000),
    "ros1 bz2": lambda at, m: write_ros1(at / "a.bag", m, "bz2", 8000),
    "ros1 lz4": lambda at, m: write_ros1(at / "A.BAG", m, "lz4", 8000),
    "bare mcap": lambda at, m: write_mcap(at / "a.mcap", m, chunk_size=8000),
    "mcap lz4": lambda at, m: write_mcap(at / "a.mcap", m, "lz4", chunk_size=8000),
    "mcap unchunked": lambda at, m: write_mcap(at / "a.mcap", m, use_chunking=False),
    "mcap of one plain chunk": lambda at, m: write_mcap(at / "a.mcap", m, "none"),
    "ros1 in mcap": lambda at, m: write_mcap(at / "a.mcap", m, ros1=True, chunk_size=8000),
    "ros1 of one chunk": lambda at, m: write_ros1(at / "a.bag", m),
    "bare db3": lambda at, m: write_sqlite(at / "a.db3", m),
}
FOLDERS = {
    "split mcap": lambda at, m: write_rosbag2(at / "a", m, parts=12),
    "split db3": lambda at, m: write_rosbag2(at / "a", m, "db3", parts=3),
    "zstd by file": lambda at, m: write_rosbag2(at / "a", m, "db3", parts=2, zstd="file"),
    "zstd by message": lambda at, m: write_rosbag2(at / "a", m, "db3", zstd="message"),
    "mcap zstd by message": lambda at, m: write_rosbag2(at / "a", m, zstd="message"),
}


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")
    take(write_mcap(folder / "plain.mcap", DRIVE, "none"), folder / "run")
    return RunDir(folder / "run")


@pytest.mark.slow
@pytest.mark.parametrize("kind", CONTAINERS | FOLDERS)
def test_every_container_gives_the_same_episodes_on_the_same_sides(kind, plain, tmp_path):
    bag = (CONTAINERS | FOLDERS)[kind](tmp_path / "in" / "deep", DRIVE)
    report = take(tmp_path / "in", tmp_path / "run")
    assert (report.found, report.loaded, report.notes) == (1, 1, [])
    assert episodes_in(tmp_path / "run") == episodes_in(plain.path)
    ids = sorted(entry.summary.id for entry in report.catalog.entries)
    assert ids == [bag.name[:-9] for bag in bags_in(plain.imports)]
    counts = {topic["count"] for topic in result_of("inspect", bag)["topics"].values()}
    assert counts == {200}


def test_an_import_is_a_bag_that_gives_its_episode_without_the_source_or_the_cache(plain):
    cached = episodes_in(plain.path)
    assert [(len(e), e.end) for e in cached] == [(12, "collision"), (24, "shutdown")]
    assert all(read_episode(bag) in cached for bag in bags_in(plain.imports))


@pytest.mark.parametrize("metadata", [None, b"", b"\xff\0junk: ["])
def test_a_split_bag_is_one_drive_whatever_became_of_its_metadata(metadata, plain, tmp_path):
    file = write_rosbag2(tmp_path / "bag", DRIVE, parts=3) / "metadata.yaml"
    file.unlink() if metadata is None else file.write_bytes(metadata)
    take(file.parent, tmp_path / "run")
    assert episodes_in(tmp_path / "run") == episodes_in(plain.path)


def test_an_unknown_type_is_counted_and_is_no_obstacle(plain, tmp_path):
    odd = Logged("/vendor/state", "vendor_msgs/msg/State", DRIVE[0].time_ns, b"\xde\xad")
    bag = write_sqlite(tmp_path / "a.db3", [odd, odd, *DRIVE])
    take(bag, tmp_path / "run")
    assert episodes_in(tmp_path / "run") == episodes_in(plain.path)
    assert result_of("inspect", bag)["topics"][odd.topic] == {"type": odd.type, "count": 2}


@pytest.mark.slow
@pytest.mark.parametrize("kind", CONTAINERS)
@pytest.mark.parametrize("tail", [0, 1], ids=["cut", "zeroed"])
def test_a_bag_that_lost_its_end_is_read_up_to_there(kind, tail, plain, tmp_path):
    file = CONTAINERS[kind](tmp_path, DRIVE)
    data = file.read_bytes()
    kept = len(data) * 6 // 10
    file.write_bytes(data[:kept] + bytes(tail * (len(data) - kept)))
    report = take(file, tmp_path / "run")
    assert "what could be read was taken" in report.notes[0][1]
    (first, second), whole = episodes_in(tmp_path / "run"), episodes_in(plain.path)
    assert first == whole[0]
    assert 3 < len(second) < len(whole[1])
    assert shades(second) == shades(whole[1])[: len(second) + 1]


def test_a_last_chunk_whose_sizes_were_never_filled_in_is_read(plain, tmp_path):
    file = write_mcap(tmp_path / "a.mcap", DRIVE, "none")
    data = bytearray(file.read_bytes())
    at = 17 + int.from_bytes(data[9:17], "little")  # the record after the header
    for start, length in ((1, 8), (25, 12), (41, 8)):
        data[at + start : at + start + length] = b"\xff" * length
    file.write_bytes(data[: len(data) // 2])
    take(file, tmp_path / "run")
    assert episodes_in(tmp_path / "run")[0] == episodes_in(plain.path)[0]


def test_rows_that_are_only_in_sqlites_log_are_read_and_the_bag_is_left_alone(plain, tmp_path):
    with closing(sqlite3.connect(tmp_path / "a.db3")) as database:
        database.execute("PRAGMA journal_mode = WAL")
        fill_sqlite(database, DRIVE)
        shutil.copytree(tmp_path, tmp_path / "in", ignore=shutil.ignore_patterns("in"))
    before = {file: file.read_bytes() for file in (tmp_path / "in").iterdir()}
    take(tmp_path / "in", tmp_path / "run")
    assert episodes_in(tmp_path / "run") == episodes_in(plain.path)
    assert {file: file.read_bytes() for file in (tmp_path / "in").iterdir()} == before


@pytest.mark.slow
@settings(max_examples=50)
@given(st.sampled_from(list(CONTAINERS)), st.floats(0, 1), st.binary(max_size=12))
def test_a_cut_or_corrupt_bag_gives_episodes_or_a_cause(tmp_path_factory, kind, share, junk):
    folder = tmp_path_factory.mktemp("harm")
    file = CONTAINERS[kind](folder, DRIVE[:200])
    data = file.read_bytes()
    at = int(share * len(data))
    file.write_bytes(data[:at] + (junk and junk + data[at + len(junk) :]))
    assert len(find_recordings([file, Path(shutil.copy(file, folder / "copy.bag"))])) == 2
    report = take(file, folder / "run")
    assert report.loaded + len(report.skipped) == 1
    assert not any("Error" in reason for _, reason in report.skipped)  # one that nobody foresaw
    try:
        assert result_of("inspect", file)["messages"] <= 200
    except RcCarError:
        assert report.skipped


def test_a_file_that_expands_beyond_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(compression, "MAX_EXPANDED_BYTES", 1 << 20)
    (file := tmp_path / "a_0.mcap.zstd").write_bytes(zstandard.compress(bytes(8 << 20)))
    assert "limit" in reason_for(file, tmp_path / "run")
    assert sum(f.stat().st_size for f in (tmp_path / "run").rglob("*")) < 100_000


def test_a_chunk_that_claims_to_be_huge_is_refused_before_it_is_expanded(tmp_path):
    file = write_mcap(tmp_path / "a.mcap", DRIVE)
    data = bytearray(file.read_bytes())
    at = data.index(b"\x04\0\0\0zstd") - 12
    data[at : at + 8] = (1 << 40).to_bytes(8, "little")
    file.write_bytes(data)
    assert "limit is 256 MiB" in reason_for(file, tmp_path / "run")

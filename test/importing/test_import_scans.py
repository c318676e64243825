"""Scans from other tools' bags."""

import numpy as np
import pytest
from scans import BOTH, SCAN

from foreign import tub_record, write_mcap, write_ros1, write_rosbag2, write_tub
from imports import episodes_in, mock_drive, reason_for, take
from rc_car_rl import load_config, read_episode
from rc_car_rl.run.directory import RunDir, bags_in


def recorded(*, camera, scan_every=2):
    messages = mock_drive("f1tenth", seconds=5, hz=20, fps=20, care=1).messages
    scans = [m for m in messages if m.topic == "/scan"]
    lost = {id(m) for n, m in enumerate(scans) if n % scan_every}
    return [m for m in messages if id(m) not in lost and (camera or "image" not in m.topic)]


@pytest.mark.parametrize(
    "write",
    [
        lambda folder, messages: write_rosbag2(folder, messages, "db3", parts=2),
        lambda folder, messages: write_ros1(folder / "a.bag", messages),
    ],
)
def test_a_bag_with_no_camera_is_ingested_once_by_its_scans(tmp_path, write):
    bag, run = write(tmp_path / "drive", recorded(camera=False)), RunDir(tmp_path / "run")
    assert "--set observation.inputs=[scan]" in reason_for(bag, tmp_path / "other")
    assert not take(bag, run.path, SCAN).skipped
    episodes = episodes_in(run.path)
    assert sum(map(len, episodes)) > 12
    assert episodes[0] in [read_episode(each) for each in bags_in(run.imports)]
    assert "image" not in episodes[0].inputs
    assert episodes[0].inputs["scan"][..., 1].mean() > 0.65  # of the 270° that it sees
    assert reason_for(bag, run.path, SCAN) == "the run has it already"


def test_frames_get_the_newest_scan_as_seen_from_where_the_car_is_by_then(tmp_path):
    scans = []
    for every in (1, 4):
        bag = write_mcap(tmp_path / f"{every}.mcap", recorded(camera=True, scan_every=every))
        take(bag, run := tmp_path / f"run{every}", BOTH)
        episode = episodes_in(run)[0]
        config = load_config(None, [BOTH])
        assert episode in [read_episode(each, config) for each in bags_in(RunDir(run).imports)]
        scans.append(episode.inputs["scan"][2:12, np.r_[-20:20], 0])
    errors_m = np.median(abs(scans[0] - scans[1]), axis=1)
    assert 0 < errors_m.mean() < 0.05  # The car goes 0.08 m on average in that time.


def test_a_recording_with_no_scans_says_so_or_gives_its_frames(tmp_path):
    tub = write_tub(tmp_path / "tub", list(map(tub_record, range(30))))
    bag = write_mcap(tmp_path / "a.mcap", [m for m in recorded(camera=True) if m.topic != "/scan"])
    for source in (tub, bag):
        assert "no lidar" in reason_for(source, tmp_path / "scan", SCAN)
        assert not take(source, tmp_path / "both", BOTH).skipped
    assert not any(episode.inputs["scan"].any() for episode in episodes_in(tmp_path / "both"))

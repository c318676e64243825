"""Proposing the crashes in a tub by its pictures, and confirming them."""

import shutil

import cv2
import pytest
from room import Drive
from scans import SCAN

from commands import printed, result_of
from folders import REAL_DATA
from foreign import tub_record, write_tub
from rc_car_rl import RcCarError

HELD = range(40, 64)
WALLS = REAL_DATA / "real" / "minicar_walls"


@pytest.fixture(scope="module")
def held_tub(tmp_path_factory):
    """The car is held for a while under the same throttle, and later stands under too little."""
    throttles = [0.2] * 90 + [0.06] * 30
    changes = [{"user/throttle": throttle, "user/angle": 0.0} for throttle in throttles]
    records = [tub_record(index) | change for index, change in enumerate(changes)]
    tub, drive = write_tub(tmp_path_factory.mktemp("tub"), records), Drive()
    for index in range(len(records)):
        grey = drive.frame(0.0, 0.0 if index in HELD or index >= 90 else 0.8)
        cv2.imwrite(str(tub / "images" / f"{index}_cam.jpg"), grey)
    return tub


def test_a_crash_is_proposed_with_a_picture_and_marked_only_once_confirmed(held_tub, tmp_path):
    assert "--propose" in printed("ingest", held_tub, "--out", tmp_path)
    with pytest.raises(RcCarError, match="give --propose first"):
        printed("episodes", tmp_path, "--confirm", "all")
    found = result_of("episodes", tmp_path, "--propose")
    (crash,) = found["proposed_crashes"]
    assert abs(crash["frames"][0] - HELD[0]) <= 5
    assert cv2.imread(found["picture"]).shape == (142, 1280, 3)
    assert not (tmp_path / "edits.jsonl").exists()
    with pytest.raises(RcCarError, match="no number 2"):
        printed("episodes", tmp_path, "--confirm", "1,2")
    for choice in ("1", "all"):  # The second time changes nothing.
        episodes = result_of("episodes", tmp_path, "--confirm", choice)["episodes"]
        assert [e["steps"] for e in episodes if e["marked"]] == [crash["crash_at"]]
    assert not any(episode["labelled"] for episode in episodes)


def test_the_runs_own_frames_do_where_the_tub_has_gone(held_tub, tmp_path):
    printed("ingest", shutil.copytree(held_tub, tmp_path / "tub"), "--out", tmp_path / "run")
    shutil.rmtree(tmp_path / "tub")
    (crash,) = result_of("episodes", tmp_path / "run", "--propose")["proposed_crashes"]
    assert abs(crash["frames"][0] - HELD[0]) <= 10


def test_it_advises_vouching_only_for_the_episodes_that_it_examined(held_tub, tmp_path):
    printed("ingest", held_tub, "--out", tmp_path)
    name = result_of("episodes", tmp_path)["episodes"][0]["name"]
    printed("episodes", tmp_path, name, "--crash-at", "10")
    assert f"{name} --vouch" in " ".join(printed("episodes", tmp_path, name, "--propose").split())


def test_a_run_with_no_frames_gets_one_message(tmp_path):
    printed("collect", "random", "--out", tmp_path, "--steps", "4", "--set", SCAN)
    with pytest.raises(RcCarError, match="no camera frames"):
        printed("episodes", tmp_path, "--propose", "--all")


@pytest.mark.skipif(not WALLS.is_dir(), reason="the real tubs are not here")
def test_a_real_cars_stuck_stretch_is_found(tmp_path):
    printed("ingest", WALLS / "contacts", "--out", tmp_path)
    (crash,) = result_of("episodes", tmp_path, "--propose")["proposed_crashes"]
    assert 5190 <= crash["frames"][0] < crash["frames"][1] <= 5285

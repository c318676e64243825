"""Recordings of kinds that people have reported: wrong clocks, odd encodings and contradictions."""

import json

import numpy as np
import pytest

from commands import printed, result_of
from folders import TROUBLES
from imports import episodes_in
from known import flags_in, said
from rc_car_rl import load_config
from rc_car_rl.core.observation import SPEED
from rc_car_rl.importing.drive import ReadOptions
from rc_car_rl.importing.ingest import ingest
from rc_car_rl.importing.recordings import find_recordings
from rc_car_rl.run.directory import RunDir

pytestmark = pytest.mark.skipif(not TROUBLES.is_dir(), reason="needs the troubled recordings")


def read(name, out, *flags):
    printed("ingest", TROUBLES / name / "in", "--out", out, *flags)
    (episode,) = episodes_in(out)
    return episode


def refusal(name, out):
    report = ingest(
        find_recordings([TROUBLES / name / "in"]), RunDir(out), ReadOptions(load_config())
    )
    assert not report.added_steps
    return said(report)


def assert_is_the_drive(name, episode, steps, end):
    """A frame shows its number as three grey bars, in base 16."""
    truth = json.loads((TROUBLES / name / "truth.json").read_text())
    _, height, width, _ = episode.images.shape
    bars = episode.images[:, height // 2, [width // 6, width // 2, width * 5 // 6], 0]
    numbers = (bars // 16) @ (256, 16, 1)
    assert (numbers.tolist(), episode.end) == (list(range(0, 5 * steps + 1, 5)), end)
    assert episode.applied[:, 0] == pytest.approx(np.take(truth["steer"], numbers[:-1]), abs=0.002)
    assert (episode.applied[:, 1] > 0.5).all()


@pytest.mark.parametrize(
    ("name", "steps", "end"),
    [
        ("sim-at-half-speed", 25, "collision"),
        ("camera-arrives-late", 25, "collision"),
        ("camera-8uc3", 25, "collision"),
        ("odom-twist-in-world-frame", 31, "shutdown"),
        ("tub-converted-on-a-pi", 23, "shutdown"),
        ("tub-cv-template", 23, "shutdown"),
    ],
)
def test_it_gives_the_drive(tmp_path, name, steps, end):
    assert_is_the_drive(name, episode := read(name, tmp_path), steps, end)
    assert (episode.states[1:-1, SPEED] > 0.5).all()


@pytest.mark.parametrize(
    ("kind", "steps", "end"), [("advised", 23, "shutdown"), ("with-backup", 16, "timeout")]
)
def test_the_advice_on_negative_throttle_gives_the_forward_drive(tmp_path, kind, steps, end):
    name = f"tub-negative-throttle-{kind}"
    printed(
        "ingest", TROUBLES / name / "in", "--out", tmp_path, *flags_in(refusal(name, tmp_path))[0]
    )
    assert_is_the_drive(name, episodes_in(tmp_path)[0], steps, end)


def test_so_does_a_profile_file(tmp_path):
    name = "tub-negative-throttle-advised"
    episode = read(name, tmp_path, "--profile", TROUBLES / name / "car.yaml")
    assert_is_the_drive(name, episode, 23, "shutdown")


def test_a_compressed_mosaic_has_its_colour(tmp_path):
    episode = read("camera-bayer-compressed", tmp_path, "--set", "observation.colour=true")
    assert len(episode) == 25
    assert np.median(episode.images, axis=(0, 1, 2)) == pytest.approx((220, 40, 20), abs=2)


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("camera-ffmpeg", "libx264"),
        ("camera-foxglove-video", "h264"),
        ("protobuf-camera-only", "protobuf"),
    ],
)
def test_a_camera_that_cannot_be_read_has_its_codec_named(tmp_path, name, codec):
    bag = next((TROUBLES / name / "in").iterdir())
    suggested = json.dumps(result_of("profile", "suggest", bag))
    for words in (refusal(name, tmp_path), printed("inspect", bag), suggested):
        assert codec in words and "the camera too" not in words


def test_an_upside_down_camera_turns_no_sign():
    result = result_of("profile", "suggest", TROUBLES / "upside-down-suggest" / "in")
    profile = result["profile"]
    assert (profile["commands"]["steer"]["sign"], profile["sensors"]["heading"]["sign"]) == (1, 1)
    assert "upside down" in result["unknown"]["sensors.camera"]

"""Donkeycar tubs."""

import json
import shutil
from copy import deepcopy
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest

from commands import printed, result_of
from foreign import tub_record, write_tub
from imports import episodes_in, reason_for, shades, take
from known import flags_in, ingested
from rc_car_rl.core.observation import SPEED

RECORDS = [tub_record(index) for index in range(120)]


@pytest.fixture
def spans(tmp_path):
    def spans(tub, **options):
        take(tub, tmp_path / "run", **options)
        return [(shades(e)[0], shades(e)[-1]) for e in episodes_in(tmp_path / "run")]

    return spans


def test_right_becomes_negative_and_a_step_has_the_mean_of_its_records(tmp_path):
    take(write_tub(tmp_path / "tub", RECORDS), tmp_path / "run")
    (episode,) = episodes_in(tmp_path / "run")
    assert shades(episode) == list(range(0, 120, 5))
    assert episode.applied[:3, 0] == pytest.approx([-0.4 * n / 1000 for n in (2, 7, 12)])
    assert (episode.labelled, episode.end) == (False, "shutdown")


@pytest.mark.parametrize("version", [1, 2])
def test_deleted_and_missing_records_end_an_episode(tmp_path, spans, version):
    tub = write_tub(tmp_path / "tub", RECORDS[:80] + RECORDS[81:], version, deleted=[33])
    assert spans(tub, rate=20) == [(0, 30), (34, 79), (81, 116)]
    facts = result_of("inspect", tub)
    assert (facts["version"], facts["records"], facts["deleted"]) == (version, 119, 1)


def test_a_pause_ends_an_episode(tmp_path, spans):
    late = [{**r, "_timestamp_ms": r["_timestamp_ms"] + 9000} for r in RECORDS[52:]]
    assert spans(write_tub(tmp_path / "tub", RECORDS[:52] + late)) == [(0, 50), (52, 117)]


def test_an_empty_image_is_skipped_and_said(tmp_path):
    tub = write_tub(tmp_path / "tub", RECORDS)
    (tub / "images" / "10_cam.jpg").write_bytes(b"")
    assert "1 images that are empty" in take(tub, tmp_path / "run").notes[0][1]
    assert shades(*episodes_in(tmp_path / "run"))[:4] == [0, 5, 9, 15]


def test_a_tub_without_times_asks_for_its_rate(tmp_path, spans):
    tub = write_tub(tmp_path / "tub", RECORDS, version=1)
    assert "--rate HZ" in reason_for(tub, tmp_path / "run")
    assert spans(tub, rate=8) == [(0, 118)]
    assert len(*episodes_in(tmp_path / "run")) == 59


def test_where_the_pilot_drove_its_steering_counts(tmp_path):
    piloted = {"user/mode": "local_angle", "pilot/angle": -1.0}
    take(write_tub(tmp_path / "tub", [tub_record(i, **piloted) for i in range(20)]), tmp_path / "r")
    assert episodes_in(tmp_path / "r")[0].applied[:, 0] == pytest.approx(0.4)


def test_a_tub_that_has_grown_gives_only_what_is_new(tmp_path, spans):
    assert spans(write_tub(tmp_path / "tub", RECORDS[:61])) == [(0, 60)]
    shutil.rmtree(tmp_path / "tub")
    assert spans(write_tub(tmp_path / "renamed", RECORDS)) == [(0, 60), (60, 115)]


def test_records_that_are_deleted_after_an_ingest_are_said_to_be_in_the_run(tmp_path):
    take(write_tub(tmp_path / "tub", RECORDS, deleted=[33]), tmp_path / "run")
    assert reason_for(tmp_path / "tub", tmp_path / "run") == "the run has it already"
    tub = write_tub(tmp_path / "tub", RECORDS, deleted=[33, 70])
    assert "deleted since it was ingested" in reason_for(tub, tmp_path / "run")


@pytest.mark.parametrize(
    "resave", [lambda t: t.replace(b"\n", b"\r\n\r\n"), lambda t: b"\xef\xbb\xbf" + t.rstrip()]
)
def test_files_that_an_editor_saved_read_the_same(tmp_path, spans, resave):
    tub = write_tub(tmp_path / "tub", RECORDS, deleted=[33])
    for file in (*tub.glob("*.catalog"), tub / "manifest.json"):
        file.write_bytes(resave(file.read_bytes()))
    assert spans(tub) == [(0, 30), (34, 119)]


def test_without_its_manifest_deleted_records_are_not_taken_for_good_ones(tmp_path):
    tub = write_tub(tmp_path / "tub", RECORDS, deleted=[33])
    (tub / "manifest.json").write_text(json.dumps(["cam/image_array"]))
    assert "says what was deleted" in reason_for(tub, tmp_path / "run")


@cache
def plain_episode():
    with TemporaryDirectory() as folder:
        (episode,) = ingested(write_tub(Path(folder, "tub"), RECORDS), Path(folder, "run"))
        return deepcopy(episode)  # Its arrays may be mapped from the run's cache.


def same_as_plain(tmp_path, tub, *flags):
    plain = plain_episode()
    (episode,) = ingested(tub, tmp_path / "run", *flags)
    np.testing.assert_array_equal(episode.images, plain.images)
    np.testing.assert_allclose(episode.applied, plain.applied)


def renamed(record, names):
    return {names.get(key, key): value for key, value in record.items()}


@pytest.mark.parametrize(
    "names",
    [
        {"user/angle": "steering", "user/throttle": "throttle", "user/mode": "other"},
        {"user/angle": "user/steering"},
    ],
)
def test_the_keys_of_other_templates_give_the_same_drive(tmp_path, names):
    same_as_plain(tmp_path, write_tub(tmp_path / "tub", [renamed(r, names) for r in RECORDS]))


@pytest.mark.slow
@pytest.mark.parametrize("apart_ms", [1, 11, 90])
@pytest.mark.parametrize(
    "clock",
    [
        lambda i: {"timestamp": str(datetime(2019, 5, 4) + timedelta(milliseconds=50 * i))},
        lambda i: {"timestamp": 1.5e9 + i / 20},
        lambda i: {"timestamp": 15 * 10**11 + 50 * i},
        lambda i: {"timestamp": 15 * 10**17 + 50_000_000 * i},
        lambda i: {"milliseconds": 1000 + 50 * i},
    ],
)
def test_a_converted_tub_is_read_by_the_clock_of_its_drive(tmp_path, clock, apart_ms):
    records = [tub_record(i, _timestamp_ms=17e11 + apart_ms * i, **clock(i)) for i in range(120)]
    same_as_plain(tmp_path, write_tub(tmp_path / "tub", records))


def test_a_converted_tub_with_no_clock_of_its_own_asks_for_its_rate(tmp_path):
    records = [tub_record(i, _timestamp_ms=17e11 + 25 * i) for i in range(120)]
    manifest = write_tub(tmp_path / "tub", records) / "manifest.json"
    manifest.write_text(manifest.read_text().replace('array"]', 'array", "__empty__"]', 1))
    assert "of its conversion" in reason_for(tmp_path / "tub", tmp_path / "run")
    same_as_plain(tmp_path, tmp_path / "tub", "--rate", 20)


def test_what_was_driven_into_a_converted_tub_later_is_kept(tmp_path, spans):
    old = [tub_record(i, _timestamp_ms=16e11 + 11 * i, timestamp=1.5e9 + i / 20) for i in range(61)]
    assert spans(write_tub(tmp_path / "tub", old + RECORDS[61:])) == [(0, 60), (61, 116)]


def backwards(**changes):
    """Forward is negative, and it backs up from record 90 on."""
    return [
        tub_record(i, **{"user/throttle": -0.3 if i < 90 else 0.3, **changes}) for i in range(120)
    ]


def test_negative_forward_throttle_is_refused_and_the_advice_keeps_the_runs_lock(tmp_path):
    tub, lock = write_tub(tmp_path / "tub", backwards(**{"enc/speed": -1})), "car.max_steer_rad=0.2"
    turn, trust = flags_in(reason_for(tub, tmp_path / "run", lock))
    (episode,) = ingested(tub, tmp_path / "run", *turn)
    assert shades(episode) == list(range(0, 91, 5))
    assert episode.applied[1] == pytest.approx((-0.2 * 0.007, 1.2), rel=0.05)
    assert episode.states[:, SPEED] == pytest.approx(1)
    assert shades(*ingested(tub, tmp_path / "as-it-is", *trust))[0] == 90


def test_a_run_that_took_the_backup_for_the_drive_says_that_it_keeps_it(tmp_path):
    tub = write_tub(tmp_path / "tub", backwards())
    turn, trust = flags_in(reason_for(tub, tmp_path / "run"))
    ingested(tub, tmp_path / "run", *trust)
    words = printed("ingest", tub, "--out", tmp_path / "run", *turn)
    assert "keeps steps of it that were read with other flags" in words and "new run" in words


def test_a_profile_whose_motor_is_negative_does_not_turn_a_usual_tub(tmp_path):
    flag = "--profile", "{base: rccar, commands: {drive: {sign: -1}}}"
    same_as_plain(tmp_path, write_tub(tmp_path / "tub", RECORDS), *flag)


def test_an_encoder_that_never_counts_is_left_out(tmp_path):
    tub = write_tub(tmp_path / "tub", [tub_record(i, **{"enc/speed": 0}) for i in range(40)])
    assert "left out enc/speed" in take(tub, tmp_path / "run").notes[0][1]
    assert (episodes_in(tmp_path / "run")[0].states[1:, SPEED] > 1).all()


@pytest.mark.parametrize("forward", [0.2, -0.2])
def test_a_short_backup_at_full_throttle_is_never_taken_for_the_drive(tmp_path, forward):
    throttles = [forward] * 90 + [-4 * forward] * 30
    records = [tub_record(i, **{"user/throttle": t}) for i, t in enumerate(throttles)]
    tub = write_tub(tmp_path / "tub", records)
    flags = flags_in(reason_for(tub, tmp_path / "run"))[0] if forward < 0 else ()
    assert shades(*ingested(tub, tmp_path / "run", *flags)) == list(range(0, 91, 5))


def test_zeros_after_a_manifest_leave_what_it_says_was_deleted(tmp_path, spans):
    manifest = write_tub(tmp_path / "tub", RECORDS, deleted=range(61, 120)) / "manifest.json"
    manifest.write_bytes(manifest.read_bytes() + bytes(512))
    assert spans(tmp_path / "tub") == [(0, 60)]

"""Freeing a car's bags, with real rsync."""

import json
import os
import shutil
import threading
from pathlib import Path

import pytest

from commands import printed, result_of
from drives import quick_config, record
from rc_car_rl import RcCarError, read_episode, write_report
from rc_car_rl.bags.format import METADATA_FILE, mcap_of, read_summary
from rc_car_rl.bags.freed import FREED_FILE, is_freed, read_freed
from rc_car_rl.bags.reader import verify
from rc_car_rl.core.errors import DamagedBag
from rc_car_rl.dashboard.bag_frames import BagFrames
from rc_car_rl.dashboard.listing import Wanted
from rc_car_rl.dashboard.run_view import RunView
from rc_car_rl.run import free as freeing
from rc_car_rl.run.arrivals import Arrivals
from rc_car_rl.run.directory import RunDir, bags_in
from rc_car_rl.run.disk_left import disk_left
from rc_car_rl.run.edits import read_edits, take_sent_edits
from rc_car_rl.run.last_upload import last_upload
from rc_car_rl.run.quarantine import put_in_quarantine
from rc_car_rl.run.upload import Uploader

SHORT = "max_rollout_steps=4"
CONFIG = quick_config("minutes=0.1", SHORT)
# These are as version 1 wrote them. Never change them.
FREED_1 = (
    '{"version":1,"to":"me@desk:runs/fleet/","size_bytes":3000000,"has_origin":false,"summary":'
    '{"end":"collision","reason":"","version":8,"id":"000001-5f82c2d9cfeb0fa3","kind":"train",'
    '"simulated":false,"namespace":"/rccar","step_s":0.25,"max_steer_rad":0.4,"steps_before":0,'
    '"rescues":0,"human":false,"labelled":true,"lens":null,"steps":60,"metres":7.5,'
    '"policy_versions":[0,1],"sha256":"9a4e07c1","source":null,"salvaged_from":""}}'
)
UPLOAD_1 = '{"version":1,"to":"me@desk:runs/fleet/"}'


@pytest.fixture(scope="module")
def uploaded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("uploaded")
    record(car := RunDir(folder / "car"), CONFIG)
    Uploader(car, str(folder / "desk"), lambda: False).upload()
    Arrivals(RunDir(folder / "desk")).take_whole_bags()
    assert last_upload(car) == f"{folder}/desk/"
    return folder


@pytest.fixture
def runs(uploaded, tmp_path):
    """A car's run with six bags or more, and the trainer's run that has taken them."""
    return [RunDir(shutil.copytree(uploaded / name, tmp_path / name)) for name in ("car", "desk")]


def free(car, desk, *flags):
    return result_of("free", car.path, "--to", desk.path, *flags)


def copy_of(bag, desk):
    return desk.uploads / read_summary(bag).copy_name


def files_in(run):
    return {file: file.read_bytes() for file in run.bags.rglob("*") if file.is_file()}


def test_a_dry_run_changes_no_bag_and_says_what_the_real_one_frees(runs):
    car, desk = runs
    before, theirs = files_in(car), sorted(desk.path.rglob("*"))
    size = sum(mcap_of(bag).stat().st_size for bag in bags_in(car.bags))
    planned = free(car, desk, "--dry-run")
    assert files_in(car) == before
    done = free(car, desk)
    assert planned["freed"] == done["freed"] == list(map(str, bags_in(car.bags)))
    assert planned["freed_mb"] == done["freed_mb"] == size / 1e6
    assert {file.name for file in files_in(car)} == {FREED_FILE}
    assert sorted(desk.path.rglob("*")) == theirs
    assert (free(car, desk)["freed"], free(car, desk)["kept"]) == ([], [])


def test_a_bag_stays_unless_the_trainer_has_taken_the_same_bytes(runs):
    car, desk = runs
    arrived, rotten, refused, both_rotten, relabelled, *whole = bags_in(car.bags)
    copy_of(arrived, desk).rename(desk.incoming / copy_of(arrived, desk).name)
    for file in map(mcap_of, (copy_of(rotten, desk), copy_of(both_rotten, desk), both_rotten)):
        status = file.stat()
        file.write_bytes(file.read_bytes()[:-1] + b"x")
        os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    put_in_quarantine(receipt := copy_of(refused, desk), DamagedBag("bad"), desk.quarantine)
    receipt.mkdir()
    (copy_of(relabelled, desk) / METADATA_FILE).write_text("damaged")
    result = free(car, desk)
    assert (result["freed"], len(result["kept"])) == (list(map(str, whole)), 5)
    shutil.rmtree(desk.path)
    assert free(car, desk)["freed"] == []
    assert not desk.path.exists()


def test_a_link_back_to_the_cars_own_bag_is_no_copy(runs):
    car, desk = runs
    by_folder, by_file, by_hard_link, input_elsewhere, *rest = bags_in(car.bags)
    shutil.rmtree(copy_of(by_folder, desk))
    copy_of(by_folder, desk).symlink_to(by_folder)
    for bag, link in ((by_file, os.symlink), (by_hard_link, os.link)):
        (theirs := mcap_of(copy_of(bag, desk))).unlink()
        link(mcap_of(bag), theirs)
    input_elsewhere.symlink_to(input_elsewhere.rename(car.path.parent / "elsewhere"))
    assert free(car, desk)["freed"] == list(map(str, rest))


def test_the_cars_own_folders_are_known_behind_a_remote_name(runs, tmp_path, monkeypatch):
    car, desk = runs
    (shell := tmp_path / "shell").write_text('#!/bin/sh\nshift\nexec sh -c "$*"\n')
    shell.chmod(0o755)
    monkeypatch.setenv("RSYNC_RSH", str(shell))
    shutil.copytree(desk.uploads, car.uploads)
    with pytest.raises(RcCarError, match="the car's own run"):
        printed("free", car.path, "--to", f"desk:{car.path}")
    linked, *rest = bags_in(car.bags)
    shutil.rmtree(copy_of(linked, desk))
    copy_of(linked, desk).symlink_to(linked)
    assert result_of("free", car.path, "--to", f"desk:{desk.path}")["freed"] == list(map(str, rest))


def test_open_bags_evaluations_and_files_that_were_never_uploaded_stay(runs):
    car, desk = runs
    unfinished, evaluation, recovered, *_ = bags_in(car.bags)
    (unfinished / METADATA_FILE).unlink()
    car.drives["eval"].mkdir()
    evaluation = evaluation.rename(car.drives["eval"] / evaluation.name)
    (original := recovered / "original.cut").write_bytes(b"cut")
    with car.held_by("sampler"), car.held_by("uploader"):
        kept = [Path(bag["path"]) for bag in free(car, desk)["kept"]]
    assert kept == [evaluation, unfinished]
    assert verify(evaluation).steps == 4
    assert (mcap_of(unfinished).exists(), original.exists(), is_freed(recovered)) == (True,) * 3


def test_a_run_that_trains_for_itself_frees_nothing(runs):
    car, desk = runs
    with car.held_by("trainer"):
        pass
    with pytest.raises(RcCarError, match="a trainer learns from the bags"):
        free(car, desk)


@pytest.mark.parametrize("killed_after", ["write_freed", "sync"])
def test_a_kill_loses_nothing_and_the_next_try_asks_the_trainer_again(
    runs, monkeypatch, killed_after
):
    car, desk = runs
    driven, first, step = car.driven(), bags_in(car.bags)[0], getattr(freeing, killed_after)
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(freeing, killed_after, lambda *given: (step(*given), exit()))
        free(car, desk)
    car.recover_bags()
    assert car.driven() == driven
    desk.uploads.rename(desk.path / "away")
    assert (free(car, desk)["freed"], mcap_of(first).exists()) == ([], True)
    (desk.path / "away").rename(desk.uploads)
    assert (len(free(car, desk)["freed"]), car.driven()) == (len(driven), driven)


def test_the_sampler_and_the_uploader_carry_on_as_if_nothing_was_freed(runs, tmp_path):
    car, desk = runs
    twin = RunDir(shutil.copytree(car.path, tmp_path / "twin"))
    free(car, desk)
    freed = len(car.driven())
    assert car.steps_so_far() == 24
    with pytest.raises(RcCarError, match="the simulator's drives"):
        car.refuse_simulators_drives()
    put_in_quarantine(bags_in(car.bags)[0], DamagedBag("it went as it was read"), car.quarantine)
    for run in (car, twin):
        record(run, quick_config("minutes=0.15", SHORT))
    assert car.driven() == twin.driven()
    assert result_of("upload", car.path, "--to", desk.path)["sent"] == len(car.driven()) - freed
    assert not car.quarantine.exists()


def test_freed_episodes_are_listed_and_their_edits_reach_the_trainer(runs, undrawn, tmp_path):
    car, desk = runs
    free(car, desk)
    listed = result_of("episodes", car.path)["episodes"]
    assert [episode["status"] for episode in listed] == ["freed"] * len(car.driven())
    said = f"24 more steps are in bags that were freed from this disk, and are in {desk.path}"
    assert said in printed("episodes", car.path)
    assert said in write_report(car.path, tmp_path / "report.html").path.read_text()
    name = listed[0]["name"]
    assert result_of("episodes", car.path, name, "--exclude")["episodes"][0]["status"] == "excluded"
    printed("upload", car.path, "--to", desk.path)
    take_sent_edits(desk)
    assert [(edit.episode, edit.excluded) for edit in read_edits(desk.edits)] == [(name, True)]
    with pytest.raises(RcCarError, match="it was freed"):
        printed("episodes", car.path, name, "--crash-at", 2)
    with pytest.raises(RcCarError, match="it was freed"):
        read_episode(bags_in(car.bags)[0])


def test_an_open_dashboard_keeps_its_curve_and_says_what_was_freed(runs):
    car, desk = runs
    view = RunView(car, CONFIG, threading.Event())
    before = view.overview()
    free(car, desk)
    after = view.overview()
    assert (after["driving"], after["last"]["name"]) == (before["driving"], before["last"]["name"])
    assert after["disk"]["gb_per_hour"] == before["disk"]["gb_per_hour"]
    assert (list(after["holdings"]), after["skipped"]) == (["freed"], [])
    assert {rollout["status"] for rollout in view.page(Wanted())["rollouts"]} == {"freed"}
    with pytest.raises(RcCarError, match="it was freed"):
        BagFrames(bags_in(car.bags)[0])


def test_version_1_of_each_file_opens_and_a_later_one_is_refused(tmp_path):
    run = RunDir(tmp_path)
    (bag := run.bags / "000001-5f82c2d9cfeb0fa3").mkdir(parents=True)
    (bag / FREED_FILE).write_text(FREED_1)
    with pytest.raises(RcCarError, match="no record of an upload"):
        last_upload(run)
    run.last_upload.write_text(UPLOAD_1)
    assert [(s.steps, s.metres, s.policy_versions) for s in run.driven()] == [(60, 7.5, [0, 1])]
    assert last_upload(run) == read_freed(bag).to == "me@desk:runs/fleet/"
    assert disk_left(run, CONFIG).gb_per_hour == pytest.approx(0.72)
    for file, read in ((bag / FREED_FILE, read_freed), (run.last_upload, last_upload)):
        file.write_text(json.dumps(json.loads(file.read_text()) | {"version": 2}))
        with pytest.raises(RcCarError, match="later release"):
            read(bag if read is read_freed else run)


def test_ingest_and_inspect_say_where_a_freed_bag_went(runs, tmp_path):
    car, desk = runs
    stays, *freed = bags_in(car.bags)
    shutil.rmtree(copy_of(stays, desk))
    free(car, desk)
    said = " ".join(printed("ingest", car.path, "--out", tmp_path / "new").split())
    assert f"Loaded 1 of {len(freed) + 1} recordings" in said
    assert f"it was freed from this disk, and is in {desk.path}" in said
    with pytest.raises(RcCarError, match="it was freed"):
        printed("inspect", freed[0])

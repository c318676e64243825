"""From a car's run to a trainer's, with real rsync."""

import os
import shutil
import socket
import subprocess
import threading

import pytest

from commands import RC_CAR_RL, as_json, result_of
from drives import quick_config, record
from rc_car_rl import RcCarError
from rc_car_rl.bags.format import mcap_of
from rc_car_rl.bags.reader import verify
from rc_car_rl.run.arrivals import Arrivals
from rc_car_rl.run.directory import RunDir, bags_in
from rc_car_rl.run.remote_run import UploadError
from rc_car_rl.run.upload import Uploader
from rc_car_rl.training.trainer import open_trainer


@pytest.fixture
def home(tmp_path):
    return RunDir(tmp_path / "the trainer's run")


def upload(run, to):
    uploader = Uploader(run, str(to), lambda: False)
    uploader.upload()
    return uploader.sent, uploader.pending


def digests(*folders):
    return sorted(verify(bag).sha256 for bag in bags_in(*folders))


@pytest.mark.slow
def test_two_cars_feed_one_trainer_and_each_bag_goes_once(run, home, tmp_path):
    other = RunDir(tmp_path / "other")
    record(other, quick_config("minutes=0.5", "car.namespace=/other"))
    count = len(bags_in(run.bags))
    assert upload(run, home.path) == (count, count)
    assert upload(run, home.path) == (0, count)
    upload(other, home.path)
    with open_trainer(home, quick_config()) as trainer:
        trainer.ingest(threading.Event())
    assert (trainer.catalog.totals["steps"], trainer.catalog.cars) == (240, {"/rccar", "/other"})
    assert digests(home.uploads) == digests(run.bags, other.bags)
    result = as_json("upload", run.path, "--to", home.path, without=["torch", "rclpy"])
    assert (result, bags_in(home.incoming)) == ({"sent": 0, "pending": 0}, [])


def test_a_bag_is_taken_only_when_it_is_whole_and_its_digest_matches(run, home):
    upload(run, home.path)
    cut, changed, *rest = bags_in(home.incoming)
    (cut / "metadata.yaml").unlink()
    mcap_of(cut).write_bytes(mcap_of(cut).read_bytes()[:1000])
    mcap_of(changed).write_bytes(mcap_of(changed).read_bytes()[:-1] + b"x")
    Arrivals(home).take_whole_bags()
    assert [bag.name for bag in bags_in(home.uploads)] == [bag.name for bag in rest]
    assert (bags_in(home.incoming), len(bags_in(home.quarantine))) == ([cut], 1)
    assert upload(run, home.path) == (2, 2)
    Arrivals(home).take_whole_bags()
    assert digests(home.uploads) == digests(run.bags)


def test_a_bag_that_is_sent_twice_is_taken_once(run, home):
    upload(run, home.path)
    Arrivals(home).take_whole_bags()
    bag = bags_in(home.uploads)[0]
    shutil.copytree(bag, home.incoming / bag.name)
    Arrivals(home).take_whole_bags()
    assert (digests(home.uploads), bags_in(home.incoming)) == (digests(run.bags), [])


def test_a_whole_bag_that_the_trainer_cannot_decode_is_not_sent_again(run, home, monkeypatch):
    monkeypatch.setattr("rc_car_rl.bags.steps.decode_step", lambda *_: 1 / 0)
    upload(run, home.path)
    with open_trainer(home, quick_config()) as trainer:
        trainer.ingest(threading.Event())
    assert len(trainer.catalog.skipped) == len(bags_in(run.bags))
    assert upload(run, home.path) == (0, 0)


def test_neither_an_unfinished_bag_nor_a_damaged_one_is_sent(run, home):
    unfinished, damaged, *rest = bags_in(run.bags)
    (unfinished / "metadata.yaml").unlink()
    mcap_of(damaged).write_bytes(b"junk")
    assert upload(run, home.path) == (len(rest), len(rest))
    assert [bag.name for bag in bags_in(run.quarantine)] == [damaged.name]


def test_an_upload_to_a_daemon_fails_while_it_is_down_and_then_goes_through(run, home, tmp_path):
    home.path.mkdir()
    as_root = "uid = 0\ngid = 0\n" * (os.getuid() == 0)
    config = tmp_path / "rsyncd.conf"
    config.write_text(f"use chroot = no\n{as_root}[run]\npath = {home.path}\nread only = no\n")
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        to = f"rsync://127.0.0.1:{server.getsockname()[1]}/run"
        uploader = Uploader(run, to, lambda: False)
        with pytest.raises(UploadError, match="refused"):
            uploader.upload()
        server.listen()

        def serve():  # as inetd does: one listing, and two calls to send
            for _ in range(3):
                with server.accept()[0] as client:
                    command = ["rsync", "--daemon", f"--config={config}", "--log-file=/dev/null"]
                    subprocess.run(command, stdin=client, stdout=client)

        threading.Thread(target=serve, daemon=True).start()
        uploader.upload()
    assert digests(home.incoming) == digests(run.bags)


def test_an_upload_through_a_remote_shell_keeps_the_folders_name_as_text(
    run, tmp_path, monkeypatch
):
    """The shell stands in for ssh, which joins its arguments and runs them in the home folder."""
    shell = tmp_path / "remote-shell"
    shell.write_text(f'#!/bin/sh\nshift\ncd "{tmp_path}"\nexec sh -c "$*"\n')
    shell.chmod(0o755)
    monkeypatch.setenv("RSYNC_RSH", str(shell))
    upload(run, "trainer:my run; $HOME")
    assert digests(RunDir(tmp_path / "my run; $HOME").incoming) == digests(run.bags)


def test_a_mistake_in_the_destination_is_named(run, tmp_path):
    for to, words in {run.path: "the car's own run", tmp_path / "a/b": "can't upload to"}.items():
        with pytest.raises(RcCarError, match=words):
            result_of("upload", run.path, "--to", to)


def rows_at(home):
    with open_trainer(home, quick_config()) as trainer:
        trainer.ingest(threading.Event())
    return [(entry.steps, entry.status) for entry in trainer.catalog.entries]


@pytest.mark.slow
def test_edits_made_on_the_car_reach_the_trainer_before_and_after_their_bags(run, home):
    first, second, *_ = result_of("episodes", run.path)["episodes"]
    result_of("episodes", run.path, first["name"], "--exclude")
    upload(run, home.path)
    assert rows_at(home)[:2] == [(first["steps"], "excluded"), (second["steps"], "pooled")]
    result_of("episodes", run.path, first["name"], "--restore")
    result_of("episodes", run.path, second["name"], "--crash-at", 1)
    assert upload(run, home.path) == (0, 0)
    assert rows_at(home)[:2] == [(first["steps"], "pooled"), (1, "pooled")]


@pytest.mark.slow
def test_an_edit_that_is_sent_again_does_not_override_the_trainers_later_word(run, home):
    first, second, *_ = (row["name"] for row in result_of("episodes", run.path)["episodes"])
    result_of("episodes", run.path, first, "--exclude")
    upload(run, home.path)
    rows_at(home)
    result_of("episodes", home.path, first, "--restore")
    result_of("episodes", run.path, second, "--exclude")
    upload(run, home.path)
    assert [status for _, status in rows_at(home)[:2]] == ["pooled", "excluded"]


def test_no_bag_goes_ahead_of_edits_that_cannot_be_read(run, home):
    run.edits.write_text("exclude the first\n")
    with pytest.raises(UploadError, match="line 1 is no edit"):
        upload(run, home.path)
    assert not bags_in(home.incoming)


@pytest.mark.slow
def test_a_read_only_run_is_uploaded_and_leaves_the_trainer_bags_that_it_can_move(run, home):
    unfinished, damaged, *rest = bags_in(run.bags)
    (unfinished / "metadata.yaml").unlink()
    mcap_of(damaged).write_bytes(b"junk")
    result_of("episodes", run.path, rest[0].name, "--exclude")
    for path in (run.path, *run.path.rglob("*")):
        path.chmod(path.stat().st_mode & ~0o222)
    # Or root could write all the same.
    as_a_user = ["setpriv", "--bounding-set=-dac_override"] if os.getuid() == 0 else []
    command = [*as_a_user, *RC_CAR_RL, "upload", run.path, "--to", home.path]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, "Traceback" in result.stderr) == (0, False), result.stderr
    assert all(path.stat().st_mode & 0o200 for path in home.incoming.rglob("*"))
    assert [status for _, status in rows_at(home)] == ["excluded"] + ["pooled"] * (len(rest) - 1)

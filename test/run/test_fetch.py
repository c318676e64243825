"""From a trainer's run back to a car's, with real rsync, and whose policy a sampler takes."""

import os
import shutil
import socket
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from commands import rc_car_rl
from drives import numbered_episode, quick_config, untrained_policy
from folders import SAMPLES
from rc_car_rl.core.files import write_whole
from rc_car_rl.driving.policy_switch import PolicySwitch
from rc_car_rl.model.file import pack_policy
from rc_car_rl.run.decisions import note
from rc_car_rl.run.directory import RunDir
from rc_car_rl.run.fetch import PolicyFetcher
from rc_car_rl.run.policies import MAX_BYTES
from rc_car_rl.run.remote_run import RemoteRun, UploadError
from rc_car_rl.training.trainer import open_trainer


@pytest.fixture
def car(tmp_path):
    return RunDir(tmp_path / "car")


@pytest.fixture
def home(tmp_path):
    return RunDir(tmp_path / "my run; $HOME")


def promote(run, version, data=None):
    data = data or pack_policy(untrained_policy(quick_config(), version))
    write_whole(run.policy_file(version), data)
    note(run.decisions, version, data, "promoted", "")


def withdraw(run, version):
    note(run.decisions, version, run.policy_file(version).read_bytes(), "withdrawn", "")


def fetcher_of(car, to, min_free_mb=0):
    return PolicyFetcher(car, RemoteRun(car, str(to), lambda: False), min_free_mb)


def sampler_of(run):
    return PolicySwitch(run, quick_config())


@pytest.fixture(params=["folder", "ssh", "daemon"])
def to(request, home, tmp_path, monkeypatch):
    home.path.mkdir()
    if request.param == "folder":
        yield home.path
    elif request.param == "ssh":  # which joins its arguments, and runs them in the home folder
        shell = tmp_path / "remote-shell"
        shell.write_text(f'#!/bin/sh\nshift\ncd "{tmp_path}"\nexec sh -c "$*"\n')
        shell.chmod(0o755)
        monkeypatch.setenv("RSYNC_RSH", str(shell))
        yield f"trainer:{home.path.name}"
    else:
        as_root = "uid = 0\ngid = 0\n" * (os.getuid() == 0)
        config, greeting = tmp_path / "rsyncd.conf", tmp_path / "motd"
        greeting.write_text("Welcome to the desk of this lab\n")
        module = f"[run]\npath = {home.path}\n"
        config.write_text(f"use chroot = no\nmotd file = {greeting}\n{as_root}{module}")
        command = ["rsync", "--daemon", f"--config={config}", "--log-file=/dev/null"]

        def serve():  # as inetd does
            with suppress(OSError):
                while True:
                    with server.accept()[0] as client:
                        subprocess.run(command, stdin=client, stdout=client)

        with socket.create_server(("127.0.0.1", 0)) as server:
            threading.Thread(target=serve, daemon=True).start()
            yield f"rsync://127.0.0.1:{server.getsockname()[1]}/run"
            server.shutdown(socket.SHUT_RDWR)


def test_the_newest_promoted_policy_that_is_not_withdrawn_comes_once(car, home, to):
    fetcher = fetcher_of(car, to)
    assert fetcher.fetch() is None
    for version in (1, 2, 3):
        promote(home, version, b"%d" % version * 1000)
    write_whole(home.held_back / home.policy_file(4).name, b"held back")
    write_whole(home.policies / f".draft-{home.policy_file(5).name}", b"half")
    withdraw(home, 3)
    assert (fetcher.fetch(), fetcher.fetch()) == (2, None)
    assert car.fleet_policy.read_bytes() == b"2" * 1000
    assert set(car.fleet_policy.parent.iterdir()) == {car.fleet_policy, car.fleet_decisions}


@pytest.mark.slow
def test_after_any_promotions_and_withdrawals_the_car_holds_the_trainers_newest(car, home):
    rng, fetcher = np.random.default_rng(0), fetcher_of(car, home.path)
    promote(home, 1, b"first")
    for _ in range(25):
        newest = home.newest_version()
        if rng.random() < 0.5 or newest < 2:
            promote(home, newest + 1, rng.bytes(8))
        elif rng.random() < 0.8:
            withdraw(home, int(rng.integers(max(2, newest - 2), newest + 1)))
        else:
            home.decisions.unlink(missing_ok=True)
        if rng.random() < 0.7:
            fetcher = fetcher if rng.random() < 0.8 else fetcher_of(car, home.path)
            fetcher.fetch()
            assert car.fleet_policy.read_bytes() == home.promoted_policy().read_bytes()


def test_a_withdrawal_at_the_trainer_takes_the_car_back_and_the_last_one_stops_it(car, home):
    fetcher, intake = fetcher_of(car, home.path), sampler_of(car)
    for version in (1, 2):
        promote(home, version)
    driving = []
    for version in (2, 1, None):
        fetcher.fetch()
        intake.look()
        driving.append(None if intake.why_stand else intake.driver.version)
        if version:
            withdraw(home, version)
    assert driving == [2, 1, None]
    assert "the fetched policy is withdrawn" in intake.why_stand == sampler_of(car).why_stand
    promote(home, 3)
    fetcher.fetch()
    intake.look()
    assert (intake.why_stand, intake.driver.version) == ("", 3)


def test_a_policy_that_the_car_has_withdrawn_does_not_come_back_with_a_fetch(car, home):
    promote(car, 2, b"the car's own, from before it joined")
    intake = None
    for version, rollouts in ((1, [1000]), (3, [10, 10, 10])):
        promote(home, version)
        fetcher_of(car, home.path).fetch()
        intake = intake or sampler_of(car)
        intake.look()
        for steps in rollouts:
            episode = numbered_episode(1, steps, "collision")
            episode.policy_versions[:] = version
            intake.review(episode)
    fetcher_of(car, home.path).fetch()
    intake.look()
    assert (intake.driver.version, sampler_of(car).driver.version) == (1, 1)
    assert car.promoted_policy() == car.policy_file(2)


@pytest.mark.parametrize("is_afresh", [False, True])
def test_a_new_trainers_first_policy_replaces_a_later_one_of_the_old(car, home, is_afresh):
    promote(home, 7)
    fetcher = fetcher_of(car, home.path)
    fetcher.fetch()
    intake = sampler_of(car)
    shutil.move(home.path, home.path.with_name("old"))
    if not is_afresh:
        home = RunDir(home.path.with_name("new"))
        fetcher = fetcher_of(car, home.path)
    assert (fetcher.fetch(), sampler_of(car).driver.version) == (None, 7)
    promote(home, 1)
    fetcher.fetch()
    intake.look()
    assert intake.driver.version == 1


@pytest.mark.slow
def test_of_its_own_trainer_and_a_fleets_the_one_that_promoted_last_drives(run, home):
    fetcher, intake = fetcher_of(run, home.path), sampler_of(run)

    def driving():
        fetcher.fetch()
        intake.look()
        assert sampler_of(run).driver.version == intake.driver.version
        return intake.driver.version

    with open_trainer(run, quick_config()) as trainer:
        promote(home, 7)
        assert driving() == 7
        trainer.publish()
        assert driving() == 1
        fetcher = fetcher_of(run, home.path)  # as after a restart
        assert driving() == 1
        promote(home, 8)
        assert driving() == 8


@pytest.mark.parametrize("harm", [Path.unlink, lambda file: file.write_bytes(b"cut")])
def test_a_fetched_policy_that_is_harmed_is_fetched_again(car, home, harm):
    promote(home, 1, b"whole")
    fetcher = fetcher_of(car, home.path)
    assert (fetcher.fetch(), fetcher_of(car, home.path).fetch()) == (1, None)
    harm(car.fleet_policy)
    assert (fetcher.fetch(), car.fleet_policy.read_bytes()) == (1, b"whole")


def test_a_copy_of_a_run_is_a_run_of_its_own(car, tmp_path):
    promote(car, 1)
    intake = sampler_of(car)
    promote(copy := RunDir(shutil.copytree(car.path, tmp_path / "copy")), 2)
    intake.look()
    assert (intake.driver.version, sampler_of(copy).driver.version) == (1, 2)


def test_a_car_that_had_its_policy_from_the_topic_drives_on_and_then_follows_its_fleet(car, home):
    """Earlier releases left a fleet's car only the policy that its sampler last took."""
    write_whole(car.sampler_policy, pack_policy(untrained_policy(quick_config(), 5)))
    intake = sampler_of(car)
    assert intake.driver.version == 5
    shutil.copytree(SAMPLES / "policy_format_2", home.path)
    assert fetcher_of(car, home.path).fetch() == 1  # its policy 2 is withdrawn
    config = home.load_config(None, [])
    assert PolicySwitch(car, config).driver.version == 1


def test_a_policy_that_is_too_large_for_the_format_or_the_disk_stays_away(car, home):
    promote(home, 1, b"small")
    fetcher_of(car, home.path).fetch()
    promote(home, 2, b"large")
    with pytest.raises(UploadError, match=r"sampler\.min_free_mb"):
        fetcher_of(car, home.path, min_free_mb=10**9).fetch()
    os.truncate(home.policy_file(2), MAX_BYTES + 1)
    with pytest.raises(UploadError, match="over the limit of 512 MiB"):
        fetcher_of(car, home.path).fetch()
    assert car.fleet_policy.read_bytes() == b"small"


def test_a_fetch_that_is_cut_short_leaves_the_last_policy_and_the_next_one_finishes(car, home):
    promote(home, 1, b"old")
    fetcher_of(car, home.path).fetch()
    promote(home, 2, b"new")
    for patience in range(3):  # of the listing, the decisions and the policy
        answers = iter([False] * patience)
        remote = RemoteRun(car, str(home.path), lambda answers=answers: next(answers, True))
        with pytest.raises(UploadError, match="stopped in the middle"):
            PolicyFetcher(car, remote, 0).fetch()
        assert car.fleet_policy.read_bytes() == b"old"
    assert fetcher_of(car, home.path).fetch() == 2


@pytest.mark.slow
def test_the_upload_command_fetches_too_with_no_torch(run, home):
    promote(home, 4)
    result = rc_car_rl("upload", run.path, "--to", home.path, without=["torch", "rclpy"])
    assert "Fetched policy 4" in result.stdout
    assert sampler_of(run).driver.version == 4

"""Whom a node listens to, and which car a command means, without ROS."""

import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rc_car_rl.cli.on_car import status_lines
from rc_car_rl.cli.which_car import target_of_a_stop
from rc_car_rl.ros.discovery import PEERS, RANGE, reach_in
from rc_car_rl.ros.running import GATE, announced, running
from rc_car_rl.run.directory import RunDir


@pytest.fixture(autouse=True)
def own_home(monkeypatch, tmp_path):
    monkeypatch.setenv("ROS_HOME", str(tmp_path / "ros"))


@pytest.mark.parametrize(
    "environment",
    [
        {},
        {RANGE: "SUBNET"},  # as a sourced Jazzy has it
        {"ROS_LOCALHOST_ONLY": "0"},  # and a sourced Humble
        {RANGE: "", PEERS: " ; "},
        {RANGE: "subnet"},
        {"CYCLONEDDS_URI": "buffers.xml", "FASTRTPS_DEFAULT_PROFILES_FILE": "buffers.xml"},
    ],
)
def test_a_node_hears_no_other_computer_unless_one_is_named(environment):
    assert reach_in(environment) == ({RANGE: "LOCALHOST", PEERS: ""}, [])


def test_named_peers_are_heard_and_the_rest_of_the_subnet_is_not():
    variables, peers = reach_in({RANGE: "SUBNET", PEERS: "127.0.0.2; localhost;"})
    assert set(peers) == {"127.0.0.2", "127.0.0.1"}
    assert variables == {RANGE: "LOCALHOST", PEERS: ";".join(peers)}


def test_a_peer_with_no_address_is_left_out_with_a_warning(caplog):
    assert reach_in({PEERS: "a..b;127.0.0.2"}).peers == ["127.0.0.2"]
    assert "'a..b'" in caplog.text


def test_a_name_server_that_never_answers_holds_up_no_stop(monkeypatch):
    real, over = socket.getaddrinfo, threading.Event()

    def getaddrinfo(name, *rest):
        return over.wait() and [] if name == "away" else real(name, *rest)

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    assert reach_in({PEERS: "away;127.0.0.2"}).peers == ["127.0.0.2"]
    over.set()


def test_discovery_that_the_user_set_up_is_left_alone():
    assert reach_in({RANGE: "SYSTEM_DEFAULT"}) == ({}, None)
    assert reach_in({RANGE: "SUBNET", "ROS_DISCOVERY_SERVER": "127.0.0.1:11811"}) == ({}, None)


@pytest.mark.parametrize(
    "environment", [{RANGE: "OFF"}, {RANGE: "SUBNET", "RMW_IMPLEMENTATION": "rmw_cyclonedds_cpp"}]
)
def test_where_the_range_is_kept_other_computers_are_still_not_heard(environment):
    assert reach_in(environment) == ({PEERS: ""}, [])


def test_a_gate_counts_as_running_until_its_process_dies(tmp_path):
    script = (
        "import sys; from rc_car_rl.ros.running import announced\n"
        "with announced('safety_gate', 5, '/red', sys.argv[1], own_domain=False):\n"
        "    print(flush=True); input()"
    )
    command, pipe = [sys.executable, "-c", script, tmp_path / "run"], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe) as gate:
        gate.stdout.readline()
        (found,) = running(tmp_path / "run")
        assert (found.domain, found.namespace, found.pid) == (5, "/red", gate.pid)
        assert running() == {found}
        assert not running(tmp_path / "other")
        gate.kill()
    assert not running() | running(tmp_path / "run")
    with announced(GATE, 5, "/red", tmp_path / "run", own_domain=False):
        pass
    assert not list(tmp_path.rglob("*.json"))


def test_a_gate_starts_where_nothing_can_be_written(tmp_path):
    (tmp_path / "ros").write_text("a file")
    with announced(GATE, 0, "/red", tmp_path / "run", own_domain=False):
        assert (len(running()), len(running(tmp_path / "run"))) == (0, 1)


@pytest.mark.parametrize(
    ("text", "overrides", "namespace"),
    [
        ("car: {namespace: /red}\ngate: {max_moter: 1}", [], "/red"),
        ("car: {namespace: /red, profile: gone.yaml}", [], "/red"),
        ("car: {profile: mushr, namespace: null}\ngaet: {}", [], "/car"),
        ("gate: {max_motor: lots}", [], "/rccar"),
        ("car: {namespace: /red}", ["gate.max_motor"], "/red"),
        ("car: [", ["car.namespace=/blue"], "/blue"),
        # Nothing tells which car is meant, so each is stopped.
        ("car: {namespace: /red}", ["namespace=/blue"], None),
        ("car: {namespace: /red}", ["car.namespace=blue"], None),
        ("car: {namspace: /red}", [], None),
        ("cra: {namespace: /red}", [], None),
        ("car: {profile: gone.yaml}", [], None),
        ("car: red", [], None),
        ("car: [", [], None),
        ("\0\0\0", [], None),
        ("", [], None),
    ],
)
def test_a_stop_finds_its_car_in_a_broken_config_and_says_what_is_wrong(
    text, overrides, namespace, tmp_path, caplog
):
    run = RunDir(tmp_path)
    run.config_file.write_text(text)
    for file in (None, run.config_file):
        caplog.clear()
        assert target_of_a_stop(run, file, overrides) == (namespace, False, 77)
        assert "in spite of this" in caplog.text


def test_a_stop_goes_to_the_runs_gate_whatever_has_become_of_its_config(tmp_path):
    run = RunDir(tmp_path)
    with announced(GATE, 0, "/red", run.path, own_domain=False):
        assert target_of_a_stop(run, None, []).namespace == "/red"
        for text in ("", "car: [", "car: {namespace: /rde}"):
            run.config_file.write_text(text)
            assert target_of_a_stop(run, None, []).namespace == "/red"
        assert target_of_a_stop(run, None, ["car.namespace=/blue"]).namespace == "/blue"
        assert target_of_a_stop(run, Path("gone.yaml"), []).namespace is None


@given(st.data())
def test_no_slip_of_one_character_sends_a_stop_to_the_default_car_alone(tmp_path, data):
    text = "car:\n  profile: rccar\n  namespace: /red\ngate:\n  max_motor: 0.2\n"
    at = data.draw(st.integers(0, len(text) - 1))
    (file := tmp_path / "car.yaml").write_text(
        text[:at] + data.draw(st.sampled_from(["", *" \t:x-[\n"])) + text[at + 1 :]
    )
    assert target_of_a_stop(RunDir(tmp_path / "run"), file, []).namespace != "/rccar"


def test_status_says_what_disarmed_the_gate_and_what_the_gamepad_needs():
    status = {"message": "disarmed", "armed": "false", "note": ""}
    assert status_lines(status | {"disarmed_by": "", "gamepad": ""}) == [
        "disarmed",
        "  armed: false",
    ]
    lines = status_lines(status | {"disarmed_by": "flip", "gamepad": "press Start"})
    assert lines[1].startswith("It was disarmed by: flip.")
    assert lines[2].endswith("press Start")

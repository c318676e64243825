import itertools
import os
import signal
import subprocess
from pathlib import Path

import pytest

from commands import ON_THE_CAR
from peers import Peer, Process, until
from rc_car_rl.ros.child_node import node_command

# Each of pytest-xdist's workers has twenty domains of its own.
_FIRST_DOMAIN = 1 + 20 * (int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % 5)
_DOMAINS = itertools.count(os.getpid())


@pytest.fixture(autouse=True, scope="session")
def as_between_processes(tmp_path_factory):
    """Has the nodes of this process talk to each other as a car and its driver do.

    Within a process Fast DDS takes a short cut, on which a reliable reader never asks again for
    what it has missed. The setting is read once, as the process's first node is made.
    """
    with pytest.MonkeyPatch.context() as patch:
        profile = Path(__file__).with_name("in_one_process.xml")
        patch.setenv("FASTRTPS_DEFAULT_PROFILES_FILE", str(profile))
        patch.setenv("ROS_DOMAIN_ID", str(_FIRST_DOMAIN))
        patch.setenv("ROS_HOME", str(tmp_path_factory.mktemp("ros")))
        Peer().close()


@pytest.fixture(autouse=True)
def own_domain(monkeypatch, tmp_path):
    monkeypatch.setenv("ROS_DOMAIN_ID", str(_FIRST_DOMAIN + next(_DOMAINS) % 20))
    monkeypatch.setenv("ROS_HOME", str(tmp_path / "ros"))


@pytest.fixture
def mock_domain(own_domain):
    """For sim.ros_domain, since tests that run side by side can't all have the default."""
    return _FIRST_DOMAIN + next(_DOMAINS) % 20


@pytest.fixture
def start(tmp_path):
    """Starts a node by its name and parameters, or any command, and ends it after the test."""
    processes = []

    def start(what, **parameters):
        command = node_command(what, parameters) if isinstance(what, str) else what
        if what not in ("mock_car", "trainer") and isinstance(what, str):
            command = [*ON_THE_CAR, *command]
        processes.append(Process(command, tmp_path / f"process{len(processes)}.log"))
        return processes[-1]

    yield start
    for process in reversed(processes):
        process.send_signal(signal.SIGCONT)
        process.send_signal(signal.SIGINT)
        try:
            process.wait(30)
        except subprocess.TimeoutExpired:
            process.kill()
        print(process.args, process.log, f"exit code {process.returncode}", sep="\n")
    assert not any("Traceback" in process.log for process in processes)


@pytest.fixture
def peer(own_domain):
    peer = Peer()
    yield peer
    peer.close()


@pytest.fixture
def running_mock(start, peer):
    """Starts the mock and waits for it, since a command expects a car that is running."""

    def is_up():
        names = [name for name, _ in peer.node.get_topic_names_and_types()]
        return any(peer.node.count_publishers(n) for n in names if n.endswith("/mock/pose"))

    def running_mock(**parameters):
        mock = start("mock_car", **parameters)
        until(is_up)
        return mock

    return running_mock

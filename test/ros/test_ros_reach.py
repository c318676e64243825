"""Which gates a command reaches."""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from sensor_msgs.msg import JointState
from std_srvs.srv import Trigger

from commands import RC_CAR_RL, printed
from peers import Peer, until
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.ros import remote, which_car
from rc_car_rl.ros.discovery import SET_ENVIRONMENT
from rc_car_rl.ros.running import GATE, MOCK, announced

CALLER = """
import sys
from rc_car_rl.ros.link import Link
link = Link("caller")
link.namespace = "/rccar"
print(link.call("gate/arm", float(sys.argv[1])))
"""
SERVER = """
from rc_car_rl.ros.link import Link
link = Link("server")
link.serve("/rccar/gate/arm", lambda: (True, "armed"))
print("serving", flush=True)
while True:
    link.wait([], 1)
"""


@pytest.fixture(autouse=True)
def own_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name, value in SET_ENVIRONMENT.items():  # so that they are put back
        monkeypatch.setenv(name, value)


@pytest.fixture
def gate():
    """Makes a stand-in with a gate's services, and returns the calls that it gets."""
    with ExitStack() as stack:

        def gate(namespace):
            node, calls = stack.enter_context(closing(Peer())).node, []
            node.create_publisher(JointState, f"{namespace}/gate/applied", 1)
            for verb in ("arm", "release", "disarm", "estop"):

                def answer(request, response, verb=verb):
                    calls.append(verb)
                    return Trigger.Response(success=True, message=f"did {verb}")

                node.create_service(Trigger, f"{namespace}/gate/{verb}", answer)
            return calls

        yield gate


def test_a_stop_reaches_each_gate_of_its_car_even_a_late_one_and_arming_reaches_none(
    gate, start, monkeypatch
):
    monkeypatch.setattr(remote, "_SETTLE_S", remote.DISCOVERY_S)  # for a busy machine
    first, neighbour = gate("/rccar"), gate("/red")
    command = start([*RC_CAR_RL, "car", "estop", "--set", "car.namespace=/rccar"])
    until(lambda: first)
    second = gate("/rccar")
    assert command.wait(60) == 0
    assert "2 of 2 gates in /rccar confirmed: did estop" in command.log
    for verb in ("arm", "release"):
        with pytest.raises(RcCarError, match="2 gates run in /rccar"):
            printed("car", verb)
    assert (set(first), set(second), neighbour) == ({"estop"}, {"estop"}, [])


def test_a_stop_says_that_a_frozen_gate_did_not_confirm(gate, start, monkeypatch):
    monkeypatch.setattr(remote, "_PATIENCE_S", remote.DISCOVERY_S)
    frozen = start("safety_gate")
    until(lambda: "the gate is disarmed" in frozen.log)
    frozen.send_signal(signal.SIGSTOP)
    calls = gate("/rccar")
    with (
        announced(GATE, int(os.environ["ROS_DOMAIN_ID"]), "/rccar", "", own_domain=False),
        pytest.raises(RcCarError, match=r"1 of 2 gates in /rccar confirmed.*may still be driving"),
    ):
        printed("car", "disarm")
    assert set(calls) == {"disarm"}


@pytest.mark.parametrize("text", ["car: {namspace: /red}", "car: {namespace: /rde}", None])
def test_a_broken_or_missing_config_still_stops_the_car(text, gate, start):
    calls = gate("/red")
    if text:
        Path("runs/car").mkdir(parents=True)
        Path("runs/car/config.yaml").write_text(text)
    command = start([*RC_CAR_RL, "car", "estop"])
    until(lambda: calls or command.poll() is not None)
    assert set(calls) == {"estop"}
    assert ("unknown key car.namspace" in command.log) == ("namspace" in str(text))


def test_commands_find_the_mocks_domain_from_its_run(start, gate, mock_domain, monkeypatch):
    real, users = gate("/rccar"), os.environ["ROS_DOMAIN_ID"]
    given = {"run_dir": "runs/mock", "set": f"sim.ros_domain={mock_domain}"}
    nodes = [start(name, mock=True, own_domain=True, **given) for name in (MOCK, GATE)]
    until(lambda: "the gate is armed" in nodes[1].log)
    assert f"the mock is in ROS domain {mock_domain}" in nodes[0].log
    for arguments, said in (
        (["fault", "pulse"], "injecting pulse"),
        (["car", "status", "--run", "runs/mock"], "armed: true"),
        (["car", "arm"], "did arm"),
    ):
        monkeypatch.setenv("ROS_DOMAIN_ID", users)
        assert said in printed(*arguments)
    assert set(real) == {"arm"}


def test_a_mock_never_takes_a_stop_that_may_be_meant_for_a_car(run, monkeypatch):
    def domain_for(run_dir=None, shell="5", peers="", anyone=False, **purpose):
        monkeypatch.setenv("ROS_DOMAIN_ID", shell)
        monkeypatch.setenv("ROS_STATIC_PEERS", peers)
        monkeypatch.setattr(which_car, "_is_anyone_there", lambda: anyone)
        which_car.find_car(run_dir, 77, **purpose)
        return int(os.environ["ROS_DOMAIN_ID"])

    # Its mock has ended.
    assert domain_for(run.path, to_stop=True) == 5
    assert domain_for(run.path, to_go=True) == 77
    with announced(GATE, 6, "/rccar", run.path, own_domain=False):
        assert domain_for(run.path, to_stop=True) == domain_for(run.path, to_go=True) == 6
        assert domain_for(to_go=True) == 5
    with announced(GATE, 80, "/rccar", run.path, own_domain=True):
        assert domain_for(to_stop=True) == domain_for(run.path, anyone=True, to_stop=True) == 80
        assert domain_for(anyone=True, to_stop=True) == domain_for(anyone=True) == 5
        assert domain_for(peers="127.0.0.2", to_stop=True) == 5
        with announced(GATE, 5, "/rccar", "", own_domain=False):  # it may be frozen
            assert domain_for(to_stop=True) == domain_for(shell="80", to_stop=True) == 5
            assert domain_for(shell="80", to_go=True) == 80
        which_car.CARS_RUN.mkdir(parents=True)  # its gate may just have died
        assert (domain_for(to_stop=True), domain_for()) == (5, 80)
    with announced(GATE, 6, "/rccar", which_car.CARS_RUN, own_domain=False):
        assert (domain_for(shell="", to_stop=True), domain_for(to_stop=True)) == (6, 5)


@pytest.mark.parametrize("verb", ["arm", "release", "continue"])
def test_a_word_for_one_run_never_lets_another_runs_car_go(verb, gate, monkeypatch):
    monkeypatch.setattr(which_car, "DISCOVERY_S", 0)
    calls, domain = gate("/rccar"), int(os.environ["ROS_DOMAIN_ID"])
    with pytest.raises(RcCarError, match="nothing runs in runs/mokc, and it is no run"):
        printed("car", verb, "--run", "runs/mokc")
    Path("runs/mock").mkdir(parents=True)
    with (
        announced(GATE, domain, "/rccar", "runs/car", own_domain=False),
        pytest.raises(RcCarError, match=r"the gate in /rccar drives for .*runs/car"),
    ):
        printed("car", verb, "--run", "runs/mock")
    assert calls == []


def test_a_fault_for_one_run_goes_to_no_other_mock():
    with announced(MOCK, 80, "/rccar", "runs/other", own_domain=True):
        assert not which_car.find_mock(Path("runs/typo"), 77)
        assert which_car.find_mock(None, 77)


@pytest.mark.skipif(os.geteuid() != 0, reason="making a network namespace needs root")
def test_another_computer_gets_in_only_where_the_car_names_it(start):
    inside, holders = {}, {}
    for host in (1, 2):
        script = "ip link set lo up; mount -t tmpfs tmpfs /dev/shm; echo up; exec sleep inf"
        holder = holders[host] = start(["unshare", "--net", "--mount", "sh", "-ec", script])
        until(lambda: holder.log)  # noqa: B023
        if holder.log != "up\n":
            pytest.skip(f"can't make a network namespace: {holder.log}")
        inside[host] = ["nsenter", f"--target={holder.pid}", "--net", "--mount"]

    def ip(host, words):
        return subprocess.check_output([*inside[host], "ip", *words.split()], text=True)

    def python(host, peers, *arguments):
        return [*inside[host], "env", f"ROS_STATIC_PEERS={peers}", sys.executable, "-c", *arguments]

    ip(1, f"link add wifi type veth peer name wifi netns {holders[2].pid}")
    for host in inside:
        ip(host, f"address add 10.77.0.{host}/24 dev wifi")
        ip(host, "link set wifi up")
    # A link takes up to a second to come up, and DDS uses only those that are up as it starts.
    until(lambda: all("state UP" in ip(host, "link show wifi") for host in inside))
    for peers, gets_in in (("10.77.0.2", True), ("10.77.0.3", False), ("", False)):
        car = start(python(1, peers, SERVER))
        until(lambda: "serving" in car.log)  # noqa: B023
        local = start(python(1, "", CALLER, "60"))
        other = start(python(2, "10.77.0.1", CALLER, "60" if gets_in else "4"))
        assert (local.wait(90), other.wait(90)) == (0, 0)
        assert ("armed" in local.log, "armed" in other.log) == (True, gets_in)
        car.kill()

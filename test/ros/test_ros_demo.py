import json
import os
import re
import select
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from std_msgs.msg import Float32, Int32

from commands import HEADLONG_FLAGS, RC_CAR_RL, as_json, rc_car_rl
from drives import QUICK
from peers import children_of, is_alive, until
from rc_car_rl.ros.discovery import confine_to_localhost
from rc_car_rl.run.directory import RunDir

PROFILE = """<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
<participant profile_name="p" is_default_profile="true"><rtps><builtin><initialPeersList>
<locator><udpv4><address>127.0.0.1</address><port>{port}</port></udpv4></locator>
</initialPeersList></builtin></rtps></participant></profiles>"""


def test_demo_is_four_local_nodes_that_leave_nothing_behind_and_carry_on(
    start, peer, mock_domain, tmp_path, monkeypatch
):
    commands = peer.listen("cmd/motor", Float32)  # a real driver that only listens
    monkeypatch.setenv("ROS_STATIC_PEERS", "127.0.0.2")
    run = RunDir(tmp_path / 'my "run": 1')
    arguments = ["demo", "--out", str(run.path), *HEADLONG_FLAGS]
    arguments += ["--set", f"sim.ros_domain={mock_domain}"]
    for number, code in ((signal.SIGINT, 130), (signal.SIGKILL, -9)):
        demo, count = start([*RC_CAR_RL, *arguments, "--speed", "5"]), len(run.driven())
        until(lambda: len(run.driven()) > count)  # noqa: B023
        nodes = children_of(demo).values()
        assert len(nodes) == 4
        for pid in nodes:
            environment = Path(f"/proc/{pid}/environ").read_text().split("\0")
            assert "ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST" in environment
            assert f"ROS_DOMAIN_ID={mock_domain}" in environment
            assert "ROS_STATIC_PEERS=127.0.0.2" not in environment
        assert f"the mock is in ROS domain {mock_domain}" in demo.log
        demo.send_signal(number)
        assert demo.wait(90) == code
        until(lambda: not any(map(is_alive, nodes)), 0 if code == 130 else 60)  # noqa: B023
    result = as_json(*arguments, "--minutes", 1, program=[sys.executable, "-m", "brief"])
    assert (result["steps"], result["faults"]) == (240, 0)
    assert Path(result["report"]).read_text().count("<article") >= result["crashes"] > 3
    assert result["hard_hits"] > result["crashes"] / 2
    final = json.loads((run.metrics / "evaluation.json").read_text())
    assert (final["frames"], final["stops"]) == ("128x72 colour JPEG", result["stops"])
    assert (run.path / "report_files" / "map.png").is_file()
    assert not commands


def test_demo_refuses_to_arm_in_a_real_cars_domain_and_sends_it_nothing(peer, tmp_path):
    peer.publisher("mode", Int32)
    commands = [peer.listen(topic, Float32) for topic in ("cmd/motor", "cmd/steer", "encoder/both")]
    domain = f"sim.ros_domain={os.environ['ROS_DOMAIN_ID']}"
    result = rc_car_rl("demo", "--out", tmp_path / "run", "--set", domain)
    assert result.returncode == 1
    assert "another node (peer) publishes /rccar/mode" in result.stderr
    assert "give this mock another sim.ros_domain" in result.stderr
    assert commands == [[], [], []]


def test_the_mocks_nodes_end_when_a_real_car_appears_later(start, peer):
    mock, gate = start("mock_car", mock=True), start("safety_gate", mock=True)
    until(lambda: "the gate is armed" in gate.log)
    peer.publisher("encoder/both", Float32)
    assert (gate.wait(60), mock.wait(60)) == (1, 1)
    assert "refusing to arm" in gate.log


def test_a_dds_profile_in_the_working_directory_reaches_no_peer(tmp_path, monkeypatch):
    script = "import rclpy, time; rclpy.init(); node = rclpy.create_node('n'); time.sleep(1)"
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        for name in ("FASTRTPS", "FASTDDS"):
            profile = PROFILE.format(port=listener.getsockname()[1])
            (tmp_path / f"DEFAULT_{name}_PROFILES.xml").write_text(profile)
        monkeypatch.setattr(os, "environ", dict(os.environ))
        loose = dict(os.environ)
        confine_to_localhost()
        for environment, reaches in ((os.environ, False), (loose, True)):
            subprocess.run(
                [sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True
            )
            assert bool(select.select([listener], [], [], 0)[0]) == reaches


def test_nodes_end_even_if_demo_is_killed_as_it_starts_them(start, mock_domain, tmp_path):
    domain = f"sim.ros_domain={mock_domain}"
    demo = start([*RC_CAR_RL, "demo", "--out", str(tmp_path / "run"), "--set", domain])
    children = Path(f"/proc/{demo.pid}/task/{demo.pid}/children")
    nodes = until(lambda: len(ids := children.read_text().split()) == 4 and ids)
    demo.kill()
    until(lambda: not any(map(is_alive, nodes)), 60)


def test_the_mock_refuses_to_feed_a_real_cars_gate(start, peer):
    start("safety_gate")
    motors = peer.listen("cmd/motor", Float32)
    until(lambda: motors)
    mock = start("mock_car", mock=True)
    assert mock.wait(60) == 1
    assert "(safety_gate) publishes /rccar/" in mock.log


@pytest.mark.skipif(not shutil.which("ros2"), reason="needs ros2 launch")
def test_each_launch_file_runs_under_ros2_launch(start, peer, mock_domain, tmp_path):
    def launch(name, run, *arguments):
        changes = f"set:={' '.join(QUICK)} sim.ros_domain={mock_domain}"
        settings = [f"run_dir:={run.path}", changes, *arguments]
        return start(["ros2", "launch", "rc_car_rl", f"{name}.launch.xml", *settings])

    def await_a_policy_and_end(run, launches, number):
        until(lambda: any(summary.policy_versions[-1] for summary in run.driven()), 180)
        nodes = [pid for process in launches for pid in children_of(process).values()]
        for process in launches:
            process.send_signal(number)
        until(lambda: not any(map(is_alive, nodes)))

    run = RunDir(tmp_path / "mock")
    commands, mock = peer.listen("cmd/motor", Float32), launch("mock", run, "speed:=10")
    await_a_policy_and_end(run, [mock], signal.SIGINT)
    assert f"the mock is in ROS domain {mock_domain}" in mock.log
    assert not commands
    run = RunDir(tmp_path / "car")
    start("mock_car")
    trainers = RunDir(tmp_path / "trainer")
    car = launch("car", run, f"upload_to:={trainers.path}")
    assert peer.call("gate/arm")
    second = launch("car", RunDir(tmp_path / "second"), "sampler:=false")
    second.wait(120)
    assert len(re.findall(r"safety_gate.*process started", second.log)) == 1
    (gate,) = (pid for command, pid in children_of(car).items() if "safety_gate" in command)
    os.kill(gate, signal.SIGKILL)
    until(lambda: len(re.findall(r"safety_gate.*the gate is disarmed", car.log)) == 2)
    assert peer.call("gate/arm")
    await_a_policy_and_end(run, [car, launch("trainer", trainers)], signal.SIGTERM)

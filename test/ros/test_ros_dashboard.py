"""The dashboard node, from headless Chromium to the mock's wheels."""

import os
import re
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest
from playwright.sync_api import TimeoutError as Timeout
from playwright.sync_api import expect
from rclpy.qos import ReliabilityPolicy
from sensor_msgs.msg import JointState
from std_msgs.msg import Float32

from browser import Client, need_chromium, phone
from commands import RC_CAR_RL, printed, result_of
from drives import numbered_episode, untrained_policy
from peers import until
from rc_car_rl import load_config, read_episode
from rc_car_rl.cli.supervisor import Keyboard
from rc_car_rl.core.files import write_whole
from rc_car_rl.model.file import pack_policy
from rc_car_rl.ros import dashboard as node
from rc_car_rl.ros.link import Link
from rc_car_rl.ros.questions import Questions
from rc_car_rl.run.directory import RunDir
from test_ros_task import KEYS as CRAWL

# The car crawls until the test raises its goal, so that it has room.
KEYS = [*CRAWL, "action.max_speed_mps=0.4", "reset.wait_for_operator=true"]


def client_of(process):
    return Client(until(lambda: re.search(r"The dashboard is at (\S+)\n", process.log))[1])


def test_a_phone_watches_and_works_the_mock_car(start, peer, tmp_path):
    need_chromium()
    run, policy = RunDir(tmp_path / "run"), untrained_policy(load_config(None, KEYS), 7)
    policy.model.members[0].encoder.depths.bias.data -= 5  # so that it sees no danger
    write_whole(run.sampler_policy, pack_policy(policy))
    settings = {"run_dir": str(run.path), "set": " ".join(KEYS)}
    # The mock costs the most, so it starts when the others have.
    _, _, dashboard = (start(name, **settings) for name in ("safety_gate", "sampler", "dashboard"))
    client = client_of(dashboard)
    start("mock_car")
    motors = peer.listen("cmd/motor", Float32)

    def heard_by_the_dashboard(topic):
        found = peer.node.get_subscriptions_info_by_topic(f"/rccar/{topic}")
        return {info.qos_profile.reliability for info in found if info.node_name == "dashboard"}

    def live(key):
        return client("live")[key]

    def insist(act, is_done):
        """On a busy machine the server may refuse a press as late, and a person presses again."""
        for _ in range(40):
            with suppress(Timeout):
                act()
            for _ in range(10):
                page.wait_for_timeout(100)
                if is_done():
                    return
        raise AssertionError("it never took effect")

    def tap(name):
        return lambda: page.get_by_role("button", name=re.compile(name)).tap(timeout=2000)

    def arm():
        for pause_ms in (1600, 500):
            page.wait_for_timeout(pause_ms)
            tap("to arm|^Arm")()

    def slide(name, value):
        return lambda: page.get_by_label(name).fill(value, timeout=2000)

    def refusal(path, body):
        """Empty where a busy machine gave no answer in time."""
        status, said = client.ask(f"/api/{path}", body)
        assert status != 200
        return "" if re.search("answer|silent", said["detail"]) else said["detail"]

    assert client.ask("/api/car/arm", {}, Authorization=None)[0] == 403
    until(lambda: motors and peer.node.count_subscribers("/diagnostics"))
    assert heard_by_the_dashboard("camera/image_raw/compressed") == set()
    until(lambda: live("sampler") and live("battery_v"))

    with phone(client.url) as page:
        title = page.locator("#title")
        expect(page.locator("#camera")).to_have_attribute("data-frames", re.compile(r"[3-9]|\d\d"))
        for topic in ("camera/image_raw/compressed", "plan/map", "gate/applied"):
            assert until(lambda: heard_by_the_dashboard(topic)) == {ReliabilityPolicy.BEST_EFFORT}  # noqa: B023
        expect(title).to_have_text("Disarmed")
        expect(page.locator("#policy")).to_have_text("v7")
        expect(page.locator("#battery")).to_have_text(re.compile(r"\d\.\d V"))
        assert {motor.data for motor in motors} == {0}

        insist(arm, lambda: (live("gate") or {}).get("armed"))
        insist(tap("Continue"), lambda: live("plan") and live("map"))
        expect(page.locator("#above")).to_be_visible()
        insist(slide("Speed cap", "0.2"), lambda: (live("gate") or {}).get("speed_cap_mps") == 0.2)
        insist(slide("Goal speed", "0.4"), lambda: live("sampler").get("goal.speed_mps") == 0.4)
        until(lambda: live("speed_mps") == pytest.approx(0.2, abs=0.03) and motors[-1].data > 0)

        page.locator("#estop").tap()
        expect(title).to_have_text("E-stop")
        until(lambda: motors[-1].data == 0 and abs(live("speed_mps") or 0) < 0.01)
        assert "release it first" in until(lambda: refusal("car/arm", {}))
        assert "greater than or equal to 0" in until(lambda: refusal("goal", {"speed_mps": -1}))
        assert "must be 0.2 or more" in until(lambda: refusal("speed-cap", {"speed_mps": 0}))

        last = until(lambda: client("run")["last"])
        episode = read_episode(last["bag"])
        assert (episode.end, "e-stop" in last["reason"]) == ("fault", True)
        assert episode.applied[:, 1].max() == pytest.approx(0.2)
        assert episode.asked[:, 1].max() > 0.3
        assert 0 <= client(f"rollouts/{last['name']}/steps")[0]["risk"] <= 1
        insist(tap("Discard"), lambda: client("run")["last"]["status"] == "excluded")
        assert result_of("episodes", run.path, last["name"])["episodes"][0]["status"] == "excluded"

        dashboard.send_signal(signal.SIGINT)
        expect(title).to_have_text("Connection lost")
        assert dashboard.wait(60) == 0


def test_the_command_reaches_one_of_two_cars_whose_gate_keeps_the_cap(start, peer, tmp_path):
    (run := RunDir(tmp_path / "run")).adopt(load_config(None, ["car.namespace=/red"]), drives=True)
    other, gate = start("safety_gate"), start("safety_gate", run_dir=str(run.path))
    client = client_of(start([*RC_CAR_RL, "dashboard", run.path]))
    until(lambda: "disarmed" in other.log and client("live")["gate"])
    until(lambda: client.ask("/api/speed-cap", {"speed_mps": 1})[0] == 200)
    gate.send_signal(signal.SIGINT)
    assert gate.wait(60) == 0
    gate = start("safety_gate", run_dir=str(run.path))
    until(lambda: "the speed cap is 1 m/s" in gate.log)
    assert "cap" not in other.log
    peer.node.create_publisher(JointState, "/red/gate/applied", 1)
    until(lambda: client("live")["situation"]["title"] == "More than one car")


def test_the_command_looks_for_a_simulated_runs_car_on_this_computer_alone(
    run, tmp_path, monkeypatch
):
    (undriven := RunDir(tmp_path / "undriven")).adopt(load_config(), drives=True)
    peers = []
    monkeypatch.setenv("ROS_STATIC_PEERS", "127.0.0.1")
    monkeypatch.setenv("SKIP_DEFAULT_XML_FILE", "1")  # so that it is put back
    monkeypatch.setattr(node, "serve", lambda *_: peers.append(os.environ.get("ROS_STATIC_PEERS")))
    for shown in (undriven, run):
        printed("dashboard", shown.path)
    assert peers == ["127.0.0.1", None]


def test_a_supervisor_may_answer_over_ros(peer, monkeypatch):
    reading, writing = os.pipe()
    with (
        open(reading) as keyboard,  # noqa: PTH123
        open(writing, "w"),  # noqa: PTH123
        closing(Link("sampler")) as link,
        ThreadPoolExecutor() as thread,
    ):
        monkeypatch.setattr(sys, "stdin", keyboard)
        link.use_car(load_config().car)
        supervisor = Keyboard(0.25, stop := threading.Event(), Questions(link, list))
        statuses, episode = (
            peer.listen("sampler/status", JointState),
            numbered_episode(1, 3, "timeout"),
        )
        try:
            for ask, about, question, wrong, verb, answer in [
                (supervisor.keeps, episode, "keep", "continue", "discard", False),
                (supervisor.retries, "a fault", "retry", "keep", "continue", True),
                (supervisor.keeps, episode, "keep", "continue", "keep", True),
            ]:
                asked = thread.submit(ask, about)
                until(lambda: statuses and statuses[-1].header.frame_id == question)  # noqa: B023
                assert not peer.call(f"operator/{wrong}")
                caller = thread.submit(peer.call, f"operator/{verb}")
                assert asked.result(120) == answer
                until(lambda: link.wait([], 0) or caller.done())  # noqa: B023
        finally:
            stop.set()

import signal
import time
from contextlib import closing

import cv2
import numpy as np
import pytest
from geometry_msgs.msg import Accel, Quaternion, Vector3
from rosbags.highlevel import AnyReader
from sensor_msgs.msg import CameraInfo, CompressedImage
from std_msgs.msg import Float32, Int32

from peers import until
from physics import car_in
from played_car import CAMERA
from rc_car_rl import CarEnv, RosCar, load_config, read_episode
from rc_car_rl.driving.sampler import resume_sampler
from rc_car_rl.run.directory import RunDir, bags_in

RCCAR = {
    Float32: "steer motor encoder/left encoder/right encoder/both battery/a battery/b",
    Int32: "mode battery/low collision/all collision/flip collision/jolt collision/stuck "
    "collision/bumper",
    CompressedImage: "camera/image_raw/compressed",
    Quaternion: "orientation/quat",
    Vector3: "orientation/rpy",
    Accel: "imu",
}


def start_fast_car(start, overrides=""):
    start("mock_car", speed=50.0, mock=True, set=overrides)
    return start("safety_gate", use_sim_time=True, set=overrides)


def test_the_mock_speaks_the_rccars_topics_and_holds_its_last_command(start, peer):
    start("mock_car")
    heard = {t: peer.listen(t, kind) for kind, names in RCCAR.items() for t in names.split()}
    until(lambda: all(heard.values()))
    frame = np.frombuffer(heard[CAMERA][0].data, np.uint8)
    assert cv2.imdecode(frame, cv2.IMREAD_UNCHANGED).shape == (480, 640, 3)
    motor = peer.publisher("cmd/motor", Float32)
    until(lambda: motor.publish(Float32(data=0.5)) or heard["motor"][-1].data == 0.5)
    until(lambda: heard["collision/stuck"][-1].data or heard["collision/flip"][-1].data)
    assert heard["motor"][-1].data == 0.5


@pytest.mark.parametrize("fast", [False, True], ids=["real time", "fast"])
def test_episodes_read_back_equal_the_live_ones_over_dds(start, peer, tmp_path, fast):
    run = RunDir(tmp_path / "run")
    config = load_config(None, ["minutes=0.1", "car.stale_s=3", "reset.health_timeout_s=1e6"])
    if fast:
        start_fast_car(start)
    else:
        start("mock_car")
        start("safety_gate", set="car.stale_s=3 gate.timeout_s=2")
        assert peer.call("gate/arm")
    with CarEnv(RosCar(config, use_sim_time=fast), config) as env:
        sampler = resume_sampler(run, env, 0, simulated=True)
        with closing(sampler.recorder):
            live = []
            while not sampler.finished:
                live.append(sampler.drive().episode)
    assert [read_episode(bag) for bag in bags_in(run.bags)] == live
    fastest_mps = max(episode.states[:, 2].max() for episode in live)
    assert fastest_mps == pytest.approx(config.planner.crawl_mps, rel=0.25)
    with AnyReader(bags_in(run.bags)[:1]) as reader:
        counts = {
            name.removeprefix("/recorded"): topic.msgcount for name, topic in reader.topics.items()
        }
    assert {f"/rccar/{topic}" for names in RCCAR.values() for topic in names.split()} < set(counts)
    assert counts[f"/rccar/{CAMERA}"] == len(live[0]) + 1
    assert fast or counts["/rccar/imu"] > 3 * len(live[0])


def test_a_fast_mock_waits_for_a_slow_node_but_a_frozen_one_trips_the_gate(start, tmp_path):
    gate = start_fast_car(start, "sim.patience_s=4")
    run = RunDir(tmp_path / "run")
    sampler = start("sampler", run_dir=str(run.path), use_sim_time=True)
    until(run.driven)
    for _ in range(4):
        sampler.send_signal(signal.SIGSTOP)
        time.sleep(0.3)  # fifteen seconds of the mock's time, had it not waited
        sampler.send_signal(signal.SIGCONT)
        time.sleep(0.1)
    assert "stopped the car" not in gate.log
    assert {summary.end for summary in run.driven()} == {"collision"}

    def trips():  # a freeze may come while the car stands still
        sampler.send_signal(signal.SIGSTOP)
        time.sleep(5)
        sampler.send_signal(signal.SIGCONT)
        time.sleep(0.3)
        return "stopped the car: stale command" in gate.log

    until(trips)
    count = len(run.driven())
    until(lambda: len(run.driven()) > count + 2)


def test_the_mock_puts_a_wedged_car_back(start, tmp_path):
    start_fast_car(start)
    run = RunDir(tmp_path / "run")
    start("sampler", run_dir=str(run.path), use_sim_time=True, set="reset.backup_s=0")
    rescued = until(lambda: [summary for summary in run.driven() if summary.rescues])
    assert rescued[0].metres > 0.9


def test_on_mujoco_it_publishes_its_calibration_and_a_real_jolt_ends_the_rollout(start, peer):
    car_in("sim.world=room")
    keys = "sim.backend=mujoco sim.world=room"
    infos, frames = (
        peer.listen("camera/camera_info", CameraInfo),
        peer.listen(CAMERA, CompressedImage),
    )
    start_fast_car(start, keys)
    config = load_config(None, [*keys.split(), "reset.health_timeout_s=1e6"])
    with CarEnv(RosCar(config, use_sim_time=True), config) as env:
        env.reset()
        steps = 1
        while not any((result := env.step(np.zeros(1, np.float32)))[2:4]):
            steps += 1
    assert (result[4]["end"], 6 <= steps <= 20) == ("collision", True)
    until(lambda: infos and frames)
    frame = cv2.imdecode(np.frombuffer(frames[0].data, np.uint8), cv2.IMREAD_UNCHANGED)
    assert (infos[0].height, infos[0].width, 3) == frame.shape == (72, 128, 3)
    assert infos[0].k[0] == pytest.approx(128 / np.radians(120))

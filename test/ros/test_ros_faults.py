"""The whole loop against a fast mock that suffers faults."""

import numpy as np
import pytest
from sensor_msgs.msg import JointState

from commands import as_json
from peers import until
from rc_car_rl import read_episode
from rc_car_rl.run.directory import RunDir

# Slow, so that a fault finds the car in mid-rollout and not backing up.
SLOW = "action.min_speed_mps=0.3 action.max_speed_mps=0.3 max_rollout_steps=100"


def start_loop(start, run, overrides):
    shared = {"run_dir": str(run.path), "set": overrides}
    start("mock_car", speed=40.0, mock=True, **shared)
    start("safety_gate", use_sim_time=True, **shared)
    return start("sampler", use_sim_time=True, **shared)


def test_each_fault_ends_a_rollout_with_its_reason_and_the_car_drives_on(start, peer, tmp_path):
    run = RunDir(tmp_path / "run")
    start_loop(start, run, SLOW)
    until(run.driven)
    assert as_json("fault", "low-battery") == {"message": "injecting low_battery"}
    faults = [
        ("low_battery", "fault", "the battery is low"),
        ("dropped_frames", "fault", "nothing new on /rccar/camera/image_raw/compressed"),
        ("frozen_frames", "fault", "the camera's picture is frozen"),
        ("stall", "fault", "/rccar/encoder/both"),
        ("takeover", "takeover", "the radio has taken over"),
    ]
    for name, end, words in faults:

        def has_struck(name=name, end=end, words=words):
            count = len(run.driven())
            assert peer.call(f"mock/fault/{name}")
            until(lambda: len(run.driven()) > count + 2)
            return [s for s in run.driven()[count:] if s.end == end and words in s.reason]

        summary = until(has_struck)[0]
        assert len(read_episode(run.bags / summary.id)) == summary.steps > 0
    until(lambda: peer.call("mock/fault/takeover") and [s for s in run.driven() if s.human])
    by_hand = max((s for s in run.driven() if s.human), key=lambda summary: summary.steps)
    episode = read_episode(run.bags / by_hand.id)
    assert episode.applied[:-1, 1] == pytest.approx(0.8)
    assert np.array_equal(episode.asked, episode.applied)


def test_without_the_mock_parameter_nobody_arms_the_gate_after_a_fault(start, peer):
    start("mock_car", speed=20.0)
    gate = start("safety_gate", use_sim_time=True)
    answers = peer.listen("gate/applied", JointState)
    until(lambda: answers and peer.call("mock/fault/flip"))
    until(lambda: "disarmed by: flip" in gate.log and "flip" not in answers[-1].header.frame_id)
    count = len(answers)
    until(lambda: len(answers) > count + 60)
    assert all("disarmed" in answer.header.frame_id for answer in answers[count:])


def test_a_car_with_no_flags_learns_of_its_crashes_from_the_gate(start, tmp_path):
    run = RunDir(tmp_path / "run")
    sampler = start_loop(start, run, "car.profile=cmd_vel minutes=1")
    assert sampler.wait(200) == 0
    crashes = [read_episode(run.bags / s.id) for s in run.driven() if s.end == "collision"]
    assert len(crashes) >= len(run.driven()) - 1 > 3
    for episode in crashes:
        assert episode.states[:, 0].tolist() == [0] * len(episode) + [1]
        assert episode.applied[-1].tolist() == pytest.approx(episode.asked[-1].tolist())
    # It crawls at 0.5 m/s, and each crash is found before it has stood for a step.
    assert np.median([episode.states[-2, 2] for episode in crashes]) > 0.45

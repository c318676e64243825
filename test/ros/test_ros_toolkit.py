"""The commands that take the sampler's place, in real time."""

import json
import signal
import subprocess
from contextlib import closing

import pytest
from std_msgs.msg import Float32

from commands import ON_THE_CAR, RC_CAR_RL, as_json, rc_car_rl
from drives import quick_config, student_file, untrained_policy
from manual import train_with_stable_baselines
from peers import until
from rc_car_rl import RosCar, collect, load_config, read_episode
from rc_car_rl.bags.steps import open_own_bag
from rc_car_rl.core.episode import Intent, Pace
from rc_car_rl.core.errors import NOT_ON_THE_CAR
from rc_car_rl.core.observation import SPEED
from rc_car_rl.model.file import pack_policy
from rc_car_rl.policy.driver import replay_driver
from rc_car_rl.run.directory import RunDir, bags_in

PATIENT = ["car.stale_s=3", "gate.timeout_s=2", "reset.backup_s=0.6"]
FLAGS = [word for override in PATIENT for word in ("--set", override)]


@pytest.fixture
def car(start, running_mock, peer):
    running_mock()
    start("safety_gate", set=" ".join(PATIENT))
    assert peer.call("gate/arm")


def test_a_chosen_policy_is_scored_on_the_car_but_not_beside_the_sampler(
    car, start, peer, tmp_path
):
    policy, run = tmp_path / "policy.safetensors", RunDir(tmp_path / "run")
    policy.write_bytes(pack_policy(untrained_policy(quick_config(), 7)))
    arguments = "eval", policy, "--car", "--out", run.path, *FLAGS, "--set", "max_rollout_steps=6"
    result = as_json(*arguments, "--episodes", 2, "--crash-sheet", tmp_path / "crashes.png")
    assert result["crash_sheet"] == str(next(tmp_path.glob("*.png")))
    scored = [s for s in run.driven() if s.end in ("collision", "timeout")]
    assert [(s.kind, s.simulated, s.policy_versions) for s in scored] == [("eval", True, [7])] * 2
    metres = [episode["metres"] for episode in result["episodes"]]
    assert metres == pytest.approx([summary.metres for summary in scored])
    assert result["metres_per_crash"] > 0.5
    seconds = sum(summary.steps * summary.step_s for summary in scored)
    assert result["mean_speed_mps"] == pytest.approx(sum(metres) / seconds)
    assert (result["simulated"], result["saved"]) == (True, None)

    driving = RunDir(tmp_path / "driving")
    start("sampler", run_dir=str(driving.path), set=" ".join(PATIENT))
    until(lambda: peer.call("gate/arm") and bags_in(driving.bags))
    assert "another node drives this car" in rc_car_rl(*arguments).stderr


def test_a_supervisor_starts_keeps_discards_and_retries(car, peer, tmp_path):
    run, motors = RunDir(tmp_path / "run"), peer.listen("cmd/motor", Float32)
    arguments = ["eval", "random", "--car", "--supervised", "--episodes", "1", "--json", *FLAGS]
    crawl = ["--set", "action.min_speed_mps=0.05", "--set", "action.max_speed_mps=0.05"]
    log = tmp_path / "log"
    with (
        log.open("w") as errors,
        subprocess.Popen(
            [*ON_THE_CAR, *RC_CAR_RL, *arguments, *crawl, "--out", run.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
        ) as process,
    ):

        def answer(question, times, line):
            until(lambda: log.read_text().count(question) == times)
            until(lambda: motors[-1].data == 0)
            print(line, file=process.stdin, flush=True)

        def start_and_end_by(service, times):
            count = len(bags_in(run.drives["eval"]))
            answer("Press Enter", times, "")
            until(lambda: len(bags_in(run.drives["eval"])) > count)
            assert peer.call(service)

        try:
            until(lambda: "Press Enter" in log.read_text())
            assert {motor.data for motor in motors} == {0}
            start_and_end_by("gate/disarm", 1)
            answer("Retry or quit", 1, "r")
            assert peer.call("gate/arm")
            start_and_end_by("mock/fault/pulse", 2)
            answer("Keep or discard", 1, "D")
            until(lambda: bags_in(run.discarded))
            start_and_end_by("mock/fault/pulse", 3)
            answer("Keep or discard", 2, "")
            result = json.loads(process.communicate(timeout=60)[0])
        finally:
            process.kill()
            print(log.read_text())
    assert (len(result["episodes"]), result["discarded"], result["unscored"]) == (1, 1, 1)
    assert [summary.end for summary in run.driven()] == ["fault", "collision"]


def test_a_student_is_collected_and_played_back_on_the_car_within_the_gates_limit(
    start, running_mock, peer, tmp_path
):
    running_mock()
    gate = start("safety_gate", set=" ".join(PATIENT))
    assert peer.call("gate/arm")
    run, student = RunDir(tmp_path / "run"), student_file(tmp_path)
    done = as_json(
        "collect", student, "--car", "--steps", 5, "--out", run.path, *FLAGS, without=NOT_ON_THE_CAR
    )
    assert sum(done["lengths"]) == 5
    assert {(s.simulated, *s.policy_versions) for s in run.driven()} == {(True, 1)}

    gate.send_signal(signal.SIGINT)
    gate.wait(30)
    slow = "gate.max_speed_mps=0.3", "action.min_speed_mps=0.3", "action.max_speed_mps=0.3"
    start("safety_gate", set=" ".join([*PATIENT, *slow]))
    until(lambda: peer.call("gate/arm"))
    (replay,) = as_json("playback", bags_in(run.bags)[0], "--car", "--out", run.path)["replays"]
    again = read_episode(replay["bag"])
    assert again.applied[:, 1].max() < 0.31 < again.asked[:, 1].max()
    assert not replay["exact"]
    assert replay["drift_m"][-1] > 0.05


def test_stable_baselines3_trains_on_the_mock(car):
    config = f"rc_car_rl.load_config(None, {[*PATIENT, 'max_rollout_steps=8']})"
    train_with_stable_baselines(f"rc_car_rl.CarEnv(rc_car_rl.RosCar(config := {config}), config)")


def test_a_reversing_step_goes_through_the_gate_to_the_mock_and_into_the_bag(car, peer, tmp_path):
    config = load_config(None, [*PATIENT, "gate.max_reverse_mps=0.4"])
    forward, back = Intent(speed_mps=0.6), Intent(pace=Pace.BACKING, speed_mps=-0.8)
    intents = [forward] * 4 + [Intent(pace=Pace.STOPPING, speed_mps=0.0)] + [back] * 3
    driver, motors = replay_driver([[0.0]] * 8, intents=intents), peer.listen("cmd/motor", Float32)
    with closing(RosCar(config)) as ros_car:
        collect(driver, tmp_path / "run", 8, config, car=ros_car)
    (bag,) = bags_in(RunDir(tmp_path / "run").bags)
    episode = read_episode(bag)
    for commands in (episode.asked, episode.applied):
        assert commands[:, 1] == pytest.approx([0.6] * 4 + [0] + [-0.4] * 3)
    assert episode.states[-1, SPEED] == pytest.approx(-0.4, abs=0.1)
    assert min(motor.data for motor in motors) < -0.05
    assert list(open_own_bag(bag).steps())[-1].intent.pace is Pace.BACKING

"""`eval --car`, in real time."""

import json
import subprocess

import pytest
from std_msgs.msg import Float32

from commands import RC_CAR_RL, as_json, rc_car_rl
from drives import quick_config, untrained_policy
from peers import until
from rc_car_rl.policy.file import pack_policy
from rc_car_rl.training.run_dir import RunDir, bags_in

PATIENT = ["car.stale_s=3", "gate.timeout_s=2", "reset.backup_s=0.6"]
FLAGS = [word for override in PATIENT for word in ("--set", override)]


@pytest.fixture
def car(start, peer):
    start("mock_car")
    start("safety_gate", set=" ".join(PATIENT))
    assert peer.call("gate/arm")


def test_a_chosen_policy_is_scored_on_the_car_but_not_beside_the_sampler(car, start, tmp_path):
    policy, run = tmp_path / "policy.safetensors", RunDir(tmp_path / "run")
    policy.write_bytes(pack_policy(untrained_policy(quick_config(), 7)))
    arguments = "eval", policy, "--car", "--out", run.path, *FLAGS, "--set", "max_rollout_steps=6"
    result = as_json(*arguments, "--episodes", 2)
    scored = [s for s in run.driven() if s.end in ("collision", "timeout")]
    assert [(s.kind, s.simulated, s.policy_versions) for s in scored] == [("eval", True, [7])] * 2
    metres = [episode["metres"] for episode in result["episodes"]]
    assert metres == pytest.approx([summary.metres for summary in scored])
    assert result["metres_per_crash"] > 0.5

    driving = RunDir(tmp_path / "driving")
    start("sampler", run_dir=str(driving.path), set=" ".join(PATIENT))
    until(lambda: bags_in(driving.bags))
    assert "another node drives this car" in rc_car_rl(*arguments).stderr


def test_a_supervisor_starts_keeps_discards_and_retries(car, peer, tmp_path):
    run, motors = RunDir(tmp_path / "run"), peer.listen("cmd/motor", Float32)
    arguments = ["eval", "random", "--car", "--supervised", "--episodes", "1", "--json", *FLAGS]
    crawl = ["--set", "action.min_speed_mps=0.05", "--set", "action.max_speed_mps=0.05"]
    log = tmp_path / "log"
    with (
        log.open("w") as errors,
        subprocess.Popen(
            [*RC_CAR_RL, *arguments, *crawl, "--out", run.path],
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

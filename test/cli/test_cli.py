import gc
import json
import logging
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import pytest

from commands import HEADLONG_FLAGS, QUICK_FLAGS, RC_CAR_RL, as_json, result_of
from drives import quick_config
from rc_car_rl import load_config
from rc_car_rl.cli.main import main
from rc_car_rl.driving.sampler import resume_sampler
from rc_car_rl.env.sim_env import SimEnv
from rc_car_rl.run.catalog import TOTALS
from rc_car_rl.run.directory import RunDir, bags_in

NO_ROS = ["rclpy"]


def files_in(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.fixture
def error_of(monkeypatch, capsys):
    """Return a function that runs a failing command through `main`, and returns its one message."""
    monkeypatch.setitem(sys.modules, "rclpy", None)
    monkeypatch.setattr(gc, "freeze", lambda: None)
    log = logging.getLogger("rc_car_rl")
    monkeypatch.setattr(log, "handlers", [])

    def error_of(*arguments):
        monkeypatch.setattr(sys, "argv", ["rc-car-rl", *map(str, arguments)])
        with pytest.raises(SystemExit) as raised:
            main()
        output = capsys.readouterr()
        assert (raised.value.code, output.out) == (1, "")
        (message,) = output.err.splitlines()
        return message

    level = log.level
    yield error_of
    log.setLevel(level)


@pytest.mark.slow
def test_learn_survives_ctrl_c_and_a_kill_and_ends_with_scores_a_report_and_a_video(
    tmp_path, monkeypatch, request
):
    run = RunDir(tmp_path / "my [b]run: 1")
    arguments = ["learn", "--out", str(run.path), "--minutes", "1", *HEADLONG_FLAGS]
    for number, code in ((signal.SIGINT, 130), (signal.SIGKILL, -9)):
        with subprocess.Popen([*RC_CAR_RL, *arguments], stderr=subprocess.PIPE, text=True) as learn:
            next(line for line in learn.stderr if line.startswith("policy"))
            learn.send_signal(number)
            assert "Traceback" not in learn.stderr.read()
        assert learn.returncode == code
    monkeypatch.setitem(sys.modules, "rclpy", None)
    monkeypatch.setattr("rc_car_rl.toolkit.evaluate.SCORED_S", 10)  # Scoring takes the longest.
    result = result_of(*arguments)
    assert (result["steps"], result["rescues"]) == (240, 0)
    assert result["crashes"] == sum(summary.end == "collision" for summary in run.driven()) > 3
    assert result["hard_hits"] >= result["crashes"] - 2  # few have too short a run-up
    assert (result["stops"], result["mean_speed_mps"]) == (0, pytest.approx(1.1, abs=0.1))
    assert result["policy_versions"] >= 3
    assert 2 < result["random_metres_per_crash"] < 6
    assert cv2.imread(result["learning_curve"]).std() > 10
    (numbers,) = json.loads((run.path / "report_files" / "numbers.json").read_text())["runs"]
    cards = result["crashes"] + numbers["driving"]["final"]["crashes"]
    assert Path(result["report"]).read_text().count("<article") == cards
    assert numbers["driving"]["final"]["progress"] == pytest.approx(result["progress"])
    video = cv2.VideoCapture(result["video"])
    assert video.get(cv2.CAP_PROP_FRAME_COUNT) > 100
    assert video.read()[1].std() > 10
    again = result_of("eval", run.path, "--config", run.config_file)
    assert again["metres_per_crash"] == result["metres_per_crash"]
    shutil.rmtree(run.metrics)
    request.getfixturevalue("undrawn")
    monkeypatch.setattr("rc_car_rl.report.video._FRAMES", 2)
    assert result_of(*arguments) == result


@pytest.mark.slow
def test_ingest_needs_no_torch_skips_what_it_cannot_use_and_adds_nothing_twice(run, tmp_path):
    (foreign := run.path / "old" / "drive").mkdir(parents=True)
    (foreign / "metadata.yaml").write_text("rosbag2_bagfile_information: {version: 5}")
    (run.path / "old" / "ros1.bag").write_bytes(b"#ROSBAG")
    before, out = files_in(run.path), tmp_path / "new"
    first = as_json("ingest", run.path, "--out", out, *QUICK_FLAGS, without=["torch", *NO_ROS])
    assert (first["episodes"], first["steps"]) == (len(bags_in(run.bags)), 120)
    assert first["train_steps"] + first["holdout_steps"] == 120
    assert first["collisions"] == sum(summary.end == "collision" for summary in run.driven())
    assert {skip["path"] for skip in first["skipped"]} == {
        str(foreign),
        f"{foreign.parent}/ros1.bag",
    }
    assert files_in(run.path) == before

    moved = run.path.rename(tmp_path / "moved")
    second = result_of("ingest", moved / "bags", out, "--out", out)
    assert [second[key] for key in TOTALS] == [first[key] for key in TOTALS]
    assert (first["added_steps"], second["added_steps"]) == (120, 0)
    assert {skip["reason"] for skip in second["skipped"]} == {"the run has it already"}

    trained = as_json("train", out, "--updates", 7, without=NO_ROS)
    assert trained["updates"] == 7
    assert trained["holdout"]["windows"] == first["holdout_steps"]


@pytest.mark.slow
def test_a_new_run_starts_from_the_config_of_the_run_that_its_bags_come_from(run, tmp_path):
    result_of("ingest", run.bags, "--out", tmp_path / "a", "--set", "model.hidden=8")
    assert load_config(tmp_path / "a" / "config.yaml") == run.load_config(None, ["model.hidden=8"])
    run.config_file.write_text("another_programs: file")
    assert result_of("ingest", run.path, "--out", tmp_path / "b")["steps"] == 120


@pytest.mark.slow
@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_evals_workers_end_quietly_with_it(number, code):
    command = [*RC_CAR_RL, "eval", "expert", "--episodes", "5000", "--workers", "2"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as ev:
        children = Path(f"/proc/{ev.pid}/task/{ev.pid}/children")
        while len(children.read_text().split()) < 3:  # the third tracks their resources
            time.sleep(0.1)
        time.sleep(1)
        (os.killpg if number == signal.SIGINT else os.kill)(ev.pid, number)
        try:
            # The pipe closes only once every child has ended.
            assert "Traceback" not in ev.communicate(timeout=60)[1]
        except subprocess.TimeoutExpired:
            os.killpg(ev.pid, signal.SIGKILL)
            raise
    assert ev.returncode == code


def test_eval_gives_each_path_and_repeats_for_a_seed():
    first, again, other = (
        result_of("eval", "random", "--episodes", 4, "--seed", s) for s in (1, 1, 2)
    )
    assert first == again != other
    for episode in first["episodes"]:
        path = np.array(episode["path"])
        assert path.shape == (episode["steps"] + 1, 2)
        assert episode["metres"] == pytest.approx(np.hypot(*np.diff(path, axis=0).T).sum())
    assert first["metres_per_crash"] == pytest.approx(
        np.mean([e["metres"] for e in first["episodes"]])
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("learn --out {}/r --set gate.timeot_s=1", "nearest valid key is gate.timeout_s"),
        ("learn --out {}/r --minutes 0", "minutes"),
        ("learn --out {}/r --map {}/absent.yaml", "absent.yaml"),
        ("learn --out {}/r --map track.PGM", "give the map's YAML"),
        ("learn --out /dev/null/r", "/dev/null"),
        ("demo --out {}/r", "needs rclpy"),
        ("demo --out {}/r --speed 0", "--speed"),
        ("ingest {}/absent --out {}/r", "no such file"),
        ("ingest {} --out {}/r", "no bag"),
        ("train {}", "not a run"),
        ("eval {}", "no policy yet"),
        ("eval {}/absent", "can't use the policy"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_nothing_behind(
    error_of, tmp_path, arguments, message
):
    words = [word.replace("{}", str(tmp_path)) for word in arguments.split()]
    assert message in error_of(*words, "--json")
    assert not list(tmp_path.iterdir())


def test_the_simulator_never_writes_into_a_real_cars_run(error_of, tmp_path):
    sampler = resume_sampler(RunDir(tmp_path), SimEnv(quick_config()), 0, simulated=False)
    with closing(sampler.recorder):
        sampler.drive()
    before = files_in(tmp_path)
    assert "real car" in error_of("learn", "--out", tmp_path)
    assert files_in(tmp_path) == before
    (tmp_path / "bags").rename(tmp_path / "imports")
    assert "real car" in error_of("learn", "--out", tmp_path)

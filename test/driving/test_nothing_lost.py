"""Kills, damage, a full disk and faults in mid-rollout."""

import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from commands import result_of
from rc_car_rl import RcCarError, read_episode
from rc_car_rl.bags import recorder
from rc_car_rl.bags.format import mcap_of
from rc_car_rl.core.errors import Interruption
from rc_car_rl.driving.rollout import MAX_FAULTS_IN_A_ROW
from rc_car_rl.driving.sampler import resume_sampler
from rc_car_rl.env.sim_env import SimEnv
from rc_car_rl.policy.driver import random_driver
from rc_car_rl.run.directory import RunDir, bags_in
from rc_car_rl.toolkit.car_eval import Unattended, attempts

KILLED_AT_STEP_SIX = """
import os, sys, time
from rc_car_rl.env.sim_env import SimEnv
from rc_car_rl.run.directory import RunDir
from rc_car_rl.driving.sampler import resume_sampler

class Env(SimEnv):
    def step(self, action):
        time.sleep(0.25)
        if self._steps == 6:
            sampler.recorder.wait()
            os.kill(os.getpid(), 9)
        return super().step(0 * action)

sampler = resume_sampler(RunDir(sys.argv[1]), Env(), 0, simulated=True)
sampler.drive()
"""


def everything_in(folder):
    return {file: file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()}


@pytest.mark.slow
def test_ingest_recovers_what_a_killed_sampler_had_driven(tmp_path):
    assert subprocess.run([sys.executable, "-c", KILLED_AT_STEP_SIX, tmp_path]).returncode == -9
    result = result_of("ingest", tmp_path, "--out", tmp_path)
    assert (result["episodes"], result["steps"], result["skipped"]) == (1, 6, [])


def test_a_bag_that_a_power_cut_left_empty_goes_to_quarantine_and_the_run_goes_on(run):
    bag, steps = bags_in(run.bags)[-1], run.driven()[-1].steps_before
    (bag / "metadata.yaml").unlink()
    mcap_of(bag).write_bytes(bytes(4096))
    sampler = resume_sampler(run, SimEnv(), 0, simulated=True)
    sampler.recorder.close()
    assert sampler.steps == steps
    assert "reached the disk" in (run.quarantine / bag.name / "reason.txt").read_text()


@pytest.mark.slow
def test_a_damaged_input_is_copied_to_quarantine_once_and_never_touched(run, tmp_path):
    mcap_of(bags_in(run.bags)[0]).write_bytes(b"junk")
    before, new = everything_in(run.path), RunDir(tmp_path / "new")
    for _ in range(2):
        skipped = result_of("ingest", run.path, "--out", new.path)["skipped"]
        assert sum("damaged" in skip["reason"] for skip in skipped) == 1
    assert (len(bags_in(new.quarantine)), everything_in(run.path)) == (1, before)


def test_a_disk_that_fills_stops_the_car_with_its_bag_finished_and_nothing_deleted(
    run, monkeypatch
):
    before, env, usage = everything_in(run.path), SimEnv(), shutil.disk_usage(run.path)
    sampler, count = resume_sampler(run, env, 0, simulated=True), len(run.driven())
    monkeypatch.setattr(recorder, "_SYNC_EVERY_S", 0)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage._replace(free=99_000_000))
    step = env.step
    monkeypatch.setattr(env, "step", lambda action: sampler.recorder.wait() or step(0 * action))
    with (
        pytest.raises(RcCarError, match=r"99 MB free.*Nothing was deleted"),
        closing(sampler.recorder),
    ):
        sampler.drive()
    (summary,) = run.driven()[count:]
    assert (summary.end, env.body.motor) == ("fault", 0)
    assert len(read_episode(run.bags / summary.id)) == summary.steps > 0
    assert before.items() < everything_in(run.path).items()
    again = resume_sampler(run, env, 0, simulated=True)
    with pytest.raises(RcCarError, match="nearly full"), closing(again.recorder):
        again.drive()
    assert len(run.driven()) == count + 1


def test_an_unattended_evaluation_scores_no_fault_and_gives_up_on_a_car_that_has_only_those(
    tmp_path, monkeypatch
):
    env, run = SimEnv(), RunDir(tmp_path)
    sampler = resume_sampler(run, env, 0, simulated=True)
    driver = random_driver(env.config.action)
    tries = attempts(sampler, driver, Unattended(), env.config, lambda: False)
    with closing(sampler.recorder):
        first = next(tries)

        def sense(at_ns):
            raise Interruption("fault", "no camera")

        monkeypatch.setattr(env.car, "sense", sense)
        assert [attempt.drive for attempt in tries] == [None] * MAX_FAULTS_IN_A_ROW
    assert first.drive.metres == pytest.approx(run.driven()[0].metres)

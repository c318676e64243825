from contextlib import closing

import numpy as np
import pytest

from drives import quick_config, record, untrained_policy
from rc_car_rl import read_episode
from rc_car_rl.core.errors import Interruption
from rc_car_rl.driving.measures import Evaluation, ScoredDrive, progress
from rc_car_rl.driving.policy_switch import PolicySwitch
from rc_car_rl.driving.rollout import Rollout, keep_driving, run_episode
from rc_car_rl.driving.sampler import resume_sampler
from rc_car_rl.env.sim_env import SimEnv
from rc_car_rl.model.file import pack_policy
from rc_car_rl.policy.driver import replay_driver
from rc_car_rl.run.directory import RunDir, bags_in
from rc_car_rl.toolkit.evaluate import evaluate


def line(steps, end):
    return ScoredDrive(0, end, np.arange(steps + 1)[:, None] * (0.3, 0, 0))


def test_metres_per_crash_is_all_metres_over_all_crashes():
    drives = [line(10, "collision"), line(30, "collision"), line(60, "timeout")]
    assert Evaluation.of(drives, quick_config()).metres_per_crash == pytest.approx(15)
    assert Evaluation.of(drives[2:], quick_config()).metres_per_crash == pytest.approx(18)


def test_progress_tells_circling_from_driving():
    angles = np.arange(401) * 0.3 / 0.78
    circling = ScoredDrive(
        0, "timeout", 0.78 * np.stack((np.cos(angles), np.sin(angles), angles), 1)
    )
    assert progress([circling, line(5, "collision")], 0.25) == pytest.approx(0.13, abs=0.01)
    assert progress([line(400, "timeout")], 0.25) == pytest.approx(1)
    assert progress([line(5, "collision")], 0.25) == pytest.approx(1)


@pytest.mark.slow
def test_the_planner_on_the_true_dynamics_goes_round_the_hallway():
    found = evaluate("expert", episodes=2)
    assert found.metres_per_crash > 100
    assert found.progress > 0.7


def test_a_driver_that_raises_leaves_the_car_stopped():
    env = SimEnv()
    with pytest.raises(IndexError):
        run_episode(env, replay_driver([[0], [0]]), np.random.default_rng(0), max_steps=9)
    assert env.body.speed_mps > 0
    assert env.body.motor == 0


def test_a_rollouts_episode_is_built_once_for_each_length_and_ending():
    lengths = []
    driven = run_episode(
        SimEnv(),
        replay_driver(np.full((99, 1), 0.1)),
        np.random.default_rng(0),
        max_steps=99,
        seed=0,
        on_step=lambda so_far: lengths.append(len(so_far.episode)),
    )
    assert lengths == list(range(len(driven) + 1))
    assert driven.episode.end == "collision"
    assert driven.episode is driven.episode


def test_faults_are_counted_in_a_row_and_an_interrupted_reset_is_one():
    ends = ["fault", None, "timeout", "fault"]

    def drive():
        if not (end := ends.pop(0)):
            raise Interruption("takeover", "joystick")
        return Rollout(None, end=end)

    driven = keep_driving(drive, lambda: not ends, lambda rollout: rollout.end == "fault")
    assert [(rollout.end, rollout.reason, faults) for rollout, faults in driven] == [
        ("fault", "", 1),
        ("takeover", "joystick", 2),
        ("timeout", "", 0),
        ("fault", "", 1),
    ]


@pytest.mark.parametrize("good_steps", [0, 3])
def test_a_fault_keeps_the_good_steps_and_without_any_leaves_no_bag(tmp_path, good_steps):
    run, env = RunDir(tmp_path), SimEnv()
    sense, moves = env.car.sense, []

    def failing(at_ns):
        moves.extend([at_ns] * (env.body.motor > 0))
        if len(moves) > good_steps:
            raise Interruption("fault", "no camera")
        return sense(at_ns)

    env.car.sense = failing
    sampler = resume_sampler(run, env, 0, simulated=True)
    with closing(sampler.recorder):
        live = sampler.drive().episode
    assert (len(live), live.end) == (good_steps, "fault")
    assert [read_episode(bag) for bag in bags_in(run.bags)] == [live] * bool(good_steps)


def test_evaluation_rollouts_come_at_intervals_without_noise_and_are_kept_apart(tmp_path):
    run = RunDir(tmp_path)
    for minutes in (0.25, 0.5):
        config = quick_config(f"{minutes=}", "sampler.eval_every_steps=40", "max_rollout_steps=10")
        record(run, config, replay_driver(np.zeros((400, 1)), version=4))
    evaluations = [summary for summary in run.driven() if summary.kind == "eval"]
    assert [summary.steps_before // 40 for summary in evaluations] == [1, 2]
    assert [bag.name for bag in bags_in(run.drives["eval"])] == [s.id for s in evaluations]
    assert not any(read_episode(bag).asked[:, 0].any() for bag in bags_in(run.drives["eval"]))
    assert sum(len(read_episode(bag)) for bag in bags_in(run.bags)) == 120


@pytest.mark.slow
def test_a_restarted_sampler_resumes_its_steps_its_schedule_and_its_policy(run):
    config = quick_config("sampler.random_steps=120")
    PolicySwitch(run, config).offer(pack_policy(untrained_policy(config, 9)))
    (bags_in(run.bags)[-1] / "metadata.yaml").unlink()  # as if it had been killed
    second = resume_sampler(
        run, SimEnv(config), 0, simulated=True, policies=PolicySwitch(run, config)
    )
    assert second.steps == 120
    with closing(second.recorder):
        assert set(second.drive().episode.policy_versions) == {9}
    assert run.driven()[-1].steps_before == 120


def test_a_corrupt_or_unfitting_policy_leaves_the_old_one_driving(tmp_path, caplog):
    run, config = RunDir(tmp_path), quick_config()
    switch = PolicySwitch(run, config)
    good = pack_policy(untrained_policy(config, 1))
    unfitting = pack_policy(untrained_policy(quick_config("observation.width=32"), 2))
    for data in (good, b"junk", good[:-1], unfitting):
        switch.offer(data)
    assert switch.driver.version == 1
    assert run.sampler_policy.read_bytes() == good
    assert caplog.text.count("going on with policy 1") == 3

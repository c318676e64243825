import json
from contextlib import closing

import numpy as np
import pytest
from safetensors import safe_open

from commands import result_of
from drives import policy_file, student_file
from rc_car_rl import (
    RcCarError,
    collect,
    evaluate,
    imitate,
    load_config,
    playback,
    read_episode,
    rollout,
)
from rc_car_rl.driving.open_policy import driver_of
from rc_car_rl.driving.policy_switch import PolicySwitch
from rc_car_rl.driving.sampler import resume_sampler
from rc_car_rl.env.sim_env import SimEnv
from rc_car_rl.policy.driver import DriverState, replay_driver
from rc_car_rl.policy.expert import expert_driver
from rc_car_rl.run.directory import RunDir, bags_in
from rc_car_rl.toolkit.imitation import dagger_drives
from test_stored_formats import BUGGY

SMALL = "student.hidden=16", "imitation.batch_size=32"


def small(*overrides):
    return load_config(None, [*SMALL, *overrides])


def towards_the_dark(observation):
    left, right = np.split(observation["image"].astype(float), 2, axis=1)
    return np.clip([(right.mean() - left.mean()) / 60], -0.4, 0.4)


@pytest.mark.parametrize("recurrent", [False, True])
@pytest.mark.slow
def test_a_student_learns_a_rule_of_the_image_and_is_scored_on_holdout(tmp_path, recurrent):
    config = small(
        f"student.{recurrent=}",
        "student.sees_state=false",
        "imitation.updates=200",
        "imitation.before_crash_s=0",
        "trainer.holdout_share=0.3",
    )
    collect(towards_the_dark, tmp_path / "run", 500, config)
    done = imitate(tmp_path / "run", out=tmp_path / "student.safetensors")
    assert done.labels + done.holdout["steps"] == 500
    assert done.holdout["error_share"] < 0.4
    facts = result_of("inspect", done.policy)
    assert (facts["student"]["recurrent"], facts["holdout"]) == (recurrent, done.holdout)


@pytest.mark.slow
def test_dagger_teaches_a_student_to_drive_far_better_than_chance(tmp_path):
    config = small("imitation.labels=2000", "imitation.updates=600", "imitation.rounds=4")
    done = imitate(config=config, out=tmp_path / "student.safetensors", dagger="expert")
    assert (done.labels, done.updates) == (2000, 600)
    learned, random = (evaluate(policy, episodes=10) for policy in (done.policy, "random"))
    assert learned.metres_per_crash > 2 * random.metres_per_crash


@pytest.mark.slow
@pytest.mark.parametrize("beta", [0, 0.5, 1])
def test_the_expert_labels_every_step_and_drives_its_share(beta):
    env, student = SimEnv(), replay_driver(np.full((100, 1), 0.123))
    drives = dagger_drives(env, student, beta, 200, np.random.default_rng(0))
    driven = np.concatenate([drive.episode.asked[:, :1] for drive in drives])
    labels = np.concatenate([drive.labels for drive in drives])
    assert labels.shape == (200, 1)
    assert (driven == labels).mean() == pytest.approx(beta, abs=0.1)
    assert (driven[driven != labels] == np.float32(0.123)).all()
    seed = int(np.random.default_rng(0).integers(2**32, 2**63))
    first = expert_driver(env.simulator, env.config).decide(
        DriverState(), env.reset(seed=seed)[0], None
    )
    assert labels[0] == first.action


def test_a_recurrent_student_catches_up_on_the_steps_that_another_drove(tmp_path):
    env = SimEnv()
    student = driver_of(student_file(tmp_path, "student.recurrent=true"), env)
    seen = [env.reset(seed=seed)[0] for seed in range(5)]
    asked = passed_over = DriverState()
    for observation in seen[:-1]:
        asked = student.decide(asked, observation, None).state
        passed_over = passed_over.after(observation)
    fresh = DriverState().after(seen[-2])
    always, late, short = (student.decide(s, seen[-1], None) for s in (asked, passed_over, fresh))
    assert late.state.hidden == pytest.approx(always.state.hidden, abs=1e-5)
    assert short.state.hidden != pytest.approx(always.state.hidden, abs=1e-3)


@pytest.mark.parametrize("before", ["student.hidden=8", "student.recurrent=false", "seed=1"])
def test_a_recurrent_student_takes_over_no_other_students_memory(tmp_path, before):
    env = SimEnv()
    other = driver_of(student_file(tmp_path, "student.recurrent=true", before), env)
    student = driver_of(student_file(tmp_path, "student.recurrent=true"), env)
    first, second = (env.reset(seed=seed)[0] for seed in range(2))
    swapped = student.decide(other.decide(DriverState(), first, None).state, second, None)
    alone = student.decide(DriverState().after(first), second, None)
    assert np.array_equal(swapped.state.hidden, alone.state.hidden)


def labels_of(tmp_path, path, *overrides, **options):
    config = small("imitation.updates=1", "trainer.holdout_share=0", *overrides)
    out = tmp_path / f"{len(list(tmp_path.iterdir()))}.safetensors"
    return imitate(path, config, out=out, **options).labels


@pytest.mark.slow
def test_the_steps_before_a_crash_are_not_imitated_and_a_drive_counts_once(run, tmp_path):
    bags = bags_in(run.bags)
    clear = sum(max(len(e) - 8 * (e.end == "collision"), 0) for e in map(read_episode, bags))
    assert labels_of(tmp_path, [run.bags, bags[0]]) == clear < 120


@pytest.mark.slow
def test_a_bag_that_is_excluded_or_is_a_playback_is_not_imitated_though_it_is_named(run, tmp_path):
    first, second = bags_in(run.bags)[:2]
    result_of("episodes", run.path, first, "--exclude")
    (again,) = playback(second, out=run.path)
    named = [first, second, again.bag]
    assert labels_of(tmp_path, named, "imitation.before_crash_s=0") == len(again.recorded)


def test_only_one_who_drives_changes_the_policy_that_a_run_is_held_to(tmp_path):
    (run := RunDir(tmp_path)).adopt(load_config(None, ["sampler.policy=/student"]), drives=True)
    for drives, held_to in ((False, "/student"), (True, None)):
        run.adopt(load_config(), drives=drives)
        assert load_config(run.config_file).sampler.policy == held_to


@pytest.mark.slow
def test_dagger_from_takeovers_learns_only_what_a_person_drove(run, tmp_path, caplog):
    bags, keep_all = bags_in(BUGGY.bags), "imitation.before_crash_s=0"
    by_hand, by_policy = (int((read_episode(bag).applied[:, 1] >= 0.2).sum()) for bag in bags)
    assert by_hand and by_policy
    assert labels_of(tmp_path, bags, keep_all) == by_hand + by_policy
    fast = "action.min_speed_mps=2", "action.max_speed_mps=2"
    assert labels_of(tmp_path, bags, keep_all, *fast, dagger="takeovers") == by_hand
    assert "the student will at 2 to 2" in caplog.text
    with pytest.raises(RcCarError, match="a person's driving"):
        labels_of(tmp_path, run.path, dagger="takeovers")


def test_imitation_repeats_exactly_and_never_writes_over_a_student(run, tmp_path):
    flags = [word for key in (*SMALL, "imitation.updates=5") for word in ("--set", key)]
    files = tmp_path / "a.safetensors", tmp_path / "b.safetensors"
    for file in files:
        assert result_of("imitate", run.path, "--out", file, *flags)["updates"] == 5
    assert len({safe_open(file, "np").metadata()["sha256"] for file in files}) == 1
    with pytest.raises(RcCarError, match="exists"):
        result_of("imitate", run.path, "--out", files[0])


def test_the_sampler_drives_the_student_that_it_is_given_and_no_other_policy(tmp_path):
    student = student_file(tmp_path, "student.recurrent=true")
    run, config = RunDir(tmp_path), load_config(None, [f"sampler.policy={student}"])
    switch = PolicySwitch(run, config)
    sampler = resume_sampler(run, SimEnv(config), 0, simulated=True, policies=switch)
    switch.offer(policy_file(tmp_path, version=2).read_bytes())
    with closing(sampler.recorder):
        for driven in [sampler.drive() for _ in range(2)]:
            switch.review(driven.episode)
            (alone,) = rollout("RcCarSim-v0", student, states=driven.states[:1])
            assert np.array(alone.actions) == pytest.approx(np.array(driven.actions), abs=1e-6)
    assert json.loads(run.decisions.read_text())["verdict"] == "taken"


def test_a_student_that_cannot_drive_stops_the_sampler_and_none_starts_a_trainer(run, tmp_path):
    student = student_file(tmp_path, "observation.width=32")
    switch = PolicySwitch(run, load_config(None, [f"sampler.policy={student}"]))
    assert "sampler.policy: it was made for observation" in switch.why_stand
    with pytest.raises(RcCarError, match="is a student"):
        result_of("train", run.path, "--set", f"trainer.init_policy={student}")


def test_a_device_that_is_not_there_is_refused(tmp_path):
    with pytest.raises(RcCarError, match=r"trainer\.device is cuda:99"):
        imitate(
            (), small("trainer.device=cuda:99"), out=tmp_path / "s.safetensors", dagger="expert"
        )

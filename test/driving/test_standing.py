"""A run that has had a policy stands still until one fits, and each reason has a way out."""

import itertools
import re
import shlex
import shutil
import threading
from contextlib import closing

import pytest
import torch

from commands import result_of
from drives import quick_config, record, untrained_policy
from rc_car_rl import RcCarError
from rc_car_rl.core.files import write_whole
from rc_car_rl.core.progress import no_progress
from rc_car_rl.driving.policy_switch import PolicySwitch
from rc_car_rl.driving.sampler import resume_sampler
from rc_car_rl.env.sim_env import SimEnv
from rc_car_rl.model.file import load_policy, pack_policy
from rc_car_rl.run.decisions import decisions_in, note
from rc_car_rl.run.directory import RunDir
from rc_car_rl.training import loops
from rc_car_rl.training.trainer import open_trainer

GO_ON = threading.Event()
FASTER = "action.min_speed_mps=1.5", "action.max_speed_mps=1.5"


@pytest.fixture(scope="module")
def trained_once(tmp_path_factory):
    record(run := RunDir(tmp_path_factory.mktemp("trained")), quick_config("minutes=0.5"))
    loops.train(run, quick_config("trainer.updates_per_step=0.02"), None, GO_ON, no_progress)
    assert start(run).driver.version == 1
    return run


@pytest.fixture
def trained(trained_once, tmp_path):
    """Return a run with policy 1, which its sampler has taken."""
    return RunDir(shutil.copytree(trained_once.path, tmp_path / "run"))


def start(run, *keys, timer=None):
    config = run.load_config(None, keys)
    run.adopt(config, drives=True)
    return PolicySwitch(run, config, timer)


def follow_the_advice(why):
    result_of(*shlex.split(re.search("`rc-car-rl (.*)`", why)[1]))


def withdraw(run, version):
    note(run.decisions, version, run.policy_file(version).read_bytes(), "withdrawn", "by hand")


def same_weights(*files):
    first, second = (load_policy(file).model.state_dict() for file in files)
    return all(torch.equal(first[name], second[name]) for name in first)


def damage(run):
    for file in (run.policy_file(1), run.sampler_policy):
        file.write_bytes(b"junk")


def delete(run):
    shutil.rmtree(run.policies)
    run.sampler_policy.unlink()


def delete_the_model_too(run):
    delete(run)
    run.checkpoint.unlink()


def test_a_run_that_has_never_had_a_policy_drives(run):
    assert start(run, *FASTER).why_stand == ""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("harm", "words"),
    [
        (lambda run: start(run, *FASTER), "made for action.min_speed_mps=1.2 action.max_speed_mps"),
        (damage, "can't be read"),
        (delete, "now has none"),
        (delete_the_model_too, "now has none"),
        (lambda run: withdraw(run, 1), "every policy is withdrawn"),
    ],
)
def test_it_stands_through_restarts_until_the_command_that_it_names_is_run(trained, harm, words):
    harm(trained)
    for _ in range(2):
        switch = start(trained)
        assert words in switch.why_stand
        assert "; " not in switch.why_stand
    follow_the_advice(switch.why_stand)
    switch.look()
    assert switch.why_stand == ""
    assert switch.driver


@pytest.mark.parametrize("keys", [FASTER, ["observation.colour=false"], ["step_s=0.2"]])
def test_the_settings_that_it_names_make_a_fetched_policy_fit(tmp_path, keys):
    run = RunDir(tmp_path)
    write_whole(run.fleet_policy, pack_policy(untrained_policy(quick_config())))
    named = re.search(r"made for (.*)\. Start again", start(run, *keys).why_stand)[1]
    assert start(run, *named.split()).driver.version == 1


def test_it_stands_for_a_task_that_the_policy_cannot_do(tmp_path):
    run = RunDir(tmp_path)
    write_whole(run.fleet_policy, pack_policy(untrained_policy(quick_config())))
    why = start(run, "model.members=2", "planner.pessimism=1").why_stand
    assert "can't do the task: planner.pessimism" in why
    assert start(run, "planner.pessimism=0").why_stand == ""


def test_it_stands_while_the_computer_is_too_slow_and_notes_that_once(trained):
    ticks, tick_s = itertools.count(), [1.0]
    switch = start(trained, timer=lambda: next(ticks) * tick_s[0])
    for _ in range(3):
        switch.look()
        assert "too slow" in switch.why_stand
    tick_s[0] = 0.001
    switch.look()
    assert (switch.why_stand, switch.driver.version) == ("", 1)
    assert [said.verdict for said in decisions_in(trained.decisions)].count("refused") == 1


def test_a_withdrawal_with_nothing_before_it_ends_the_rollout_and_can_be_undone(trained):
    config = quick_config("action.min_speed_mps=0.05", "action.max_speed_mps=0.05")
    write_whole(trained.policy_file(2), pack_policy(untrained_policy(config, 2)))
    switch = PolicySwitch(trained, config)
    sampler = resume_sampler(trained, env := SimEnv(config), 0, simulated=True, policies=switch)
    step, steps = env.step, []
    before = trained.decisions.read_bytes()

    def withdrawing(action):
        steps.append(action)
        if len(steps) == 3:
            withdraw(trained, 2)
            switch.look()
        return step(action)

    env.step = withdrawing
    with closing(sampler.recorder):
        cut, none = sampler.drive(), sampler.drive()
    assert (len(cut), cut.end, len(none), len(steps)) == (3, "fault", 0, 3)
    assert trained.driven()[-1].reason == switch.why_stand
    trained.decisions.write_bytes(before)
    switch.look()
    assert (switch.why_stand, switch.driver.version) == ("", 2)


def test_a_running_trainer_with_nothing_to_learn_follows_a_new_speed_and_mends_its_policy(trained):
    with open_trainer(trained, trained.load_config(None, [])) as trainer:
        trainer.ingest(GO_ON)
        switch = start(trained, *FASTER)
        for version in (2, 3):
            for _ in range(3):
                trainer.ingest(GO_ON)
            switch.look()
            assert (switch.why_stand, switch.driver.version) == ("", version)
            trained.policy_file(version).write_bytes(b"junk")
    assert (trainer.new_updates, trained.newest_version()) == (0, 3)


def test_a_typo_in_the_runs_config_does_not_end_a_running_trainer(trained, caplog):
    with open_trainer(trained, trained.load_config(None, [])) as trainer:
        trained.config_file.write_text("action: {max_sped_mps: 1}")
        trainer.ingest(GO_ON)
        assert trainer.publish()
    assert "keeping the action as it was" in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize("fate", ["held back", "withdrawn"])
def test_a_new_speed_brings_back_no_weights_that_were(trained, fate):
    keys = [f"promotion.veto={fate == 'held back'}"]
    with open_trainer(trained, trained.load_config(None, keys)) as trainer:
        trainer.ingest(GO_ON)
        trainer.learner.averaged.members[0].encoder.by_column.bias.data += 9
        if trainer.publish():
            withdraw(trained, 2)
    follow_the_advice(start(trained, *FASTER).why_stand)
    assert start(trained).driver.version == 3
    assert same_weights(trained.policy_file(1), trained.policy_file(3))


def test_learn_carries_on_at_a_new_speed_with_no_random_rollout(trained):
    count = len(trained.driven())
    trained.adopt(config := trained.load_config(None, [*FASTER, "minutes=0.6"]), drives=True)
    loops.learn(trained, config, GO_ON, no_progress)
    assert min(v for summary in trained.driven()[count:] for v in summary.policy_versions) == 2


def test_learn_ends_with_the_reason_where_training_cannot_help(trained):
    withdraw(trained, 1)
    with pytest.raises(RcCarError, match="every policy is withdrawn"):
        loops.learn(trained, trained.load_config(None, ["minutes=1"]), GO_ON, no_progress)


def test_a_chosen_policy_that_does_not_fit_keeps_the_car_still_with_two_ways_out(trained, tmp_path):
    run = RunDir(tmp_path / "other")
    why = start(run, f"sampler.policy={trained.path}", *FASTER).why_stand
    named = re.search("Start again with (.*), or launch .* policy:=learn", why)[1]
    assert start(run, *named.split()).driver.version == 1
    assert start(run, "sampler.policy=null").why_stand == ""

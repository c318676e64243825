import itertools
import json
import threading
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drives import numbered_episode, quick_config, record, untrained_policy
from rc_car_rl import RcCarError
from rc_car_rl.core.config.learning import Task
from rc_car_rl.core.files import write_whole
from rc_car_rl.driving.policy_switch import PolicySwitch
from rc_car_rl.driving.rollback import Tally, find_rise
from rc_car_rl.driving.sampler import resume_sampler
from rc_car_rl.env.sim_env import SimEnv
from rc_car_rl.model.file import load_policy, pack_policy, unpack_policy
from rc_car_rl.policy.driver import DriverState
from rc_car_rl.run.decisions import decisions_in, digest_of, note
from rc_car_rl.run.directory import RunDir
from rc_car_rl.run.policies import policy_path
from rc_car_rl.training.promotion import is_clearly_worse
from rc_car_rl.training.scoring import CrashScore
from rc_car_rl.training.trainer import open_trainer

pytestmark = pytest.mark.usefixtures("unmeasured")

GO_ON = threading.Event()


def verdicts(run):
    return [(decision.policy, decision.verdict) for decision in decisions_in(run.decisions)]


def shift_hazards(model, by):
    model.members[0].encoder.by_column.bias.data += by


@pytest.mark.parametrize(("share", "scored_on"), [(0.3, "of holdout"), (0, "holdout is thin")])
@pytest.mark.slow
def test_the_trainer_holds_back_a_sabotaged_policy_and_goes_on(tmp_path, share, scored_on):
    run, sent = RunDir(tmp_path), []
    keys = f"trainer.holdout_share={share}", "trainer.publish_every_updates=60"
    record(run, config := quick_config("minutes=2", *keys))
    with open_trainer(run, config, sent.append) as trainer:
        trainer.ingest(GO_ON)
        for _ in range(60):
            trainer.update()
        shift_hazards(trainer.learner.averaged, 9)
        trainer.publish()
    assert load_policy(policy_path(run.path)).info.version == 1
    assert load_policy(run.held_back / run.policy_file(2).name).info.version == 2
    with open_trainer(run, config, sent.append) as trainer:
        trainer.ingest(GO_ON)
        shift_hazards(trainer.learner.averaged, -9)
        trainer.publish()
    assert [unpack_policy(data).info.version for data in sent] == [1, 1, 3]
    assert verdicts(run) == [(1, "promoted"), (2, "held_back"), (3, "promoted")]
    assert scored_on in decisions_in(run.decisions)[1].reason


@pytest.mark.slow
def test_new_limits_a_damaged_policy_and_a_lost_checkpoint_let_no_bad_policy_by(tmp_path):
    run = RunDir(tmp_path)
    record(run, config := quick_config("minutes=2", "trainer.publish_every_updates=30"))
    with open_trainer(run, config) as trainer:
        trainer.ingest(GO_ON)
        for _ in range(60):
            trainer.update()
        run.policy_file(2).write_bytes(b"cut")
        run.adopt(quick_config("action.max_steer_rad=0.3"), drives=True)
        shift_hazards(trainer.learner.averaged, 9)
        trainer.publish()
    assert verdicts(run)[-1] == (3, "held_back")
    for file in (run.checkpoint, run.policy_file(2)):
        file.unlink()
    with open_trainer(run, config) as trainer:
        trainer.ingest(GO_ON)
    assert verdicts(run)[-1] == (4, "promoted")


@pytest.mark.parametrize(
    ("squares", "is_worse"),
    [([2, 2.2, 1.8, 2], True), ([1.2] * 4, False), ([1, 1, 1, 9], False), ([0.1] * 4, False)],
)
def test_only_a_wide_and_steady_margin_is_clearly_worse(squares, is_worse):
    new, driving = (CrashScore(np.zeros(4), np.array(s), 100, 10) for s in (squares, [1] * 4))
    assert is_clearly_worse(new, driving) == is_worse


def test_a_steady_crash_rate_almost_never_counts_as_a_rise():
    rng = np.random.default_rng(0)
    runs = [[Tally(200, rng.poisson(rate)) for _ in range(12)] for rate in [0.3, 2, 15] * 300]
    assert sum(bool(find_rise(tallies)) for tallies in runs) <= 1


@given(st.integers(1, 6), st.integers(1, 6))
def test_a_rise_is_put_down_to_the_first_of_several_bad_policies(good, bad):
    tallies = [Tally(600, 1) for _ in range(good)] + [Tally(60 // bad, 6 // bad + 1)] * bad
    assert find_rise(tallies).first == good


def drive(switch, version, steps, end):
    episode = numbered_episode(1, steps, end)
    episode.policy_versions[:] = version
    switch.review(episode)


@pytest.fixture
def sabotaged(tmp_path):
    """Return a run and its switch, where policy 1 has driven well and policy 2 has taken over."""
    run, config = RunDir(tmp_path), quick_config()
    write_whole(run.policy_file(1), pack_policy(untrained_policy(config, 1)))
    switch = PolicySwitch(run, config)
    drive(switch, 1, 1000, "collision")
    write_whole(run.policy_file(2), pack_policy(untrained_policy(config, 2)))
    switch.look()
    return run, switch


def test_the_sampler_goes_back_for_good_and_still_tries_the_next_policy(sabotaged):
    run, switch = sabotaged
    driving = []
    for _ in range(3):
        drive(switch, 2, 10, "collision")
        driving.append(switch.driver.version)
    assert driving == [2, 2, 1]
    assert "3 crashes in 30 steps, after 1 in 1000" in decisions_in(run.decisions)[-1].reason
    assert policy_path(run.path) == run.policy_file(1)
    restarted = PolicySwitch(run, quick_config())
    for each in (switch, restarted):
        each.offer(run.policy_file(2).read_bytes())
        each.look()
        assert each.driver.version == 1
    switch.offer(pack_policy(untrained_policy(quick_config(), 3)))
    assert verdicts(run) == [
        (1, "taken"),
        (2, "taken"),
        (2, "withdrawn"),
        (1, "taken"),
        (3, "taken"),
    ]


def test_failed_backups_and_a_new_task_are_not_held_against_a_policy(sabotaged):
    _, switch = sabotaged
    for _ in range(9):
        drive(switch, 2, 3, "collision")
    switch.set_task(switch.task.model_copy(update={"heading_cost": 9}))
    for _ in range(9):
        drive(switch, 2, 10, "collision")
    assert (switch.driver.version, switch.driver.task.heading_cost) == (2, 9)


def test_a_task_that_is_set_again_unchanged_forgets_nothing(sabotaged):
    _, switch = sabotaged
    for _ in range(3):
        switch.set_task(Task())
        drive(switch, 2, 10, "collision")
    assert switch.driver.version == 1


def test_going_back_passes_every_policy_that_never_drove_even_after_a_restart(sabotaged):
    run, switch = sabotaged
    for version in (3, 4, 5, 6):
        write_whole(
            run.policy_file(version), pack_policy(untrained_policy(quick_config(), version))
        )
    for version in (4, 5):  # 3 was lost on the way
        switch.offer(run.policy_file(version).read_bytes())
    for _ in range(2):
        drive(switch, 5, 10, "collision")
    switch.offer(run.policy_file(6).read_bytes())
    drive(switch, 5, 10, "collision")
    assert switch.driver.version == 1
    assert verdicts(run)[-5:] == [(version, "withdrawn") for version in range(2, 7)]
    assert policy_path(run.path) == run.policy_file(1)


@pytest.mark.slow
def test_policies_that_arrive_in_a_long_rollout_leave_its_driver_to_go_back_to(tmp_path):
    run, config = RunDir(tmp_path), quick_config()
    switch = PolicySwitch(run, config)
    for version in range(1, 16):
        switch.offer(pack_policy(untrained_policy(config, version)))
        if version == 1:
            switch.driver.decide(DriverState(), SimEnv(config).reset(seed=0)[0], None)
    drive(switch, 1, 1000, "timeout")
    for _ in range(3):
        drive(switch, 15, 10, "collision")
    assert switch.driver.version == 1


def test_a_damaged_newest_policy_gives_way_to_the_one_before(tmp_path):
    run, config = RunDir(tmp_path), quick_config()
    write_whole(run.policy_file(1), whole := pack_policy(untrained_policy(config, 1)))
    write_whole(run.policy_file(2), whole[:-99])
    assert PolicySwitch(run, config).driver.version == 1
    assert verdicts(run) == [(None, "refused"), (1, "taken")]


def test_a_policy_refused_in_a_busy_start_is_tried_again(tmp_path):
    run, config, ticks, tick_s = RunDir(tmp_path), quick_config(), itertools.count(), [1.0]
    for version in (1, 2):
        write_whole(run.policy_file(version), pack_policy(untrained_policy(config, version)))
    switch = PolicySwitch(run, config, lambda: next(ticks) * tick_s[0])
    tick_s[0] = 0.1  # two ticks are over half a step, which is no fault
    switch.look()
    assert verdicts(run) == [(2, "refused"), (2, "taken")]


def test_a_policy_that_drives_into_walls_is_found_out_on_the_simulator(tmp_path):
    keys = "sampler.random_steps=0", "sampler.epsilon=[[0, 0]]", "sampler.eval_every_steps=0"
    run, config = RunDir(tmp_path), quick_config(*keys)
    switch = PolicySwitch(run, config)
    sampler = resume_sampler(run, SimEnv(config), 0, simulated=True, policies=switch)
    switch.offer(pack_policy(untrained_policy(config, 1)))
    drive(switch, 1, 2000, "collision")
    blind = untrained_policy(config, 2)
    shift_hazards(blind.model, -9)
    switch.offer(pack_policy(blind))
    with closing(sampler.recorder):
        while switch.driver.version == 2 and sampler.steps < 300:
            switch.review(sampler.drive().episode)
    assert verdicts(run)[-1] == (2, "withdrawn")


def test_a_policy_that_misses_its_budget_is_refused_and_the_old_one_drives_on(tmp_path):
    run, config, ticks, tick_s = RunDir(tmp_path), quick_config(), itertools.count(), [0.001]
    switch = PolicySwitch(run, config, lambda: next(ticks) * tick_s[0])
    switch.offer(pack_policy(untrained_policy(config, 1)))
    tick_s[0] = 1.0
    switch.offer(pack_policy(untrained_policy(config, 2)))
    assert (switch.driver.version, verdicts(run)) == (1, [(1, "taken"), (2, "refused")])
    assert "planner.budget_s" in decisions_in(run.decisions)[-1].reason


def test_a_line_that_a_kill_cut_short_costs_no_other_decision(tmp_path):
    run = RunDir(tmp_path)
    for version in (1, 2):
        note(run.decisions, version, b"", "taken", "")
    run.decisions.write_bytes(run.decisions.read_bytes()[:-9])
    note(run.decisions, 3, b"", "withdrawn", "")
    assert verdicts(run) == [(1, "taken"), (3, "withdrawn")]


def with_two_policies(folder):
    """Return a run with two policies, whose bytes are their versions."""
    run = RunDir(folder)
    for version in (1, 2):
        write_whole(run.policy_file(version), b"%d" % version)
    return run


def lines_of(*verdicts):
    """Return decisions on policy 2, with their keys in the order that earlier releases wrote."""
    facts = {"version": 1, "policy": 2, "sha256": digest_of(b"2")}
    rows = ({**facts, "verdict": verdict, "reason": "café {"} for verdict in verdicts)
    return "".join(f"{json.dumps(row, ensure_ascii=False)}\n" for row in rows)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r", ""])
def test_decisions_hold_however_the_file_was_saved_and_can_be_added_to(
    tmp_path, encoding, line_end
):
    run = with_two_policies(tmp_path)
    for said, newest in ((("promoted", "taken"), 2), (("withdrawn", "taken"), 1)):
        run.decisions.write_bytes(lines_of(*said).replace("\n", line_end).encode(encoding))
        assert run.promoted_policy() == run.policy_file(newest)
    note(run.decisions, 1, b"1", "withdrawn", "")
    assert verdicts(run) == [(2, "withdrawn"), (2, "taken"), (1, "withdrawn")]
    with pytest.raises(RcCarError, match=r"every policy .* is withdrawn"):
        policy_path(run.path)


@pytest.mark.slow
@pytest.mark.parametrize("bad", [b"\xff", b"\0", b"\n", b'"', b"0", b""])
def test_no_bad_byte_brings_a_withdrawn_policy_back_or_withdraws_another(tmp_path, bad):
    run = with_two_policies(tmp_path)
    note(run.decisions, 2, b"2", "withdrawn", "it crashed")
    for line in (run.decisions.read_bytes(), lines_of("withdrawn").encode()):
        for at in range(len(line)):
            run.decisions.write_bytes(line[:at] + bad + line[at + 1 :])
            note(run.decisions, 1, b"1", "taken", "")
            assert run.promoted_policy() == run.policy_file(1), at


def test_a_cut_line_withdraws_the_policy_that_it_names_unless_it_has_another_verdict(
    tmp_path, caplog
):
    run, line = with_two_policies(tmp_path), lines_of("withdrawn").encode()
    for size in range(line.index(b', "sha256'), len(line)):
        run.decisions.write_bytes(line[:size])
        note(run.decisions, 1, b"1", "taken", "")
        assert run.promoted_policy() == run.policy_file(1), size
    assert "delete the line to let it drive" in caplog.text
    run.decisions.unlink()
    note(run.decisions, 2, b"2", "promoted", "")
    run.decisions.write_bytes(run.decisions.read_bytes()[:50])
    assert run.promoted_policy() == run.policy_file(2)


def test_the_sampler_refuses_an_offered_policy_whose_withdrawal_was_cut_short(tmp_path):
    run, config = RunDir(tmp_path), quick_config()
    run.decisions.write_text('{"version":1,"policy":2,"verdict":"with')
    switch = PolicySwitch(run, config)
    for version in (1, 2):
        switch.offer(pack_policy(untrained_policy(config, version)))
    assert switch.driver.version == 1

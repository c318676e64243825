import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from records import CONFIG, add_drive, new_run, promote

from commands import printed, result_of
from drives import quick_config, untrained_policy
from rc_car_rl.bags.stints import Stint
from rc_car_rl.core.errors import PolicyError, RcCarError
from rc_car_rl.core.files import write_whole
from rc_car_rl.driving.best import Standing, best_of, bound_m, by_record, policy_named, standing_by
from rc_car_rl.driving.choice import named_choice, with_choice
from rc_car_rl.driving.policy_switch import PolicySwitch
from rc_car_rl.model.file import pack_policy
from rc_car_rl.ros.node_config import config_of
from rc_car_rl.run.decisions import note
from rc_car_rl.run.directory import RunDir
from rc_car_rl.run.edits import Edit, MarkedCrash, Point, add_edits
from rc_car_rl.run.policies import policy_path
from rc_car_rl.run.record import record_of
from rc_car_rl.run.totals import Totals
from rc_car_rl.training.learner import Learner
from rc_car_rl.training.resuming import start_from_another_run

LUCKY, GOOD, SABOTAGED, CIRCLING, UNDRIVEN = range(1, 6)


@pytest.fixture(scope="module")
def driven_once(tmp_path_factory):
    run = new_run(tmp_path_factory.mktemp("driven"))
    policies = {version: promote(run, version) for version in range(1, 6)}
    add_drive(run, policies[LUCKY], LUCKY, 40)
    for _ in range(10):
        add_drive(run, policies[GOOD], GOOD, 30, "collision")
        add_drive(run, policies[SABOTAGED], SABOTAGED, 4, "collision")
    add_drive(run, policies[CIRCLING], CIRCLING, 5000, progress=0.15)
    return run


@pytest.fixture
def driven(driven_once, tmp_path):
    return RunDir(shutil.copytree(driven_once.path, tmp_path / "run"))


def best_in(run, config=CONFIG, **keywords):
    return best_of(run, config, **keywords)[1].policy_version


def withdraw(run, version, file=None):
    note(file or run.decisions, version, run.policy_file(version).read_bytes(), "withdrawn", "")


def launch(run, policy="", config="", changes=""):
    """Do what the sampler's node does with a launch's arguments."""
    given = config_of(str(run.path), str(config), changes)
    chosen = with_choice(run, given, named_choice(str(policy), changes.split()))
    run.adopt(chosen, drives=True)
    return PolicySwitch(run, chosen)


def test_the_best_is_not_sabotaged_nor_undriven_nor_lucky_nor_circling(driven):
    assert policy_path(driven.path) == driven.policy_file(UNDRIVEN)
    listed = result_of("policies", driven.path)
    assert listed["best"] == str(driven.policy_file(GOOD))
    standings = {row["version"]: row["standing"] for row in listed["policies"]}
    assert standings == {1: "proven", 2: "proven", 3: "unproven", 4: "circles", 5: "unproven"}
    assert [row["version"] for row in listed["policies"] if row["is_best"]] == [GOOD]
    assert "With no record on this car: 5" in printed("policies", driven.path)


def test_with_only_a_sabotaged_policy_and_an_undriven_one_the_car_stands(driven):
    for version in (LUCKY, GOOD):
        driven.policy_file(version).unlink()
    switch = launch(driven, "best")
    assert switch.driver is None and "no usable policy has gone 5 m" in switch.why_stand
    assert result_of("policies", driven.path)["best"] is None


def test_a_policy_that_is_withdrawn_while_it_drives_gives_way_and_the_last_one_stands(driven):
    switch = launch(driven, "best")
    assert (switch.driver.version, switch.why_stand) == (GOOD, "")
    withdraw(driven, GOOD)
    switch.look()
    assert (switch.driver.version, switch.why_stand) == (LUCKY, "")
    driven.fleet_decisions.parent.mkdir()
    withdraw(driven, LUCKY, driven.fleet_decisions)
    switch.look()
    assert "no usable policy" in switch.why_stand and ";" not in switch.why_stand
    assert "is withdrawn" in launch(driven, driven.policy_file(GOOD)).why_stand


def test_the_best_must_fit_the_config(driven):
    faster = quick_config("action.min_speed_mps=1.5", "action.max_speed_mps=1.5")
    with pytest.raises(PolicyError, match=r"The best is 2, and it was made for action\.min"):
        best_in(driven, faster)
    add_drive(driven, promote(driven, 6, faster), 6, 20)
    assert (best_in(driven, faster), best_in(driven)) == (6, GOOD)


def test_only_this_cars_own_real_driving_counts(driven, tmp_path):
    policy = driven.policy_file(UNDRIVEN).read_bytes()
    for folder in (driven.uploads, driven.imports, driven.discarded):
        add_drive(driven, policy, UNDRIVEN, 900, folder=folder)
    add_drive(driven, policy, UNDRIVEN, 900, simulated=True)
    add_drive(driven, policy, UNDRIVEN, 900, human=True)
    assert best_in(driven) == GOOD
    add_drive(driven, policy, UNDRIVEN, 900, folder=driven.drives["eval"], kind="eval")
    assert best_in(driven) == UNDRIVEN
    mock = new_run(tmp_path / "mock")
    add_drive(mock, promote(mock, 1), 1, 900, simulated=True)
    assert best_in(mock) == 1
    with pytest.raises(PolicyError, match="no policy has a record on this car"):
        best_in(mock, only_real=True)


def test_a_fetched_policy_outlives_the_next_fetch_and_shares_no_record_by_its_number(tmp_path):
    run = new_run(tmp_path)
    first = pack_policy(untrained_policy(CONFIG, 7))
    second = pack_policy(untrained_policy(quick_config("model.hidden=8"), 7))
    switch = PolicySwitch(run, CONFIG)
    for policy, metres in ((first, 200), (second, 20)):
        write_whole(run.fleet_policy, policy)
        switch.look()
        add_drive(run, policy, 7, metres)
    file, record = best_of(run, CONFIG)
    assert (file.read_bytes(), record.metres) == (first, 200)


def test_the_record_follows_the_users_edits(tmp_path):
    run = new_run(tmp_path)
    name = add_drive(run, promote(run, 1), 1, 100, "collision").copy_name

    def after(**edit):
        add_edits(run, [Edit(**{"episode": name} | edit)])
        return [(record.net_m, record.mishaps) for record in record_of(run)]

    assert after(end="timeout") == [(100, 0)]
    at, clear = Point(step=100, metres=25), Point(step=200, metres=50)
    assert after(crash=MarkedCrash(at=at, clear=clear)) == [(75, 1)]
    assert after(episode=f"{name}-from-200", excluded=True) == [(25, 1)]
    assert after(labelled=False) == []


def test_a_clip_adds_nothing_to_the_totals_but_a_correction_of_it_counts(tmp_path):
    run = new_run(tmp_path)
    clip = add_drive(run, promote(run, 1), 1, 30, "collision", is_clip=True)
    Totals().plus([clip.stints[0].model_copy(update={"net_m": 500})], simulated=False).save(run)
    assert [(record.net_m, record.mishaps) for record in record_of(run)] == [(500, 1)]
    add_edits(run, [Edit(episode=clip.copy_name, end="timeout")])
    assert [(record.net_m, record.mishaps) for record in record_of(run)] == [(500, 0)]


def test_an_older_bag_with_no_steps_left_counts_by_its_summary_unless_its_number_is_shared(
    tmp_path,
):
    run = new_run(tmp_path)
    add_drive(run, policy := promote(run, 1), 1, 100, stints=None)
    add_drive(run, policy, 1, 50, "collision", stints=None, policy_versions=[0, 1])
    assert [(record.net_m, record.mishaps) for record in record_of(run)] == [(100, 1)]
    for taken in (policy, b"another trainer's first"):
        note(run.decisions, 1, taken, "taken", "")
    assert record_of(run) == []


@pytest.mark.parametrize("back", [{"policy": "learn"}, {"changes": "sampler.policy=null"}])
def test_the_choice_outlasts_later_launches_until_one_asks_to_learn(driven, tmp_path, back):
    (mine := tmp_path / "my_car.yaml").write_text(text := driven.config_file.read_text())
    assert launch(driven, "best").driver.version == GOOD
    assert launch(driven).driver.version == GOOD
    assert launch(driven, config=mine).driver.version == GOOD
    assert launch(driven, config=mine, **back).driver.version == UNDRIVEN
    assert launch(driven).driver.version == UNDRIVEN
    mine.write_text(text.replace("  policy: null", "  policy: best"))
    assert launch(driven, config=mine).driver.version == GOOD


def test_a_chosen_file_may_be_overwritten_and_its_run_moved(driven, tmp_path):
    shutil.copy(driven.policy_file(LUCKY), file := tmp_path / "mine.safetensors")
    run = new_run(tmp_path / "new")
    assert launch(run, file).driver.version == LUCKY
    shutil.copy(driven.policy_file(SABOTAGED), file)
    moved = RunDir(run.path.rename(tmp_path / "moved"))
    assert launch(moved).driver.version == LUCKY
    assert launch(moved, file).driver.version == SABOTAGED
    assert launch(moved, driven.path / "best").driver.version == GOOD


@pytest.mark.parametrize("content", [None, b"junk"])
def test_a_file_that_cannot_be_read_keeps_the_car_still_also_at_the_next_launch(driven, content):
    file = driven.path / "mine.safetensors"
    if content:
        file.write_bytes(content)
    for switch in (launch(driven, file), launch(driven)):
        assert switch.driver is None and str(file) in switch.why_stand


def test_best_names_a_policy_only_with_a_run(driven):
    assert policy_named(driven.path / "best") == driven.policy_file(GOOD)
    with pytest.raises(PolicyError, match="runs/car/best"):
        policy_named(Path("best"))


@pytest.mark.parametrize(("text", "words"), [("{", "is damaged"), ('{"version": 2}', "upgrade")])
def test_totals_that_cannot_be_read_get_one_message(driven, text, words):
    (driven.path / "totals.json").write_text(text)
    with pytest.raises(RcCarError, match=words):
        result_of("policies", driven.path)
    assert words in launch(driven, "best").why_stand


def a_record(metres, mishaps, version=1):
    return Stint(policy_version=version, fair_m=metres, net_m=metres, mishaps=mishaps)


METRES, MISHAPS = st.floats(0.1, 1e6), st.integers(0, 30)


@given(METRES, MISHAPS, st.integers(2, 4))
def test_the_bound_grows_with_the_evidence_and_stays_below_the_rate(metres, mishaps, times):
    bound = bound_m(a_record(metres, mishaps))
    assert bound_m(a_record(metres, mishaps + 1)) < bound < metres / max(mishaps, 1)
    assert bound < bound_m(a_record(metres * times, mishaps * times))
    assert standing_by(a_record(min(metres, 5) * mishaps, mishaps)) is Standing.UNPROVEN


@given(st.lists(st.tuples(METRES, MISHAPS), min_size=1, max_size=8), st.randoms())
def test_the_first_is_outdone_by_none_in_whatever_order_they_come(facts, random):
    records = [a_record(*each, version) for version, each in enumerate(facts)]
    first = by_record(records)[0]
    assert not any(r.net_m >= first.net_m and r.mishaps < first.mishaps for r in records)
    assert by_record(random.sample(records, len(records))) == by_record(records)


def test_inspect_and_a_new_runs_start_take_a_runs_best(driven, tmp_path):
    assert result_of("inspect", driven.path / "best")["version"] == GOOD
    learner, started = Learner(CONFIG), []
    learner.start_from = lambda policy: started.append(policy.info.version)
    start_from_another_run(learner, driven.path / "best", RunDir(tmp_path / "new"), CONFIG)
    assert started == [GOOD]

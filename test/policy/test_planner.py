import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drives import planning_driver, untrained_policy
from rc_car_rl import RcCarError, load_config
from rc_car_rl.core.config.learning import Task
from rc_car_rl.driving.rollout import run_episode
from rc_car_rl.env.sim_env import SimEnv
from rc_car_rl.inference.motion import Motion
from rc_car_rl.inference.network import Member
from rc_car_rl.inference.ranges import RangeEncoder
from rc_car_rl.policy.driver import DriverState
from rc_car_rl.policy.planner import Planner
from rc_car_rl.policy.sequences import bounds, lattice
from rc_car_rl.policy.task import Outlook, costs
from rc_car_rl.sim.world import World

METHODS = ["shooting", "lattice", "cem"]
FREE_SPEED = "action.min_speed_mps=0.4", "action.max_speed_mps=1.6"


def outlook_of(tried, danger):
    nothing = np.zeros(tried.shape[:-1])
    cues = {"collision": nothing, "takeover": nothing, "speed": tried[..., 1], "heading": nothing}
    return Outlook(danger(tried), cues, tried)


def plan(config, danger, previous=None, seed=0):
    seen = {"goal": np.array([1.0, 0]), "heading": np.zeros(1), "steer": np.zeros(1)}
    return Planner(config, 12, may_stretch=False).plan(
        lambda tried: outlook_of(tried, danger),
        config.planner,
        [seen],
        [previous],
        np.random.default_rng(seed),
    )[0]


def safe(tried):
    return np.zeros((1, *tried.shape[:2]))


@pytest.mark.parametrize("method", METHODS)
def test_each_planner_steers_from_danger_and_otherwise_keeps_straight_at_the_goals_speed(method):
    config = load_config(None, [f"planner.{method=}", *FREE_SPEED, "planner.candidates=2000"])
    assert plan(config, safe).actions[0] == pytest.approx((0, 1), abs=0.12)
    assert plan(config, lambda tried: 1.0 * (tried[None, :, :, 0, 0] < 0.2)).actions[0, 0] >= 0.2


@given(st.integers(8, 600), st.integers(1, 20), st.booleans())
def test_a_lattice_is_within_its_limits_symmetric_and_has_no_sequence_twice(most, horizon, free):
    limits = load_config(None, FREE_SPEED if free else ()).action
    sequences, (low, high) = lattice(limits, most, horizon), bounds(limits)
    assert 3 <= len(np.unique(sequences, axis=0)) == len(sequences) <= most
    assert (sequences.min(axis=(0, 1)), sequences.max(axis=(0, 1))) == (
        pytest.approx(low),
        pytest.approx(high),
    )
    assert sequences[..., 0].mean(axis=0) == pytest.approx(np.zeros(horizon), abs=1e-6)


def test_cem_gains_from_more_rounds_and_starts_from_the_rest_of_its_last_plan():
    wanted = 0.3 * np.sin(np.arange(13) / 2)

    def off(target):
        return lambda tried: np.abs(tried[None, ..., 0] - target).mean(axis=-1)

    def config(rounds):
        free = "planner.steer_cost=0", "planner.swerve_cost=0"
        return load_config(None, ["planner.method=cem", f"planner.{rounds=}", *free])

    rough, fine = (plan(config(rounds), off(wanted[:12])) for rounds in (1, 20))
    gaps = [np.abs(p.actions[:, 0] - wanted[:12]).mean() for p in (rough, fine)]
    assert gaps[1] < gaps[0] / 2
    assert np.abs(fine.actions[:, 0]).max() <= np.float32(0.4)
    assert np.array_equal(plan(config(1), off(wanted[1:]), fine).actions[:11], fine.actions[1:])


def test_pessimism_prefers_the_sure_way_and_doubt_slows_the_car():
    tried = np.array([[[[0, 1.0]], [[0, 1.0]]]])
    outlook = outlook_of(tried, lambda _: np.array([[[0.0, 0.15]], [[0.2, 0.15]]]))
    found = [costs(Task(pessimism=p), outlook, np.zeros(2), np.array([[1, 0]])) for p in (0, 1)]
    assert np.vstack(found) == pytest.approx(np.array([[0.1, 0.15], [0.2, 0.15]]))

    keys = "planner.method=cem", "planner.rounds=20", "planner.unsure_cost=1"
    config = load_config(None, [*FREE_SPEED, *keys])
    unsure = plan(config, lambda tried: np.concatenate((safe(tried), safe(tried) + 0.2)))
    # The cost 0.2 (v - 1)² + 0.1 v is least at 0.75.
    assert unsure.actions[:, 1].mean() == pytest.approx(0.75, abs=0.04)
    assert plan(config, safe).actions[:, 1].mean() == pytest.approx(1, abs=0.04)


@pytest.mark.parametrize(
    ("keys", "steps"),
    [
        (["goal.speed_mps=1.6"], 12),
        (["goal.speed_mps=0.6"], 24),
        (["goal.speed_mps=0"], 29),
        (["goal.speed_mps=3", "action.max_speed_mps=3", "gate.max_speed_mps=3"], 14),
        (["goal.speed_mps=0", "model.encoder=grid"], 36),
        (["goal.speed_mps=0", "action.min_speed_mps=0", "model.encoder=grid"], 64),
        (["goal.speed_mps=0.6", "model.encoder=dense"], 12),
    ],
)
def test_a_slow_car_plans_as_far_ahead_as_a_fast_one_if_its_model_can(keys, steps):
    config = load_config(None, [*FREE_SPEED, *keys])
    driver = planning_driver(untrained_policy(config), config)
    decision = driver.decide(DriverState(), SimEnv(config).reset(seed=0)[0], None)
    assert len(decision.state.plan.actions) == steps


def test_swerving_costs_from_the_steering_that_the_wheels_have_now():
    outlook, goals = outlook_of(np.ones((1, 1, 2, 2)), safe), np.array([[1, 0]])
    task = Task(steer_cost=0, swerve_cost=1)
    found = [costs(task, outlook, np.array([now, 1, 1]), goals).item() for now in (1, 0, -1)]
    assert found == [0, 0.5, 2]


def test_a_predicted_takeover_has_its_cost():
    tried = np.ones((1, 1, 2, 2))
    outlook = outlook_of(tried, safe)
    outlook.cues["takeover"] = np.array([[[0.0, 1.0]]])
    assert costs(Task(), outlook, np.zeros(3), np.array([[1, 0]])).item() == 0.25


@pytest.mark.slow
@pytest.mark.parametrize(("goal_mps", "goal_rad"), [(0.6, 3.1), (1.4, -1.0)])
def test_one_policy_follows_any_speed_and_heading_on_open_ground(goal_mps, goal_rad):
    goal = f"goal={{speed_mps: {goal_mps}, heading_rad: {goal_rad}}}", "planner.heading_cost=0.3"
    config = load_config(None, [*FREE_SPEED, *goal, "planner.method=cem"])
    env, policy = SimEnv(config), untrained_policy(config)
    policy.model.members[0].encoder.by_column.bias.data -= 5  # so that it fears nothing
    env.simulator.world = World(np.zeros((400, 400), np.uint8), 0.2)
    env.simulator.put(np.array([40.0, 40, 1.0, 0, 0]))
    driver = planning_driver(policy, config)
    states = run_episode(env, driver, np.random.default_rng(0), max_steps=50).episode.states[30:]
    assert max(abs(math.remainder(h - goal_rad, math.tau)) for h in states[:, 1]) < 0.2
    assert states[:, 2].mean() == pytest.approx(goal_mps, abs=0.1)


@pytest.mark.parametrize("method", ["shooting", "lattice"])
def test_cars_in_one_batch_get_the_plans_that_they_would_alone(method):
    config = load_config(None, [f"planner.{method=}", "model.frames=2", "planner.heading_cost=0.3"])
    driver, env = planning_driver(untrained_policy(config), config), SimEnv()
    seen = [env.reset(seed=n)[0] for n in (1, 2, 3)]
    states = [DriverState(), DriverState().after(seen[1]), DriverState().after(seen[0])]
    together = [decision.state.plan for decision in driver.act(states, seen, [None] * 3)]
    for state, observation, batched in zip(states, seen, together, strict=True):
        alone = driver.decide(state, observation, None).state.plan
        assert np.array_equal(alone.actions, batched.actions)
        assert alone.candidate_risks == pytest.approx(batched.candidate_risks, abs=1e-5)
    assert len({batched.actions.tobytes() for batched in together}) > 1


def before(monkeypatch, kind, method, note):
    own = getattr(kind, method)
    monkeypatch.setattr(kind, method, lambda *given: note(*given) or own(*given))


@pytest.mark.parametrize(("round_s", "rounds"), [(0.001, 10), (0.03, 3), (0.2, 1)])
def test_cem_looks_once_and_starts_no_round_that_would_break_its_budget(
    round_s, rounds, monkeypatch
):
    config = load_config(None, ["planner.method=cem", "planner.rounds=10", "planner.budget_s=0.1"])
    policy, calls = untrained_policy(config), []
    before(monkeypatch, RangeEncoder, "look", lambda *_: calls.append("look"))
    before(monkeypatch, Member, "__call__", lambda *_: calls.append("round"))
    driver = planning_driver(policy, config, lambda: round_s * calls.count("round"))
    driver.decide(DriverState(), SimEnv().reset(seed=0)[0], np.random.default_rng(0))
    assert calls == ["look", *["round"] * rounds]


def test_a_policy_is_too_slow_only_if_even_its_best_decision_is():
    config = load_config()
    slow, busy_once = itertools.count(), itertools.chain([0, 0], itertools.repeat(9))
    planning_driver(untrained_policy(config), config, busy_once.__next__).warm_up()
    with pytest.raises(RcCarError, match=r"planner\.budget_s is 0\.25"):
        planning_driver(untrained_policy(config), config, slow.__next__).warm_up()


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("planner.pessimism=1", "can be unsure"),
        ("planner.heading_cost=1", "needs sensors.heading"),
    ],
)
def test_a_task_that_the_policy_cannot_do_is_refused(key, message):
    config = load_config(None, [key, "car.profile.sensors.heading=null"])
    with pytest.raises(RcCarError, match=message):
        planning_driver(untrained_policy(load_config()), config)


def test_the_budget_is_checked_at_the_longest_horizon_that_a_later_goal_can_bring(monkeypatch):
    config = load_config(None, [*FREE_SPEED, "goal.speed_mps=1.6"])
    policy, horizons = untrained_policy(config), set()
    before(monkeypatch, Motion, "__call__", lambda *given: horizons.add(given[2].shape[2]))
    planning_driver(policy, config).warm_up()
    assert horizons == {29}

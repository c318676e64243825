"""Many cars at once."""

import multiprocessing

import numpy as np
import pytest

from commands import result_of
from drives import policy_file, student_file
from rc_car_rl import RcCarError, evaluate, rollout, rollout_many
from rc_car_rl.policy.planning_driver import PlanningDriver

SIM = "RcCarSim-v0"


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["random", "expert", "model", "student"])
def test_each_car_drives_as_it_would_alone(kind, tmp_path):
    policy, seeds = kind, [4, 5, 6]
    if kind == "model":
        policy = policy_file(tmp_path)
    elif kind == "student":
        policy = student_file(tmp_path, "student.recurrent=true")
    cars = rollout_many(SIM, policy, seeds=seeds, steps=25, auto_reset=False)
    for car, alone in enumerate(rollout(SIM, policy, seeds=seeds, max_steps=25)):
        steps = len(alone)
        assert cars.driven[car].tolist() == [t < steps for t in range(cars.driven.shape[1])]
        assert (cars.actions[car, :steps] == alone.actions).all()
        assert (cars.images[car, : steps + 1] == alone.episode.images).all()
        assert (cars.states[car, : steps + 1] == alone.states).all()
        assert cars.scores[car] == pytest.approx([sum(alone.rewards)])
        assert "".join(cars.ends[car]) == ("collision" if alone.end == "collision" else "")


def test_each_car_has_its_own_copy_of_a_policy_that_remembers_and_resets_it():
    class Rising:
        def reset(self):
            self.steps = 0

        def __call__(self, observation):
            self.steps += 1
            return np.array([self.steps / 8])

    cars = rollout_many(SIM, Rising(), seeds=[0, 1], steps=5, time_limit=2)
    assert (8 * cars.actions[cars.driven]).ravel().tolist() == [1, 2, 1, 2] * 2


def test_one_planner_call_serves_all_cars_and_a_time_limit_resets_them(tmp_path, monkeypatch):
    sizes, act = [], PlanningDriver.act

    def counted(self, states, *rest):
        sizes.append([state.step for state in states])
        return act(self, states, *rest)

    monkeypatch.setattr(PlanningDriver, "act", counted)
    cars = rollout_many(SIM, policy_file(tmp_path), seeds=range(4), steps=5, time_limit=2)
    assert sizes == [[0] * 4, [1] * 4] * 2
    assert cars.ends.tolist() == [["", "timeout", "", "", "timeout"]] * 4
    assert cars.driven.tolist() == [[True, True, False, True, True]] * 4
    assert (cars.images.shape, cars.actions.shape) == ((4, 6, 36, 64, 3), (4, 5, 1))
    halves = cars.rewards[:, :2].sum(axis=1), cars.rewards[:, 3:].sum(axis=1)
    assert np.array(cars.scores) == pytest.approx(np.transpose(halves))


@pytest.mark.slow
def test_isolated_cars_give_the_same_arrays_and_leave_no_process(tmp_path):
    def arrays(*flags):
        file = tmp_path / f"{len(flags)}.npz"
        result_of("rollout-many", "random", "--cars", 2, "--steps", 40, "--out", file, *flags)
        with np.load(file) as saved:
            return {key: values.tolist() for key, values in saved.items()}

    assert (together := arrays()) == arrays("--isolated")
    assert "collision" in together["ends"][0]
    assert not multiprocessing.active_children()


@pytest.mark.parametrize("fault", ["worker", "policy"])
@pytest.mark.slow
def test_a_dead_worker_is_a_clear_error_and_any_failure_ends_the_others(fault):
    def policy(observation):
        if fault == "policy":
            raise RcCarError("the policy died")
        multiprocessing.active_children()[0].kill()
        return 0

    with pytest.raises(RcCarError, match=f"{fault}.* died"):
        rollout_many("CartPole-v1", policy, seeds=[0, 1], steps=50, isolated=True)
    assert not multiprocessing.active_children()


def test_too_many_observations_are_refused_before_any_is_driven():
    with pytest.raises(RcCarError, match="over the limit"):
        rollout_many(SIM, "random", seeds=[0], steps=10**8)


def test_eval_scores_the_same_drives_with_its_cars_batched():
    alone, batched = (evaluate("random", episodes=7, cars=cars) for cars in (1, 3))
    for one, other in zip(alone.drives, batched.drives, strict=True):
        assert (one.seed, one.end, one.poses.tolist()) == (
            other.seed,
            other.end,
            other.poses.tolist(),
        )
        assert (one.rewards == other.rewards).all()

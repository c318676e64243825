"""The benchmarks' definitions: forward metres, stops, what counts, and several seeds together."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from commands import printed, result_of
from rc_car_rl import evaluate, load_config
from rc_car_rl.cli.outcome import Outcome, shown_together
from rc_car_rl.driving.measures import Evaluation, PooledScore, Score, ScoredDrive, interval

CONFIG = load_config()
ANY_SPEED = "action.min_speed_mps=0", "action.max_speed_mps=1.2"


def drive_at(speeds_mps, end="timeout", yaw=0.0, turn_rad=0.0):
    yaws = yaw + turn_rad * np.arange(len(speeds_mps) + 1)
    moves = 0.25 * np.array(speeds_mps) * np.exp(1j * (yaws[:-1] + turn_rad / 2))
    path = np.append(0, np.cumsum(moves))
    wrapped = np.angle(np.exp(1j * yaws))
    return ScoredDrive(0, end, np.stack((path.real, path.imag, wrapped), 1))


def score(metres, crashes, seconds=None, progress=0.9, stops=0):
    return Score(metres, seconds or metres / 1.2, crashes, stops, progress, 1.2)


@given(
    st.lists(st.floats(-3, 3), min_size=1, max_size=30),
    st.floats(-math.pi, math.pi),
    st.floats(-1, 1),
)
def test_only_forward_metres_count_and_all_of_the_time_does(speeds_mps, yaw, turn_rad):
    found = Evaluation.of([drive_at(speeds_mps, "collision", yaw, turn_rad)], CONFIG)
    forwards_mps = np.maximum(speeds_mps, 0)
    assert found.metres_per_crash == pytest.approx(forwards_mps.sum() * 0.25, abs=1e-9)
    assert found.mean_speed_mps == pytest.approx(forwards_mps.mean(), abs=1e-9)


@pytest.mark.parametrize(
    ("speeds_mps", "end", "stops"),
    [
        ([0, 0, 1, 1], "timeout", 0),
        ([1, 0, 0, 1, 0], "timeout", 2),
        ([1, 1, 0], "collision", 0),
        ([1, 1, -0.3], "collision", 0),  # a rebound
        ([1, 0, 1, 0], "collision", 1),
        ([1, -0.5, -0.5, 0, 1], "timeout", 1),  # one stop, with its backup
        ([1, 0.04, 0.07, 0.03, 0.08, 0.02, 1], "timeout", 1),
        ([1, 0.2, 0.08, 1], "timeout", 0),
    ],
)
def test_a_stop_is_a_standstill_after_driving_with_no_crash(speeds_mps, end, stops):
    assert Evaluation.of([drive_at(speeds_mps, end)] * 2, CONFIG).stops == 2 * stops


class Hesitant:
    """It drives in its first and its third step, and stands in all others."""

    def reset(self):
        self.calls = 0

    def __call__(self, observation):
        self.calls += 1
        return [0, 0.5 if self.calls in (1, 3) else 0]


@pytest.mark.parametrize("cars", [1, 2])
def test_stops_are_counted_from_what_the_car_did_and_a_rollout_lasts_100_s(cars):
    config = load_config(None, [*ANY_SPEED, "step_s=1", "gate.timeout_s=1.5", "car.stale_s=2"])
    found = evaluate(Hesitant(), config, episodes=2, cars=cars)
    assert [len(drive.path) for drive in found.drives] == [101, 101]
    assert (found.stops, found.crashes, found.counts) == (4, 0, False)
    assert found.mean_speed_mps == pytest.approx(0.01, rel=0.05)


@pytest.mark.slow
def test_a_short_step_does_not_shorten_a_rollout():
    config = load_config(None, [*ANY_SPEED, "step_s=0.08"])
    (drive,) = evaluate(lambda seen: [0, 0], config, episodes=1).drives
    assert len(drive.path) == 1251


@pytest.mark.parametrize(
    ("progress", "metres", "shortfall"),
    [
        (0.7, 108.1, ""),
        (0.69, 120, "its progress is under 0.7"),
        (0.9, 107.9, "its mean speed is under 0.9 of the goal of 1.2 m/s"),
    ],
)
def test_a_score_counts_only_with_progress_and_speed(progress, metres, shortfall):
    found = score(metres, 1, 100, progress)
    assert (found.shortfall, found.figures()["counts"]) == (shortfall, not shortfall)


def test_a_goal_that_the_limits_rule_out_is_brought_within_them():
    config = load_config(None, ["action.min_speed_mps=0.6", "action.max_speed_mps=0.6"])
    assert Evaluation.of([drive_at([0.6] * 4)], config).counts
    assert not Evaluation.of([drive_at([0.6] * 4)], CONFIG).counts


def test_eval_gives_the_mean_speed_and_says_when_a_score_does_not_count():
    flags = "--episodes", 3, "--set", "action.min_speed_mps=0.4"
    result = result_of("eval", "random", *flags)
    metres, steps = (sum(each[key] for each in result["episodes"]) for key in ("metres", "steps"))
    assert result["mean_speed_mps"] == pytest.approx(metres / steps / 0.25)
    assert (result["stops"], result["counts"]) == (0, False)
    assert "doesn't count: its mean speed is under 0.9" in printed("eval", "random", *flags)


def test_one_seed_that_circles_voids_the_sum_of_all():
    pooled = PooledScore.of({**dict.fromkeys(range(4), score(900, 9)), 4: score(900, 0, None, 0.1)})
    assert pooled.progress == pytest.approx(0.74)
    assert (pooled.counts, pooled.shortfall) == (False, "on seed 4 its progress is under 0.7")


def test_several_seeds_sum_their_metres_and_crashes_and_name_the_worst():
    def outcome(learned, random, hard_hits):
        return Outcome({"hard_hits": hard_hits}, learned, random, {"run": "here"})

    by_seed = {
        3: outcome(score(3600, 0, stops=2), score(90, 30), 5),
        7: outcome(score(1000, 20, stops=1), score(120, 30), 6),
        9: outcome(score(2000, 2), score(240, 30), 7),
    }
    result, lines = shown_together(by_seed)
    assert (result["metres_per_crash"], result["random_metres_per_crash"]) == (300, 5)
    assert result["interval"] == list(interval(6600, 22))
    assert result["worst_seed"] == {"seed": 7, "metres_per_crash": 50}
    assert (result["stops"], result["hard_hits"], result["counts"]) == (3, 18, True)
    assert [(run["seed"], run["metres_per_crash"]) for run in result["runs"]][1] == (7, 50)
    assert "The worst seed is 7, with 50.0 m." in lines[3]
    by_seed[9] = outcome(score(2000, 2), score(240, 30), None)
    assert shown_together(by_seed)[0]["hard_hits"] is None

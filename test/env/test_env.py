import itertools
import math

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from rc_car_rl import CarEnv, RcCarError, SimCar, load_config
from rc_car_rl.core.car import STOP, to_ns
from rc_car_rl.core.errors import Interruption
from rc_car_rl.sim.world import WALL_CM, World

STRAIGHT = np.zeros(1, np.float32)


class WatchedCar(SimCar):
    """Notes what it is told, and has whatever problems a test gives it."""

    def __init__(self, config):
        self.commands, self.calls = [], []
        self.problems = list
        self.interruption = None
        super().__init__(config)

    def drive(self, command):
        self.commands.append((self.now_ns() / 1e9, command))
        super().drive(command)

    def sense(self, at_ns):
        if self.interruption:
            raise self.interruption
        return super().sense(at_ns)

    def status(self):
        return super().status()._replace(problems=self.problems())

    def call_operator(self, request):
        self.calls.append(request)
        super().call_operator(request)

    def backups(self):
        """(start, duration, steering) of each run of reversing."""
        runs = [list(run) for _, run in itertools.groupby(self.commands, lambda entry: entry[1])]
        return [
            (run[0][0], pytest.approx(after[0][0] - run[0][0]), run[0][1].steer_rad)
            for run, after in itertools.pairwise(runs)
            if run[0][1].motor < 0
        ]


def make(*overrides):
    config = load_config(None, overrides)
    env = CarEnv(WatchedCar(config), config)
    env.reset(seed=0)
    return env, env.car


def crash(env, action=STRAIGHT):
    steps, info = 0, {}
    while "end" not in info:
        _, reward, _, _, info = env.step(action)
        steps += 1
    return steps, reward, info


def box_in(car, length_m):
    """Put the car in a closed slot, with the rest of the map free for its rescue."""
    heights = np.zeros((200, 200), np.uint8)
    heights[:14, :60] = WALL_CM
    heights[2:12, 2 : 2 + round(length_m / 0.05)] = 0
    car.simulator.world = World(heights, 0.05)
    car.simulator.state[:3] = 0.15 + length_m / 2, 0.4, 0


@pytest.mark.slow
@pytest.mark.filterwarnings("error", "ignore:.*symmetric and normalized")
@pytest.mark.parametrize(
    "overrides", [[], ["observation.colour=false", "action.min_speed_mps=0.3"]]
)
def test_the_simulator_passes_gymnasiums_checker(overrides):
    env = gymnasium.make("RcCarSim-v0", config=load_config(None, overrides))
    check_env(env.unwrapped)
    keys = {"image", "collision", "heading", "speed", "steer", "motor", "goal"}
    assert set(env.reset(seed=0)[0]) == keys


def test_an_action_is_held_within_its_limits_and_both_versions_are_reported():
    env, _ = make("action.min_speed_mps=0.5", "action.max_steer_rad=0.25")
    observation, *_, info = env.step(np.float32([9, 0.125]))
    assert info["asked"].tolist() == [9, 0.125]
    assert info["applied"].tolist() == [0.25, 0.5]
    assert observation["steer"] == pytest.approx(0.25)


@pytest.mark.parametrize("lock_rad", [0.2, 0.7])
def test_the_simulated_wheels_turn_by_the_angle_that_is_asked_whatever_their_lock(lock_rad):
    yaws = []
    for env, car in (make(f"car.max_steer_rad={lock_rad}", "action.max_steer_rad=0.2"), make()):
        env.step(np.float32([0.2]))
        yaws.append(car.body.pose[2])
    assert yaws[0] == pytest.approx(yaws[1])


@pytest.mark.parametrize("action", [[math.nan], [0.0, 1.0]])
def test_a_bad_action_stops_the_car(action):
    env, car = make()
    env.step(STRAIGHT)
    with pytest.raises(ValueError, match="action"):
        env.step(np.float32(action))
    assert car.commands[-1][1] == STOP


@pytest.mark.parametrize(("mode", "share"), [("speed", 1), ("collision", 0)])
def test_the_reward_is_speed_or_nothing_and_a_crash_costs_the_penalty(mode, share):
    env, car = make(f"reward.mode={mode}", "reward.collision_penalty=7")
    observation, reward, *_ = env.step(STRAIGHT)
    assert observation["speed"] > 0.9
    assert reward == share * observation["speed"][0]
    _, reward, info = crash(env)
    assert (reward, info["end"], car.commands[-1][1]) == (-7, "collision", STOP)
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(STRAIGHT)


def test_a_timeout_truncates_and_the_next_reset_does_not_back_up():
    env, car = make("max_rollout_steps=2")
    env.step(STRAIGHT)
    *_, terminated, truncated, info = env.step(STRAIGHT)
    assert (terminated, truncated, info["end"]) == (False, True, "timeout")
    assert env.reset()[0]["speed"] == 0
    assert car.backups() == []


def test_steps_keep_their_rate_while_the_policy_thinks_and_a_late_action_gets_a_whole_step():
    env, car = make("action.min_speed_mps=0")
    start_ns, ends = car.now_ns(), []
    for thinking_s in (0.05, 0.1, 2.0, 0.05):
        car.sleep_until(car.now_ns() + to_ns(thinking_s))
        info = env.step(np.float32([0, 0.1]))[4]
        assert info["latency_s"] == pytest.approx(thinking_s)
        ends.append((car.now_ns() - start_ns) / 1e9)
    assert ends == [0.25, 0.5, 2.75, 3.0]


def test_reset_backs_away_from_a_crash_and_starts_at_rest():
    env, car = make()
    crash(env)
    crashed_at = car.body.pose
    observation, info = env.reset()
    ((_, duration_s, steer_rad),) = car.backups()
    assert duration_s == 1.6
    assert 0 < abs(steer_rad) <= 0.32
    assert math.dist(crashed_at[:2], car.body.pose[:2]) == pytest.approx(0.52 * 1.6, abs=0.05)
    assert (observation["speed"], observation["collision"], info["rescues"]) == (0, 0, 0)
    times = [time_s for time_s, _ in car.commands]
    assert np.diff(times).max() < env.config.gate.timeout_s


def test_a_backup_of_no_duration_is_skipped():
    env, car = make("reset.backup_s=0")
    crash(env)
    env.reset()
    assert car.backups() == []


def test_a_car_that_cannot_move_tries_other_backups_briefly_and_then_asks_for_help():
    env, car = make()
    box_in(car, 0.45)
    crash(env)
    assert env.reset()[1]["rescues"] == 1
    _, durations, steers = zip(*car.backups(), strict=True)
    assert list(durations) == [0.75] * 3
    assert steers == (0.4, 0, 0.4)  # the second is the way that it came
    assert car.calls == ["wedged"]
    assert crash(env)[0] > 6


@pytest.mark.parametrize(("backup_s", "most"), [(0, 1), (1.6, 4)])
def test_a_trapped_car_never_fills_the_pool_with_short_crashes(backup_s, most):
    env, car = make(f"reset.backup_s={backup_s}")
    box_in(car, 0.8)
    lengths = []
    while not car.calls and len(lengths) < 20:
        lengths.append(crash(env)[0])
        env.reset()
    assert len(lengths) <= most


def test_reset_waits_for_a_flipped_car_to_be_upright_and_a_second_more():
    env, car = make("sim.flip_speed_mps=0.5")
    crash(env)
    crashed_s = car.now_ns() / 1e9
    assert car.body.flipped
    env.reset()
    assert car.backups()[0][0] - crashed_s == pytest.approx(3 + 1, abs=0.25)


def test_reset_does_not_move_an_unhealthy_car_and_says_why():
    env, car = make()
    crash(env)
    car.problems = lambda: ["the battery is low"]
    with pytest.raises(RcCarError, match="battery is low"):
        env.reset()
    assert car.backups() == []
    car.problems = list
    env.reset()
    assert len(car.backups()) == 1


def test_a_problem_cuts_a_backup_short_and_reset_waits_it_out():
    env, car = make()
    crash(env)
    start_ns = car.now_ns()
    car.problems = lambda: ["radio"] * (to_ns(0.4) < car.now_ns() - start_ns < to_ns(9))
    env.reset()
    assert car.backups()[0][1] == 0.5
    assert car.now_ns() - start_ns >= to_ns(9)


def test_reset_can_wait_for_the_operator():
    assert make("reset.wait_for_operator=true")[1].calls == ["ready"]
    assert make()[1].calls == []


@pytest.mark.parametrize("end", ["fault", "takeover", "shutdown"])
def test_an_interruption_truncates_and_stops_the_car(end):
    env, car = make()
    car.interruption = Interruption(end, "because")
    *_, terminated, truncated, info = env.step(STRAIGHT)
    assert (terminated, truncated, info["observed"]) == (False, True, False)
    assert (info["end"], info["reason"], car.commands[-1][1]) == (end, "because", STOP)


def test_reset_sets_the_goal():
    env, _ = make()
    observation, _ = env.reset(options={"goal": {"speed_mps": 0.5, "heading_rad": 1}})
    assert observation["goal"].tolist() == [0.5, 1]


def test_a_car_that_was_stopped_after_a_crash_waits_for_its_operator_and_does_not_back_up():
    env, car = make("reset.wait_for_operator=true")
    crash(env)
    armed_ns = car.now_ns() + to_ns(5)
    car.problems = lambda: ["the e-stop is latched"] * (car.now_ns() < armed_ns)
    env.reset()
    assert (car.backups(), car.calls) == ([], ["ready", "ready"])


def in_the_open(car, x_m=5.0):
    """Put the car in a room that is 10 m square, with its back to a wall ``x_m`` away."""
    heights = np.full((200, 200), WALL_CM, np.uint8)
    heights[1:-1, 1:-1] = 0
    car.simulator.world = World(heights, 0.05)
    car.simulator.state[:3] = x_m, 5.0, 0


def step_at(env, speed_mps):
    env.next_speed_mps = speed_mps
    return env.step(STRAIGHT)


@pytest.mark.parametrize(
    ("next_mps", "driven_mps"),
    [(0.5, 0.5), (0, 0), (-0.5, -0.5), (-3, -0.75), (2, 1.25), (math.nan, 1.25)],
)
def test_the_next_speed_only_ever_slows_for_one_step_and_is_recorded(next_mps, driven_mps):
    fixed = "action.min_speed_mps=1.25", "action.max_speed_mps=1.25"
    env, car = make(*fixed, "gate.max_reverse_mps=0.75")
    in_the_open(car)
    observation, *_, info = step_at(env, next_mps)
    assert info["asked"].tolist() == info["applied"].tolist() == [0, driven_mps]
    assert observation["speed"][0] == pytest.approx(driven_mps, rel=0.25)
    assert env.step(STRAIGHT)[4]["applied"].tolist() == [0, 1.25]


def test_a_next_speed_does_not_outlast_a_reset():
    env, _ = make()
    env.next_speed_mps = -0.5
    env.reset()
    assert env.step(STRAIGHT)[4]["applied"][1] == pytest.approx(1.2)


def test_a_car_that_must_not_back_up_stands_where_it_is_told_to_reverse():
    env, _ = make("reset.backup_s=0")
    observation, *_, info = step_at(env, -0.5)
    assert (info["asked"][1], info["applied"][1], observation["speed"]) == (0, 0, 0)


def test_a_car_that_is_held_still_for_two_seconds_ends_its_rollout_and_calls_a_person():
    env, car = make()
    in_the_open(car)
    # A shorter stand counts for nothing later, and nor does a backup that moves the car.
    for speed_mps in [0] * 7 + [0.1] + [-0.5] * 12 + [0.1] * 2 + [0] * 7:
        assert "end" not in step_at(env, speed_mps)[4]
    *_, terminated, truncated, info = step_at(env, 0)
    assert (terminated, truncated, info["observed"]) == (False, True, True)
    assert (info["end"], info["reason"]) == ("fault", "the car sees no way out")
    assert (car.commands[-1][1], car.calls) == (STOP, [])
    assert env.reset()[1]["rescues"] == 1
    assert (car.calls, car.backups()) == (["wedged"], [])


def test_a_car_that_is_scored_may_stand_for_ever():
    env, _ = make()
    env.stands_for_ever = True
    assert not any("end" in step_at(env, 0)[4] for _ in range(12))


def test_a_slow_car_that_crashes_again_at_the_same_place_backs_further_and_then_asks_for_help():
    env, car = make("action.min_speed_mps=0.3", "action.max_speed_mps=0.3", "reset.backup_steer=0")
    for _ in range(5):
        in_the_open(car, 9.2)
        assert crash(env)[0] > env.config.reset.short_steps
        env.reset()
    _, durations, steers = zip(*car.backups(), strict=True)
    assert list(durations) == [1.6, 2.0, 2.4, 2.8]
    assert steers == (0, 0.4, -0.4, 0.4)
    assert car.calls == ["wedged"]


def test_a_crash_well_past_the_last_one_gets_a_first_backup_again():
    env, car = make()
    for x_m in (8.5, 8.5, 6.0):
        in_the_open(car, x_m)
        crash(env)
        env.reset()
    assert [duration_s for _, duration_s, _ in car.backups()] == [1.6, 2.0, 1.6]


def test_no_backup_follows_a_crash_in_reverse():
    env, car = make()
    in_the_open(car, 0.8)
    while "end" not in (info := step_at(env, -0.5)[4]):
        pass
    assert info["end"] == "collision"
    env.reset()
    assert (car.backups(), car.calls) == ([], [])
    assert crash(env)[0] > 20
    env.reset()
    assert len(car.backups()) == 1

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from sighted import COLUMNS, driven, room, sighted_car, sure_of

from rc_car_rl import load_config
from rc_car_rl.core.episode import Pace
from rc_car_rl.driving.rollout import run_episode
from rc_car_rl.env.car_env import NO_WAY_OUT
from rc_car_rl.policy.driver import PerCarDriver
from rc_car_rl.policy.explore import exploring_driver
from rc_car_rl.policy.ground import Ground
from rc_car_rl.policy.way_out import Manoeuvre, WayOut

DEAD_END, INTO_IT = room(8, 1.5), (4.5, 0.8, 0.0)
ANY_SPEED = "action.min_speed_mps=0.4", "action.max_speed_mps=3", "gate.max_speed_mps=3"


def paces(drive):
    return [intent.pace for intent in drive.intents]


def learning(driver):
    return PerCarDriver(lambda state, *rest: driver.decide(replace(state, may_check=True), *rest))


@pytest.mark.parametrize("view_deg", [62, 120])
def test_it_stops_short_of_a_dead_end_and_turns_round_in_several_moves(view_deg):
    env, _, driver = sighted_car(DEAD_END, view_deg=view_deg)
    drive = driven(env, driver, INTO_IT, 70)
    assert drive.end == "timeout"
    assert {Pace.TURNING, Pace.STOPPING, Pace.BACKING} <= set(paces(drive))
    assert min(state[0] for state in drive.states) < 4
    backing = np.equal(paces(drive), Pace.BACKING)
    assert (drive.episode.asked[backing, 1] == -0.5).all()
    assert (drive.episode.applied[backing, 1] == -0.5).all()
    assert all(env.action_space.contains(action) for action in drive.actions)


def test_without_its_brake_it_hits_that_dead_end():
    env, _, driver = sighted_car(DEAD_END, "planner.brake=false")
    assert driven(env, driver, INTO_IT, 70).end == "collision"


def test_a_car_that_may_not_reverse_stands_and_calls_a_person():
    env, _, driver = sighted_car(room(8, 0.9), "reset.backup_s=0")
    drive = driven(env, driver, (5, 0.5, 0), 70)
    assert (drive.end, drive.reason) == ("fault", NO_WAY_OUT)
    assert drive.episode.asked[:, 1].min() == 0


@pytest.mark.parametrize(("width_m", "is_fast"), [(4.0, True), (1.0, False)])
def test_it_goes_as_fast_as_it_can_stop_from(width_m, is_fast):
    length_m = 20 if is_fast else 4
    env, _, driver = sighted_car(room(length_m, width_m), *ANY_SPEED, "goal.speed_mps=3")
    drive = driven(env, driver, (1.5, width_m / 2 + 0.05, 0), 40)
    assert drive.end != "collision"
    assert (drive.episode.applied[:, 1].max() > 2.8) == is_fast


def shadowed(belief, *, appears_at=0):
    """A narrow passage with nothing in it, across which the model sees a wall at x = 3."""
    env, sight, driver = sighted_car(room(12, 0.9), "reset.backup_s=0")
    true, looks = sight.ranges, iter(range(999))

    def ranges():
        x, _, yaw = env.simulator.pose
        to_it_m = (3 - x) / np.cos(yaw + sight.view.bearings_rad(COLUMNS))
        real, feared = true(), sure_of(np.maximum(to_it_m, 0))
        is_feared = (to_it_m > 0.17) & (feared.argmax(1) < real.argmax(1))
        is_feared &= next(looks) >= appears_at
        return np.where(is_feared[:, None], belief * feared + (1 - belief) * real, real)

    sight.ranges = ranges
    return env, driver


def test_while_it_learns_it_checks_a_doubtful_obstacle_at_a_crawl_and_once_deployed_never():
    env, driver = shadowed(0.55)
    drive = driven(env, learning(driver), (1, 0.5, 0), 30)
    checking = np.equal(paces(drive), Pace.CHECKING)
    assert set(drive.episode.applied[checking, 1]) == {0.5}
    assert drive.states[-1][0] > 4

    deployed = driven(env, driver, (1, 0.5, 0), 30)
    assert Pace.CHECKING not in paces(deployed)
    assert deployed.states[-1][0] < 2.7


def test_it_never_checks_a_thing_that_has_moved_into_its_way():
    env, driver = shadowed(0.55, appears_at=4)
    drive = driven(env, learning(driver), (0.8, 0.5, 0), 30)
    assert Pace.STOPPING in paces(drive)
    assert Pace.CHECKING not in paces(drive)


def test_it_checks_one_place_twice_at_most():
    env, sight, driver = sighted_car(room(12, 3), "reset.backup_s=0")
    sight.ranges = lambda: sure_of(np.full(COLUMNS, 0.55))
    env.stands_for_ever = True
    env.simulator.advance = lambda *_: False  # Its wheels are held, so the place stays the same.
    found = np.equal(paces(driven(env, learning(driver), (2, 1.5, 0), 80)), Pace.CHECKING)
    assert np.sum(found[1:] & ~found[:-1]) == 2


def test_exploration_steers_into_nothing_that_the_car_sees():
    keys = "sampler.random_steps=0", "sampler.epsilon=[[0, 1]]"
    env, _, driver = sighted_car(room(30, 1.6, (6, 0, 6.5, 0.6), (12, 1, 12.5, 1.6)), *keys)
    drive = driven(env, exploring_driver(env.config, lambda: driver, 0), (1, 0.8, 0), 80)
    assert drive.end == "timeout"
    assert sum(intent.is_random for intent in drive.intents) > 40
    assert np.std([a - i.action for a, i in zip(drive.actions, drive.intents, strict=True)]) > 0.05


def test_exploration_never_adds_speed():
    keys = *ANY_SPEED, "sampler.random_steps=0", "sampler.epsilon=[[0, 0.5]]"
    env, _, driver = sighted_car(room(30, 3), *keys)
    drive = driven(env, exploring_driver(env.config, lambda: driver, 0), (1, 1.5, 0), 20)
    assert (
        drive.episode.asked[:, 1].min() < 1.1 < drive.episode.asked[:, 1].max() <= np.float32(1.2)
    )


def test_a_wall_that_it_is_sure_of_is_not_checked_while_it_can_still_move():
    env, _, driver = sighted_car(room(4, 1.0))
    for y_m in (0.5, 0.6):
        assert Pace.CHECKING not in paces(driven(env, learning(driver), (1, y_m, 0), 24))


def test_short_rollouts_do_not_hide_a_long_stand():
    env, _, driver = sighted_car(room(3, 0.9), "reset.backup_s=0", "max_rollout_steps=5")
    ends = [driven(env, driver, (2.5, 0.5, 0), 99).end]
    ends.append(run_episode(env, driver, np.random.default_rng(0), max_steps=99).end)
    assert ends == ["timeout", "fault"]


@pytest.mark.parametrize(("inputs", "speed_mps"), [("[scan]", -0.3), ("[camera]", 0.0)])
def test_only_a_lidar_car_nudges_where_there_is_no_room_to_inch(inputs, speed_mps, monkeypatch):
    # There are 10 cm behind it, and none ahead.
    monkeypatch.setattr(Ground, "__init__", lambda *_: None)
    monkeypatch.setattr(Ground, "rooms_m", lambda _, steers, way: 0 * steers + 0.1 * (way < 0))
    ground = SimpleNamespace(hazards=SimpleNamespace(moved_m=0.0))
    config = load_config(None, [f"observation.inputs={inputs}"])
    way_out = WayOut(config, ground, 0.0, 0.0, 0.0, 0.5, 1.2, may_check=False, is_mapped=True)
    assert way_out.move(Manoeuvre(Pace.BACKING, 1, is_tight=True)).speed_mps == speed_mps

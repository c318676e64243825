"""What scans do to the map, and how a car drives by them."""

import numpy as np
from scans import BOTH, SCAN, laser_scan, lidar, to_the_walls_m
from sighted import room, sure_of

from rc_car_rl import load_config
from rc_car_rl.car.resample import resampled
from rc_car_rl.core.episode import Pace
from rc_car_rl.core.odometry import Steering
from rc_car_rl.core.view import View
from rc_car_rl.driving.rollout import run_episode
from rc_car_rl.env.sim_env import SimEnv
from rc_car_rl.policy.bicycle import Bicycle
from rc_car_rl.policy.driver import DriverState
from rc_car_rl.policy.explore import exploring_driver
from rc_car_rl.policy.ground import BLOCKED_FROM
from rc_car_rl.policy.hazard_map import BLOCKED, FREE, HazardMap
from rc_car_rl.policy.planning_driver import PlanningDriver

EMPTY = HazardMap(np.zeros((1, 5)), Steering(1 / 0.33, 0.07))


def scan_with(sectors=(), range_m=1.5):
    ranges_m = to_the_walls_m()
    ranges_m[list(sectors)] = range_m
    return resampled(laser_scan(ranges_m), lidar())


def at(hazards, layer, ahead_m, left_m=0.0):
    x, y = np.rint(hazards.cells_of(np.array((ahead_m + hazards.centre_m, left_m)))).astype(int)
    return hazards.layers[layer, y, x]


def test_one_scan_maps_all_round_the_car_but_not_what_it_did_not_see():
    hazards = EMPTY.having_scanned(scan_with(range(200, 250), np.nan))
    assert min(at(hazards, BLOCKED, *wall) for wall in ((3, 0), (-2, 0), (0, 1.5), (0, -1))) > 0.9
    assert min(at(hazards, FREE, *floor) for floor in ((2, 0), (-1, 0), (0, 1))) > 0.5
    assert at(hazards, FREE, -0.6, -0.6) == at(hazards, FREE, 3.5) == 0


def test_a_speck_blocks_nothing_and_a_leg_does_even_through_a_miss():
    once = EMPTY.having_scanned(scan_with([0]))
    assert 0 < at(once, BLOCKED, 1.5) < BLOCKED_FROM
    missed = once.having_scanned(scan_with([0])).having_scanned(scan_with())
    assert at(missed, BLOCKED, 1.5) > BLOCKED_FROM


def test_a_thing_that_leaves_is_gone_within_a_second():
    hazards = EMPTY.having_scanned(scan_with(range(-5, 6)))
    assert at(hazards, BLOCKED, 1.5) > 0.9
    for _ in range(4):
        hazards = hazards.having_scanned(scan_with())
    assert at(hazards, BLOCKED, 1.5) < 0.1


def test_beside_a_lidar_a_camera_adds_things_and_takes_none_away():
    scanned, view = EMPTY.having_scanned(scan_with(range(-5, 6))), View.of_width(100)
    blind = scanned.having_seen(sure_of([9] * 64), view, 0.25, only_adds=True)
    assert at(blind, BLOCKED, 1.5) > 0.9
    low_box = scanned.having_seen(sure_of([0.8] * 64), view, 0.25, only_adds=True)
    assert at(low_box, BLOCKED, 0.9) > BLOCKED_FROM


def test_with_no_policy_it_turns_round_in_dead_ends_and_never_checks_what_it_sees():
    env = SimEnv(load_config(None, [SCAN]))
    env.simulator.world = room(5, 1.5, (2.5, 0.1, 2.55, 0.15))
    explorer = exploring_driver(env.config, lambda: None, 0)
    rng, (seen, _) = np.random.default_rng(0), env.reset(options={"state": (1, 0.75, 0)})
    state, paces, yaws = DriverState(may_check=True), set(), []
    for _ in range(90):
        decision = explorer.decide(state, seen, rng)
        state, env.next_speed_mps = decision.state, decision.intent.speed_mps
        seen, _, crashed, cut, _ = env.step(decision.action)
        assert not (crashed or cut or decision.version)
        paces.add(decision.intent.pace)
        yaws.append(env.state[2])
    assert Pace.BACKING in paces
    assert Pace.CHECKING not in paces
    assert np.ptp(np.unwrap(yaws)) > 2.8


def test_it_drives_between_posts_through_a_sparse_scan_with_specks_and_lost_echoes():
    env, rng = SimEnv(load_config(None, [SCAN])), np.random.default_rng(1)
    places = [(3, 2), (4.5, 1.2), (5, 2.8), (6.5, 2.1), (8, 1.4), (8.5, 2.9)]
    env.simulator.world = room(16, 4, *((x, y, x + 0.05, y + 0.05) for x, y in places))

    def scan():
        ranges_m = env.simulator.distances_m(np.linspace(0, 2 * np.pi, 240, endpoint=False))
        ranges_m[rng.random(240) < 0.1] = np.inf
        ranges_m[rng.integers(240)] = rng.uniform(0.3, 2)
        return ranges_m

    env.simulator.scan = scan
    driver = PlanningDriver(Bicycle(env.config), env.config)
    driven = run_episode(env, driver, rng, max_steps=36, state=(1, 2, 0))
    assert driven.end == "timeout"
    assert driven.states[-1][0] > 10


def test_a_lidar_that_teaches_a_camera_wanders_at_a_crawl_and_one_alone_does_not():
    crawled = {}
    for inputs in (SCAN, BOTH):
        env = SimEnv(load_config(None, [inputs, "sampler.epsilon=[[0,0.34]]"]))
        explorer = exploring_driver(env.config, lambda: None, 0)
        driven = run_episode(env, explorer, np.random.default_rng(0), max_steps=8, seed=0)
        crawled[inputs] = [i.is_random and i.speed_mps == 0.5 for i in driven.intents]
    assert all(crawled[BOTH])
    assert not any(crawled[SCAN])

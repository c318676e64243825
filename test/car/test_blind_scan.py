"""A car that drives by its lidar stops when the scan shows too little."""

import numpy as np
import pytest
from scans import LIDAR_CAR, SCAN, laser_scan

from rc_car_rl import load_config
from rc_car_rl.car.codec import codec_of
from rc_car_rl.car.watch import Watch
from rc_car_rl.core.car import to_ns
from rc_car_rl.core.sectors import BEARINGS_RAD
from rc_car_rl.driving.rollout import run_episode
from rc_car_rl.env.sim_env import SimEnv
from rc_car_rl.policy.explore import exploring_driver

COS = np.cos(BEARINGS_RAD)
TO_A_NEAR_WALL_M = np.where(COS > 0.1, 0.15 / np.maximum(COS, 0.1), 2.0)


@pytest.mark.parametrize(
    "scan, is_stale",
    [
        (laser_scan(np.where(COS > 0, 0.0, 2.0)), True),
        (laser_scan(np.where(COS > 0, np.nan, 2.0)), True),
        (laser_scan(np.full(360, np.inf)), True),
        (laser_scan(np.full(270, 2.0), np.radians(-135), np.radians(1)), False),
        (laser_scan(np.where(np.arange(360) % 3, 2.0, 0.0)), False),
        (laser_scan(np.where(COS < -0.99, 11.0, np.inf)), False),
        (laser_scan(TO_A_NEAR_WALL_M, least_m=0.2), False),
    ],
    ids=["zeros", "nan", "no return", "270", "speckle", "hall", "at a wall"],
)
def test_the_gate_counts_a_blind_scan_as_stale(scan, is_stale):
    config = load_config(None, [LIDAR_CAR, SCAN])
    watch = Watch(codec := codec_of(config.car.profile), config)
    watch.hear("scan", codec.pack("scan", laser_scan(np.full(360, 2.0))), to_ns(100))
    for tick in range(1, 20):
        watch.hear("scan", codec.pack("scan", scan), now_ns := to_ns(100 + tick / 10))
        assert tick > 1 or "scan" not in watch.stale(now_ns)
    assert ("scan" in watch.stale(now_ns)) == is_stale


def test_the_driver_stands_while_the_way_ahead_is_unseen():
    env = SimEnv(load_config(None, [SCAN]))
    env.simulator.scan = lambda: np.where(COS > 0, 0.0, 2.0)
    driver = exploring_driver(env.config, lambda: None, 0)
    rollout = run_episode(env, driver, np.random.default_rng(0), max_steps=3, seed=0)
    assert [intent.speed_mps for intent in rollout.intents] == [0, 0, 0]

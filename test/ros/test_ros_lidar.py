"""A car with a lidar and no camera, over ROS."""

from contextlib import closing

import pytest
from scans import LIDAR_CAR, SCAN

from peers import until
from rc_car_rl import CarEnv, RcCarError, RosCar, load_config, read_episode
from rc_car_rl.driving.sampler import sampler_in
from rc_car_rl.policy.explore import exploring_driver
from rc_car_rl.run.directory import RunDir


def test_a_car_with_only_a_lidar_drives_and_its_bag_equals_what_it_saw(start, peer, tmp_path):
    file = tmp_path / "car.yaml"
    profile = LIDAR_CAR.removeprefix("car.profile=")
    file.write_text(f"car: {{profile: {profile}, stale_s: 3}}\ngate: {{timeout_s: 2}}\n")
    config = load_config(file, ["action.min_speed_mps=0.5", "action.max_speed_mps=0.5"])
    start("mock_car", config=str(file))
    start("safety_gate", config=str(file))
    until(lambda: peer.call("gate/arm"))
    with closing(CarEnv(RosCar(config), config)) as env:
        until(lambda: env.car.stand() or not env.car.status().problems)
        with sampler_in(RunDir(tmp_path / "run"), env, config, trains=True) as sampler:
            driven = sampler.record("train", exploring_driver(config, lambda: None, 0), 6)
    assert (len(driven), driven.end) == (6, "timeout")
    assert driven.observations[-1]["speed"] > 0.2
    assert driven.observations[-1]["scan"][:, 1].mean() > 0.8
    assert read_episode(sampler.last_bag) == driven.episode


def test_a_car_whose_profile_has_no_lidar_is_refused():
    with pytest.raises(RcCarError, match=r"no sensors\.scan"):
        RosCar(load_config(None, [SCAN]))

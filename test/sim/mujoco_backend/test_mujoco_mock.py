import pytest

from physics import car_in, on_mujoco, yard
from rc_car_rl.car.codec import codec_of
from rc_car_rl.car.watch import Watch
from rc_car_rl.core.car import Command, to_ns
from rc_car_rl.sim.mock import Mock


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    key = yard(tmp_path_factory.mktemp("yard"))
    held = car_in(key)  # so that every mock shares its model
    yield key
    del held


def drive(world, profile, pose, seconds, tick_s=0.01, fault=None, speed_mps=1.2):
    """Return the detectors that fired, whether the gate took it for a lift, and the mock."""
    config = on_mujoco(world, f"car.profile={profile}")
    mock, codec = Mock(config), codec_of(config.car.profile)
    watch, command = Watch(codec, config), Command(-0.03, speed_mps, speed_mps / 4)
    mock.body.simulator.restore(pose, 0, 0)
    values = codec.drive_values(config.car.profile.commands, command, config.car.max_steer_rad)
    watch.drive(command)
    if fault:
        assert not mock.faults.ask_for(fault)
    is_lifted = False
    for tick in range(1, round(seconds / tick_s)):
        for topic, data in codec.encode(values, 0).items():
            mock.command(topic, data)
        mock.advance(tick_s)
        for topic, body in mock.sensors(now_ns := to_ns(tick * tick_s)).items():
            watch.hear(topic, body, now_ns)
        is_lifted |= watch.lift.is_lifted
    return watch.take_hits(), is_lifted, mock


@pytest.mark.slow
@pytest.mark.parametrize("tick_s", [0.01, 0.25], ids=["real time", "fast"])
@pytest.mark.parametrize(
    ("profile", "hits"),
    [
        ("rccar", {"jolt", "bumper", "collision"}),
        ("cmd_vel", {"jolt by IMU"}),
        ("f1tenth", {"jolt by IMU", "contact by lidar", "stuck by lidar"}),
        ("mushr", {"bumper", "contact by lidar", "stuck by lidar"}),
    ],
)
def test_each_profile_feels_a_wall_and_nothing_in_the_open(profile, hits, tick_s, world):
    assert drive(world, profile, (14, 10, 0), 2, tick_s)[:2] == (set(), False)
    assert drive(world, profile, (19, 10, 0), 3, tick_s)[:2] == (hits, False)


@pytest.mark.parametrize(("profile", "is_felt"), [("rccar", False), ("f1tenth", True)])
def test_only_a_lidar_feels_a_light_scrape(profile, is_felt, world):
    hits, _, mock = drive(world, profile, (5, 0.25, -0.08), 2.5)
    assert mock.body.pose[1] < 0.16
    assert bool(hits) == is_felt


def test_a_staged_flip_shows_in_the_imu_and_passes(world):
    hits, _, mock = drive(world, "cmd_vel", (10, 10, 0), 3.6, fault="flip", speed_mps=0)
    assert "flip by IMU" in hits
    assert not mock.body.flipped


def test_a_staged_wedge_is_a_real_crash(world):
    assert "jolt" in drive(world, "rccar", (10, 10, 0), 1, fault="wedge")[0]

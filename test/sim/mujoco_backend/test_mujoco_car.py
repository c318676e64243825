import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from physics import car_in, on_mujoco, yard
from rc_car_rl import RcCarError
from rc_car_rl.sim.mujoco.drivetrain import TRIM_RAD
from rc_car_rl.toolkit.evaluate import evaluate

STRAIGHT = -TRIM_RAD


@pytest.fixture(scope="module")
def car(tmp_path_factory):
    return car_in(yard(tmp_path_factory.mktemp("yard"), post_at=(5, 15)))


@pytest.fixture(scope="module")
def in_the_office():
    return car_in()


def level_mps2(car):
    return max(math.hypot(*sample.acceleration_mps2[:2]) for sample in car.imu_samples)


def test_it_holds_its_speed_and_the_trim_pulls_it_to_the_left(car):
    car.restore((2, 10, 0), 1.2, STRAIGHT)
    assert not car.advance(STRAIGHT, 1.2, 5)
    assert car.pose == pytest.approx((8, 10, 0), abs=0.08)
    assert car.speed_mps == pytest.approx(1.2, abs=0.05)
    car.advance(0, 1.2, 5)
    assert car.pose[2] == pytest.approx(6 * math.tan(TRIM_RAD) / car.wheelbase_m, rel=0.1)


def test_the_servo_takes_time_and_stops_at_the_lock(car):
    car.restore((10, 10, 0), 0, -0.4)
    car.advance(1.0, 0, 0.1)
    assert car.wheel_angle_rad == pytest.approx(0, abs=0.01)
    car.advance(1.0, 0, 0.5)
    assert car.wheel_angle_rad == pytest.approx(0.4)


def test_the_esc_ignores_a_small_command_and_stops_before_it_reverses(car):
    car.restore((10, 10, 0), 0, 0)
    car.advance(0, 0.1, 2)
    assert (car.speed_mps, car.pose[0]) == (0, pytest.approx(10, abs=0.002))
    car.restore((10, 10, 0), 1.2, 0)
    speeds_mps = [car.advance(0, -1, 0.01) or car.speed_mps for _ in range(120)]
    assert np.sum(np.abs(speeds_mps) < 0.05) >= 20
    assert speeds_mps[-1] == pytest.approx(-1, abs=0.05)


def test_the_imu_reads_gravity_a_turn_and_noise(car):
    car.restore((10, 10, 0), 1.2, 0.3)
    car.advance(0.3, 1.2, 1)
    before = car.pose[2]
    car.advance(0.3, 1.2, 1)
    acceleration, turning = np.array(car.imu_samples).transpose(1, 0, 2)
    yaw_rate = math.remainder(car.pose[2] - before, math.tau)
    assert turning[:, 2].mean() == pytest.approx(yaw_rate, abs=0.02)
    assert acceleration[:, 1:].mean(axis=0) == pytest.approx((1.2 * yaw_rate, 9.81), abs=0.3)
    assert 0.1 < acceleration[:, 2].std() < 0.3


def test_a_wall_bounces_it_and_then_its_wheels_spin(car):
    car.restore((19.7, 10, 0), 1.2, STRAIGHT)
    places = []
    assert car.advance(STRAIGHT, 1.2, 0.06)
    assert (car.impact_mps, car.bumper_pressed) == (pytest.approx(1.2, abs=0.05), True)
    assert level_mps2(car) > 40
    for _ in range(100):
        car.advance(STRAIGHT, 1.2, 0.01)
        places.append(car.pose[0])
    assert min(places) < 19.742 < places[-1] < 19.755
    assert car.speed_mps > 0.5


def test_a_scrape_is_a_touch_that_neither_stops_it_nor_jolts_it_much(car):
    car.restore((5, 0.25, -0.1), 1.2, STRAIGHT)
    assert car.advance(STRAIGHT, 1.2, 2)
    assert (level_mps2(car) < 10, car.bumper_pressed) == (True, False)
    assert car.pose[0] > 7.2


def test_a_touch_in_reverse_has_a_negative_speed(car):
    car.restore((0.5, 10, 0), -0.8, 0)
    assert car.advance(0, -0.8, 0.5)
    assert (car.impact_mps, car.bumper_pressed) == (pytest.approx(-0.8, abs=0.05), False)


@pytest.mark.parametrize(("speed_mps", "rolls"), [(2, False), (4, True)])
def test_a_fast_turn_rolls_it_over_which_is_a_crash(speed_mps, rolls, car):
    car.restore((10, 10, 0), speed_mps, 0)
    moments = {(car.advance(0.4, speed_mps, 0.1), car.flipped) for _ in range(15)}
    assert moments == {(False, False), (rolls, rolls)}


def test_a_car_on_its_back_is_stood_up_after_3_s(car):
    car.restore((10, 10, 0), 0, 0)
    car.flip()
    assert car.advance(0, 0, 2.5) and car.flipped
    for _ in range(6):
        car.advance(0, 0, 0.1)
    assert not car.flipped
    assert not car.advance(0, 1, 0.5)


def test_the_lidar_goes_anticlockwise_and_sees_no_further_than_12_m(car):
    car.restore((5, 13, 0), 0, 0)
    ranges_m = car.scan()
    assert ranges_m[[0, 90, 100, 180, 270]] == pytest.approx(
        (math.inf, 1.95, 7 / math.cos(math.radians(10)), 5, math.inf), abs=0.03
    )


def test_a_map_keeps_its_own_frame(tmp_path):
    car = car_in(yard(tmp_path, origin=f"[3, -4, {math.pi / 2}]"))
    car.restore((2, 6, 0), 0, 0)
    assert car.pose == pytest.approx((2, 6, 0))
    assert car.scan()[0] == pytest.approx(1, abs=0.03)
    for pose in ((2.85, 6, 0), (50, 6, 0)):
        with pytest.raises(RcCarError, match="no room for the car"):
            car.restore(pose, 0, 0)


@pytest.mark.slow
@settings(max_examples=8)
@given(st.integers(0, 2**31), st.lists(st.floats(-0.4, 0.4), min_size=1, max_size=12))
def test_a_drive_follows_from_its_seed_whatever_came_before(in_the_office, seed, steering):
    def drive(car, looks_twice):
        car.place(seed)
        assert not car.advance(0, 0, 0.1)
        seen = []
        for steer_rad in steering:
            touched = car.advance(steer_rad, 1.2, 0.25)
            if looks_twice:
                car.picture()[:] = 0
                car.scan()
            seen.append((touched, car.pose, car.speed_mps, car.picture().tobytes()))
        return seen

    assert drive(in_the_office, looks_twice=True) == drive(car_in(), looks_twice=False)


def test_time_passes_alike_in_moves_of_any_length(car):
    poses = []
    for moves in (1, 7, 1100):
        car.restore((10, 10, 0), 0, 0)
        for _ in range(moves):
            car.advance(0.2, 1, 1 / moves)
        poses.append(car.pose)
    assert poses[0] == poses[1] == poses[2]


def test_the_futures_on_the_map_are_near_the_physics(car):
    steering = np.array([0.4, 0.4, -0.4, -0.2, 0, 0.3, 0.1, -0.4])
    car.restore((10, 10, 0), 1.2, 0)
    future = car.foresee(np.dstack((steering, np.full(8, 1.2))), 0.25)
    for steer_rad in steering:
        car.advance(steer_rad, 1.2, 0.25)
    assert future.position_m[0, -1] + 10 == pytest.approx(car.pose[:2], abs=0.15)
    car.restore((3, 15, 0), 1.2, 0)
    ways = np.array([[(STRAIGHT, 1.2)] * 8, [(0.2, 1.2)] * 8])
    assert car.foresee(ways, 0.25).crashed[:, [3, -1]].tolist() == [[0, 1], [0, 0]]


@pytest.mark.slow
def test_expert_drives_the_office_and_random_steering_does_not(in_the_office):
    expert = evaluate("expert", on_mujoco(), episodes=1)
    assert (expert.crashes, expert.progress > 0.7, expert.mean_speed_mps > 1.1) == (0, True, True)
    assert evaluate("random", on_mujoco(), episodes=4, cars=2).metres_per_crash < 12

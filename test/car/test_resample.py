"""Any lidar's messages become the same scan."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scans import BOTH, LIDAR_CAR, SCAN, laser_scan, lidar, scan_of_the_room, to_the_walls_m

from rc_car_rl import RcCarError, load_config
from rc_car_rl.car.codec import codec_of
from rc_car_rl.car.resample import moved_since, resampled
from rc_car_rl.core.config.load import dump_config
from rc_car_rl.core.sectors import BEARINGS_RAD, RANGE, RETURN, SCAN_REACH_M, mirrored_scans
from rc_car_rl.env.spaces import observation_space
from rc_car_rl.sim.mock import Mock

SPACE = observation_space(load_config(None, [SCAN]))["scan"]


@given(
    st.integers(90, 2000),
    st.sampled_from((1, -1)),
    st.floats(-0.15, 0.15),
    st.floats(-math.pi, math.pi),
    st.booleans(),
)
def test_a_room_looks_the_same_through_any_lidar(beams, way, ahead_m, yaw_rad, upside_down):
    mounted = lidar(ahead_m, yaw_rad=yaw_rad, upside_down=upside_down)
    scan = resampled(scan_of_the_room(mounted, beams, way=way), mounted)
    assert scan[:, RETURN].all()
    errors = abs(scan[:, RANGE] / to_the_walls_m() - 1)
    assert np.median(errors) < 0.015
    assert errors.max() < 0.07  # in a corner that lies between two beams


def test_what_a_lidar_does_not_see_differs_from_what_is_clear():
    message = scan_of_the_room(lidar(), 1080, 270)
    message.ranges[500:580] = np.inf
    scan = resampled(message, lidar())
    assert not scan[140:220].any()
    assert scan[0].tolist() == [SCAN_REACH_M, 0]
    assert scan[90] == pytest.approx((1.5, 1), abs=0.01)
    message.range_max = 4.0
    assert resampled(message, lidar())[0].tolist() == [4, 0]


@pytest.mark.parametrize("nonsense", [np.nan, 0.0, -1.0, 0.05, 0.2, -np.inf])
def test_nonsense_and_the_cars_own_body_are_unseen(nonsense):
    ranges_m = to_the_walls_m()
    ranges_m[170:190] = nonsense
    scan = resampled(laser_scan(ranges_m), lidar())
    assert not scan[170:190].any()
    assert scan[:170, RETURN].all()


def test_no_return_from_behind_may_be_the_cars_own_mast_and_so_is_unseen():
    ranges_m = to_the_walls_m()
    ranges_m[160:200] = np.inf
    assert not resampled(laser_scan(ranges_m, least_m=0.15), lidar())[160:200].any()
    assert resampled(laser_scan(ranges_m, least_m=0.02), lidar())[180, RANGE] == SCAN_REACH_M


def test_a_thing_too_near_to_measure_stands_at_the_least_range():
    ranges_m = to_the_walls_m()
    ranges_m[:5] = -np.inf
    assert resampled(laser_scan(ranges_m, least_m=0.5), lidar())[2].tolist() == [0.5, 1]


@pytest.mark.parametrize("lost", [np.nan, 0.0, np.inf, 65.533])
def test_a_lost_echo_opens_no_hole_in_a_wall(lost):
    ranges_m = to_the_walls_m()
    ranges_m[1::7] = lost
    scan = resampled(laser_scan(ranges_m), lidar())
    assert scan[:, RETURN].all()
    assert scan[:, RANGE] == pytest.approx(to_the_walls_m(), rel=0.03)


@given(st.integers(40, 2000), st.floats(0, 0.999), st.floats(-0.15, 0.15))
def test_a_thing_that_one_beam_hits_survives(beams, share, ahead_m):
    message = scan_of_the_room(lidar(ahead_m), beams)
    message.ranges[int(share * beams)] = 0.7
    scan = resampled(message, lidar(ahead_m))
    assert scan[scan[:, RETURN] > 0, RANGE].min() <= 0.701 + abs(ahead_m)


@given(st.lists(st.floats(width=32), max_size=40), *[st.floats(width=32)] * 4)
def test_any_message_gives_a_scan_within_the_space(ranges_m, first_rad, step_rad, least_m, most_m):
    scan = resampled(laser_scan(ranges_m, first_rad, step_rad, least_m, most_m), lidar(0.1))
    assert scan in SPACE
    assert np.array_equal(mirrored_scans(mirrored_scans(scan)), scan)


def test_an_old_scan_is_seen_from_where_the_car_is_now():
    message = laser_scan(to_the_walls_m(), sweep_s=0.2)
    moved = moved_since(message, 0.15, 2.0, 0.3, 0.33)
    assert moved[2] == pytest.approx(0.5 * math.tan(0.3) / 0.33, rel=1e-3)
    assert moved[0] == pytest.approx(0.465, abs=0.01)
    scan = resampled(message, lidar(), moved)
    now_m = to_the_walls_m(BEARINGS_RAD + moved[2], *moved[:2])
    assert np.median(abs(scan[:, RANGE] - now_m)) < 0.01


def test_a_mirror_swaps_left_and_right():
    scan = mirrored_scans(resampled(laser_scan(to_the_walls_m()), lidar()))
    assert scan[[0, 90, 270], RANGE] == pytest.approx((3, 1, 1.5))


def test_the_mocks_lidar_scans_from_where_the_profile_has_it():
    config = load_config(None, [LIDAR_CAR])
    mock, mounted = Mock(config), config.car.profile.sensors.scan
    mock.body.gaps_m = lambda angles_rad: to_the_walls_m(angles_rad) - 0.2
    message = codec_of(config.car.profile).unpack("scan", mock.sensors(0)["scan"])
    outline_m = 1 / np.maximum(abs(np.cos(BEARINGS_RAD)) / 0.265, abs(np.sin(BEARINGS_RAD)) / 0.15)
    errors_m = resampled(message, mounted)[:, RANGE] - (to_the_walls_m() - 0.2 + outline_m)
    assert np.percentile(abs(errors_m), 90) < 0.04


def test_inputs_are_the_same_in_any_order_or_case_and_follow_the_profile(tmp_path):
    assert load_config(None, ["observation.inputs=[Scan,CAMERA]"]) == load_config(None, [BOTH])
    for wrong in ("[]", "[scan,Scan]", "[sonar]"):
        with pytest.raises(RcCarError, match=r"observation\.inputs"):
            load_config(None, [f"observation.inputs={wrong}"])
    (tmp_path / "config.yaml").write_bytes(dump_config(load_config(None, [LIDAR_CAR])))
    assert load_config(tmp_path / "config.yaml").observation.inputs == ("scan",)

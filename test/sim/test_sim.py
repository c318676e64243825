import math

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rc_car_rl.core.config.sections import Config
from rc_car_rl.sim.body import Body
from rc_car_rl.sim.camera import render
from rc_car_rl.sim.hallway import hallway
from rc_car_rl.sim.raycast import Raycaster
from rc_car_rl.sim.rays import cast
from rc_car_rl.sim.world import WALL_CM, World

HALLWAY = hallway(0)
SEEDS = st.integers(0, 2**32)


def body_in_a_room(x=5.0, speed_mps=0.0, steer_rad=0.0):
    """A 10 m room; in the map's frame the car is at (x, 5), facing +x."""
    simulator = Raycaster(World(np.zeros((200, 200), np.uint8), 0.05), Config())
    simulator.restore((x, 5, 0), speed_mps, steer_rad)
    return Body(Config(), simulator)


def gap_m(world, x, y):
    rows, columns = np.nonzero(world.heights_cm)
    gaps = np.abs(np.array((columns + 0.5 - x / 0.05, rows + 0.5 - y / 0.05))) - 0.5
    return np.hypot(*gaps.clip(0)).min() * 0.05


@given(SEEDS)
def test_the_hallway_is_the_benchmarks(seed):
    heights = hallway(seed).heights_cm[1:-1, 1:-1]
    assert heights.shape == (400, 400)
    assert (heights[60:340, 60:340] == WALL_CM).all()
    assert (heights == WALL_CM).sum() == 280**2
    _, _, boxes, _ = cv2.connectedComponentsWithStats(np.uint8((heights > 0) & (heights < WALL_CM)))
    assert len(boxes[1:]) == 14
    assert ((boxes[1:, 2:4] >= 6) & (boxes[1:, 2:4] <= 14)).all()


def test_the_seed_decides_the_boxes():
    assert np.array_equal(hallway(0).heights_cm, HALLWAY.heights_cm)
    assert not np.array_equal(hallway(1).heights_cm, HALLWAY.heights_cm)


def test_full_left_lock_drives_a_bicycles_circle_to_the_left():
    body, radius = body_in_a_room(speed_mps=1.2, steer_rad=0.4), 0.33 / math.tan(0.4)
    body.steer, body.motor = 1.0, 0.3
    body.advance(math.pi / 2 * radius / 1.2)
    assert body.pose == pytest.approx((5 + radius, 5 + radius, math.pi / 2), abs=1e-3)


def test_steering_and_the_motor_lag():
    body = body_in_a_room()
    body.steer, body.motor = 1.0, 0.25
    body.advance(0.07)
    assert body.wheel_angle_rad == pytest.approx(0.4 * (1 - 1 / math.e))
    body.advance(0.08)
    assert body.speed_mps == pytest.approx(1 - 1 / math.e)


@pytest.mark.parametrize(("motor", "flips"), [(0.3, False), (0.8, True)])
def test_a_wall_stops_the_car_at_its_radius_and_a_fast_crash_flips_it(motor, flips):
    body = body_in_a_room(x=8.0)
    body.motor = motor
    assert body.advance(2.0) == pytest.approx(4 * motor, rel=0.05)
    assert 9.76 < body.pose[0] <= 9.8
    assert body.flipped == flips


@given(SEEDS, st.lists(st.tuples(st.floats(-1, 1), st.floats(-1, 1)), max_size=20))
def test_no_driving_takes_the_car_within_its_radius_of_anything(seed, commands):
    body = Body(Config(), Raycaster(HALLWAY, Config(sim={"flip_speed_mps": 100})))
    body.place(np.random.default_rng(seed))
    for body.steer, body.motor in commands:
        body.advance(0.5)
    assert gap_m(HALLWAY, *body.simulator.state[:2]) >= 0.2 - 1e-9


@given(SEEDS)
def test_a_start_has_two_metres_free_ahead(seed):
    x, y, yaw = HALLWAY.start_pose(np.random.default_rng(seed))
    gaps = [gap_m(HALLWAY, x + t * math.cos(yaw), y + t * math.sin(yaw)) for t in (0, 0.7, 1.4, 2)]
    assert min(gaps) > 0.2


@given(SEEDS, st.floats(-4, 4))
def test_a_ray_stops_where_small_steps_would(seed, angle):
    x, y = np.array(HALLWAY.start_pose(np.random.default_rng(seed))[:2]) / 0.05
    dx, dy = math.cos(angle), math.sin(angle)
    distance = cast(HALLWAY.heights_cm, HALLWAY.clearance, x, y, dx, dy, 0.0, 0)[0]
    steps = np.append(np.arange(0, distance - 1e-4, 0.02), distance + 1e-5)
    cells = HALLWAY.heights_cm[(y + steps * dy).astype(int), (x + steps * dx).astype(int)]
    assert cells[-1]
    assert not cells[:-1].any()


@pytest.mark.slow
def test_a_box_is_drawn_where_the_cameras_geometry_puts_it():
    heights = np.zeros((200, 200), np.uint8)
    empty = render(World(heights, 0.05), 5.05, 5.05, 0, (360, 640, 1))
    heights[110:120, 140:150] = 50  # 2 to 2.5 m ahead, 0.5 to 1 m to the left
    rows, columns, _ = np.nonzero(
        render(World(heights, 0.05), 5.05, 5.05, 0, (360, 640, 1)) != empty
    )
    focal = 320 / math.tan(math.radians(50))
    expected = 320 - focal / 2, 320 - focal / 5, 180 - focal * 0.35 / 2, 180 + focal * 0.15 / 2
    found = columns.min(), columns.max(), rows.min(), rows.max()
    assert found == pytest.approx(expected, abs=1.5)

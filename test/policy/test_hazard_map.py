import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sighted import COLUMNS, STEERING, driven, room, sure_of

from rc_car_rl import load_config
from rc_car_rl.core.odometry import arcs, camera_poses, composed, moves_of, poses_of, seen_from
from rc_car_rl.core.view import View
from rc_car_rl.env.sim_env import SimEnv
from rc_car_rl.policy.braking import room_needed_m, speed_for
from rc_car_rl.policy.driver import replay_driver
from rc_car_rl.policy.ground import Ground
from rc_car_rl.policy.hazard_map import BLOCKED, FREE, MOVED, HazardMap

CONFIG, VIEW = load_config(), View.of_width(100, ahead_m=0.0)
NOTHING = sure_of(np.full(COLUMNS, 99.0))
POSES = st.tuples(*[st.floats(-5, 5)] * 3).map(np.array)


def state(speed_mps=0.0, heading_rad=0.0, steer_rad=0.0):
    return np.array((0, heading_rad, speed_mps, steer_rad, speed_mps / 4), np.float32)


def post_at(ahead_m, left_m):
    near = abs(VIEW.bearings_rad(COLUMNS) - math.atan2(left_m, ahead_m)) < 0.05
    return sure_of(np.where(near, math.hypot(ahead_m, left_m), 99))


def after(frames, speed_mps=0.0, hazards=None, config=CONFIG):
    """The map after a straight drive in which each step shows one of those frames."""
    now = state(speed_mps)
    for ranges in frames:
        hazards = hazards.driven_to(now, config) if hazards else HazardMap(now[None], STEERING)
        hazards = hazards.having_seen(ranges, VIEW, config.step_s)
    return hazards


def at(hazards, layer, x_m, y_m):
    x, y = np.rint(hazards.cells_of(np.array((x_m, y_m)))).astype(int)
    return hazards.layers[layer, y - 2 : y + 3, x - 2 : x + 3].max()


@given(POSES, POSES)
def test_a_pose_seen_from_another_composes_back(pose, other):
    assert composed(pose, seen_from(pose, other)) == pytest.approx(other, abs=1e-9)


@pytest.mark.parametrize("has_heading", [True, False])
def test_odometry_follows_the_car_with_or_without_a_heading_sensor(has_heading):
    env = SimEnv()
    env.simulator.world = room(20, 20)
    steering = np.random.default_rng(1).uniform(-0.4, 0.4, (12, 1))
    drive = driven(env, replay_driver(steering), (10, 10, 3.0), 12)
    states = drive.episode.states * (1, has_heading, 1, 1, 1)
    true = seen_from(drive.states[0][:3], drive.states[-1][:3])
    found = poses_of(moves_of(states, STEERING, 0.25), STEERING, 0.25)[-1]
    assert found[:2] == pytest.approx(true[:2], abs=0.08)


def test_a_late_camera_is_placed_where_it_was_and_an_unsigned_encoder_reverses():
    states = np.array([state(1.0)] * 5)
    late = VIEW._replace(delay_s=0.35, ahead_m=0.2)
    camera = camera_poses(moves_of(states, STEERING, 0.25), late, STEERING, 0.25)
    assert camera[-1] == pytest.approx((1 - 0.35 + 0.2, 0, 0))
    states[:, 4] *= -1
    assert moves_of(states, STEERING, 0.25).metres == pytest.approx([-0.25] * 4)


@pytest.mark.parametrize(("memory_m", "is_kept"), [(15, True), (0, False)])
def test_a_post_is_remembered_beside_and_behind_the_car(memory_m, is_kept):
    frames = [post_at(1.5 - 0.25 * step, 0.6) for step in range(4)] + [NOTHING] * 6
    hazards = after(frames, 1.0, config=load_config(None, [f"planner.{memory_m=}"]))
    assert hazards.pose[0] == pytest.approx(2.25)
    assert (at(hazards, BLOCKED, 1.5, 0.6) > 0.5) == is_kept
    assert at(hazards, BLOCKED, 1.5, -0.6) == 0


def test_a_thing_that_leaves_is_forgotten_and_one_that_arrives_is_known_to_have_moved():
    there = after([post_at(1.0, 0)] * 5)
    assert at(there, BLOCKED, 1, 0) > 0.9
    assert at(there, MOVED, 1, 0) == 0
    gone = after([NOTHING] * 3, hazards=there)
    assert at(gone, BLOCKED, 1, 0) < 0.1
    assert at(after([post_at(1.0, 0)] * 200, hazards=gone), MOVED, 1, 0) > 0.5


def test_no_frame_clears_a_crash_or_the_floor_below_its_lower_edge():
    crashed = after([NOTHING] * 3, 1.0).crashed(state(), 1, CONFIG)
    hazards = after([NOTHING] * 8, hazards=crashed.reset_to(state(), -0.8, CONFIG))
    assert 0.5 < Ground(hazards, CONFIG).rooms_m(np.zeros(1), 1)[0] < 0.8

    narrow = View.of_width(62, ahead_m=0.5)  # it sees the floor from 0.44 m on
    seen = HazardMap(state()[None], STEERING).having_seen(NOTHING, narrow, 0.25)
    assert (at(seen, FREE, 0.7, 0), at(seen, FREE, 1.2, 0) > 0.5) == (0, True)


def test_the_car_reverses_only_over_floor_that_it_knows():
    fresh = HazardMap(state()[None], STEERING).reset_to(state(), 0.0, CONFIG)
    assert Ground(fresh, CONFIG).rooms_m(np.zeros(1), -1)[0] < 0.15
    for _ in range(8):
        fresh = fresh.driven_to(state(1.0), CONFIG)
    along_the_trail, off_it = Ground(fresh, CONFIG).rooms_m(np.array((0, 0.4)), -1)
    assert along_the_trail == 1
    assert off_it < 0.5


@pytest.mark.parametrize(("width_m", "fits"), [(0.28, True), (0.6, False)])
def test_a_gap_is_judged_by_the_cars_width(width_m, fits):
    posts = np.minimum(*(post_at(1.0, side).argmax(1) for side in (0.38, -0.38)))
    hazards = after([np.eye(NOTHING.shape[1], dtype="f4")[posts]] * 3)
    ground = Ground(hazards, load_config(None, [f"car.{width_m=}", "car.length_m=0.7"]))
    through = arcs(np.zeros((1, 1)), np.linspace(0.1, 1.5, 20))
    assert (ground.passage(through).touch.max() < 0.5) == fits


@settings(max_examples=10)
@given(st.integers(0, 2**32))
def test_any_drive_and_any_frames_leave_chances_between_0_and_1(seed):
    rng, hazards = np.random.default_rng(seed), HazardMap(state()[None], STEERING)
    for _ in range(6):
        now = state(rng.choice((-1, 0, 1.2, 50)), rng.uniform(-3, 3), rng.uniform(-0.4, 0.4))
        ranges = rng.dirichlet(np.full(NOTHING.shape[1], 0.1), COLUMNS).astype("f4")
        hazards = hazards.driven_to(now, CONFIG).having_seen(ranges, VIEW, 0.25)
    assert hazards.layers.min() > -1e-5
    assert (hazards.layers[BLOCKED] + hazards.layers[FREE]).max() < 1 + 1e-5


@given(st.floats(0, 20))
def test_the_speed_for_some_room_needs_just_that_room(speed_mps):
    assert speed_for(room_needed_m(speed_mps, CONFIG), CONFIG) == pytest.approx(speed_mps, abs=1e-6)

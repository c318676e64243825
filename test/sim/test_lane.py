"""The simulator's world with a lane."""

import numpy as np
import pytest

from rc_car_rl import RcCarError, evaluate, load_config, rollout
from rc_car_rl.env.sim_env import SimEnv
from rc_car_rl.sim.camera import lane_cover, render
from rc_car_rl.sim.hall import LANE_WIDTH_M, hall
from rc_car_rl.sim.world import World

LANE = load_config(None, ["sim.lane=true"])


def off_centre_m(world, places):
    return np.linalg.norm(places[:, None] - world.lane.centre, axis=2).min(axis=1)


@pytest.mark.parametrize("seed", range(4))
def test_the_lane_is_as_wide_as_it_says_clear_and_no_tighter_than_the_car_turns(seed):
    world, rng = hall(seed), np.random.default_rng(seed)
    places = rng.uniform(0, 13, (2000, 2))
    outside_m = off_centre_m(world, places) - LANE_WIDTH_M / 2
    is_clear = abs(outside_m) > 0.02
    held = world.lane.holds(places / world.resolution_m)
    assert (held == (outside_m < 0))[is_clear].all()
    assert all(world.has_room_at(*place) for place in places[held])
    steps = np.diff(world.lane.centre, axis=0) @ (1, 1j)
    assert (abs(steps[1:]) / abs(np.angle(steps[1:] / steps[:-1]))).min() > 0.33 / np.tan(0.4)


@pytest.mark.slow
def test_paint_changes_the_pixels_of_the_lane_and_no_others():
    world = hall(0)
    bare = World(world.heights_cm[1:-1, 1:-1], world.resolution_m)
    pose = world.start_pose(np.random.default_rng(0))
    changed = (render(world, *pose, (180, 320, 3)) != render(bare, *pose, (180, 320, 3))).any(2)
    cover = lane_cover(world, *pose, (180, 320))[0] > 0
    assert cover[-1, 160]
    np.testing.assert_array_equal(changed, cover)


def test_a_box_hides_the_lane_behind_it():
    world = hall(0)
    x, y, yaw = world.start_pose(np.random.default_rng(0))
    column, row = (np.add((x, y), (np.cos(yaw) / 2, np.sin(yaw) / 2)) / 0.05).astype(int)
    heights = world.heights_cm[1:-1, 1:-1].copy()
    heights[row - 3 : row + 2, column - 3 : column + 2] = 30
    boxed = World(heights, world.resolution_m, lane=world.lane)
    open_view, hidden = (lane_cover(w, x, y, yaw, (36, 64))[0, 22:, 32] for w in (world, boxed))
    assert (open_view[0], hidden[0], hidden[-1]) == (1, 0, 1)


def test_leaving_the_lane_is_no_collision_and_eval_counts_the_steps_in_it():
    def circling(observation):
        return np.array([0.4], np.float32)

    world, (driven,) = hall(0), rollout(SimEnv(LANE), circling, max_steps=8, seeds=[0])
    apart_m = off_centre_m(world, np.array(driven.states)[:, :2] + world.resolution_m)
    assert (apart_m[0] < 0.25, apart_m.max() > 0.8, driven.end) == (True, True, "timeout")
    found = evaluate("random", LANE, episodes=6)
    places = np.concatenate([drive.path[1:] for drive in found.drives]) + world.resolution_m
    assert found.in_lane == pytest.approx((off_centre_m(world, places) < 0.5).mean(), abs=0.02)
    assert evaluate("random", episodes=1).in_lane is None


def test_a_lane_on_a_map_is_refused():
    with pytest.raises(RcCarError, match="world of its own"):
        load_config(None, ["sim.lane=true", "sim.map=a.yaml"])

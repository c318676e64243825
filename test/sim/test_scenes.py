"""The random rooms that `start` and the teacher learn from."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from physics import car_in
from rc_car_rl.core.view import MARKS_SIZE, View
from rc_car_rl.sim import camera
from rc_car_rl.sim.scenes import renderers, shots
from rc_car_rl.sim.scenes.cameras import developed, random_view, rays_of
from rc_car_rl.sim.scenes.looks import RED
from rc_car_rl.sim.scenes.patterns import finest, random_patterns
from rc_car_rl.sim.scenes.rooms import FLOOR, WALL, Room, Thing, random_room
from rc_car_rl.sim.scenes.standpoints import random_standpoint
from rc_car_rl.sim.scenes.tracer import Shading, free_ranges, outlines_of
from rc_car_rl.sim.textures import textures

pytestmark = pytest.mark.slow
SEEDS = st.integers(0, 2**32)
PATTERNS = random_patterns(16, np.random.default_rng(0))


def test_ranges_end_at_boxes_and_cylinders_and_pass_under_a_table():
    things = [
        Thing(3, 0, math.pi / 2, 4, 1, 0, 1, WALL),
        Thing(0, 2, 0, 1, 1, 0, 1, WALL, is_round=True),
        Thing(1, 0, 0, 1, 1, 0.7, 0.75, WALL),
    ]
    angles_rad = np.array((0, math.pi / 2, math.pi / 2 + 0.26, math.pi))
    ranges_m = free_ranges(outlines_of(np.array(things)), 0.0, 0.0, angles_rad)
    assert ranges_m == pytest.approx((2.5, 1.5, 100, 100))


def test_nearly_every_camera_stands_on_free_floor_inside_its_room():
    rng, is_free = np.random.default_rng(0), []
    for _ in range(100):
        room = random_room(rng)
        outlines = outlines_of(np.array(room.things))
        (x, y, yaw), _ = random_standpoint(room, outlines, random_view(rng), rng)
        is_inside = 0 < x < room.size_m[0] and 0 < y < room.size_m[1]
        is_free.append(is_inside and free_ranges(outlines, x, y, np.array([yaw]))[0] > 0)
    assert np.mean(is_free) > 0.9


@given(SEEDS)
def test_a_views_horizon_is_where_the_level_direction_lands(seed):
    view = random_view(np.random.default_rng(seed))
    assert view.with_horizon(view.horizon).tilt_rad == pytest.approx(view.tilt_rad, abs=1e-6)
    assert view.directions(np.array((0, view.horizon)))[2] == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("pose", [(-1.5, 1.0, 0.0), (1.0, 0.5, 0.3)])
def test_the_ray_caster_keeps_within_its_arrays_from_outside_and_with_no_horizon(pose, monkeypatch):
    """It runs as Python here, where an index that is out of bounds raises."""
    monkeypatch.setattr(camera, "_render", camera._render.py_func)
    monkeypatch.setattr(camera, "uint64", lambda index: index if index >= 0 else 2**40)
    monkeypatch.setattr(renderers.Raycast, "_SHAPE", (18, 32, 3))
    rng = np.random.default_rng(0)
    renderer = renderers.Raycast(Room((30.0, 30.0), random_room(rng).things[:4], []), PATTERNS, rng)
    view = View.of_width(50).with_horizon(-0.7)
    assert renderer.light(pose, view, 0, rays_of(view, 0, (9, 16)), rng).std() > 0


@pytest.mark.parametrize("kind", ["Traced", "Raycast", "Mujoco"])
def test_each_renderer_shows_the_floor_just_where_the_marks_say_that_it_is(kind, monkeypatch):
    """The floor is red and all else is blue, so a pixel's colour is its truth."""
    materials = renderers.random_materials(PATTERNS, np.random.default_rng(0))
    materials[:, RED:] = 0.01, 0.01, 0.8
    materials[FLOOR, RED:] = 0.8, 0.01, 0.01
    monkeypatch.setattr(renderers, "random_materials", lambda *_: materials)
    monkeypatch.setattr(renderers.Traced, "_shading", lambda *_: Shading(*[0.0] * 12))
    if kind == "Mujoco":
        car_in("sim.world=room")  # which loads it, or skips where it can't draw
    rng = np.random.default_rng(1)
    walls = random_room(np.random.default_rng(3))
    box = Thing(1.6, 0.6, 0.4, 0.3, 0.3, 0, 0.6, WALL)
    renderer = getattr(renderers, kind)(
        Room(walls.size_m, [*walls.things[:4], box], []), PATTERNS, rng
    )
    for roll_rad, tilt_rad in ((0.15, 0.25), (-0.15, 0.0)):
        view = (renderer.lens or View.of_width(130, 0.0))._replace(tilt_rad=tilt_rad)
        pose, rays = (0.9, 0.5, -0.1), rays_of(view, roll_rad, (72, 128))
        light = renderer.light(pose, view, roll_rad, rays, rng)
        is_floor = (light[..., 0] > 0.2 * light[..., 2])[:, ::2]
        is_free = shots._blocked(renderer.outlines, pose, view.height_m, rays) < 128
        assert 0.15 < is_free.mean() < 0.85
        assert (is_floor == is_free).mean() > 0.97


def test_a_rooms_pictures_follow_from_the_seed_and_are_neither_black_nor_blank():
    first, again = (
        shots.shots_of_a_room(24, (36, 64), PATTERNS, np.random.default_rng(5), with_mujoco=False)
        for _ in range(2)
    )
    assert all(map(np.array_equal, first, again))
    assert first.blocked.shape == (24, *MARKS_SIZE)
    frames = developed(first.light, np.random.default_rng(0))
    assert np.median(frames.std((1, 2)).mean(1)) > 10
    assert 60 < np.median(frames.mean((1, 2, 3))) < 170


def test_no_pattern_is_one_of_the_hallways_textures():
    ours = finest(PATTERNS.surfaces).mean(-1).reshape(len(PATTERNS.surfaces), -1)
    hallways = textures(False)[0, :, 0].reshape(4, -1)
    assert abs(np.corrcoef(ours, hallways)[: len(ours), len(ours) :]).max() < 0.7

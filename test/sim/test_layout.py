import hashlib

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rc_car_rl import RcCarError, load_config
from rc_car_rl.core.config.load import load_config_on
from rc_car_rl.core.config.sections import SimConfig
from rc_car_rl.sim import layout
from rc_car_rl.sim.layout import raised
from rc_car_rl.sim.office import WAY_ROUND_M, office, room
from rc_car_rl.sim.world import WALL_CM, World

SEEDS = st.integers(0, 2**63 - 1)


def covered_by(blocks, world):
    """Which cells have their centre in a block."""
    rows, columns = np.indices(world.heights_cm.shape)
    places = (columns + 0.5 + 1j * (rows + 0.5)) * world.resolution_m
    covered = np.zeros(places.shape, bool)
    for block in blocks:
        own = (places - complex(block.x, block.y)) * np.exp(-1j * block.yaw)
        covered |= (abs(own.real) < block.length_m / 2) & (abs(own.imag) < block.width_m / 2)
    return covered


@pytest.mark.slow
def test_the_benchmarks_offices_never_change():
    blocks = [block for seed in range(3) for block in office(seed).blocks]
    millimetres = np.rint([np.multiply(block[:6], 1000) for block in blocks]).astype("<i8")
    assert hashlib.sha256(millimetres.tobytes()).hexdigest()[:16] == "673810af31e731bf"


@pytest.mark.slow
@settings(max_examples=6)
@given(SEEDS)
def test_every_office_has_its_furniture_and_a_wide_way_round_the_core(seed):
    made = office(seed)
    world = made.floor_map
    is_wide = world.clearance * world.resolution_m >= WAY_ROUND_M / 2 - 0.05
    _, narrow_parts = cv2.connectedComponents((~is_wide).astype(np.uint8))
    assert narrow_parts[240, 320] != narrow_parts[0, 0]
    surfaces = [block.surface for block in made.blocks]
    assert surfaces.count("legs") >= 50
    assert min(surfaces.count("steel"), surfaces.count("cardboard")) >= 8


def test_the_map_has_what_is_in_the_way_and_not_the_table_tops():
    made = room(3)
    world, low = made.floor_map, [block for block in made.blocks if block.is_in_the_way]
    covered = covered_by(low, world)[1:-1, 1:-1]
    assert world.heights_cm[1:-1, 1:-1][covered].all()
    assert (world.heights_cm[1:-1, 1:-1] > 0).sum() < 1.15 * covered.sum()
    made = office(0)
    table = next(block for block in made.blocks if block.length_m > 1 and block.bottom_m > 0.7)
    assert made.floor_map.has_room_at(table.x, table.y, 0.02)


@settings(max_examples=25)
@given(SEEDS)
def test_a_maps_blocks_lie_within_a_cell_of_its_walls_and_leave_no_gap(seed):
    rng, heights = np.random.default_rng(seed), np.zeros((40, 50), np.uint8)
    for x0, y0, x1, y1, thickness in rng.integers(0, (50, 40, 50, 40, 5), (3, 5)).tolist():
        cv2.line(heights, (x0, y0), (x1, y1), (int(rng.choice((50, WALL_CM))),), thickness + 1)
    world = World(heights, 0.05)
    covered = covered_by(raised(world).blocks, world)
    assert world.clearance[covered].max() <= 1
    from_a_block = cv2.distanceTransform((~covered).astype(np.uint8), cv2.DIST_L2, 0)
    assert from_a_block[world.clearance == 1].max() <= 2.3


@pytest.mark.parametrize("cell_m", [0.25, 1.0])
def test_a_coarse_maps_blocks_keep_out_of_its_free_cells(cell_m):
    heights = np.zeros((6, 7), np.uint8)
    heights[2:4, 2] = heights[2, 2:5] = WALL_CM
    world = World(heights, cell_m)
    parts = round(cell_m / 0.025)
    fine = World(world.heights_cm.repeat(parts, 0).repeat(parts, 1)[1:-1, 1:-1], 0.025)
    covered = covered_by(raised(world).blocks, fine)
    assert fine.clearance[covered].max() * 0.025 <= 0.08
    from_a_block = cv2.distanceTransform((~covered).astype(np.uint8), cv2.DIST_L2, 0)
    assert from_a_block[fine.clearance == 1].max() * 0.025 <= 0.08


def test_a_map_of_too_many_specks_is_refused(monkeypatch):
    monkeypatch.setattr(layout, "MAX_BLOCKS", 100)
    heights = np.zeros((60, 60), np.uint8)
    heights[::3, ::3] = WALL_CM
    with pytest.raises(RcCarError, match="over 100 straight pieces"):
        raised(World(heights, 0.05))


@pytest.mark.parametrize(
    ("keys", "needs"),
    [
        ("sim.world=office", "mujoco"),
        ("sim.camera=pi", "mujoco"),
        ("sim.photos=here", "mujoco"),
        ("sim.backend=mujoco sim.lane=true", "raycast"),
        ("sim.backend=mine sim.wheelspin=true", "raycast"),
    ],
)
def test_a_key_that_the_back_end_would_ignore_is_refused(keys, needs):
    with pytest.raises(RcCarError, match=f"needs sim.backend={needs}"):
        load_config(None, keys.split())


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("seed=1", ("mujoco", "map", "pi")),
        ("sim.world=room sim.camera=ideal", ("mujoco", "room", "ideal")),
        ("sim.backend=mujoco", ("mujoco", "office", "cheap")),
        ("sim.backend=raycast", ("raycast", "hallway", "")),
    ],
)
def test_a_runs_simulator_fills_in_only_what_the_user_leaves_open(keys, expected):
    own = SimConfig(backend="mujoco", map="/maps/lab.yaml", camera="pi")
    sim = load_config_on(own, None, keys.split()).sim
    assert (sim.backend, sim.world_name, sim.camera_name) == expected

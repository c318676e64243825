"""A layout and the car as one MuJoCo model."""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from rc_car_rl.sim.layout import CEILING_M, Block, Layout, Surface
from rc_car_rl.sim.mujoco.surfaces import FINISHES, SIZE
from rc_car_rl.sim.simulator import Grid

# A face is a corner and two edges. Seen from outside, the second edge is left of the first.
Face = tuple[Grid, Grid, Grid]

# OpenGL lights only corners, so under lamps each face is cut into patches.
_PATCH_M = 1.4
_UP = np.array((0.0, 0.0, 1.0))


def build_model(layout: Layout, pictures: dict[Surface, NDArray[np.uint8]], size: int) -> Any:
    """Return the model, whose frames may be up to ``size`` pixels wide and high.

    Blocks collide as boxes. They are drawn as one mesh for each surface, which is far quicker.
    """
    spec = mujoco.MjSpec.from_file(str(Path(__file__).with_name("car.xml")))
    spec.visual.global_.offwidth = spec.visual.global_.offheight = size
    width_m, depth_m = layout.size_m
    across, along = np.array((width_m, 0, 0)), np.array((0, depth_m, 0))
    faces: dict[Surface, list[Face]] = defaultdict(list)
    faces[layout.floor].append((0 * _UP, across, along))
    faces["ceiling"].append((CEILING_M * _UP, along, across))
    obstacles = spec.body("obstacles")
    for block in layout.blocks:
        faces[block.surface] += _faces_of(block)
        if block.is_in_the_way:
            obstacles.add_geom(
                type=mujoco.mjtGeom.mjGEOM_BOX,
                pos=(block.x, block.y, (block.top_m + block.bottom_m) / 2),
                quat=(math.cos(block.yaw / 2), 0, 0, math.sin(block.yaw / 2)),
                size=np.array((block.length_m, block.width_m, block.top_m - block.bottom_m)) / 2,
                contype=0,
                conaffinity=1,
            )
    for surface, its_faces in faces.items():
        _add_surface(spec, surface, its_faces, pictures[surface], _PATCH_M if layout.lamps else 1e9)
    _add_lights(spec, layout)
    return spec.compile()


def _faces_of(block: Block) -> Iterator[Face]:
    low = np.column_stack((block.corners, np.full(4, block.bottom_m)))
    rise = (block.top_m - block.bottom_m) * _UP
    for first, second in pairwise((*low, low[0])):
        yield first, second - first, rise
    # The camera is below every top, so a top is never drawn.
    if block.bottom_m:
        yield low[0], low[3] - low[0], low[1] - low[0]


def _add_surface(
    spec: Any, surface: Surface, faces: list[Face], picture: NDArray[np.uint8], patch_m: float
) -> None:
    places, normals, tiles, triangles = [], [], [], []
    count = 0
    for corner, first, second in faces:
        sides_m = math.hypot(*first), math.hypot(*second)
        columns, rows = (math.ceil(side_m / patch_m) + 1 for side_m in sides_m)
        shares = np.indices((columns, rows)).reshape(2, -1).T / (columns - 1, rows - 1)
        points = corner + shares @ (first, second)
        axes = np.array((first / sides_m[0], second / sides_m[1]))
        places.append(points)
        normals.append(np.broadcast_to(np.cross(*axes), points.shape))
        tiles.append(points @ axes.T / FINISHES[surface].tile_m * (1, -1))
        lows = count + np.arange(len(points)).reshape(columns, rows)[:-1, :-1].reshape(-1, 1)
        triangles.append(lows + np.array((0, rows, rows + 1, 0, rows + 1, 1)))
        count += len(points)
    indices = np.concatenate(triangles).ravel()
    # MuJoCo refuses a flat mesh, so each gets one corner more, which no triangle uses.
    spare = np.mean(places[0], axis=0) + normals[0][0]
    spec.add_mesh(
        name=surface,
        uservert=np.concatenate((*places, [spare])).ravel(),
        usernormal=np.concatenate((*normals, [_UP])).ravel(),
        usertexcoord=np.concatenate((*tiles, [(0, 0)])).ravel(),
        userface=indices,
        inertia=mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL,
    )
    flat = mujoco.mjtTexture.mjTEXTURE_2D
    texture = spec.add_texture(name=surface, type=flat, width=SIZE, height=SIZE, nchannel=3)
    texture.data = picture.tobytes()
    material = spec.add_material(name=surface, specular=0, emission=0.45 * (surface == "ceiling"))
    material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = surface
    drawn_only = {"group": 0, "contype": 0, "conaffinity": 0}
    mesh = mujoco.mjtGeom.mjGEOM_MESH
    spec.worldbody.add_geom(type=mesh, meshname=surface, material=surface, **drawn_only)


def _add_lights(spec: Any, layout: Layout) -> None:
    """Add daylight from one side, and the lamps. None casts a shadow, which would be slow."""
    plain = {"castshadow": False, "specular": (0, 0, 0)}
    ambient, daylight = (0.2, 0.14) if layout.lamps else (0.55, 0.35)
    spec.worldbody.add_light(
        type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL,
        dir=(0.75, 0.35, -0.55),
        ambient=[ambient] * 3,
        diffuse=[daylight] * 3,
        **plain,
    )
    for x, y, strength in layout.lamps:
        spec.worldbody.add_light(
            pos=(x, y, CEILING_M - 0.1),
            diffuse=np.multiply((1.0, 0.97, 0.9), strength),
            attenuation=(0.7, 0, 0.16),
            cutoff=180,
            exponent=0,
            **plain,
        )

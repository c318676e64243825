"""Three ways to draw a random room: the tracer, and each simulator's own camera."""

import math
from typing import Protocol, get_args

import cv2
import numpy as np
from numpy.random import Generator

from rc_car_rl.core.view import Values, View
from rc_car_rl.sim import textures
from rc_car_rl.sim.camera import Look, render
from rc_car_rl.sim.layout import Block, Lamp, Layout, Surface, furnished
from rc_car_rl.sim.scenes.cameras import Rays
from rc_car_rl.sim.scenes.looks import CONTRAST, PATTERN, RED, random_light, random_materials
from rc_car_rl.sim.scenes.patterns import PAINT_SIZE, Patterns, finest
from rc_car_rl.sim.scenes.rooms import CEILING, FIRST_THING, FLOOR, WALL, Room
from rc_car_rl.sim.scenes.tracer import Shading, outlines_of, panorama
from rc_car_rl.sim.simulator import Pose

_GAMMA = 2.2
_LOWEST_TOP_M = 0.26  # Neither simulator draws the top of a thing, so each is above the camera.
_SURFACES: tuple[Surface, ...] = get_args(Surface)
_PAST_THE_RIM_M = 0.025  # by which ``furnished`` moves everything


class Renderer(Protocol):
    outlines: Values  # of the things as it draws them
    lens: View | None  # where it has only one

    def light(self, pose: Pose, view: View, roll_rad: float, rays: Rays, rng: Generator) -> Values:
        """Return the light that comes along each ray, as RGB in any unit."""


class Traced:
    """The room gets new materials for every picture."""

    lens: View | None = None

    def __init__(self, room: Room, patterns: Patterns, rng: Generator) -> None:
        self.outlines = outlines_of(np.array(room.things))
        self._patterns, self._light = patterns, random_light(room, rng)

    def light(self, pose: Pose, view: View, roll_rad: float, rays: Rays, rng: Generator) -> Values:
        (x, y, yaw), patterns = pose, self._patterns
        paints = np.exp(
            rng.normal(-0.6, 0.9, (2, 1)) + rng.normal(0, rng.choice((0.05, 1)), (2, 3))
        )
        scene = (
            self.outlines,
            random_materials(patterns, rng),
            patterns.surfaces.ravel(),
            patterns.marks[rng.integers(len(patterns.marks))],
            paints.clip(0, 1),
            self._light.levels,
            self._shading(yaw, rng),
        )
        rows, columns = rays.rises.shape
        bearings_rad, across = _spanning(rays.bearings_rad, columns)
        ups_rad, down = _spanning(np.arctan(rays.rises), rows * 5 // 4)
        angles_rad, rises = yaw + bearings_rad, np.tan(ups_rad)
        whole = panorama(*scene, (x, y, view.height_m), angles_rad, rises)
        if rng.random() < 0.45:  # A polished floor mirrors most at a glancing angle.
            mirrored = panorama(*scene, (x, y, -view.height_m), angles_rad, -rises)
            rough_px = rows / 72 * math.exp(rng.uniform(-1, 1.8))
            mirrored = cv2.GaussianBlur(mirrored, (0, 0), rough_px / 2.5, sigmaY=rough_px)
            shares = rng.uniform(0.05, 0.75) * (0.06 + (1 - abs(np.sin(ups_rad))) ** 4)
            whole += (mirrored - whole) * (whole[..., 3:] * shares.astype("f4")[:, None, None])
        return _read(whole, across, down)[..., :3]

    def _shading(self, yaw: float, rng: Generator) -> Shading:
        has_paint, has_rug = rng.random() < 0.45, rng.random() < 0.25
        scatter = 1.0 if rng.random() < 0.5 else 10.0  # from following the first line
        return Shading(
            corners=rng.uniform(0, 1) * (rng.random() < 0.85),
            sun=math.exp(rng.normal(-0.7, 1)) * (rng.random() < 0.7),
            pools=rng.uniform(0, 0.9),
            sun_rad=self._light.from_rad,
            light_cells_a_m=self._light.cells_a_m,
            marks_cells_a_m=rng.uniform(70, 170),
            marks_rad=rng.normal(-yaw, 0.4 * scatter),
            marks_u=rng.normal(PAINT_SIZE / 2, 20 * scatter),
            marks_v=rng.normal(PAINT_SIZE / 2, 20 * scatter),
            first_paint=has_paint * rng.uniform(0.6, 1),
            second_paint=has_paint * rng.uniform(0.6, 1),
            rug=float(has_rug),
        )


class Raycast:
    _SHAPE = 144, 256, 3

    def __init__(self, room: Room, patterns: Patterns, rng: Generator) -> None:
        layout, self.outlines = _layout_of(room, rng)
        self._world, self._size_m = layout.floor_map, room.size_m
        pictures = _pictures(patterns, rng)[[FLOOR, WALL, FIRST_THING, CEILING]]
        self._texels = textures.texels_of(list(pictures.astype(float)), colour=True)
        self.lens: View | None = View.of_width(rng.uniform(50, 105), rng.uniform(0.5, 1))

    def light(self, pose: Pose, view: View, roll_rad: float, rays: Rays, rng: Generator) -> Values:
        # A rare pose is outside the room, where compiled code would read past the map.
        x, y = np.clip(pose[:2], 0, self._size_m).tolist()
        yaw, (rows, columns, _) = pose[2], self._SHAPE
        bearings_rad = rays.bearings_rad.clip(-1.15, 1.15)
        lefts, ups = np.tan(bearings_rad), rays.rises / np.cos(bearings_rad)
        half_width = max(float(abs(lefts).max()), float(np.ptp(ups)) / 2 * columns / rows)
        focal_px = columns / 2 / half_width
        horizon_px = float(ups.max()) * focal_px
        light_x, light_y = rng.integers(150, 257, 2).tolist()
        view_deg = 2 * math.degrees(math.atan(half_width))
        look = Look(view.height_m, view_deg, horizon_px / rows, light_x, light_y, self._texels)
        flat = render(self._world, x + _PAST_THE_RIM_M, y + _PAST_THE_RIM_M, yaw, self._SHAPE, look)
        across, down = columns / 2 - 0.5 - lefts * focal_px, horizon_px - 0.5 - ups * focal_px
        return _as_light(_read(flat, across, down))


class Mujoco:
    """It needs ``sim.mujoco.load_mujoco`` to have been called."""

    def __init__(self, room: Room, patterns: Patterns, rng: Generator) -> None:
        from rc_car_rl.sim.mujoco.lenses import Lens
        from rc_car_rl.sim.mujoco.optics import LARGEST_PX, Optics
        from rc_car_rl.sim.mujoco.scene import build_model

        layout, self.outlines = _layout_of(room, rng)
        pictures = {
            surface: cv2.resize(picture, None, None, 2, 2)
            for surface, picture in zip(_SURFACES, _pictures(patterns, rng), strict=False)
        }
        is_fisheye = rng.random() < 0.6
        view_deg = rng.uniform(85, 124) if is_fisheye else rng.uniform(55, 110)
        self._optics = Optics(build_model(layout, pictures, LARGEST_PX), Lens(view_deg, is_fisheye))
        self.lens: View | None = View.of_width(view_deg, 0.0 if is_fisheye else 1.0)

    def light(self, pose: Pose, view: View, roll_rad: float, rays: Rays, rng: Generator) -> Values:
        (x, y, yaw), tilt_rad = pose, view.tilt_rad
        level = np.array((math.cos(yaw), math.sin(yaw), 0))
        right, vertical = np.array((level[1], -level[0], 0)), np.array((0, 0, 1))
        forward = math.cos(tilt_rad) * level - math.sin(tilt_rad) * vertical
        up = math.cos(roll_rad) * np.cross(right, forward) + math.sin(roll_rad) * right
        eye = np.array((x + _PAST_THE_RIM_M, y + _PAST_THE_RIM_M, view.height_m))
        picture = self._optics.draw(eye, forward, up)
        return _as_light(cv2.resize(picture, rays.rises.shape[::-1], interpolation=cv2.INTER_AREA))


def _layout_of(room: Room, rng: Generator) -> tuple[Layout, Values]:
    """Return a room as the simulators can draw it, and its outlines then."""
    things = [
        thing._replace(is_round=False, top_m=max(thing.top_m, _LOWEST_TOP_M))
        for thing in room.things
        if thing.top_m - thing.bottom_m > 0.15 or thing.bottom_m > _LOWEST_TOP_M
    ]
    # The first three surfaces are floors and the ceiling.
    blocks = [
        Block(*thing[:5], thing.top_m, _SURFACES[3 + thing.material % 7], thing.bottom_m)
        for thing in things[4:]
    ]
    lamps = rng.uniform((0, 0, 0.1), (*room.size_m, 1), (rng.integers(5), 3)).tolist()
    layout = furnished(room.size_m, blocks, [Lamp(*lamp) for lamp in lamps])
    return layout, outlines_of(np.array(things))


def _pictures(patterns: Patterns, rng: Generator) -> Values:
    """Return an RGB picture of each of a random set of materials."""
    materials = random_materials(patterns, rng)[:, None, None]
    shades = finest(patterns.surfaces[materials[:, 0, 0, PATTERN].astype(int)]) / np.float32(255)
    light = materials[..., RED:] * (1 + 4 * materials[..., CONTRAST, None] * (shades - 0.5))
    return np.asarray(255 * light.clip(0.003, 1) ** (1 / _GAMMA), np.uint8)


def _spanning(angles_rad: Values, count: int) -> tuple[Values, Values]:
    """Return even angles that span these, and where each of these lies among them."""
    low, high = float(angles_rad.min()), float(angles_rad.max())
    return np.linspace(low, high, count), (angles_rad - low) * ((count - 1) / (high - low))


def _read(picture: Values, across: Values, down: Values) -> Values:
    return np.asarray(
        cv2.remap(picture, across, down, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
    )


def _as_light(picture: Values) -> Values:
    return np.asarray(cv2.LUT(picture, np.linspace(0.01, 1, 256, dtype="f4") ** _GAMMA))

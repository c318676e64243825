"""A ray caster for what the simulators leave out: shadows, reflections, tape and round things.

It draws a panorama, one upright slice of the room at a time.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit, uint64

from rc_car_rl.core.view import Values
from rc_car_rl.sim.layout import CEILING_M, OVERHEAD_M
from rc_car_rl.sim.scenes.looks import CONTRAST, COS, LIGHT_SIZE, PATTERN, RED, SIN, TEXELS_A_M
from rc_car_rl.sim.scenes.patterns import PAINT_SIZE, PATTERN_SIZE
from rc_car_rl.sim.scenes.rooms import CEILING, FLOOR, RUG, WINDOW

# These are the columns of ``outlines``, and of the spans that a slice cuts from them.
_X, _Y, _COS, _SIN, _HALF_LENGTH, _HALF_WIDTH, _BOTTOM, _TOP, _MATERIAL, _IS_ROUND = range(10)
_ENTERS, _LEAVES, _ALONG, _FACES, _THING = range(5)
_NO_END_M = 100.0

Colour = tuple[float, float, float]


class Shading(NamedTuple):
    """How much each effect counts, mostly from 0 to 1."""

    corners: float  # the dimness at the foot of things
    sun: float  # beside an even light of 1
    pools: float
    sun_rad: float
    light_cells_a_m: float
    marks_cells_a_m: float
    marks_rad: float
    marks_u: float  # with ``marks_v``, the place among the marks that is under the eye
    marks_v: float
    first_paint: float
    second_paint: float
    rug: float


def outlines_of(things: Values) -> Values:
    """Return rows of ``Thing`` in the form that the functions here take."""
    x, y, yaw, length_m, width_m, *others = things.T
    return np.column_stack((x, y, np.cos(yaw), np.sin(yaw), length_m / 2, width_m / 2, *others))


@njit(cache=True, fastmath=True, error_model="numpy", nogil=True)
def free_ranges(outlines: Values, x: float, y: float, angles_rad: Values) -> Values:
    """Return how far the floor is clear at each angle. It is 0 from inside a thing."""
    spans = np.empty((len(outlines), 5))
    ranges_m = np.full(len(angles_rad), _NO_END_M)
    for index, angle_rad in enumerate(angles_rad):
        for span in range(_cut(outlines, x, y, math.cos(angle_rad), math.sin(angle_rad), spans)):
            if outlines[int(spans[span, _THING]), _BOTTOM] < OVERHEAD_M:
                ranges_m[index] = min(ranges_m[index], spans[span, _ENTERS])
    return ranges_m


@njit(cache=True, fastmath=True, error_model="numpy", nogil=True)
def panorama(
    outlines: Values,
    materials: Values,
    surfaces: Values,
    marks: Values,
    paints: Values,
    light: Values,
    shading: Shading,
    eye: tuple[float, float, float],
    angles_rad: Values,
    rises: Values,
) -> Values:
    """Return the light [rises, angles, (red, green, blue, is_floor)] that reaches (x, y, height).

    A ray rises by so much for each metre. From below the floor, this is the room's reflection.
    """
    x, y, height_m = eye
    picture = np.zeros((len(rises), len(angles_rad), 4), np.float32)
    spans, pixel_rad = np.empty((len(outlines), 5)), abs(angles_rad[1] - angles_rad[0])
    sun_x, sun_y = math.cos(shading.sun_rad), math.sin(shading.sun_rad)
    marks_cos = math.cos(shading.marks_rad) * shading.marks_cells_a_m
    marks_sin = math.sin(shading.marks_rad) * shading.marks_cells_a_m
    for column, angle_rad in enumerate(angles_rad):
        dx, dy = math.cos(angle_rad), math.sin(angle_rad)
        count = _cut(outlines, x, y, dx, dy, spans)
        for row, rise in enumerate(rises):
            if height_m < 0 and rise <= 0:
                continue
            far_m, span, is_side = _first_hit(outlines, spans, count, height_m, rise)
            east, north, up_m = x + far_m * dx, y + far_m * dy, height_m + far_m * rise
            material = FLOOR if rise < 0 else CEILING
            if span >= 0:
                material = int(outlines[int(spans[span, _THING]), _MATERIAL])
            across, down, pixel_m = east, north, far_m * pixel_rad
            if is_side:
                across, down = spans[span, _ALONG], up_m
            else:
                pixel_m /= math.sqrt(min(abs(rise) + 0.02, 1.0))
            red, green, blue = _colour(materials, material, surfaces, across, down, pixel_m)
            per_m = shading.light_cells_a_m
            sky, sun, pool = _read(light, 0, LIGHT_SIZE, east * per_m, north * per_m, 0.0)
            if material == FLOOR:
                u = shading.marks_u + far_m * (dx * marks_cos - dy * marks_sin)
                v = shading.marks_v + far_m * (dx * marks_sin + dy * marks_cos)
                first, second, rug = _read(
                    marks, 0, PAINT_SIZE, u, v, pixel_m * shading.marks_cells_a_m
                )
                colour = red, green, blue
                if rug * shading.rug:
                    its = _colour(materials, RUG, surfaces, across, down, pixel_m)
                    colour = _mixed(colour, its, rug * shading.rug)
                paint = paints[0, 0], paints[0, 1], paints[0, 2]
                colour = _mixed(colour, paint, first * shading.first_paint)
                paint = paints[1, 0], paints[1, 1], paints[1, 2]
                red, green, blue = _mixed(colour, paint, second * shading.second_paint)
                lit = (1 - shading.corners * (1 - sky)) * (1 + shading.sun * sun)
                picture[row, column, 3] = 1 - rug * shading.rug
            elif is_side:
                faces_rad = spans[span, _FACES]
                to_sun = math.cos(faces_rad) * sun_x + math.sin(faces_rad) * sun_y
                lit = 1 + 0.3 * to_sun + shading.sun * max(to_sun, 0.0)
                lit *= 1 - shading.corners * 0.03 / (0.05 + up_m)
            else:
                lit = 1 + shading.sun if rise < 0 else 0.6
            lit = 1.0 if material == WINDOW else lit * (1 + shading.pools * (2 * pool - 1))
            if material == CEILING and (east * 0.5) % 1 < 0.3 and (north * 0.5) % 1 < 0.12:
                lit *= 30 * shading.pools  # a lamp
            picture[row, column, 0] = red * lit
            picture[row, column, 1] = green * lit
            picture[row, column, 2] = blue * lit
    return picture


@njit(cache=True, fastmath=True, error_model="numpy")
def _cut(outlines: Values, x: float, y: float, dx: float, dy: float, spans: Values) -> int:
    """Fill in a span for each outline that a level ray crosses, and return how many there are."""
    count = 0
    for n in range(len(outlines)):
        east, north = x - outlines[n, _X], y - outlines[n, _Y]
        long_m, wide_m = outlines[n, _HALF_LENGTH], outlines[n, _HALF_WIDTH]
        if abs(east * dy - north * dx) > long_m + wide_m:
            continue
        # In these units the outline is the square, or the circle, from -1 to 1.
        cos, sin = outlines[n, _COS], outlines[n, _SIN]
        u, v = (cos * east + sin * north) / long_m, (cos * north - sin * east) / wide_m
        du, dv = (cos * dx + sin * dy) / long_m + 1e-9, (cos * dy - sin * dx) / wide_m + 1e-9
        if outlines[n, _IS_ROUND]:
            square, half = du * du + dv * dv, u * du + v * dv
            gap = half * half - square * (u * u + v * v - 1)
            if gap <= 0:
                continue
            enters, leaves = (-half - math.sqrt(gap)) / square, (-half + math.sqrt(gap)) / square
            faces_rad = math.atan2(v + enters * dv, u + enters * du)
            along_m = faces_rad * (long_m + wide_m) / 2
        else:
            by_end, by_side = -u / du - 1 / abs(du), -v / dv - 1 / abs(dv)
            enters = max(by_end, by_side)
            leaves = min(-u / du + 1 / abs(du), -v / dv + 1 / abs(dv))
            if by_end > by_side:
                faces_rad, along_m = math.pi * (du > 0), (v + enters * dv) * wide_m
            else:
                faces_rad, along_m = math.copysign(math.pi / 2, -dv), (u + enters * du) * long_m
        if leaves > max(enters, 0):
            spans[count, _ENTERS], spans[count, _LEAVES] = max(enters, 0), leaves
            spans[count, _ALONG], spans[count, _THING] = along_m + n, n
            spans[count, _FACES] = faces_rad + math.atan2(sin, cos)
            count += 1
    return count


@njit(cache=True, fastmath=True, error_model="numpy", inline="always")
def _first_hit(
    outlines: Values, spans: Values, count: int, height_m: float, rise: float
) -> tuple[float, int, bool]:
    """Return how far off the first surface is, its span or else -1, and whether it is upright."""
    far_m = min(((0.0 if rise < 0 else CEILING_M) - height_m) / (rise + 1e-9), _NO_END_M)
    first, is_side = -1, False
    for span in range(count):
        enters = spans[span, _ENTERS]
        if enters >= far_m:
            continue
        n, up_m = int(spans[span, _THING]), height_m + rise * enters
        nearest_m = min(max(up_m, outlines[n, _BOTTOM]), outlines[n, _TOP])
        if nearest_m == up_m:
            far_m, first, is_side = enters, span, True
        else:
            face_m = (nearest_m - height_m) / rise
            if enters < face_m < min(spans[span, _LEAVES], far_m):
                far_m, first, is_side = face_m, span, False
    return far_m, first, is_side


@njit(cache=True, fastmath=True, error_model="numpy", inline="always")
def _colour(
    materials: Values, n: int, surfaces: Values, across: float, down: float, pixel_m: float
) -> Colour:
    per_m, contrast = materials[n, TEXELS_A_M], 4 * materials[n, CONTRAST]
    cos, sin = materials[n, COS] * per_m, materials[n, SIN] * per_m
    u, v = across * cos - down * sin, across * sin + down * cos
    first = int(materials[n, PATTERN]) * ((4 * PATTERN_SIZE**2 - 1) // 3 * 3)
    red, green, blue = _read(surfaces, first, PATTERN_SIZE, u, v, pixel_m * per_m)
    return (
        materials[n, RED] * max(1 + contrast * (red - 0.5), 0.05),
        materials[n, RED + 1] * max(1 + contrast * (green - 0.5), 0.05),
        materials[n, RED + 2] * max(1 + contrast * (blue - 0.5), 0.05),
    )


@njit(cache=True, fastmath=True, error_model="numpy", inline="always")
def _read(levels: Values, first: int, size: int, u: float, v: float, pixel: float) -> Colour:
    """Read the pyramid that begins at ``first``, from 0 to 1, for a pixel so many texels wide."""
    while pixel > 1.5 and size > 1:
        first, size, u, v, pixel = first + 3 * size * size, size >> 1, u / 2, v / 2, pixel / 2
    u, v = u + (2**20 - 0.5), v + (2**20 - 0.5)
    left, top, last = int(u), int(v), size - 1
    right, low = u - left, v - top
    upper, lower = first + 3 * size * (top & last), first + 3 * size * (top + 1 & last)
    west, east = 3 * (left & last), 3 * (left + 1 & last)
    red = green = blue = 0.0
    for at, share in (
        (upper + west, (1 - right) * (1 - low)),
        (upper + east, right * (1 - low)),
        (lower + west, (1 - right) * low),
        (lower + east, right * low),
    ):
        red += share * levels[uint64(at)]
        green += share * levels[uint64(at + 1)]
        blue += share * levels[uint64(at + 2)]
    return red / 255, green / 255, blue / 255


@njit(cache=True, fastmath=True, inline="always")
def _mixed(under: Colour, over: Colour, share: float) -> Colour:
    return (
        under[0] + share * (over[0] - under[0]),
        under[1] + share * (over[1] - under[1]),
        under[2] + share * (over[2] - under[2]),
    )

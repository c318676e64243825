"""How the camera turned and advanced between two frames, from the patches that it followed."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from rc_car_rl.car.sight.picture import Tracks
from rc_car_rl.core.view import Values, View

# Nothing is further than the floor behind it, and a thing at the horizon is taken to be this far.
USUAL_RANGE_M = 2.5
_NEAREST_M = 0.4
_RANGE_SPREAD = 1.2  # of a patch's nearness, as a share of the usual
_TURN_SPREADS_RAD = 0.2, 0.015, 0.02
# As shares of the advance: how much nearer the left and the top may be, and a skid.
_LOPSIDED = np.array((0.7, 0.5, 0.03))
_STEP = 0.01
_STRAY = 2.5  # standard deviations, at which a patch counts half
_FEWEST_TRACKS = 3
_FIRM = 0.012**-2  # a patch that tells its closing better than this is heard
_HORIZON = -0.05


class Shift(NamedTuple):
    """A camera's move. The angles are right-handed: to the left, nose down, and right side down."""

    yaw_rad: float
    pitch_rad: float
    roll_rad: float
    advance_m: float  # if things are as far away as usual, so it is far too much near a wall
    yaw_doubt_rad: float  # a standard deviation
    # The share of their range by which things came nearer: all, and those above the floor.
    closing: float
    closing_above: float
    misfit: float  # the mean cost of a patch, by which views can be compared


def shift_of(
    tracks: Tracks, view: View, size: tuple[int, int], expected_m: float, curvature: float
) -> Shift | None:
    """Fit a turn and an advance, or return None where too few patches were found again.

    Each patch's range is unknown, so its move towards or away from where the camera is heading
    counts for little, and its move across that line counts fully.
    """
    if len(tracks.before) < _FEWEST_TRACKS:
        return None
    sizes = np.array(size, float)
    rays, later_rays = view.directions(np.stack((tracks.before, tracks.after)) / sizes)
    # The camera is ahead of the rear axle, so in a bend it also moves sideways.
    heading = np.array((1.0, curvature * (view.ahead_m - expected_m / 2), 0.0))
    nearness = np.clip(-rays[:, 2:] / view.height_m, 1 / USUAL_RANGE_M, 1 / _NEAREST_M)
    yaw_rad = float(np.median(_bearings_rad(rays) - _bearings_rad(later_rays)))
    x, y, z = (turned := rays @ rotation(yaw_rad, 0.0, 0.0)).T
    zero = 0 * x
    nudges = np.array(((zero, zero, zero), (y, -x, zero), (-z, zero, x), (zero, z, -y)))
    # Neighbours are at much the same range, so a whole side may be nearer than the other.
    left, top = np.tanh(4 * np.array((y - x * heading[1], z)))[..., None]
    ways = heading, left * heading, top * heading, np.array((0.0, 1.0, 0.0))
    nudges = np.concatenate((nudges.swapaxes(1, 2), [-nearness * way for way in ways]))
    places = view.places(turned + _STEP * nudges) * sizes
    slopes = ((places[1:] - places[0]) / _STEP).transpose(
        1, 2, 0
    )  # [n, (right, down), what is fitted]
    moves = tracks.after - places[0]

    outward, sureness = slopes[..., 3:4], tracks.sureness
    pulls = sureness @ outward
    firmness = outward.swapaxes(1, 2) @ pulls
    both = pulls @ pulls.swapaxes(1, 2)
    # The fit starts from what most patches do, or a passer-by with a bold pattern would win it.
    strays_px = np.linalg.norm(moves - np.median(moves, 0), axis=1)
    trust = (1 + (strays_px / (0.3 + 3 * np.median(strays_px))) ** 2) ** -2
    advance_m = 0.5 * abs(expected_m) + 0.005
    for _ in range(4):
        spreads = *_TURN_SPREADS_RAD, 5 * abs(expected_m) + 0.05, *(_LOPSIDED * advance_m)
        prior = np.diag(1 / np.square(spreads))
        spread_m2 = (_RANGE_SPREAD * advance_m) ** 2
        weights = sureness - both * (spread_m2 / (1 + spread_m2 * firmness))
        weighted = (trust[:, None, None] * (weights @ slopes)).reshape(-1, len(spreads)).T
        doubts = np.linalg.inv(weighted @ slopes.reshape(-1, len(spreads)) + prior)
        fitted = doubts @ (weighted @ moves.ravel())
        errors = moves - slopes @ fitted
        squares = np.einsum("ni,nij,nj->n", errors, weights, errors)
        trust = 1 / (1 + squares / _STRAY**2)
        advance_m = abs(fitted[3]) + 0.25 * abs(expected_m) + 0.001
    yaw, pitch, roll, advance_m = fitted[:4].tolist()
    misfit = -float(np.log(trust).mean())
    # Each patch's own word, since the reflections in a polished floor are far away.
    unturned = moves - slopes[..., :3] @ fitted[:3]
    closings = (pulls[..., 0] * unturned).sum(1) / firmness[:, 0, 0] * nearness[:, 0]
    is_firm = firmness[:, 0, 0] / nearness[:, 0] ** 2 > _FIRM
    firm, above = closings[is_firm], closings[is_firm & (rays[:, 2] > _HORIZON)]
    return Shift(
        *(yaw_rad + yaw, pitch, roll, advance_m, math.sqrt(doubts[0, 0])),
        float(np.median(firm)) if len(firm) >= _FEWEST_TRACKS else advance_m / USUAL_RANGE_M,
        float(np.median(above)) if len(above) >= _FEWEST_TRACKS else math.nan,
        misfit,
    )


def rotation(yaw_rad: float, pitch_rad: float, roll_rad: float) -> Values:
    """Return the matrix that rays, as rows, are multiplied by when the camera turns so."""
    return np.asarray(cv2.Rodrigues(np.array((roll_rad, pitch_rad, yaw_rad)))[0])


def _bearings_rad(rays: Values) -> Values:
    return np.asarray(np.arctan2(rays[:, 1], rays[:, 0]))

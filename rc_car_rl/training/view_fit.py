"""Finding the camera's view from pairs of frames that were taken a known move apart.

Patches on edges are carried from each later frame into the earlier one, as floor and as upright
things at several ranges. The view under which most of them fit is searched for by sampling.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import cv2
import numpy as np

from rc_car_rl.core.odometry import Moves, Steering, camera_poses, seen_from
from rc_car_rl.core.view import Values, View
from rc_car_rl.policy.given_view import with_known
from rc_car_rl.replay.colours import log_colours

LONGEST_DELAY_S = 0.5
# These are the usual spreads about a first guess. Those of the scales are of their logs.
_SPREADS = {
    "focal": 0.35,
    "bend": 0.4,
    "aspect": 0.12,
    "tilt_rad": 0.15,
    "pan_rad": 0.02,
    "height_m": 0.3,
    "ahead_m": 0.12,
    "delay_s": 0.07,
}
_SCALES = ("focal", "aspect", "height_m")
_LIMITS = {"bend": (-0.3, 1.2), "ahead_m": (-0.2, 1.0), "delay_s": (0.0, LONGEST_DELAY_S)}
# The search goes from blurred frames to sharp ones: so many rounds, at a blur in 64ths of a width.
_STAGES = (8, 2.0), (8, 1.1), (16, 0.6)
_SCREENING_ROUNDS = 5
_ODDNESS_A_SPREAD = 0.004
_AS_GOOD = 0.005  # Views whose fits differ by less, for each patch, can't be told apart.
_VIEWS_A_ROUND, _PATCHES_A_ROUND = 24, 500
# Each of a patch's nine places is a mix of its three corners: [(x, y), corners * (x, y), places].
_MIXES = np.array([(1 - x - y, x, y) for y in (-1, 0, 1) for x in (-1, 0, 1)]).T
_PATTERN = np.array([np.kron(_MIXES, axis[:, None]) for axis in np.eye(2)], np.float32)
_LESS_THE_MEAN = np.kron(np.eye(9) - 1 / 9, np.eye(3)).astype(np.float32)
_CORNERS = np.array(((0, 0), (1, 0), (0, 1)), np.float32)
# An upright thing is nearer than the floor behind it by one of these, in 1/m. An edge is only
# placed to a pixel, so the first are further: without them the camera comes out too high.
_NEARER = np.array((-0.18, -0.05, 0.08, 0.22, 0.38, 0.56, 0.8, 1.1, 1.5, 2.1), np.float32)
_NEARER_CHANCES = np.exp(-_NEARER / 1.2) / np.exp(-_NEARER / 1.2).sum()
_CONTRAST = 0.17
_HALF_FIT, _OUT_OF_VIEW_FIT, _STRAY_FIT = 0.12, 0.3, 0.03


class Pairs(NamedTuple):
    frames: Values  # [n, (earlier, later), height, width, channels]
    moves: Moves  # [n, steps], up to the later frame
    apart: int  # the steps between the two
    steering: Steering
    step_s: float


def fit_view(
    pairs: Pairs, guesses: list[View], known: Mapping[str, float], rng: np.random.Generator
) -> View:
    """Return the view that best explains the pairs. The fields in ``known`` stay as they are.

    Turns soon show whether left and right are swapped. Only the ``guesses`` that agree go on.
    """
    colours = np.array([[log_colours(frame) for frame in pair] for pair in pairs.frames])
    searches = [_Search(with_known(guess, known), set(known)) for guess in guesses]
    done = 0
    for rounds, blur in _STAGES:
        frames = _Frames(colours, blur)
        for _ in range(rounds):
            patches = _Patches(frames, pairs, rng)
            for search in searches:
                search.improve(patches, rng)
            if (done := done + 1) == _SCREENING_ROUNDS:
                sign = max((search.view for search in searches), key=patches.fit).right_sign
                searches = [search for search in searches if search.view.right_sign == sign]
    view = searches[0].view
    if len(searches) > 1:
        fits = fits_of(pairs, [search.view for search in searches], rng)
        view = searches[
            np.argmax([f - s.oddness for f, s in zip(fits, searches, strict=True)])
        ].view
    if "aspect" in known or "height_m" in known:
        return view
    usual = with_known(_stretched(view, guesses[0].aspect), known)
    found_fit, usual_fit = fits_of(pairs, [view, usual], rng)
    return usual if found_fit - usual_fit < _AS_GOOD else view


def best_view(pairs: Pairs, views: list[View], rng: np.random.Generator) -> View:
    """Return whichever of the views explains the pairs best."""
    return views[int(np.argmax(fits_of(pairs, views, rng)))]


def fits_of(pairs: Pairs, views: list[View], rng: np.random.Generator) -> list[float]:
    """Return how well each view explains the pairs, as a log for each patch."""
    colours = np.array([[log_colours(frame) for frame in pair] for pair in pairs.frames])
    frames = _Frames(colours, _STAGES[-1][1])
    samples = [_Patches(frames, pairs, rng) for _ in range(4)]
    return [float(np.mean([p.fit(view) for p in samples])) / _PATCHES_A_ROUND for view in views]


def _stretched(view: View, aspect: float) -> View:
    """Return the view with that aspect which shows the floor in nearly the same places.

    A level pinhole can't tell its height from its aspect, so the search wanders between them.
    """
    ratio = view.aspect / aspect
    tilt_rad = math.atan(ratio * math.tan(view.tilt_rad))
    return view._replace(aspect=aspect, height_m=ratio * view.height_m, tilt_rad=tilt_rad)


class _Frames:
    """The pairs at one blur, and how likely each pixel of the later frames is to be a patch."""

    def __init__(self, colours: Values, blur: float) -> None:
        height, width = colours.shape[2:4]
        blur_px = blur * width / 64 if blur > 1 else blur
        blurred = [[cv2.GaussianBlur(frame, (0, 0), blur_px) for frame in pair] for pair in colours]
        earlier, later = np.ascontiguousarray(np.swapaxes(blurred, 0, 1))
        self.earlier, self.later, self.shape = _Mosaic(earlier), _Mosaic(later), later.shape
        self.spacing_px = 1.5 * max(blur_px, 1)
        down, across = (np.gradient(later, axis=axis) for axis in (1, 2))
        squares = 4 * (down**2).sum(-1) + 2 * (across**2).sum(-1)
        self.noise = float(np.median(squares)) + 1e-6
        weights = np.minimum(squares / (30 * self.noise + _CONTRAST**2), 1).astype(float) ** 2
        weights[:, 1:-1] *= squares[:, 1:-1] >= 0.9 * np.maximum(squares[:, 2:], squares[:, :-2])
        border = min(math.ceil(self.spacing_px), min(height, width) // 3)
        inner = np.zeros((height, width))
        inner[border:-border, border:-border] = 1
        self.totals = np.cumsum((weights + 1e-12) * inner)


class _Patches:
    """A random sample of patches, each 3 by 3 places."""

    def __init__(self, frames: _Frames, pairs: Pairs, rng: np.random.Generator) -> None:
        self._frames, self._pairs = frames, pairs
        count, height, width, _ = frames.shape
        drawn = np.sort(rng.random(_PATCHES_A_ROUND)) * frames.totals[-1]
        self._pair, y, x = np.unravel_index(
            np.searchsorted(frames.totals, drawn), (count, height, width)
        )
        middles = np.stack((x, y), 1)[:, None].astype(np.float32)
        self._size = np.array((width, height), np.float32)
        corners = middles + _CORNERS * np.float32(frames.spacing_px)
        self._places = (corners + 0.5) / self._size - 0.5
        self._colours = frames.later.read(self._pair, corners[:, None])[:, 0]

    def fit(self, view: View) -> float:
        """Return the log of how well the view explains where the patches were a frame earlier."""
        _, moves, apart, steering, step_s = self._pairs
        poses = camera_poses(moves, view, steering, step_s)
        offsets = seen_from(poses[:, -1 - apart], poses[:, -1]).astype(np.float32)[self._pair]
        ahead, left, up = np.moveaxis(view.directions(self._places).astype(np.float32), -1, 0)
        cos, sin = np.cos(offsets[:, 2:]), np.sin(offsets[:, 2:])
        turned = np.stack((cos * ahead - sin * left, sin * ahead + cos * left, up), -1)
        floor = np.maximum(-up / np.float32(view.height_m), 0)[:, None]  # in 1/m along each ray
        upright = np.maximum(floor[..., :1], -_NEARER[0]) + _NEARER[:, None]
        nearness = np.concatenate((floor, upright.repeat(len(_CORNERS), 2)), 1)
        shifts = (offsets * np.array((1, 1, 0), np.float32))[:, None, None]
        places = view.places(turned[:, None] + nearness[..., None] * shifts)
        pixels = ((places + 0.5) * self._size - 0.5).astype(np.float32)
        theirs = self._frames.earlier.read(self._pair, pixels)
        shared = np.einsum("pgk,pk->pg", theirs, self._colours)
        energy = np.einsum("pgk,pgk->pg", theirs, theirs) + (self._colours**2).sum(1)[:, None]
        fits = np.exp((2 * shared - energy) / (energy + 2 * self._frames.noise) / _HALF_FIT)
        fits[(abs(places[:, :, 0]) > 0.5 - 0.5 / self._size).any(-1)] = _OUT_OF_VIEW_FIT
        is_floor = np.where(floor[:, 0, 0] > 0, 0.5, 0.1)
        mixed = is_floor * fits[:, 0] + (1 - is_floor) * (fits[:, 1:] @ _NEARER_CHANCES)
        return float(np.log(_STRAY_FIT + mixed).sum())


class _Search:
    """A Gaussian over the free fields, in their usual spreads, that closes in on the best."""

    def __init__(self, guess: View, known: set[str]) -> None:
        self._guess = guess
        self._free = [name for name in _SPREADS if name not in known]
        self._mean, self._covariance = np.zeros(len(self._free)), np.eye(len(self._free))

    @property
    def view(self) -> View:
        return self._view_at(self._mean)

    @property
    def oddness(self) -> float:
        """Return how much better this view must fit each patch than a usual one, to be believed."""
        return _ODDNESS_A_SPREAD * float(self._mean @ self._mean)

    def improve(self, patches: _Patches, rng: np.random.Generator) -> None:
        steps = rng.multivariate_normal(0 * self._mean, self._covariance, _VIEWS_A_ROUND // 2)
        steps = np.concatenate((steps, -steps))
        scores = [patches.fit(self._view_at(at)) - at @ at for at in self._mean + steps]
        best = steps[np.argsort(scores)[::-1][: _VIEWS_A_ROUND // 3]]
        weights = np.log((len(best) + 0.5) / np.arange(1, len(best) + 1))
        weights /= weights.sum()
        self._mean = self._mean + weights @ best
        self._covariance += 0.35 * ((best.T * weights) @ best - self._covariance)

    def _view_at(self, at: Values) -> View:
        fields = {}
        for name, spreads in zip(self._free, at.tolist(), strict=True):
            guess, change = getattr(self._guess, name), spreads * _SPREADS[name]
            low, high = _LIMITS.get(name, (-math.inf, math.inf))
            value = guess * math.exp(change) if name in _SCALES else guess + change
            fields[name] = min(max(value, low), high)
        return self._guess._replace(**fields)


class _Mosaic:
    """Many frames as one picture, which OpenCV reads in one call."""

    def __init__(self, frames: Values) -> None:
        count, height, width, _ = frames.shape
        side = math.ceil(math.sqrt(count))
        frames = np.resize(frames, (side, side, height, width, 3))
        self._picture = frames.swapaxes(1, 2).reshape(side * height, side * width, 3)
        row, column = np.divmod(np.arange(count), side)
        self._origins = np.array((column * width, row * height), np.float32)
        self._last = width - 1, height - 1

    def read(self, numbers: Values, corners: Values) -> Values:
        """Return [patches, guesses, 27]: each patch's colours, less their mean.

        ``numbers`` are the patches' frames. ``corners`` are [patches, guesses, 3, (x, y)]: the
        middle, one place right, and one place down.
        """
        places = corners.reshape(-1, 6) @ _PATTERN
        x, y = (
            values.reshape(len(numbers), -1).clip(0, last) + origins[numbers, None]
            for values, last, origins in zip(places, self._last, self._origins, strict=True)
        )
        colours = cv2.remap(self._picture, x, y, cv2.INTER_LINEAR).reshape(-1, 27)
        return np.asarray(colours @ _LESS_THE_MEAN).reshape(*corners.shape[:2], -1)

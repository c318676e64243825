"""A frame made ready for comparing, and following its patches into the next."""

import math
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from rc_car_rl.core.view import Values

Grey = NDArray[np.uint8]

WIDTH = 128
_FEWEST_ROWS, _MOST_ROWS = 48, 128
_CELL_PX, _PATCH_PX, _BORDER_PX = 8, 11, 4
_MOST_PATCHES, _SHADING_PX = 64, 9
# Contrast is a share of the brightness, so that a change of exposure changes nothing.
_BLACK_LEVEL = 12.0
_LEVELS_A_SHARE = 400.0
_STRONG_SHARE = 0.25  # an edge counts for no more than this
# A patch's slopes, squared, must be so many times those of the noise, and of rounding.
_ABOVE_NOISE, _LEAST_SLOPE = 9.0, 2.5
_FEWEST_PATCHES = 4
_DARK_LEVEL, _FAINT_SHARE = 16, 0.03
_MISMATCH = 0.45  # of a patch's contrast
_BEST_PX = 0.06  # no patch is placed better than this
_LEVEL_PX = 0.2
_UNTIL = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.02


def working_size(width: int, height: int) -> tuple[int, int]:
    """Return the (width, height) at which a camera's frames are compared."""
    return WIDTH, min(max(round(WIDTH * height / width), _FEWEST_ROWS), _MOST_ROWS)


class Picture:
    """A grey frame of any size, less its shading, with the patches that stand out of its noise."""

    def __init__(self, grey: Grey) -> None:
        height, width = grey.shape[:2]
        self.aspect = width / height
        self.size = working_size(width, height)
        pixels = cv2.resize(grey, self.size, interpolation=cv2.INTER_AREA).astype(np.float32)
        smooth = cv2.GaussianBlur(pixels, (5, 5), 1.0)
        shading = _shading(smooth)
        self.brightness = float(shading.mean())
        self.is_dark = self.brightness < _DARK_LEVEL
        shading += _BLACK_LEVEL
        self.contrast: Values = (smooth + _BLACK_LEVEL) / shading - 1
        softened = self.contrast / (1 + abs(self.contrast) / _STRONG_SHARE)
        self.detail = cv2.convertScaleAbs(softened, alpha=_LEVELS_A_SHARE, beta=128)
        # What the smoothing took away is nearly all noise, in the plainer half of the frame.
        grain = float(np.median(abs((pixels - smooth) / shading)[::2, ::2]))
        self._find_patches(noise=(0.27 * _LEVELS_A_SHARE * grain) ** 2)

    @property
    def is_blank(self) -> bool:
        return len(self.patches) < _FEWEST_PATCHES

    @property
    def is_faint(self) -> bool:
        """Say whether nearly all of it is as plain as a painted wall."""
        return bool((abs(self.contrast) > _FAINT_SHARE).mean() < 0.1)

    def likeness(self, other: "Picture", pan_px: float = 0.0) -> float:
        """Return how the two correlate, from -1 to 1, if the other has moved so far right."""
        shift = min(abs(round(pan_px)), WIDTH // 2)
        left, right = (self, other) if pan_px > 0 else (other, self)
        return correlation(left.detail[:, : WIDTH - shift], right.detail[:, shift:])

    def _find_patches(self, noise: float) -> None:
        """Take the steepest place in each cell. An edge will do, since a room has few corners."""
        across = cv2.Sobel(self.detail, cv2.CV_32F, 1, 0, scale=1 / 8)
        down = cv2.Sobel(self.detail, cv2.CV_32F, 0, 1, scale=1 / 8)
        products = cv2.merge((across * across, across * down, down * down))
        steepness = cv2.blur(products[..., 0] + products[..., 2], (5, 5))
        rows, columns = ((size - 2 * _BORDER_PX) // _CELL_PX for size in steepness.shape)
        inner = steepness[_BORDER_PX:, _BORDER_PX:][: rows * _CELL_PX, : columns * _CELL_PX]
        cells = (
            inner.reshape(rows, _CELL_PX, columns, -1).swapaxes(1, 2).reshape(rows * columns, -1)
        )
        best, steepest = cells.argmax(1), cells.max(1)
        kept = np.argsort(-steepest)[:_MOST_PATCHES]
        kept = kept[steepest[kept] > _ABOVE_NOISE * noise + _LEAST_SLOPE]
        y = _BORDER_PX + kept // columns * _CELL_PX + best[kept] // _CELL_PX
        x = _BORDER_PX + kept % columns * _CELL_PX + best[kept] % _CELL_PX
        self.patches = np.column_stack((x, y)).astype(np.float32)
        tensors = cv2.blur(products, (_PATCH_PX, _PATCH_PX))[y, x][:, (0, 1, 1, 2)]
        self.slopes: Values = tensors.reshape(-1, 2, 2).astype(float)
        self.spreads = cv2.blur(cv2.absdiff(self.detail, np.array(128.0)), (_PATCH_PX,) * 2)[y, x]


class Tracks(NamedTuple):
    """Patches that were found again, as [n, (right, down)] in pixels from the frame's middle."""

    before: Values
    after: Values
    sureness: Values  # [n, 2, 2], in 1/px²; an edge is sure of nothing along itself
    share: float  # of those that were looked for

    @property
    def level_share(self) -> float:
        """Return the share that kept their height, of those that would show a change in it."""
        falls_px = (self.after - self.before)[self.sureness[:, 1, 1] > _LEVEL_PX**-2, 1]
        return float((abs(falls_px) < _LEVEL_PX).mean()) if len(falls_px) else 0.0


def follow(before: Picture, after: Picture, pan_px: float) -> Tracks:
    """Find one picture's patches in the next, which is expected to have moved so far right."""
    if before.is_blank:
        return Tracks(np.zeros((0, 2)), np.zeros((0, 2)), np.zeros((0, 2, 2)), 0.0)
    if abs(pan_px) > _PATCH_PX / 2 and before.likeness(after) > before.likeness(after, pan_px):
        pan_px = 0.0
    guesses = before.patches + np.array((pan_px, 0), np.float32)
    lucas_kanade: Any = cv2.calcOpticalFlowPyrLK
    places, found, errors = lucas_kanade(
        *(before.detail, after.detail, before.patches, guesses),
        winSize=(_PATCH_PX, _PATCH_PX),
        maxLevel=2,
        criteria=_UNTIL,
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
        minEigThreshold=1e-6,
    )
    middle = (np.array(after.size) - 1) / 2
    is_inside = (abs(places - middle) < middle - 2).all(1)
    kept = (found[:, 0] > 0) & is_inside  # The error of any other is left unset.
    kept[kept] = errors[kept, 0] < _MISMATCH * before.spreads[kept] + 0.5
    # Noise adds as much to the slopes along an edge as it does to the mismatch.
    mismatches = errors[kept, :, None].astype(float) ** 2 + 0.25
    sizes, axes = np.linalg.eigh(before.slopes[kept])
    sizes = np.maximum(sizes - 0.04 * sizes[:, 1:] - 0.2 * mismatches[:, 0], 1e-6)
    sureness = 1 / (mismatches[:, 0] / (6 * sizes) + _BEST_PX**2)
    return Tracks(
        before.patches[kept] - middle,
        places[kept] - middle,
        (axes * sureness[:, None]) @ axes.swapaxes(1, 2),
        float(kept.mean()),
    )


def correlation(one: Values, two: Values) -> float:
    ours, theirs = one.ravel() - np.float32(one.mean()), two.ravel() - np.float32(two.mean())
    return float(ours @ theirs) / math.sqrt(float(ours @ ours) * float(theirs @ theirs) + 1e-9)


def _shading(pixels: Values) -> Values:
    """Blur widely. A lens's dark corners go on darkening past the edge, or they would show."""
    pad, box = _SHADING_PX, (_SHADING_PX, _SHADING_PX)
    edges, mirrored = (
        cv2.copyMakeBorder(pixels, pad, pad, pad, pad, kind)
        for kind in (cv2.BORDER_REPLICATE, cv2.BORDER_REFLECT_101)
    )
    inner = slice(_SHADING_PX, -_SHADING_PX)
    return np.asarray(
        np.maximum(cv2.blur(cv2.blur(2 * edges - mirrored, box), box)[inner, inner], 0)
    )

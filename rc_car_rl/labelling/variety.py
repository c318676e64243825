"""Choosing frames that are unlike each other."""

from collections.abc import Iterable
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

_THUMBNAIL = 16, 9
# Frames are near-duplicates below this root-mean-square gap between thumbnails, in grey levels.
NEAR = 4.0


def thumbnails(images: Iterable[NDArray[np.uint8]]) -> NDArray[np.float32]:
    """Return [n, pixels], each less its mean, since a change of exposure is no new view."""
    small = [
        cv2.resize(
            np.atleast_3d(image).mean(2, np.float32), _THUMBNAIL, interpolation=cv2.INTER_AREA
        )
        for image in images
    ]
    flat = np.reshape(small, (-1, np.prod(_THUMBNAIL))).astype(np.float32)
    return np.asarray(flat - flat.mean(1, keepdims=True))


class VariedChoice:
    """Takes thumbnails one by one, favouring those that are far from every one taken so far."""

    def __init__(self, candidates: NDArray[np.float32], taken: NDArray[np.float32]) -> None:
        self._candidates = candidates
        self._gaps = np.full(len(candidates), 255.0)  # to the nearest that has been taken
        for thumbnail in taken:
            self._avoid(thumbnail)

    def draw(self, allowed: NDArray[np.bool_], rng: np.random.Generator) -> int | None:
        """Draw one by the square of its gap. Always taking the furthest gives only oddities."""
        weights = self._usable_gaps(allowed) ** 2
        if not weights.any():
            return None
        return self._take(rng.choice(len(weights), p=weights / weights.sum()))

    def best(self, worth: NDArray[Any]) -> int | None:
        """Take the one with the most worth times gap. By worth alone, all would be of one place."""
        weights = self._usable_gaps(worth > 0) * worth
        return self._take(weights.argmax()) if weights.any() else None

    def _usable_gaps(self, allowed: NDArray[np.bool_]) -> NDArray[Any]:
        return np.where(allowed & (self._gaps >= NEAR), self._gaps, 0)

    def _take(self, index: Any) -> int:
        self._avoid(self._candidates[index])
        return int(index)

    def _avoid(self, thumbnail: NDArray[np.float32]) -> None:
        gaps = np.sqrt(np.square(self._candidates - thumbnail).mean(1))
        self._gaps = np.minimum(self._gaps, gaps)

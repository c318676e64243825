"""The cues that a mask gives."""

import numpy as np
from numpy.typing import NDArray

from rc_car_rl.core.config.learning import CueConfig

CUES = {
    "drivable": CueConfig(loss="cross_entropy", mirrored="same"),
    "lane_seen": CueConfig(loss="cross_entropy", mirrored="same"),
    "lane_offset": CueConfig(loss="huber", mirrored="opposite"),
}
# Raise this whenever the same mask gives other cues, since they are cached.
CUES_VERSION = 1
_SEEN_FROM_SHARE = 0.05


def cues_of(masks: NDArray[np.bool_]) -> dict[str, NDArray[np.float32]]:
    """Return the cues of [n, height, width]. The offset is -1 at the right edge, 1 at the left."""
    columns = masks.mean(axis=1, dtype=np.float32)
    drivable = columns.mean(axis=1)
    seen = drivable >= _SEEN_FROM_SHARE
    width = masks.shape[2]
    lefts = 1 - (2 * np.arange(width) + 1) / width
    offset = np.where(seen, (columns * lefts).mean(axis=1) / np.maximum(drivable, 1e-9), np.nan)
    values = drivable, seen, offset
    return {name: np.asarray(value, np.float32) for name, value in zip(CUES, values, strict=True)}

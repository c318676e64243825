"""What a scan says of the ranges in a camera's frame."""

import numpy as np

from rc_car_rl.core.odometry import seen_from
from rc_car_rl.core.sectors import (
    BEARINGS_RAD,
    RANGE,
    RETURN,
    SECTOR_RAD,
    ends_of,
    in_sectors,
)
from rc_car_rl.core.view import RANGE_BINS, Values, View, bin_of

_SPREAD_BINS = 0.45
_BIN_MIDDLES = np.arange(RANGE_BINS + 1) + 0.5


def scan_likelihoods(scan: Values, camera: Values, view: View, columns: int) -> Values:
    """Return [columns, RANGE_BINS + 1], where each column's best range has 1.

    ``camera`` is the (ahead, left, turn) of the camera at its frame, from where the scan was taken.
    A column with no return may have a thing anywhere past the floor that was seen to be clear.
    """
    is_seen = scan[:, RANGE] > 0
    ends = seen_from(camera, np.pad(ends_of(scan)[is_seen], ((0, 0), (0, 1))))
    # The camera is nearer to what is ahead, so the same returns are further apart for it.
    theirs = in_sectors(ends[:, :2], scan[is_seen, RETURN] > 0, 2 * SECTOR_RAD)
    off_rad = (BEARINGS_RAD - view.bearings_rad(columns)[:, None] + np.pi) % (2 * np.pi) - np.pi
    is_within = abs(off_rad) <= max(view.used_rad / columns, SECTOR_RAD / 2) + 1e-6
    nearest = np.where(is_within, theirs[:, RANGE], np.inf).argmin(1)
    ranges_m, is_return = theirs[nearest].T
    off_bins = _BIN_MIDDLES - np.clip(bin_of(ranges_m), 0.5, RANGE_BINS + 0.5)[:, None]
    off_bins = np.where(is_return[:, None] > 0, off_bins, np.minimum(off_bins, 0))
    logs = -((off_bins / _SPREAD_BINS) ** 2) / 2
    return np.asarray(np.exp(logs - logs.max(1, keepdims=True)))

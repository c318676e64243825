"""A scan as it is observed, whatever the lidar: [SECTORS, (RANGE, RETURN)].

The sectors go anticlockwise from straight ahead, round the centre of the car's body. The floor is
clear up to RANGE, in metres, and RETURN is 1 where something stands there. A sector that the lidar
did not see has a range of 0.
"""

import math

import numpy as np

from rc_car_rl.core.view import Values

SECTORS, SCAN_REACH_M = 360, 10.0
RANGE, RETURN = range(2)
SECTOR_RAD = math.tau / SECTORS
BEARINGS_RAD = SECTOR_RAD * np.arange(SECTORS)
DIRECTIONS = np.column_stack((np.cos(BEARINGS_RAD), np.sin(BEARINGS_RAD)))

# Two neighbouring beams are on one surface unless it is nearly edge on: at under 1 in this many.
_STEEPEST = 5.0


def unseen_scan() -> Values:
    return np.zeros((SECTORS, 2), np.float32)


def mirrored_scans(scans: Values) -> Values:
    return scans.take(-np.arange(SECTORS), axis=-2)


def ends_of(scan: Values) -> Values:
    """Return where each sector's clear floor ends, as [SECTORS, (ahead, left)]."""
    return np.asarray(scan[:, RANGE, None] * DIRECTIONS)


def in_sectors(ends_m: Values, is_return: Values, spacing_rad: float) -> Values:
    """Gather the ends of beams, [n, (ahead, left)], which are that far apart.

    A sector takes its nearest beam, so a thin thing is kept. One that falls between two
    neighbouring beams takes after those.
    """
    scan = unseen_scan()
    if not len(ends_m):
        return scan
    ranges_m = np.hypot(*ends_m.T)
    sectors = np.rint(np.arctan2(ends_m[:, 1], ends_m[:, 0]) / SECTOR_RAD).astype(int) % SECTORS
    order = np.lexsort((ranges_m, ~is_return, sectors))
    seen, firsts = np.unique(sectors[order], return_index=True)
    ranges_m, is_return = ranges_m[order[firsts]], is_return[order[firsts]]

    every = np.arange(SECTORS)
    before = np.searchsorted(seen, every, "right") - 1
    after = np.searchsorted(seen, every) % len(seen)
    since, until = (every - seen[before]) % SECTORS, (seen[after] - every) % SECTORS
    apart = since + until
    nearest = np.where(since <= until, before, after)
    one_m, other_m = ranges_m[before], ranges_m[after]
    is_surface = abs(one_m - other_m) < _STEEPEST * apart * SECTOR_RAD * np.minimum(one_m, other_m)
    is_surface &= is_return[before] & is_return[after]
    along_m = apart * one_m * other_m / np.maximum(until * other_m + since * one_m, 1e-9)
    filled_m = np.where(is_surface, along_m, ranges_m[nearest])
    scan[:, RANGE] = np.minimum(filled_m, SCAN_REACH_M)
    scan[:, RETURN] = is_return[nearest] & (filled_m < SCAN_REACH_M)
    scan[apart > max(1.5 * spacing_rad / SECTOR_RAD, 1) + 1] = 0
    return scan

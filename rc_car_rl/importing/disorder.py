"""Telling messages that are stored out of order from a clock that jumped back.

Those that are out of order fill holes in what came before. After a jump, two stretches of
driving claim the same times, and sorting would shuffle one into the other.
"""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from rc_car_rl.core.car import to_ns
from rc_car_rl.importing.drive import Mask, Times

# A part may start this long before the last one ends.
OVERLAP_NS = to_ns(0.5)

_BREAK_NS = to_ns(0.25)
_CLAIMED_TWICE_NS = to_ns(0.1)
_LONGEST_PERIOD_NS = to_ns(1)
_NEXT_FRAME = 1.5  # periods
_SHUFFLED = 0.2  # No clock jumps back at this share of its frames.


def is_out_of_order(
    cameras: Iterable[tuple[Times, Times]], others: Iterable[tuple[Times, Times]]
) -> bool:
    """Return whether a bag is to be sorted, from each message's log time and the file it is in.

    Where its cameras are in order, another topic may still be in two files at once.
    """
    verdicts = [
        _files_follow(times_ns, files) or _sorting_repairs(times_ns)
        for times_ns, files in map(_timed, cameras)
        if _steps_back_at_a_joint(times_ns, files) or _jumps_back(times_ns).any()
    ]
    return all(verdicts) if verdicts else any(_steps_back_at_a_joint(*_timed(t)) for t in others)


def _timed(topic: tuple[Times, Times]) -> tuple[Times, Times]:
    times_ns, files = topic
    return times_ns[times_ns > 0], files[times_ns > 0]


def _steps_back_at_a_joint(times_ns: Times, files: Times) -> bool:
    return bool((np.diff(times_ns) < 0)[np.diff(files) > 0].any())


def _jumps_back(times_ns: Times) -> Mask:
    return np.diff(times_ns) < -_BREAK_NS


def _files_follow(times_ns: Times, files: Times) -> bool:
    """Return whether each file is in order, and has a stretch of time to itself."""
    each = np.split(times_ns, np.flatnonzero(np.diff(files)) + 1)
    spans = sorted((int(times.min()), int(times.max())) for times in each)
    return not any(_jumps_back(times).any() for times in each) and all(
        end_ns - start_ns <= OVERLAP_NS and end_ns <= last_ns
        for (_, end_ns), (start_ns, last_ns) in pairwise(spans)
    )


def _sorting_repairs(times_ns: Times) -> bool:
    if (jumps := _jumps_back(times_ns)).sum() > max(2, _SHUFFLED * len(jumps)):
        return bool(0 < np.median(np.diff(np.sort(times_ns))) <= _LONGEST_PERIOD_NS)
    next_ns = _NEXT_FRAME * float(np.median(abs(np.diff(times_ns))))

    def breaks(times: Times) -> Mask:
        return abs(np.diff(times)) > max(next_ns, _BREAK_NS)

    # A lone frame that is far from both its neighbours has a wrong time.
    broken = np.concatenate(((True,), breaks(times_ns), (True,)))
    times_ns = times_ns[~(broken[:-1] & broken[1:])]
    is_repaired = breaks(np.sort(times_ns)).sum() < breaks(times_ns).sum()
    return bool(is_repaired) and _claimed_twice_ns(times_ns, next_ns) <= _CLAIMED_TWICE_NS


def _claimed_twice_ns(times_ns: Times, next_ns: float) -> int:
    """Return how much time lies between more than one pair of frames that follow each other."""
    apart_ns = np.diff(times_ns)
    follows = (apart_ns > 0) & (apart_ns <= next_ns)
    starts_ns, ends_ns = np.sort(times_ns[:-1][follows]), np.sort(times_ns[1:][follows])
    return int(np.maximum(ends_ns[:-1] - starts_ns[1:], 0).sum())

"""How a run's drives are cut into the points of its learning curve."""

from collections.abc import Sequence
from itertools import accumulate

from rc_car_rl.run.entry import Entry

MAX_SPANS = 12


def curve_spans(drives: Sequence[Entry]) -> list[slice]:
    """Cut drives, oldest first, into spans. Each ends at a crash, but the last may have none."""
    ends_s = list(accumulate(drive.seconds for drive in drives))
    spans, first, start_s = [], 0, 0.0
    for after, (drive, end_s) in enumerate(zip(drives, ends_s, strict=True), 1):
        # What is left must be long enough too, or the curve would always end in a collapse.
        is_long = min(end_s - start_s, ends_s[-1] - end_s) >= ends_s[-1] / MAX_SPANS
        if (is_long and drive.crashed) or after == len(drives):
            spans.append(slice(first, after))
            first, start_s = after, end_s
    return spans

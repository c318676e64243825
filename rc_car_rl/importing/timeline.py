"""One rising clock for a recording whose own may stand still or jump back."""

import numpy as np

from rc_car_rl.core.car import SECOND_NS, to_ns
from rc_car_rl.core.errors import BagError
from rc_car_rl.importing.drive import Times

MAX_RATE_HZ = 125

# Messages may be logged this far out of order. Any further back, and the clock has jumped.
_DISORDER_NS = to_ns(0.25)
_BETWEEN_JUMPS_NS = to_ns(60)
_LATEST_NS = 2**61
_AGREEING = 0.1


class Timeline:
    """A rising clock, led by the camera. A message's rank is its place in the file's order.

    ``frames`` is what ``place`` would give for the camera itself.
    """

    def __init__(self, times_ns: Times, ranks: Times, rate_hz: float | None, gap_ns: int) -> None:
        times_ns = np.clip(times_ns, 0, _LATEST_NS)
        # Where these are set, other topics go between the frames whose keys lie round theirs.
        self._keys: Times | None = None
        self._keys_are_times = False
        if rate_hz:
            self._follow_rate(times_ns, ranks, rate_hz, gap_ns)
        else:
            self._follow_times(times_ns, ranks, gap_ns)

    @classmethod
    def by_rank(cls, times_ns: Times, ranks: Times, gap_ns: int) -> "Timeline":
        """Return the timeline of a recording in which only the frames have times."""
        timeline = cls(times_ns, ranks, None, gap_ns)
        timeline._keys = np.maximum.accumulate(ranks[timeline.frames[0]])
        return timeline

    @property
    def follows_log(self) -> bool:
        """Return whether the frames are at their log times, not at a rate or at their stamps."""
        return self._keys is None

    def place(self, times_ns: Times, ranks: Times) -> tuple[Times, Times]:
        """Return the indexes of a topic's usable messages in time order, and their times."""
        times_ns = np.clip(times_ns, 0, _LATEST_NS)
        if self._keys is not None:
            kept, frame_ns = np.arange(len(ranks)), self.frames[1]
            keys = (times_ns if self._keys_are_times else ranks) - self._keys[0]
            since_ns = np.interp(keys, self._keys - self._keys[0], frame_ns - frame_ns[0])
            return _sorted(kept, frame_ns[0] + np.rint(since_ns).astype(np.int64))
        kept = _plausible(times_ns)
        times_ns, ranks = times_ns[kept], ranks[kept]
        if len(self._shifts_ns) == 1:
            return _sorted(kept, times_ns)
        spans = _spans(times_ns)
        if len(spans) and spans[-1] != len(self._shifts_ns) - 1:  # It is too slow to see each jump.
            own_spans, spans = spans, np.searchsorted(self._jump_ranks, ranks)
            # Messages that saw a jump before the camera did would land in its past.
            fits = own_spans == own_spans[np.searchsorted(spans, spans)]
            kept, times_ns, spans = kept[fits], times_ns[fits], spans[fits]
        earliest_ns, latest_ns = self._starts_ns - SECOND_NS, self._ends_ns + SECOND_NS
        fits = times_ns <= latest_ns[spans]
        shifted_ns = np.maximum(times_ns, earliest_ns[spans]) + self._shifts_ns[spans]
        return _sorted(kept[fits], shifted_ns[fits])

    def _follow_times(self, times_ns: Times, ranks: Times, gap_ns: int) -> None:
        kept = _plausible(times_ns)
        times_ns, ranks = times_ns[kept], ranks[kept]
        usual_ns = np.median(np.diff(times_ns)) if len(kept) > 1 else 0
        if usual_ns < SECOND_NS / MAX_RATE_HZ:
            raise BagError(
                "its timestamps are missing, or are not the times of its frames; "
                "give its frame rate with --rate HZ"
            )
        if usual_ns > gap_ns:
            raise BagError(
                f"its frames are {usual_ns / SECOND_NS:.3g} s apart, and over "
                f"{gap_ns / SECOND_NS:g} s is a gap; if its timestamps are wrong, give --rate HZ"
            )
        spans = _spans(times_ns)
        firsts = np.flatnonzero(np.diff(spans, prepend=-1))
        self._jump_ranks = ranks[firsts[1:]]
        self._starts_ns = np.minimum.reduceat(times_ns, firsts)
        self._ends_ns = np.maximum.reduceat(times_ns, firsts)
        overlaps_ns = self._ends_ns[:-1] - self._starts_ns[1:] + _BETWEEN_JUMPS_NS
        self._shifts_ns = np.cumsum(np.concatenate(((0,), overlaps_ns)))
        self.frames = _sorted(kept, times_ns + self._shifts_ns[spans])

    def _follow_rate(self, times_ns: Times, ranks: Times, rate_hz: float, gap_ns: int) -> None:
        period_ns, apart_ns = SECOND_NS / rate_hz, np.diff(times_ns)
        usual_ns = np.median(apart_ns) if len(apart_ns) else 0
        self._keys_are_times = bool(usual_ns > 0 and (apart_ns >= 0).all())
        self._keys = times_ns if self._keys_are_times else ranks
        since_ns = np.rint(np.arange(len(ranks)) * period_ns).astype(np.int64)
        if abs(usual_ns / period_ns - 1) < _AGREEING:  # The times are true, and so are their gaps.
            since_ns[1:] += np.cumsum(np.where(abs(apart_ns) > gap_ns, _BETWEEN_JUMPS_NS, 0))
        self.frames = np.arange(len(ranks)), max(times_ns[0], SECOND_NS) + since_ns


def _plausible(times_ns: Times) -> Times:
    """Return the indexes of all times but zeros once the clock runs, and lone outliers."""
    kept = np.flatnonzero((times_ns != 0) | (np.maximum.accumulate(times_ns) == 0))
    before, times, after = (times_ns[kept[part]] for part in np.s_[:-2, 1:-1, 2:])
    is_lone = (times < before - _DISORDER_NS) | (times > after + _DISORDER_NS)
    return np.delete(kept, 1 + np.flatnonzero(is_lone & (after >= before)))


def _spans(times_ns: Times) -> Times:
    """Return, for each time, how often the clock has jumped back before it."""
    return np.cumsum(np.diff(times_ns, prepend=times_ns[:1]) < -_DISORDER_NS)


def _sorted(indexes: Times, times_ns: Times) -> tuple[Times, Times]:
    order = np.argsort(times_ns, kind="stable")
    return indexes[order], times_ns[order]

"""Whether two recorders were on the same car, by the messages on the topics that both have."""

from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

from rc_car_rl.bags.files.storage import Topic
from rc_car_rl.core.errors import BagError
from rc_car_rl.importing.bag import SmallTrack, open_bag
from rc_car_rl.importing.drive import Times

# Any two cars share a few messages, such as a zero and full lock. Messages with stamps never do.
_LEAST_DISTINCT = 10
_LEAST_SHARE = 0.8
_NEAR_NS = 100_000_000


class SharedMessages:
    """A comparison of bags by their messages. ``files`` has the files of each bag."""

    def __init__(self, files: dict[Path, tuple[Path, ...]]) -> None:
        self._files, self._hashes = files, cache(self._read)

    def are_alike(
        self, one: tuple[Path, ...], other: tuple[Path, ...], topics: frozenset[Topic]
    ) -> bool:
        """Return whether both have the same messages at the same times, while both recorded."""
        ours, theirs = self._hashes(one, topics), self._hashes(other, topics)
        distinct = 0
        for topic in ours.keys() & theirs.keys():
            (times_ns, hashes), (their_ns, their_hashes) = ours[topic], theirs[topic]
            during = (times_ns >= their_ns[0]) & (times_ns <= their_ns[-1])
            times_ns, hashes = times_ns[during], hashes[during]
            # This cheap test spares most pairs the slow one below.
            if np.isin(hashes, their_hashes).sum() < _LEAST_SHARE * len(hashes):
                return False
            starts, ends = (np.searchsorted(their_ns, times_ns + n) for n in (-_NEAR_NS, _NEAR_NS))
            spans = zip(hashes.tolist(), starts.tolist(), ends.tolist(), strict=True)
            same = [message for message, start, end in spans if message in their_hashes[start:end]]
            if len(same) < _LEAST_SHARE * len(hashes):
                return False
            distinct += len(set(same))
        return distinct >= _LEAST_DISTINCT

    def _read(
        self, bags: tuple[Path, ...], topics: frozenset[Topic]
    ) -> dict[Topic, tuple[Times, Times]]:
        """Return each topic's log times in order, and a hash of the message at each."""
        files = [file for bag in bags for file in self._files[bag]]
        hashes_of = {}
        with suppress(BagError, OSError), open_bag(files, topics.__contains__) as bag:
            for track in bag.tracks:
                if isinstance(track, SmallTrack) and track.count:
                    order = np.argsort(times_ns := np.asarray(track.times_ns), kind="stable")
                    hashes = np.fromiter(map(hash, track.data()), np.int64, track.count)
                    hashes_of[track.topic] = times_ns[order], hashes[order]
        return hashes_of

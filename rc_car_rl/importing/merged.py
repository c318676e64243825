"""Episodes that a run has from the parts of a drive, found again in a file that merges them.

Such a file has other bytes, and its own episodes start elsewhere. An episode is known in it by
its time, its first and last frames, and the steering at its start.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from xxhash import xxh32_hexdigest

from rc_car_rl.importing.convert import id_of
from rc_car_rl.importing.cuts import Cut
from rc_car_rl.importing.drive import AlignedDrive, data_of


class EarlierEpisode(NamedTuple):
    """An episode that the run has. ``length`` is its last frame's number less its first's."""

    id: str
    started_ns: int
    steps: int
    length: int
    last_frame: str


def found_in(
    drive: AlignedDrive,
    episodes: list[EarlierEpisode],
    cuts_of: Callable[[AlignedDrive], list[Cut]],
) -> Iterator[tuple[EarlierEpisode, int]]:
    """Yield the episodes that the drive has, each with the number of its first frame there."""
    frames = drive.frames
    times_ns, numbers = frames.times_ns, frames.numbers
    firsts = np.searchsorted(times_ns, [e.started_ns for e in episodes], "right") - 1
    placed = [
        (episode, first)
        for episode, first in zip(episodes, firsts.tolist(), strict=True)
        if first >= 0 and first + episode.length < len(numbers)
    ]
    lasts = sorted({int(numbers[first + episode.length]) for episode, first in placed})
    marks = {
        number: not isinstance(frame, ValueError) and xxh32_hexdigest(data_of(frame).tobytes())
        for number, frame in zip(lasts, frames.read(lasts), strict=True)
    }

    @cache
    def id_from(first: int, started_ns: int, steps: int, length: int) -> str:
        """Return the id of an episode that is cut from the drive at that time."""
        span = slice(first, first + length + 2)
        own_ns = np.maximum(times_ns[span], started_ns)
        part = replace(
            drive,
            frames=replace(frames, times_ns=own_ns, numbers=numbers[span], follows_break=None),
        )
        cuts = cuts_of(part)
        return id_of(part, replace(cuts[0], actions=cuts[0].actions[:steps])) if cuts else ""

    for episode, first in placed:
        ends_alike = marks[numbers[first + episode.length]] == episode.last_frame
        if ends_alike and episode.id == id_from(
            first, episode.started_ns, episode.steps, episode.length
        ):
            yield episode, int(numbers[first])

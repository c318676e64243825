"""Which of a run's frames to outline."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rc_car_rl.core.errors import LabelError
from rc_car_rl.core.observation import images_in
from rc_car_rl.labelling.segmenter import Segmenter, in_batches
from rc_car_rl.labelling.variety import VariedChoice, thumbnails
from rc_car_rl.replay.pool import Pool
from rc_car_rl.replay.pools import Pools
from rc_car_rl.run.entry import Entry

Images = NDArray[np.uint8]

_MOST_FRAMES_CONSIDERED = 20_000
# This is more than a run's own share, since an IoU over a handful of frames says little.
_HOLDOUT_SHARE = 0.2
_APART_S = 1.0


@dataclass(frozen=True)
class Pick:
    entry: Entry
    step: int

    @property
    def step_in_bag(self) -> int:
        return self.entry.piece.first + self.step

    @property
    def name(self) -> str:
        """Name the frame by its bag, so that marking a crash renames no frame."""
        return f"{self.entry.summary.copy_name}-{self.step_in_bag:05d}"


def named(pools: Pools, names: Iterable[str]) -> list[Pick]:
    """Find the frames of these names, each of which is EPISODE-STEP."""
    entries = list(pools.entries())
    picks = []
    for name in names:
        episode, _, digits = name.strip().removesuffix(".png").rpartition("-")
        step = int(digits) if digits.isdecimal() and len(digits) < 10 else -1
        found = [Pick(e, step - e.piece.first) for e in entries if e.summary.copy_name == episode]
        found += [Pick(e, step) for e in entries if e.name == episode]
        if not (pick := next((p for p in found if 0 <= p.step <= p.entry.steps), None)):
            raise LabelError(
                f"the run has no frame {name}; a frame is EPISODE-STEP, as `label review` names it"
            )
        picks.append(pick)
    return picks


def varied(
    pools: Pools, count: int, taken: Iterable[Images], step_s: float, rng: np.random.Generator
) -> list[Pick]:
    """Pick ``count`` frames unlike each other and ``taken``, or fewer if no more are."""
    pool, steps = _candidates(pools, rng)
    small = [thumbnails(images_in(pool.inputs(part, frames=1))[:, 0]) for part in in_batches(steps)]
    choice = VariedChoice(np.concatenate(small), thumbnails(taken))
    episodes = pool.episodes_of(steps)
    held_out = np.array([entry.side == "holdout" for entry in pool.entries])[episodes]
    free = np.ones(len(steps), bool)
    picks: list[Pick] = []
    sides = (held_out, math.floor(count * _HOLDOUT_SHARE)), (~held_out, count), (held_out, count)
    for side, up_to in sides:
        while len(picks) < up_to and (index := choice.draw(side & free, rng)) is not None:
            free &= _apart_from(index, episodes, steps * step_s)
            picks.append(_pick(pool, steps[index]))
    return picks


def most_doubtful(
    pools: Pools, count: int, taken: Iterable[Images], step_s: float, segmenter: Segmenter
) -> list[tuple[Pick, Images]]:
    """Pick the frames that the segmenter is least sure of and that are unlike the rest.

    All are from train, since a holdout of the hardest frames would not say how good it usually is.
    """
    pool = pools.pool("train", labelled_only=False)
    size = segmenter.info.observation
    places: list[tuple[int, int]] = []  # (episode, step)
    small, doubts = [], []
    for episode in np.random.default_rng(0).permutation(len(pool.entries)).tolist():
        if len(places) >= _MOST_FRAMES_CONSIDERED:
            break
        frames = pool.frames(episode, size)
        places += [(episode, step) for step in range(len(frames))]
        for images in in_batches(frames):
            chances = segmenter.chances(images)
            doubts.append(np.minimum(chances, 1 - chances).mean((1, 2)))
            small.append(thumbnails(images))
    if not places:
        return []
    choice = VariedChoice(np.concatenate(small), thumbnails(taken))
    worth = np.concatenate(doubts)
    episodes, steps = np.transpose(places)
    best: list[tuple[int, int]] = []
    while len(best) < count and (index := choice.best(worth)) is not None:
        worth[~_apart_from(index, episodes, steps * step_s)] = 0
        best.append(places[index])
    # Keeping every frame from the first pass could take gigabytes, so episodes are read again.
    found: dict[tuple[int, int], Images] = {}
    for episode, picked in groupby(sorted(best), key=lambda place: place[0]):
        frames = pool.frames(episode, size)
        found |= {(episode, step): frames[step].copy() for _, step in picked}
    return [(Pick(pool.entries[episode], step), found[episode, step]) for episode, step in best]


def _apart_from(index: int, episodes: NDArray[Any], times_s: NDArray[Any]) -> NDArray[Any]:
    return np.asarray((episodes != episodes[index]) | (abs(times_s - times_s[index]) >= _APART_S))


def _candidates(pools: Pools, rng: np.random.Generator) -> tuple[Pool, NDArray[Any]]:
    if not (pool := pools.pool()).steps:
        raise LabelError("the run has no episode to take frames from")
    return pool, np.sort(
        rng.choice(pool.steps, min(pool.steps, _MOST_FRAMES_CONSIDERED), replace=False)
    )


def _pick(pool: Pool, step: int) -> Pick:
    episode = int(pool.episodes_of(np.array(step)))
    return Pick(pool.entries[episode], int(step - pool.starts[episode]))

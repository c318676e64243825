"""An endless run of batches, each of which follows from its number alone."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from rc_car_rl.core.view import Values
from rc_car_rl.sim.scenes.cameras import Size, developed
from rc_car_rl.sim.scenes.patterns import random_patterns
from rc_car_rl.sim.scenes.shots import Shots, shots_of_a_room

BATCH = 48
# A batch is from the newest rooms. Each picture is seen so often, by another sensor each time.
_NEWEST_ROOMS, _FIRST_ROOMS, _SHOWINGS = 256, 4, 6
_PATTERNS = 512


class Batch(NamedTuple):
    frames: Values  # [BATCH, rows, columns, 3] RGB
    blocked: Values  # [BATCH, *MARKS_SIZE], from 0 to 1
    horizons: Values  # [BATCH]


class SceneBatches:
    """A resumed training gets the batches that an unbroken one would."""

    def __init__(self, seed: int, size: Size, *, with_mujoco: bool) -> None:
        self._seed, self._size, self._with_mujoco = seed, size, with_mujoco
        self._patterns = random_patterns(_PATTERNS, np.random.default_rng((seed, 0)))
        self._room = lru_cache(_NEWEST_ROOMS + _FIRST_ROOMS * 16)(self._new_room)

    def batch(self, number: int) -> Batch:
        rng, end = (
            np.random.default_rng((self._seed, 1, number)),
            _FIRST_ROOMS + number // _SHOWINGS,
        )
        rooms = map(self._room, rng.integers(max(end - _NEWEST_ROOMS, 0), end, BATCH).tolist())
        shots = [
            [part[n] for part in room]
            for room, n in zip(rooms, rng.permutation(BATCH), strict=True)
        ]
        batch = batch_of(Shots(*map(np.array, zip(*shots, strict=True))), rng)
        batch.frames[::2], batch.blocked[::2] = (
            batch.frames[::2, :, ::-1],
            batch.blocked[::2, :, ::-1],
        )
        return batch

    def unseen(self, number: int) -> Batch:
        """Return the pictures of a room that is in no batch."""
        return batch_of(self._new_room(number, 3), np.random.default_rng((self._seed, 4, number)))

    def _new_room(self, number: int, series: int = 2) -> Shots:
        rng = np.random.default_rng((self._seed, series, number))
        return shots_of_a_room(
            BATCH, self._size, self._patterns, rng, with_mujoco=self._with_mujoco
        )


def batch_of(shots: Shots, rng: np.random.Generator) -> Batch:
    frames = np.ascontiguousarray(developed(shots.light, rng))
    return Batch(frames, shots.blocked / np.float32(255), shots.horizons.astype(np.float32))

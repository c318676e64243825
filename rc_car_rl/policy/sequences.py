"""Sets of action sequences: [candidates, horizon, (steer_rad, speed_mps)]."""

from itertools import product

import numpy as np
from numpy.typing import NDArray

from rc_car_rl.core.config.sections import ActionConfig

Sequences = NDArray[np.float32]

_SEGMENTS = 3
_MOST_SPEEDS = 5


def bounds(limits: ActionConfig) -> Sequences:
    """Return the limits as [(low, high), (steer_rad, speed_mps)]."""
    lock_rad = limits.max_steer_rad
    return np.array(((-lock_rad, limits.min_speed_mps), (lock_rad, limits.max_speed_mps)), "f4")


def drawn(limits: ActionConfig, count: int, horizon: int, rng: np.random.Generator) -> Sequences:
    """Draw sequences that hold a few actions each, since steps drawn one by one end up alike."""
    low, high = bounds(limits)
    actions = rng.uniform(low, high, (count, _SEGMENTS, 2))
    switches = rng.integers(1, horizon + 1, (count, 1, _SEGMENTS - 1))
    switches[: count // 16] = horizon  # some hold one action throughout
    segment = (np.arange(horizon)[:, None] >= switches).sum(axis=2)
    sequences = np.asarray(actions[np.arange(count)[:, None], segment], np.float32)
    # Half mirror the other half, so that the luck of the draw favours neither side.
    half = count // 2
    sequences[-half:] = sequences[:half] * (-1, 1)
    return sequences


def lattice(limits: ActionConfig, most: int, horizon: int) -> Sequences:
    """Return every choice of evenly spaced angles, one for each span, at some steady speeds.

    The spans lengthen along the horizon. There are as many spans and angles as ``most`` allows.
    """
    low, high = bounds(limits)
    speeds = 1 if limits.fixed_speed else min(_MOST_SPEEDS, max(2, most // 27))
    room = most // speeds
    spans = max(n for n in range(1, min(_SEGMENTS, horizon) + 1) if 3**n <= room)
    angles = max(n for n in range(3, room + 1, 2) if n**spans <= room)
    ends = np.maximum(np.arange(1, spans + 1), horizon * (np.arange(1, spans + 1) / spans) ** 1.5)
    span = np.searchsorted(ends.round(), np.arange(horizon), "right")
    choices = np.array(
        list(
            product(
                *[np.linspace(low[0], high[0], angles)] * spans,
                np.linspace(low[1], high[1], speeds),
            )
        ),
        np.float32,
    )
    return np.stack(np.broadcast_arrays(choices[:, span], choices[:, -1:]), axis=-1)

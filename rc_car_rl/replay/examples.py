"""Windows with a label for each cue: what the model learns from."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rc_car_rl.core.config.learning import ModelConfig
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.episode import HEADING, SPEED, STEER
from rc_car_rl.replay.labellers import Labellers
from rc_car_rl.replay.pool import Pool

Floats = NDArray[np.float32]

_IN_A_MIRROR = {"same": 1.0, "opposite": -1.0, "unknown": np.nan}


@dataclass(frozen=True)
class Bootstrap:
    """The terminal value's label is ``seen``, plus ``discount`` times the danger from here."""

    images: NDArray[np.uint8]
    states: Floats
    seen: Floats  # [n]; NaN where the episode doesn't get through the horizon
    discount: Floats  # [n]


@dataclass(frozen=True)
class Examples:
    images: NDArray[np.uint8]  # [n, frames, height, width, channels], oldest first
    states: Floats  # [n, STATE_KEYS]
    actions: Floats  # [n, candidates, horizon, (steer_rad, speed_mps)]
    labels: dict[str, Floats]  # [n, candidates, horizon] after each action; NaN where unknown
    weights: Floats  # [n, members]
    sequel: Bootstrap | None = None

    def part(self, rows: slice) -> "Examples":
        return replace(self, **_rows_of(vars(self), rows))

    def mirror(self, rows: slice, model: ModelConfig) -> None:
        """Swap left and right: a crash is a crash in a mirror too."""
        for seen in filter(None, (self, self.sequel)):
            assert isinstance(seen, Examples | Bootstrap)
            seen.images[rows] = seen.images[rows, :, :, ::-1]
            seen.states[rows, [HEADING, STEER]] *= -1
        self.actions[rows, ..., 0] *= -1
        for name, labels in self.labels.items():
            labels[rows] *= _IN_A_MIRROR[model.all_cues[name].mirrored]


def examples_at(
    pool: Pool, steps: NDArray[Any], config: Config, labellers: Labellers, rng: np.random.Generator
) -> Examples:
    """One candidate each: the actions that were driven."""
    model, episodes = config.model, pool.episodes_of(steps)
    windows, left = pool.windows(steps, model, rng), pool.ends[episodes] - steps
    later = np.minimum(np.arange(model.horizon + 1), left[:, None])
    states, rolling = pool.states(steps[:, None], later), windows.driven & ~windows.crashed

    turns_rad = np.remainder(np.diff(states[..., HEADING]) + np.pi, 2 * np.pi) - np.pi
    # A car with no heading sensor reads the same for ever.
    has_heading = np.diff(states[..., HEADING]).any(axis=1, keepdims=True)
    entries = [pool.entries[episode] for episode in episodes]
    # A person's own drive ends as a takeover when they hand the car back.
    by_itself = np.array([[not entry.summary.human] for entry in entries])
    taken = np.array([[entry.end == "takeover"] for entry in entries])
    labelled = {
        "collision": (windows.crashed, windows.known),
        "takeover": (taken & (later[:, 1:] == left[:, None]), by_itself & (rolling | taken)),
        "speed": (states[:, 1:, SPEED], rolling),
        "heading": (turns_rad.cumsum(axis=1), rolling & has_heading),
    }
    for name in model.cues:
        places = (steps - pool.starts[episodes])[:, None] + later[:, 1:]
        values = [labellers.of(pool, e)[name][at] for e, at in zip(episodes, places, strict=True)]
        labelled[name] = np.array(values), windows.driven
    labels = {
        name: np.where(known, values, np.nan).astype(np.float32)[:, None]
        for name, (values, known) in labelled.items()
    }
    weights = np.ones((len(steps), model.members), np.float32)
    sequel = _sequel(pool, steps, config) if model.terminal_value else None
    return Examples(
        windows.images, windows.states, windows.actions[:, None], labels, weights, sequel
    )


def _sequel(pool: Pool, steps: NDArray[Any], config: Config) -> Bootstrap:
    """An episode that ends without a crash is cut short, and no safer for it."""
    model, episodes = config.model, pool.episodes_of(steps)
    left = pool.ends[episodes] - steps
    later = np.minimum(left, config.trainer.label_horizon or model.horizon)
    crashed = pool.crashes[episodes] & (later == left)
    beyond = later - model.horizon
    seen = np.where(beyond - crashed < 0, np.nan, crashed * model.discount ** np.abs(beyond))
    return Bootstrap(
        pool.images(steps, later, model.frames),
        pool.states(steps, later),
        seen.astype(np.float32),
        (~crashed * model.discount ** (np.abs(beyond) + 1)).astype(np.float32),
    )


def _rows_of(arrays: Any, rows: slice) -> Any:
    if isinstance(arrays, dict):
        return {name: _rows_of(value, rows) for name, value in arrays.items()}
    if isinstance(arrays, Bootstrap):
        return Bootstrap(**_rows_of(vars(arrays), rows))
    return None if arrays is None else arrays[rows]

"""Windows with a label for each cue: what the model learns from."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rc_car_rl.core.config.learning import ModelConfig
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.observation import HEADING, SPEED, Inputs, Specs, mirror
from rc_car_rl.replay.labellers import Labellers
from rc_car_rl.replay.pool import Pool
from rc_car_rl.replay.scrapes import Scrapes

Floats = NDArray[np.float32]

_MIRRORED_LABEL_FACTORS = {"same": 1.0, "opposite": -1.0, "unknown": np.nan}


@dataclass(frozen=True)
class Bootstrap:
    """The terminal value's label is ``seen``, plus ``discount`` times the danger at ``inputs``."""

    inputs: Inputs
    seen: Floats  # [n]; NaN where the episode doesn't get through the horizon
    discount: Floats  # [n]

    def part(self, rows: slice) -> "Bootstrap":
        return Bootstrap(_part(self.inputs, rows), self.seen[rows], self.discount[rows])


@dataclass(frozen=True)
class Examples:
    inputs: Inputs  # as in Windows
    actions: Floats  # [n, candidates, horizon, (steer_rad, speed_mps)]
    labels: dict[str, Floats]  # [n, candidates, horizon] after each action; NaN where unknown
    weights: Floats  # [n, members]
    bootstrap: Bootstrap | None = None
    ranges: Floats | None = None  # [n, columns, bins]: how well each explains the frames nearby

    def part(self, rows: slice) -> "Examples":
        return Examples(
            _part(self.inputs, rows),
            self.actions[rows],
            _part(self.labels, rows),
            self.weights[rows],
            self.bootstrap.part(rows) if self.bootstrap else None,
        )

    def mirror(self, rows: slice, specs: Specs, model: ModelConfig) -> None:
        """Swap left and right in those rows: a crash is a crash in a mirror too."""
        mirror(self.inputs, rows, specs)
        if self.bootstrap:
            mirror(self.bootstrap.inputs, rows, specs)
        self.actions[rows, ..., 0] *= -1
        for name, labels in self.labels.items():
            labels[rows] *= _MIRRORED_LABEL_FACTORS[model.all_cues[name].mirrored]


def examples_at(
    pool: Pool,
    steps: NDArray[Any],
    config: Config,
    labellers: Labellers,
    rng: np.random.Generator,
    scrapes: Scrapes | None = None,
) -> Examples:
    """Return an example for each step. Its one candidate is the actions that were driven.

    With ``scrapes``, nothing is labelled safe from one of those on.
    """
    model = config.model
    windows = pool.windows(steps, model, rng)
    episodes = pool.episodes_of(steps)
    left = (pool.ends[episodes] - steps)[:, None]
    later = np.minimum(np.arange(model.horizon + 1), left)
    states = pool.states(steps[:, None], later)
    rolling, known = windows.driven & ~windows.crashed, windows.known
    if scrapes:
        scraped = scrapes.near(pool, steps, np.arange(model.horizon))
        is_clean = ~np.logical_or.accumulate(scraped & rolling, axis=1)
        rolling, known = rolling & is_clean, known & (is_clean | windows.crashed)

    turns_rad = np.remainder(np.diff(states[..., HEADING]) + np.pi, 2 * np.pi) - np.pi
    # A car with no heading sensor reads the same for ever.
    has_heading = np.diff(states[..., HEADING]).any(axis=1, keepdims=True)
    entries = [pool.entries[episode] for episode in episodes]
    # A person's own drive ends as a takeover when they hand the car back.
    autonomous = np.array([[not entry.summary.human] for entry in entries])
    taken_over = np.array([[entry.end == "takeover"] for entry in entries])
    labels = {
        "collision": _label(windows.crashed, known),
        "takeover": _label(
            taken_over & (later[:, 1:] == left), autonomous & (rolling | taken_over)
        ),
        "speed": _label(states[:, 1:, SPEED], rolling),
        "heading": _label(turns_rad.cumsum(axis=1), rolling & has_heading),
    }
    places = (steps - pool.starts[episodes])[:, None] + later[:, 1:]
    for name in model.cues:
        values = [labellers.of(pool, e)[name][at] for e, at in zip(episodes, places, strict=True)]
        labels[name] = _label(np.array(values), windows.driven)
    weights = np.ones((len(steps), model.members), np.float32)
    bootstrap = _bootstrap_at(pool, steps, config) if model.terminal_value else None
    return Examples(windows.inputs, windows.actions[:, None], labels, weights, bootstrap)


def _label(values: NDArray[Any], known: NDArray[np.bool_]) -> Floats:
    return np.where(known, values, np.nan).astype(np.float32)[:, None]


def _bootstrap_at(pool: Pool, steps: NDArray[Any], config: Config) -> Bootstrap:
    """Bootstrap from the last frame seen: an episode that was cut short is no safer for it."""
    model = config.model
    episodes = pool.episodes_of(steps)
    left = pool.ends[episodes] - steps
    later = np.minimum(left, config.trainer.label_horizon or model.horizon)
    crashed = pool.crashes[episodes] & (later == left)
    beyond = later - model.horizon
    gets_through = np.where(crashed, beyond > 0, beyond >= 0)
    seen = np.where(crashed, model.discount ** np.abs(beyond), 0)
    discount = np.where(crashed, 0, model.discount ** (np.abs(beyond) + 1))
    return Bootstrap(
        pool.inputs(steps, model.frames, later),
        np.where(gets_through, seen, np.nan).astype(np.float32),
        discount.astype(np.float32),
    )


def _part(arrays: dict[str, NDArray[Any]], rows: slice) -> dict[str, NDArray[Any]]:
    return {name: values[rows] for name, values in arrays.items()}

"""Plain text that several commands print."""

import math
from collections.abc import Sequence
from pathlib import Path
from shlex import quote

from rc_car_rl.driving.measures import PooledScore, Score
from rc_car_rl.run.catalog import Catalog
from rc_car_rl.run.episode_facts import freed_in_words, setup_warnings


def table(rows: Sequence[Sequence[object]]) -> list[str]:
    cells = [[" ".join(str(cell).splitlines()) for cell in row] for row in rows]
    widths = [min(max(map(len, column)), 60) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def score_in_words(found: Score) -> str:
    low, high = found.interval
    span = f"{low:.1f} to {high:.1f}" if math.isfinite(high) else f"over {low:.1f}"
    return f"{found.metres_per_crash:.1f} m per crash (95%: {span})"


def score_in_full(found: Score) -> str:
    """Return the score with all that it rests on, in whole sentences."""
    words = (
        f"{score_in_words(found)} at a progress of {found.progress:.2f} and "
        f"{found.mean_speed_mps:.2f} m/s, with {_count(found.stops, 'stops')}."
    )
    if isinstance(found, PooledScore):
        worst = found.by_seed[found.worst_seed].metres_per_crash
        words += f" The worst seed is {found.worst_seed}, with {worst:.1f} m."
    return words if found.counts else f"{words} This score doesn't count: {found.shortfall}."


def holdings_in_words(run: Path, catalog: Catalog) -> list[str]:
    totals, aside = catalog.totals, catalog.aside
    edit = f"rc-car-rl episodes {quote(str(run))}"
    episodes, collisions = (_count(totals[key], key) for key in ("episodes", "collisions"))
    if aside["unlabelled_steps"]:
        unknown = "an unknown number of collisions"
        collisions = f"at least {collisions}" if totals["collisions"] else unknown
    lines = [
        f"{run} holds {episodes} with {collisions}, in {totals['steps']} steps: "
        f"{totals['train_steps']} train and {totals['holdout_steps']} holdout."
    ]
    asides = {
        "unlabelled_steps": "of them have no collision signal, so `train` leaves them out unless "
        f"teacher.enabled is true. Or mark any crashes with `{edit} EPISODE --crash-at N`, and "
        f"then say that there are no others: {edit} --all --vouch",
        "excluded_steps": "more steps are excluded.",
        "dropped_steps": "older steps are left out, since trainer.capacity_steps is reached.",
    }
    lines += [f"{aside[key]} {words}" for key, words in asides.items() if aside[key]]
    return [*lines, *freed_in_words(catalog), *setup_warnings(run, catalog).values()]


def _count(number: int, plural: str) -> str:
    return f"{number} {plural.removesuffix('s') if number == 1 else plural}"

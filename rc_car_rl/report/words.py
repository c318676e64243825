"""Plain text that several commands print."""

import math
from collections.abc import Sequence
from pathlib import Path
from shlex import quote

from rc_car_rl.rollouts.measures import Evaluation
from rc_car_rl.training.catalog import Catalog


def table(rows: Sequence[Sequence[object]]) -> list[str]:
    cells = [[" ".join(str(cell).splitlines()) for cell in row] for row in rows]
    widths = [min(max(map(len, column)), 60) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def score_in_words(found: Evaluation) -> str:
    low, high = found.interval
    span = f"{low:.1f} to {high:.1f}" if math.isfinite(high) else f"over {low:.1f}"
    return f"{found.metres_per_crash:.1f} m per crash (95%: {span})"


def holdings_in_words(run: Path, catalog: Catalog) -> list[str]:
    held = (
        "{run} holds {episodes} episodes with {collisions} collisions, in {steps} steps: "
        "{train_steps} train and {holdout_steps} holdout."
    )
    asides = {
        "unlabelled_steps": "of them have no collision signal, so `train` leaves them out. If "
        f"they hold no crash, say so: rc-car-rl episodes {quote(str(run))} --all --vouch",
        "excluded_steps": "more steps are excluded.",
        "dropped_steps": "older steps are left out, since trainer.capacity_steps is reached.",
    }
    return [
        held.format(run=run, **catalog.totals),
        *(f"{catalog.aside[key]} {words}" for key, words in asides.items() if catalog.aside[key]),
    ]

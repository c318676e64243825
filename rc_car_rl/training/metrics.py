"""One row of figures for each published policy: terminal, CSV and TensorBoard."""

import csv
import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

log = logging.getLogger(__name__)

CSV_NAME = "train.csv"
TIMINGS = ("ingest_s", "sample_s", "update_s", "score_s", "save_s")
COLUMNS = (
    "version",
    "updates",
    "steps",
    "collisions",
    "train_steps",
    "holdout_steps",
    "train_loss",
    "holdout_loss",
    "holdout_brier",
    *TIMINGS,
)


def losses_in(folder: Path) -> dict[str, list[tuple[int, float]]]:
    """For train and holdout: the updates and the loss of each row that has one, and is whole."""
    losses: dict[str, list[tuple[int, float]]] = {"train": [], "holdout": []}
    with suppress(FileNotFoundError), (folder / CSV_NAME).open(errors="replace") as file:
        for row in csv.DictReader(line.replace("\0", "") for line in file):
            for side, points in losses.items() if None not in (*row, *row.values()) else ():
                with suppress(KeyError, ValueError):
                    points.append((int(row["updates"]), float(row[f"{side}_loss"])))
    return losses


class Metrics:
    def __init__(self, folder: Path) -> None:
        from tensorboard.summary import Writer  # slow to import, and no reader needs it

        folder.mkdir(parents=True, exist_ok=True)
        self._csv = folder / CSV_NAME
        self._events = Writer(str(folder))
        self._seconds = dict.fromkeys(TIMINGS, 0.0)

    @contextmanager
    def timing(self, column: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self._seconds[column] += time.perf_counter() - started

    def write(self, figures: Mapping[str, float]) -> None:
        """Adds the seconds spent on each job since the previous row."""
        row = {key: value for key, value in {**figures, **self._seconds}.items() if key in COLUMNS}
        self._seconds = dict.fromkeys(TIMINGS, 0.0)
        with self._csv.open("a", newline="") as file:
            table = csv.DictWriter(file, COLUMNS)
            if file.tell() == 0:
                table.writeheader()
            table.writerow({key: round(value, 5) for key, value in row.items()})
        for key, value in row.items():
            self._events.add_scalar(key, value, step=int(row["updates"]))
        self._events.flush()
        log.info(
            "policy %d: %d updates on %d steps; loss %s, holdout %s; %.1f s of work",
            row["version"],
            row["updates"],
            row["steps"],
            f"{row['train_loss']:.3f}" if "train_loss" in row else "unknown",
            f"{row['holdout_loss']:.3f}" if "holdout_loss" in row else "still empty",
            sum(row[key] for key in TIMINGS),
        )

    def close(self) -> None:
        self._events.close()

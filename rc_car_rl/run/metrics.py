"""One row of figures for each published policy: terminal, CSV and TensorBoard."""

import csv
import io
import logging
import math
import os
import socket
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from rc_car_rl.core.files import append_whole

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
    """Return the (updates, loss) points of train and of holdout, from the rows that are whole."""
    losses: dict[str, list[tuple[int, float]]] = {"train": [], "holdout": []}
    with suppress(OSError, csv.Error), (folder / CSV_NAME).open(errors="replace") as file:
        for row in csv.DictReader(line.replace("\0", "") for line in file if line.endswith("\n")):
            if None in (*row, *row.values()):  # it has too many cells, or too few
                continue
            for side, points in losses.items():
                with suppress(KeyError, ValueError):
                    if math.isfinite(loss := float(row[f"{side}_loss"])):
                        points.append((int(row["updates"]), loss))
    return losses


class Metrics:
    """Times the trainer's jobs, and writes its rows."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._csv = folder / CSV_NAME
        name = f"events.out.tfevents.{int(time.time()):010d}.{socket.gethostname()}.{os.getpid()}"
        self._events = (folder / name).open("ab", buffering=0)
        self._seconds = dict.fromkeys(TIMINGS, 0.0)

    @contextmanager
    def timing(self, column: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self._seconds[column] += time.perf_counter() - started

    def write(self, figures: Mapping[str, float]) -> None:
        """Write a row, with the seconds spent on each job since the previous one."""
        row = {key: value for key, value in {**figures, **self._seconds}.items() if key in COLUMNS}
        self._seconds = dict.fromkeys(TIMINGS, 0.0)
        with self._csv.open("ab", buffering=0) as file:
            table = csv.DictWriter(text := io.StringIO(), COLUMNS)
            if file.tell() == 0:
                table.writeheader()
            table.writerow({key: round(value, 5) for key, value in row.items()})
            append_whole(file, text.getvalue().encode())
        append_whole(self._events, _events_of(row, is_first=self._events.tell() == 0))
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


def _events_of(row: Mapping[str, float], *, is_first: bool) -> bytes:
    """Return the row as TensorBoard's records.

    TensorBoard's own writer has a thread, which prints a traceback when the disk is full.
    """
    # These are slow to import, and no reader needs them.
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.plugins.scalar.summary_v2 import scalar_pb
    from tensorboard.summary.writer.record_writer import RecordWriter

    now_s, step = time.time(), int(row["updates"])
    records = RecordWriter(data := io.BytesIO())
    if is_first:
        records.write(Event(wall_time=now_s, file_version="brain.Event:2").SerializeToString())
    for key, value in row.items():
        event = Event(wall_time=now_s, step=step, summary=scalar_pb(key, value))
        records.write(event.SerializeToString())
    return data.getvalue()

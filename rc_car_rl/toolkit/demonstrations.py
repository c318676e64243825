"""The episodes in whatever a user names: runs, our own bags, and other tools' recordings."""

import logging
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from rc_car_rl.bags.format import Summary, read_summary
from rc_car_rl.bags.reader import read_episode
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.episode import Episode
from rc_car_rl.core.errors import BagError, ConfigError, RcCarError
from rc_car_rl.core.files import expanded
from rc_car_rl.importing.drive import ReadOptions
from rc_car_rl.importing.ingest import ingest
from rc_car_rl.importing.recordings import find_recordings
from rc_car_rl.replay.pools import Pools
from rc_car_rl.run.directory import RunDir
from rc_car_rl.run.entry import Side, side_of

log = logging.getLogger(__name__)

Paths = str | Path | Iterable[str | Path]


class Demonstration(NamedTuple):
    name: str
    summary: Summary
    side: Side
    episode: Episode


def as_paths(paths: Paths) -> list[Path]:
    return [expanded(path) for path in ([paths] if isinstance(paths, str | Path) else paths)]


def demonstrations_in(paths: list[Path], config: Config) -> Iterator[Demonstration]:
    """Yield each episode once, decoded as ``config`` asks. A run's edits apply to its own."""
    seen: dict[str, Summary] = {}
    for found in _all_in(paths, config):
        # Two runs may cut one bag at other marks. A run's pieces of it share one Summary object.
        if seen.setdefault(found.summary.copy_name, found.summary) is found.summary:
            yield found
    if paths and not seen:
        raise RcCarError(
            f"there is no usable episode in {', '.join(map(str, paths))}. Where a recording needs "
            "--profile or --rate, ingest it into a run first"
        )


def _all_in(paths: list[Path], config: Config) -> Iterator[Demonstration]:
    others = []
    for path in paths:
        if not path.exists():
            raise RcCarError(f"{path}: no such file or folder")
        if (run := RunDir(path)).is_run:
            own = run.own_config(config)
            _check_step(path, own.step_s, config)
            yield from _pooled(run, own.model_copy(update={"observation": config.observation}))
        elif (summary := _summary_of(path)) and summary.kind == "eval":  # which no run takes in
            _check_step(path, summary.step_s, config)
            side = side_of(summary.id, config.trainer.holdout_share)
            yield Demonstration(summary.copy_name, summary, side, read_episode(path, config))
        else:
            others.append(path)
    if others:
        with tempfile.TemporaryDirectory() as folder:
            report = ingest(find_recordings(others), run := RunDir(folder), ReadOptions(config))
            for line in report.lines()[:-1]:
                log.warning("%s", line)
            yield from _pooled(run, config)


def _pooled(run: RunDir, config: Config) -> Iterator[Demonstration]:
    pools = Pools(run, config, "guest")
    pools.refresh()
    for bag, reason in pools.catalog.skipped:
        log.warning("skipped %s: %s", bag, reason)
    for why in dict.fromkeys(entry.why for entry in pools.catalog.entries if entry.why):
        log.warning("left out the episodes that were %s", why)
    for entry in pools.entries():
        yield Demonstration(entry.name, entry.summary, entry.side, pools.cache.episode(entry))


def _summary_of(path: Path) -> Summary | None:
    with suppress(BagError):
        return read_summary(path)
    return None


def _check_step(path: Path, step_s: float, config: Config) -> None:
    if step_s != config.step_s:
        raise ConfigError(f"{path} has steps of {step_s} s, and the policy's are {config.step_s} s")

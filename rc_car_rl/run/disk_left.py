"""How much more driving the run's disk has room for."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from rc_car_rl.bags.format import mcap_of
from rc_car_rl.bags.freed import has_summary, is_freed, read_freed, summary_of
from rc_car_rl.bags.heavy_frames import most_frame_bytes
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import BagError
from rc_car_rl.core.files import free_mb
from rc_car_rl.run.directory import RunDir, bags_in

LOW_HOURS = 1.0
_MEASURED_OVER_S, _MOST_BAGS = 120, 30
# Before any bag exists, these stand for an rccar's small topics and a 40 Hz lidar of 1,081 beams.
_SMALL_BYTES_PER_S, _SCAN_BYTES_PER_S = 50_000, 210_000


class DiskLeft(NamedTuple):
    free_mb: float
    hours: float  # of driving, until the sampler stops at sampler.min_free_mb
    gb_per_hour: float
    is_measured: bool  # on the run's newest bags; else it is a cautious guess from the config

    @property
    def words(self) -> str:
        how = "as the newest bags fill it" if self.is_measured else "as a guess before any bag"
        return (
            f"{self.free_mb:.0f} MB free, for about {self.hours:.1f} hours of driving at "
            f"{self.gb_per_hour:.2f} GB an hour, {how}"
        )


def disk_left(run: RunDir, config: Config, heard_bytes_per_s: float = 0.0) -> DiskLeft:
    """Go by the bytes for each second driven, so that the time in which a car stands is left out.

    ``heard_bytes_per_s`` is what arrives on all topics but the camera's, where that is known.
    """
    image_bytes = math.prod(config.observation.shape) if config.observation.has_camera else 0
    total_bytes = driven_s = 0.0
    for size_bytes, seconds in _newest_drives(run):
        total_bytes, driven_s = total_bytes + size_bytes, driven_s + seconds
        if driven_s >= _MEASURED_OVER_S:
            break
    if is_measured := bool(total_bytes and driven_s):
        bytes_per_s = total_bytes / driven_s
    else:
        sensors = config.car.profile.sensors
        usual = _SMALL_BYTES_PER_S + (_SCAN_BYTES_PER_S if sensors.scan else 0)
        bytes_per_s = max(usual, heard_bytes_per_s)
        if sensors.camera:
            bytes_per_s += most_frame_bytes(image_bytes) / config.step_s
    if run.has_had("trainer"):  # Its cache holds each image again.
        bytes_per_s += image_bytes / config.step_s
    free, mb_per_hour = free_mb(run.bags), bytes_per_s * 3600 / 1e6
    hours = max(free - config.sampler.min_free_mb, 0) / mb_per_hour
    return DiskLeft(free, hours, mb_per_hour / 1000, is_measured)


def _newest_drives(run: RunDir) -> Iterator[tuple[int, float]]:
    """Yield the bytes and the seconds of the last rollouts, newest first."""
    bags = sorted(bags_in(*run.drives.values()), key=attrgetter("name"), reverse=True)
    for bag in filter(has_summary, bags[:_MOST_BAGS]):
        with suppress(BagError, OSError):  # the others can tell
            yield _size_and_seconds(bag)


@lru_cache(_MOST_BAGS)
def _size_and_seconds(bag: Path) -> tuple[int, float]:
    summary = summary_of(bag)
    size_bytes = read_freed(bag).size_bytes if is_freed(bag) else mcap_of(bag).stat().st_size
    return size_bytes, summary.steps * summary.step_s

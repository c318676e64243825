"""Decoded episodes on disk. The cache is safe to delete."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import safetensors.numpy
from safetensors import SafetensorError

from rc_car_rl.bags.format import Summary
from rc_car_rl.bags.reader import decode_bag
from rc_car_rl.core.config import ObservationConfig
from rc_car_rl.core.episode import Episode
from rc_car_rl.core.files import write_whole

# Raise this whenever decoding gives different arrays for the same bag.
_DECODER_VERSION = 1


def cached_episode(
    cache: Path, bag: Path, summary: Summary, observation: ObservationConfig
) -> Episode:
    shape = "x".join(map(str, observation.shape))
    file = cache / f"{summary.sha256[:32]}-{shape}-{_DECODER_VERSION}.episode"
    with suppress(OSError, SafetensorError, TypeError):
        arrays: dict[str, Any] = safetensors.numpy.load(file.read_bytes())
        return Episode(**arrays, end=summary.end)
    episode = decode_bag(bag, observation)
    write_whole(file, safetensors.numpy.save(episode.arrays()))
    return episode

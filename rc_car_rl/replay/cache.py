"""Decoded episodes on disk. The cache is safe to delete."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import safetensors.numpy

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
    with suppress(OSError), file.open("rb") as stream:
        checksum, data = stream.read(hashlib.sha256().digest_size), stream.read()
        if checksum == hashlib.sha256(data).digest():
            arrays: dict[str, Any] = safetensors.numpy.load(data)
            return Episode(**arrays, end=summary.end)
    episode = decode_bag(bag, observation)
    data = safetensors.numpy.save(episode.arrays())
    write_whole(file, hashlib.sha256(data).digest() + data)
    return episode

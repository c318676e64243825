"""A run's episodes as a Minari dataset."""

import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.core.files import check_room, sync
from rc_car_rl.core.observation import observation_of, stacked_bytes
from rc_car_rl.core.progress import OnProgress
from rc_car_rl.env.spaces import observation_space
from rc_car_rl.replay.pools import Pools
from rc_car_rl.run.entry import Entry

# Python 3.10 gets Minari 0.5.2, which has no such option. Later ones look for it in the metadata.
_LOSSLESS: dict[str, Any] = {"jpeg_encoding": False}
_OPTIONS, _METADATA = (_LOSSLESS, {}) if sys.version_info >= (3, 11) else ({}, _LOSSLESS)


def write_minari(
    out: Path, pools: Pools, entries: Sequence[Entry], config: Config, on_progress: OnProgress
) -> str:
    """Write the dataset and return its id. Its actions are the applied ones, with their speed."""
    try:
        import minari
        from minari.data_collector import EpisodeBuffer
        from minari.dataset.minari_storage import MinariStorage
    except ImportError:
        raise RcCarError('a dataset needs Minari: pip install "rc_car_rl[minari]"') from None
    name = re.sub(r"[^\w-]", "_", out.name)
    dataset_id = name if re.fullmatch(r".+-v\d+", name) else f"{name}-v0"
    draft = out.absolute().with_name(f".{out.name}.draft")
    shutil.rmtree(draft, ignore_errors=True)  # what a killed export left
    draft.mkdir(parents=True)
    try:
        # HDF5 crashes the process on a full disk. This is somewhat more than it needs.
        step_bytes = stacked_bytes(config.observation) * 3 // 2 + 256
        check_room(out, sum((entry.steps + 1) * step_bytes + 2**17 for entry in entries))
        storage = MinariStorage.new(draft / "data", *_spaces(pools, entries, config), **_OPTIONS)
        for number, entry in enumerate(entries):
            episode = pools.cache.episode(entry)
            is_last = np.arange(len(episode)) == len(episode) - 1
            buffer = EpisodeBuffer(
                id=number,
                observations=observation_of(episode.inputs),
                actions=episode.applied,
                rewards=episode.rewards(config.reward),
                terminations=is_last & (episode.end == "collision"),
                truncations=is_last & (episode.end != "collision"),
                infos={"labelled": np.full(len(episode) + 1, episode.labelled)},
            )
            storage.update_episodes([buffer])
            on_progress(number + 1, len(entries))
        storage.update_episode_metadata(
            {"name": e.name, "side": e.side, "end": e.end, "labelled": e.labelled} for e in entries
        )
        storage.update_metadata(
            {
                "dataset_id": dataset_id,
                "minari_version": minari.__version__,
                "algorithm_name": "rc_car_rl",
                "step_s": config.step_s,
                "dataset_size": storage.get_size(),
                **_METADATA,
            }
        )
        for path in draft.rglob("*"):
            sync(path)
        draft.rename(out)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return dataset_id


def _spaces(pools: Pools, entries: Sequence[Entry], config: Config) -> tuple[Any, Any]:
    """Return spaces just wide enough for every car in the run: libraries scale actions by them."""
    lock_rad = max(config.car.max_steer_rad, *(entry.summary.max_steer_rad for entry in entries))
    car = config.car.model_copy(update={"max_steer_rad": lock_rad})
    low = np.array((-lock_rad, 0), np.float32)
    high = np.array((lock_rad, config.action.max_speed_mps), np.float32)
    for entry in entries:
        applied = pools.cache.episode(entry).applied
        low, high = np.vstack((low, applied)).min(axis=0), np.vstack((high, applied)).max(axis=0)
    return observation_space(config.model_copy(update={"car": car})), spaces.Box(low, high)

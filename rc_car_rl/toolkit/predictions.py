"""A policy's predictions of crashes over every window of a pool, beside what happened."""

import hashlib
import json
import math
import os
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, cast

import numpy as np
import torch
from numpy.typing import NDArray
from xxhash import xxh3_64

from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import ConfigError, PolicyError
from rc_car_rl.core.files import aside
from rc_car_rl.core.observation import stacked_bytes
from rc_car_rl.core.progress import OnProgress, no_progress
from rc_car_rl.driving.cores import one_thread
from rc_car_rl.driving.open_policy import PolicyFile, opened
from rc_car_rl.model.file import refuse_student, unpack_policy
from rc_car_rl.model.inputs import tensors_of
from rc_car_rl.model.network import Model, chance
from rc_car_rl.replay.pool import Pool, Windows
from rc_car_rl.replay.pools import Pools
from rc_car_rl.run.decisions import digest_of
from rc_car_rl.run.directory import RunDir
from rc_car_rl.run.entry import Side

SAMPLES = 8
MOST_SAMPLES = 256
# Raise this whenever the same policy and pool would give another file.
_PREDICTIONS_VERSION = 1
_KEPT_IN_THE_CACHE = 8
_MOST_WINDOWS_AT_ONCE = 64
_MOST_BYTES_AT_ONCE = 2**22
_BLOCK_BYTES = 2**20


@dataclass(frozen=True, eq=False)
class Predictions:
    """Predictions for a window at each step of each episode, as read-only maps of one file."""

    samples: NDArray[np.float32] = field(repr=False)  # [windows, samples, horizon]
    crashed: NDArray[np.bool_] = field(repr=False)  # [windows, horizon]: has crashed by that step
    known: NDArray[np.bool_] = field(repr=False)  # [windows, horizon]: False where nobody saw
    episodes: dict[str, slice] = field(repr=False)  # by name, the windows of each
    step_s: float
    was_cached: bool


def evaluate_predictions(
    run: str | Path,
    side: Side = "holdout",
    *,
    policy: str | Path | None = None,
    samples: int = SAMPLES,
    on_progress: OnProgress = no_progress,
) -> Predictions:
    """Predict crashes over a run's pool, with ``policy`` or else with the run's newest.

    An empty pool gives no windows.
    """
    if side not in ("train", "holdout"):
        raise ConfigError(f"the side must be 'train' or 'holdout', not {side!r}")
    if not (isinstance(samples, int) and 1 <= samples <= MOST_SAMPLES):
        raise ConfigError(f"samples must be a whole number from 1 to {MOST_SAMPLES}, not {samples}")
    folder = RunDir(run).checked()
    config = folder.load_config(None, [])
    forecaster = CrashForecaster(opened(Path(policy or folder.path)), config)
    seeing = config.model_copy(update={"observation": forecaster.info.observation})
    pools = Pools(folder, seeing, "guest")
    pools.refresh()
    return forecaster.over(pools.pool(side, labelled_only=True), folder, samples, on_progress)


class CrashForecaster:
    """Runs one policy's model over the windows of a pool."""

    def __init__(self, file: PolicyFile, config: Config) -> None:
        """Raise PolicyError where the policy can't predict for a run with steps of that length."""
        with file.named():
            unpacked = unpack_policy(file.data, config)
        self.policy = policy = refuse_student(unpacked, file.path)
        self.path = file.path
        self.info = policy.info
        self._digest = digest_of(file.data)
        if policy.info.step_s != (step_s := config.step_s):
            raise PolicyError(
                f"{file.path} was made for step_s {policy.info.step_s}, and the run has {step_s}"
            )

    def over(
        self, pool: Pool, run: RunDir, samples: int = SAMPLES, on_progress: OnProgress = no_progress
    ) -> Predictions:
        model = self.info.model
        each = math.ceil(samples / model.members) if model.dropout else 0
        labels = bool, (model.horizon,)
        opinions = model.members * max(each, 1), model.horizon
        row = np.dtype([("samples", "<f4", opinions), ("crashed", *labels), ("known", *labels)])
        rows = np.empty(0, row)
        was_cached = False
        if pool.steps:
            data = [entry.content for entry in pool.entries]
            facts = json.dumps((_PREDICTIONS_VERSION, self._digest, each, data)).encode()
            blocks = self._blocks(pool, row, each, on_progress)
            file, was_cached = _cached(run, hashlib.sha256(facts).hexdigest()[:32], blocks)
            with file:
                rows = np.asarray(np.memmap(file, row, "r", shape=pool.steps))
        spans = map(slice, pool.starts.tolist(), pool.ends.tolist())
        episodes = dict(zip((entry.name for entry in pool.entries), spans, strict=True))
        arrays = rows["samples"], rows["crashed"], rows["known"]
        return Predictions(*arrays, episodes, self.info.step_s, was_cached)

    def by_the_end(self, pool: Pool, count: int) -> NDArray[Any]:
        """Return the chance of a crash by the pool's end, from each of its last ``count`` steps.

        Only actions that were driven count. It is NaN where the end is beyond the horizon.
        """
        reach = min(count, self.info.model.horizon)
        steps = np.arange(pool.steps - reach, pool.steps)
        windows = pool.windows(steps, self.info.model, np.random.default_rng(0))
        predicted = _sampled(self.policy.model, windows).mean(axis=1)
        return np.append(np.full(count - reach, np.nan), np.fliplr(predicted[:, :reach]).diagonal())

    def _blocks(
        self, pool: Pool, row: np.dtype[Any], each: int, on_progress: OnProgress
    ) -> Iterator[bytes]:
        window_bytes = self.info.model.frames * stacked_bytes(self.info.observation)
        at_once = min(max(_MOST_BYTES_AT_ONCE // window_bytes, 1), _MOST_WINDOWS_AT_ONCE)
        rng = np.random.default_rng(0)
        generator = torch.Generator().manual_seed(0)
        for first in range(0, pool.steps, at_once):
            steps = np.arange(first, min(first + at_once, pool.steps))
            windows = pool.windows(steps, self.info.model, rng)
            block = np.empty(len(steps), row)
            block["samples"] = _sampled(self.policy.model, windows, each, generator)
            block["crashed"], block["known"] = windows.crashed, windows.known
            yield block.tobytes()
            on_progress(first + len(steps), pool.steps)


@torch.inference_mode()
def _sampled(
    model: Model, windows: Windows, each: int = 0, generator: torch.Generator | None = None
) -> NDArray[Any]:
    """Return crash chances, [n, opinions, horizon], with ``each`` samples from each member."""
    with one_thread():
        sight = model.see(tensors_of(windows.inputs), each, generator)
        predicted = model.predict(sight, torch.tensor(windows.actions)[:, None])
    return chance(predicted.cues["collision"])[:, :, 0].transpose(0, 1).numpy()


def _cached(run: RunDir, key: str, blocks: Iterator[bytes]) -> tuple[BinaryIO, bool]:
    """Return an open file of the blocks and their checksum, and whether it was cached already."""
    path = run.cache / "predictions" / key
    with suppress(OSError):
        if _is_sound(path):
            return path.open("rb"), True
    nearest = next(folder for folder in path.parents if folder.exists())
    if not os.access(nearest, os.W_OK):
        file = cast(BinaryIO, tempfile.TemporaryFile())  # noqa: SIM115
        _write(file, blocks)
        return file, False
    with aside(path) as draft:
        file = draft.open("w+b")
        _write(file, blocks)
    # A run that grows has another key at each report.
    with suppress(OSError):
        for old in sorted(path.parent.iterdir(), key=os.path.getmtime)[:-_KEPT_IN_THE_CACHE]:
            old.unlink()
    return file, False


def _write(file: BinaryIO, blocks: Iterator[bytes]) -> None:
    checksum = xxh3_64()
    for block in blocks:
        checksum.update(block)
        file.write(block)
    file.write(checksum.digest())
    file.flush()


def _is_sound(path: Path) -> bool:
    checksum = xxh3_64()
    with path.open("rb") as file:
        for left in range(path.stat().st_size - checksum.digest_size, 0, -_BLOCK_BYTES):
            checksum.update(file.read(min(left, _BLOCK_BYTES)))
        return file.read() == checksum.digest()

"""Training a segmenter on outlined frames."""

import hashlib
import math
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import LabelError, PolicyError
from rc_car_rl.core.files import write_whole
from rc_car_rl.core.progress import OnProgress, no_progress
from rc_car_rl.labelling.augment import augmented
from rc_car_rl.labelling.dataset import Outlines
from rc_car_rl.labelling.segmenter import (
    Segmenter,
    SegmenterInfo,
    SegmenterNetwork,
    chances,
    iou,
    load_segmenter,
)
from rc_car_rl.model.devices import faster_device, first_device, on_device
from rc_car_rl.model.optim import Adam
from rc_car_rl.model.tensor_file import pack_tensors, unpack_tensors
from rc_car_rl.policy.array_file import Header, read_bytes

_SEGMENTER_CHECKPOINT_KIND = "rc_car_rl.segmenter_checkpoint"
_BATCH_FRAMES = 8
_LEARNING_RATE = 0.01
_WEIGHT_DECAY = 0.3
_UPDATES_BETWEEN_SAVES = 100
# A frame is drawn by its drivable share plus this, since many show almost nothing to learn.
_LEAST_CHANCE = 0.05
_IOU_WEIGHT, _LEAST_UNION = 0.2, 0.01


class _SegmenterCheckpoint(Header):
    format: int = 1
    recipe: str
    updates: int


def train_segmenter(
    outlines: Outlines,
    out: Path,
    config: Config,
    updates: int,
    stop: threading.Event,
    on_progress: OnProgress = no_progress,
) -> Segmenter | None:
    """Train a segmenter and write it to ``out``.

    Return None after a ``stop``. The same call then carries on, and ends as an unbroken one would.
    """
    train, holdout = outlines.on("train"), outlines.on("holdout")
    if not train.truth.any():
        raise LabelError("no frame of a train episode has anything drivable; outline more")
    recipe = hashlib.sha256(f"{config.seed} {updates}".encode())
    for array in (train.images, train.masks, holdout.masks):
        recipe.update(array.tobytes())
    if out.exists():
        if (done := load_segmenter(out)).info.recipe == recipe.hexdigest():
            return done
        raise LabelError(f"{out} is another segmenter; move it, or choose another --out")
    checkpoint = out.with_suffix(".checkpoint")
    trainer_on = partial(_SegmenterTrainer, train, config, checkpoint, recipe.hexdigest())

    def rehearsal(device: torch.device) -> Callable[[], None]:
        return partial(trainer_on(device).update, updates)

    name = config.trainer.device
    trainer = trainer_on(faster_device(rehearsal) if name == "auto" else first_device(name))
    while trainer.updates < updates:
        if stop.is_set():
            trainer.save()
            return None
        trainer.update(updates)
        if trainer.updates % _UPDATES_BETWEEN_SAVES == 0:
            trainer.save()
        on_progress(trainer.updates, updates)
    train_iou, holdout_iou = (
        iou(chances(trainer.network, part.images) > 0.5, part.truth) for part in (train, holdout)
    )
    info = SegmenterInfo(
        observation=outlines.observation,
        updates=updates,
        recipe=recipe.hexdigest(),
        train_iou=train_iou,
        holdout_iou=holdout_iou,
    )
    segmenter = Segmenter(info, trainer.network)
    write_whole(out, segmenter.pack())
    checkpoint.unlink(missing_ok=True)
    return segmenter


class _SegmenterTrainer:
    def __init__(
        self, train: Outlines, config: Config, checkpoint: Path, recipe: str, device: torch.device
    ) -> None:
        self.checkpoint = checkpoint
        self.updates = 0
        self._train = train
        self._seed = config.seed
        self._recipe = recipe
        self._device = device
        self._chances = train.masks.mean((1, 2)) / 255 + _LEAST_CHANCE
        torch.set_num_threads(config.trainer.threads)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(config.seed)
            self.network = SegmenterNetwork(train.observation.shape[2]).to(self._device)
        self._optimiser = Adam(self.network, _LEARNING_RATE, _WEIGHT_DECAY)
        if checkpoint.exists():
            self._resume()

    def update(self, total: int) -> None:
        rng = np.random.default_rng((self._seed, self.updates))
        rows = rng.choice(len(self._chances), _BATCH_FRAMES, p=self._chances / self._chances.sum())
        images, masks = augmented(
            on_device(self._train.images[rows], self._device).permute(0, 3, 1, 2).float(),
            on_device(self._train.masks[rows], self._device) / 255,
            torch.Generator(self._device).manual_seed(int(rng.integers(2**63))),
        )
        self.network.zero_grad()
        logits = self.network(images)
        both = (logits.sigmoid() * masks).mean()
        soft_iou = both / (logits.sigmoid().mean() + masks.mean() - both).clamp(min=_LEAST_UNION)
        loss = binary_cross_entropy_with_logits(logits, masks) - _IOU_WEIGHT * soft_iou
        loss.backward()
        self._optimiser.step((1 + math.cos(math.pi * self.updates / total)) / 2)
        self.updates += 1

    def save(self) -> None:
        # The names can't clash: the optimiser's have a slash, and the network's have none.
        tensors = {**self.network.state_dict(), **self._optimiser.state}
        info = _SegmenterCheckpoint(recipe=self._recipe, updates=self.updates)
        write_whole(self.checkpoint, pack_tensors(_SEGMENTER_CHECKPOINT_KIND, info, tensors))

    def _resume(self) -> None:
        try:
            info, tensors = unpack_tensors(
                _SEGMENTER_CHECKPOINT_KIND, _SegmenterCheckpoint, read_bytes(self.checkpoint)
            )
            if info.recipe != self._recipe:
                raise PolicyError("it is for another dataset, seed or number of updates")
        except PolicyError as error:
            raise LabelError(
                f"can't resume from {self.checkpoint}: {error}. Delete it to start afresh."
            ) from None
        self.network.load_state_dict({key: tensors[key] for key in self.network.state_dict()})
        self._optimiser.load(tensors)
        self.updates = info.updates

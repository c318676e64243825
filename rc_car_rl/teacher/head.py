"""From a backbone's features to marks. It is fitted on random rooms, once on each computer."""

import logging
import os
import threading
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from rc_car_rl.core.errors import PolicyError
from rc_car_rl.core.files import expanded, write_whole
from rc_car_rl.core.view import MARKS_SIZE
from rc_car_rl.model.optim import Adam
from rc_car_rl.model.tensor_file import pack_tensors, unpack_tensors
from rc_car_rl.policy.array_file import Header, read_bytes
from rc_car_rl.sim.scenes.batches import batch_of
from rc_car_rl.sim.scenes.patterns import random_patterns
from rc_car_rl.sim.scenes.shots import shots_of_a_room
from rc_car_rl.teacher.backbone import PATCHES, SIZE, Backbone

log = logging.getLogger(__name__)

_KIND = "rc_car_rl.teacher_head"
_CELL = MARKS_SIZE[0] // PATCHES[0], MARKS_SIZE[1] // PATCHES[1]
_HIDDEN, _DROPOUT = 64, 0.1
_PICTURES_A_ROOM, _BATCH, _PASSES = 4, 16, 10
_LEARNING_RATE, _WEIGHT_DECAY = 0.002, 0.1


class _HeadInfo(Header):
    format: int = 1


class Head(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.BatchNorm2d(channels, affine=False),
            nn.Dropout2d(_DROPOUT),
            nn.Conv2d(channels, _HIDDEN, 1),
            nn.ReLU(inplace=True),
            nn.Conv2d(_HIDDEN, _CELL[0] * _CELL[1], 3, padding=1, padding_mode="replicate"),
        )

    def forward(self, features: Tensor) -> Tensor:
        """Return the log-odds [n, *MARKS_SIZE] that each cell is not free floor."""
        cells: Tensor = self.layers(features.float()).unflatten(1, _CELL)
        return cells.permute(0, 3, 1, 4, 2).reshape(-1, *MARKS_SIZE)


def head_for(backbone: Backbone, pictures: int, stop: threading.Event) -> Head | None:
    """Return the backbone's head from this computer's cache, or fit it. A ``stop`` gives None."""
    folder = expanded(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "rc_car_rl"
    file = folder / f"teacher-{backbone.digest}-{pictures}.safetensors"
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        head = Head(backbone.channels)
        if not _is_loaded(head, file):
            log.info(
                "fitting the teacher on %d simulated pictures, once on this computer", pictures
            )
            if not _is_fitted(head, backbone, pictures, stop):
                return None
            with suppress(OSError):  # It is then fitted again the next time.
                write_whole(file, pack_tensors(_KIND, _HeadInfo(), head.state_dict()))
    return head.to(backbone.device).eval().requires_grad_(False)


def _is_loaded(head: Head, file: Path) -> bool:
    with suppress(PolicyError):
        head.load_state_dict(unpack_tensors(_KIND, _HeadInfo, read_bytes(file))[1])
        return True
    return False


def _is_fitted(head: Head, backbone: Backbone, pictures: int, stop: threading.Event) -> bool:
    rng = np.random.default_rng(0)
    rooms = pictures // _PICTURES_A_ROOM
    patterns = random_patterns(rooms + 4, rng)
    features: list[Tensor] = []
    blocked: list[Tensor] = []
    for _ in range(rooms):
        if stop.is_set():
            return False
        shots = shots_of_a_room(_PICTURES_A_ROOM, SIZE, patterns, rng, with_mujoco=False)
        batch = batch_of(shots, rng)
        features += backbone.features(batch.frames).cpu()
        blocked += torch.from_numpy(batch.blocked)
    optimiser, updates = Adam(head, _LEARNING_RATE, _WEIGHT_DECAY), pictures * _PASSES // _BATCH
    for done in range(updates):
        chosen = rng.integers(len(features), size=_BATCH)
        seen, truth = (torch.stack([kind[n] for n in chosen]) for kind in (features, blocked))
        head.zero_grad()
        binary_cross_entropy_with_logits(head(seen), truth).backward()  # type: ignore[no-untyped-call]
        optimiser.step(min(1, 2 * (1 - done / updates)))
    return True

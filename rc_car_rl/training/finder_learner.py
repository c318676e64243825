"""One gradient step of the floor finder."""

import copy
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import clip_grad_norm_, fuse_conv_bn_eval

from rc_car_rl.model.devices import halved, on_device
from rc_car_rl.model.floor_finder import FloorFinder
from rc_car_rl.model.loss import marks_loss
from rc_car_rl.model.optim import Adam, Muon
from rc_car_rl.sim.scenes.batches import Batch

_ADAM_RATE, _MUON_RATE, _MUON_DECAY = 0.002, 0.025, 0.03
_WARMING_UPDATES, _COOLING_SHARE = 50, 0.8
_HORIZON_WEIGHT = 0.05
_LEFT_TO_ADAM = "down.0.0", "marks", "horizon"  # the layers at the two ends


class FinderLearner:
    """It trains with batch norms, which ``finished`` folds into the convolutions."""

    def __init__(self, seed: int, device: torch.device) -> None:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self._finder = finder = FloorFinder()
        for stage, at in _convolutions(finder):
            stage[at] = nn.Sequential(stage[at], nn.BatchNorm2d(stage[at].out_channels))
        finder.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        named = dict(finder.named_parameters())
        inner = {k: p for k, p in named.items() if p.ndim > 1 and not k.startswith(_LEFT_TO_ADAM)}
        self._muon = Muon(inner, _MUON_RATE, _MUON_DECAY)
        self._adam = Adam(
            nn.ParameterList(p for k, p in named.items() if k not in inner), _ADAM_RATE, 0
        )
        self._device, self.updates = device, 0

    @property
    def tensors(self) -> dict[str, Tensor]:
        """Return all that it has learned. Copying into these restores it."""
        parts = {"finder": self._finder.state_dict(), "adam": self._adam.state}
        parts["muon"] = self._muon.state
        return {f"{part}/{key}": t for part, own in parts.items() for key, t in own.items()}

    def update(self, batch: Batch, total_updates: int) -> None:
        """Take a step whose size falls to nothing by ``total_updates``."""
        frames, blocked, horizons = (on_device(part, self._device) for part in batch)
        with halved(self._device):
            found = self._finder(frames)
        astray = (found.horizons - horizons).abs() / found.spreads + found.spreads.log()
        loss = marks_loss(found.marks, blocked)
        self._finder.zero_grad()
        (loss + _HORIZON_WEIGHT * astray.mean()).backward()
        clip_grad_norm_(self._finder.parameters(), 1.0)
        left = (1 - self.updates / total_updates) / _COOLING_SHARE
        self.updates += 1
        share = min(self.updates / _WARMING_UPDATES, left, 1.0)
        self._adam.step(share)
        with halved(self._device):
            self._muon.step(share)

    def finished(self) -> FloorFinder:
        finder = copy.deepcopy(self._finder).eval()
        for stage, at in _convolutions(finder):
            stage[at] = fuse_conv_bn_eval(*stage[at])
        return finder.cpu().requires_grad_(False)


def _convolutions(finder: FloorFinder) -> Iterator[tuple[Any, int]]:
    """Yield each stage with the place of each of its convolutions."""
    for stage in (*finder.down, *finder.up):
        assert isinstance(stage, nn.Sequential)
        for at in range(0, len(stage), 2):
            yield stage, at

"""The segmenter: a small fully convolutional network, and its file."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import interpolate

from rc_car_rl.core.config.observation import ObservationConfig
from rc_car_rl.core.errors import LabelError, PolicyError
from rc_car_rl.model.tensor_file import pack_tensors, unpack_tensors
from rc_car_rl.policy.array_file import Header, read_bytes

_SEGMENTER_KIND = "rc_car_rl.segmenter"
_FRAMES_IN_A_BATCH = 256
_PIXELS_IN_CPU_CACHE = 1 << 16


def _layer(inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class SegmenterNetwork(nn.Module):
    """Looks at three scales. It is told each pixel's row, since a fixed camera has one horizon."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.fine = _layer(channels + 1, 16)
        self.middle = _layer(16, 24, stride=2)
        self.coarse = nn.Sequential(
            _layer(24, 32, stride=2), _layer(32, 32, dilation=2), _layer(32, 24, dilation=4)
        )
        self.up = _layer(24, 16)
        self.logits = nn.Sequential(_layer(16, 16), nn.Conv2d(16, 1, 3, padding=1))

    def forward(self, pixels: Tensor) -> Tensor:
        """Turn [n, channels, height, width], from 0 to 255, into log-odds [n, height, width]."""
        rows = torch.linspace(-2, 2, pixels.shape[2], device=pixels.device)[:, None]
        given = torch.cat(((pixels - 128) / 48, rows.expand_as(pixels[:, :1])), 1)
        fine = self.fine(given.contiguous(memory_format=torch.channels_last))
        middle = self.middle(fine)
        middle = self.up(
            middle + interpolate(self.coarse(middle), middle.shape[2:], mode="bilinear")
        )
        logits: Tensor = self.logits(fine + interpolate(middle, fine.shape[2:], mode="bilinear"))
        return logits[:, 0]


class SegmenterInfo(Header):
    format: int = 1
    observation: ObservationConfig
    updates: int
    recipe: str  # a hash of the dataset and the settings that trained it
    train_iou: float | None
    holdout_iou: float | None


@dataclass(frozen=True)
class Segmenter:
    info: SegmenterInfo
    network: SegmenterNetwork

    @property
    def digest(self) -> str:
        """Hash the weights and the image's size. The file's own bytes are in no fixed order."""
        weights = (tensor.cpu().numpy().tobytes() for tensor in self.network.state_dict().values())
        return hashlib.sha256(
            b"".join(weights) + bytes(f"{self.info.observation.shape}", "ascii")
        ).hexdigest()

    def pack(self) -> bytes:
        return pack_tensors(_SEGMENTER_KIND, self.info, self.network.state_dict())

    def chances(self, images: NDArray[np.uint8]) -> NDArray[np.float32]:
        return chances(self.network, images)


@torch.inference_mode()
def chances(network: SegmenterNetwork, images: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Return the chance that each pixel of [n, height, width, channels] is drivable."""
    found = np.empty(images.shape[:3], np.float32)
    device = next(network.parameters()).device
    at_once = max(1, _PIXELS_IN_CPU_CACHE // (images.shape[1] * images.shape[2]))
    for first in range(0, len(images), at_once):
        pixels = torch.tensor(images[first : first + at_once], device=device).permute(0, 3, 1, 2)
        found[first : first + at_once] = network.eval()(pixels.float()).sigmoid().cpu()
    return found


def in_batches(frames: NDArray[Any]) -> list[NDArray[Any]]:
    """Split an array of frames, or of their numbers, so that work on each part fits in memory."""
    return np.split(frames, range(_FRAMES_IN_A_BATCH, len(frames), _FRAMES_IN_A_BATCH))


def iou(predicted: NDArray[np.bool_], truth: NDArray[np.bool_]) -> float | None:
    """Return the intersection over union of all the pixels, or None where both are empty."""
    return (
        float((predicted & truth).sum() / union) if (union := (predicted | truth).sum()) else None
    )


def load_segmenter(file: Path) -> Segmenter:
    try:
        info, tensors = unpack_tensors(_SEGMENTER_KIND, SegmenterInfo, read_bytes(file))
        network = SegmenterNetwork(info.observation.shape[2])
        network.load_state_dict(tensors)
    except (PolicyError, RuntimeError) as error:
        raise LabelError(f"can't use the segmenter {file}: {error}") from None
    return Segmenter(info, network)

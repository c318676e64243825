"""Preparing observations and actions for a network."""

from collections.abc import Mapping

import torch
from torch import Tensor

from rc_car_rl.core.observation import SIDE, Inputs
from rc_car_rl.model.devices import on_device

InputTensors = Mapping[str, Tensor]

LUMA = 0.299, 0.587, 0.114
_STEER_SCALE_RAD = 0.25


def tensors_of(inputs: Inputs, device: torch.device | None = None) -> dict[str, Tensor]:
    return {name: on_device(values, device) for name, values in inputs.items()}


def in_grey(images: Tensor) -> Tensor:
    """Return [..., 3] RGB as [..., 1], and grey as it is."""
    if images.shape[-1] == 1:
        return images
    return (images.float() @ on_device(LUMA, images.device))[..., None]


def sides_of(inputs: InputTensors) -> Tensor:
    """Return -1 for each observation that is mirrored, and 1 for each other."""
    return inputs[SIDE] if SIDE in inputs else torch.ones_like(inputs["state"][:, 0])


def frames_as_channels(images: Tensor) -> Tensor:
    """Turn [n, frames, height, width, channels] into [n, frames * channels, height, width]."""
    return images.permute(0, 2, 3, 1, 4).flatten(3).permute(0, 3, 1, 2)


def scale_pixels(images: Tensor) -> Tensor:
    return (images.float() - 128) / 32


def scale_actions(actions: Tensor) -> Tensor:
    return torch.stack((actions[..., 0] / _STEER_SCALE_RAD, actions[..., 1] - 1), dim=-1)


def jitter_light(images: Tensor, contrast: Tensor, brightness: Tensor) -> Tensor:
    """Scale the pixels about mid-grey, and shift them by ``brightness`` quarters of their range."""
    return (images.float() - 128) * contrast + (128 + 64 * brightness)

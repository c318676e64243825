"""Preparing observations and actions for a network."""

import numpy as np

from rc_car_rl.core.view import Values

LUMA = 0.299, 0.587, 0.114
STEER_SCALE_RAD = 0.25


def in_grey(images: Values) -> Values:
    """Return [..., 3] RGB as [..., 1], and grey as it is."""
    if images.shape[-1] == 1:
        return images
    return np.asarray(images.astype(np.float32) @ np.array(LUMA, np.float32))[..., None]


def frames_as_channels(images: Values) -> Values:
    """Turn [n, frames, height, width, channels] into [n, height, width, frames * channels]."""
    n, _, height, width, _ = images.shape
    return images.transpose(0, 2, 3, 1, 4).reshape(n, height, width, -1)


def scale_pixels(images: Values) -> Values:
    return (images.astype(np.float32) - 128) / 32


def scale_actions(actions: Values) -> Values:
    return np.stack((actions[..., 0] / STEER_SCALE_RAD, actions[..., 1] - 1), -1)

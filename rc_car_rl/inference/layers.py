"""What the networks take from torch. Pictures here are [n, height, width, channels]."""

from functools import cache

import cv2
import numpy as np

from rc_car_rl.core.view import Values
from rc_car_rl.inference.weights import Weights

Pair = tuple[int, int]


class Linear:
    def __init__(self, weights: Weights, inputs: int, outputs: int, *, bias: bool = True) -> None:
        self.weight = np.ascontiguousarray(weights.take("weight", outputs, inputs).T)
        self.bias = weights.take("bias", outputs) if bias else np.zeros(outputs, np.float32)

    def __call__(self, values: Values) -> Values:
        found: Values = values.reshape(-1, values.shape[-1]) @ self.weight
        found += self.bias
        return found.reshape(*values.shape[:-1], -1)


class LayerNorm:
    def __init__(self, weights: Weights, size: int) -> None:
        self._weight, self._bias = weights.take("weight", size), weights.take("bias", size)
        self._mean = np.full((size, 1), 1 / size, np.float32)

    def __call__(self, values: Values) -> Values:
        values = values - values @ self._mean
        spread = np.sqrt((values * values) @ self._mean + np.float32(1e-5))
        return np.asarray(values / spread * self._weight + self._bias)


class Convolution:
    def __init__(
        self, weights: Weights, channels: Pair, kernel: Pair, stride: Pair, padding: Pair
    ) -> None:
        weight = weights.take("weight", channels[1], channels[0], *kernel)
        self._weight = weight.transpose(2, 3, 1, 0).reshape(-1, channels[1])
        self._bias = weights.take("bias", channels[1])
        self._kernel, self._stride, self._padding = kernel, stride, padding

    def __call__(self, pictures: Values) -> Values:
        n, height, width, channels = pictures.shape
        (tall, wide), (down, right), (top, left) = self._kernel, self._stride, self._padding
        padded = np.zeros((n, height + 2 * top, width + 2 * left, channels), np.float32)
        padded[:, top : top + height, left : left + width] = pictures
        size = (padded.shape[1] - tall) // down + 1, (padded.shape[2] - wide) // right + 1
        picture, row, pixel, number = padded.strides
        shape = n, *size, tall, wide * channels
        strides = picture, down * row, right * pixel, row, number
        patches: Values = np.ndarray(shape, np.float32, padded, strides=strides)
        found: Values = patches.reshape(-1, len(self._weight)) @ self._weight
        found += self._bias
        return found.reshape(n, *size, -1)


class Gates:
    """The two linear parts of a recurrent layer with ``count`` gates."""

    def __init__(self, weights: Weights, inputs: int, hidden: int, count: int) -> None:
        self._of_input = weights.take("weight_ih_l0", count * hidden, inputs).T
        self._of_memory = weights.take("weight_hh_l0", count * hidden, hidden).T
        self._biases = [weights.take(f"bias_{part}_l0", count * hidden) for part in ("ih", "hh")]

    def __call__(self, values: Values, memory: Values) -> tuple[Values, Values]:
        return values @ self._of_input + self._biases[0], memory @ self._of_memory + self._biases[1]


def relu(values: Values) -> Values:
    """Return ``values`` less their negative part. They may be overwritten."""
    flat = values.reshape(-1, values.shape[-1])
    return np.asarray(cv2.threshold(flat, 0, 0, cv2.THRESH_TOZERO, flat)[1]).reshape(values.shape)


def sigmoid(logits: Values) -> Values:
    return np.asarray(0.5 + 0.5 * np.tanh(logits / 2))


def softplus(logits: Values) -> Values:
    """Return minus the log of the chance that a thing of these log-odds does not happen."""
    return np.asarray(np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits))))


def log_sum_exp(logits: Values) -> Values:
    """Add log-odds over the first axis."""
    most = logits.max(0)
    return np.asarray(most + np.log(np.exp(logits - most).sum(0)))


def running_sums(values: Values) -> Values:
    """Return ``cumsum(-1)``, which is several times as slow on many short rows."""
    size = values.shape[-1]
    return np.asarray(values.reshape(-1, size) @ _triangle(size)).reshape(values.shape)


@cache
def _triangle(size: int) -> Values:
    return np.triu(np.ones((size, size), np.float32))


@cache
def averaging(size: int, parts: int) -> Values:
    """Return the [parts, size] matrix of torch's adaptive average pooling."""
    part, place = np.arange(parts)[:, None], np.arange(size)
    is_in = (place >= part * size // parts) & (place * parts < (part + 1) * size)
    return np.asarray(is_in / is_in.sum(1, keepdims=True), np.float32)


def pooled(pictures: Values, size: Pair) -> Values:
    n, height, width, channels = pictures.shape
    if (height, width) == size:
        return pictures
    rows = averaging(height, size[0]) @ pictures.reshape(n, height, -1)
    return np.asarray(averaging(width, size[1]) @ rows.reshape(n, -1, width, channels))


def read_between(grids: Values, rows: Values, columns: Values) -> Values:
    """Read [n, height, width] at [..., n, places] that have fractions. The edges go on for ever."""
    n, height, width = grids.shape
    rows, columns = rows.clip(0, height - 1), columns.clip(0, width - 1)
    top, left = np.minimum(np.floor(rows), height - 2), np.minimum(np.floor(columns), width - 2)
    at = (top * width + left).astype(np.intp) + np.arange(n)[:, None] * (height * width)
    flat, rightward = grids.ravel(), columns - left
    upper, lower = flat.take(at, mode="clip"), flat[width:].take(at, mode="clip")
    upper += rightward * (flat[1:].take(at, mode="clip") - upper)
    lower += rightward * (flat[width + 1 :].take(at, mode="clip") - lower)
    return np.asarray(upper + (rows - top) * (lower - upper))

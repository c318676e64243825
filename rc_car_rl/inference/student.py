"""The student as a ``StudentPredictor``: frames and the car's state in, a Gaussian out."""

import math
from typing import Any

import numpy as np

from rc_car_rl.core.observation import HEADING, SPEED, STEER, Inputs
from rc_car_rl.core.view import Values
from rc_car_rl.inference.dense import FEATURE_GRID
from rc_car_rl.inference.inputs import frames_as_channels, in_grey, scale_pixels
from rc_car_rl.inference.layers import (
    Convolution,
    Gates,
    LayerNorm,
    Linear,
    pooled,
    relu,
    sigmoid,
    softplus,
)
from rc_car_rl.inference.weights import Weights
from rc_car_rl.policy.file_info import StudentInfo
from rc_car_rl.policy.sequences import bounds

LEAST_STD = 0.05  # in halves of an action's range


class Student:
    def __init__(self, weights: Weights, info: StudentInfo) -> None:
        self.info, student, size = info, info.student, info.action.size
        planes, channels = student.frames * info.observation.shape[2], student.hidden // 4
        hidden, convolutions = student.hidden, weights / "convolutions"
        self._convolutions = (
            Convolution(convolutions / 0, (planes, channels), (4, 4), (2, 2), (1, 1)),
            Convolution(convolutions / 2, (channels, 2 * channels), (3, 3), (2, 2), (1, 1)),
            Convolution(convolutions / 4, (2 * channels, 2 * channels), (3, 3), (2, 2), (1, 1)),
        )
        features = 2 * channels * math.prod(FEATURE_GRID)
        self._summary = Linear(weights / "summary.1", features, 2 * hidden)
        self._norm = LayerNorm(weights / "summary.2", 2 * hidden)
        self._mixed = Linear(weights / "mixed.0", 2 * hidden + 5, hidden)
        self._gates = Gates(weights / "memory", hidden, hidden, 3) if student.recurrent else None
        self._head = Linear(weights / "head", hidden, 2 * size)
        low, high = bounds(info.action)[:, :size]
        self._middle, self._half_range = (low + high) / 2, (high - low) / 2

    def guess(self, inputs: Inputs, hidden: Any) -> tuple[Values, Values, Any]:
        images = inputs["image"] if self.info.observation.colour else in_grey(inputs["image"])
        pixels = scale_pixels(images)
        pixels[:, :-1] -= pixels[:, -1:]
        features = frames_as_channels(pixels)
        for convolution in self._convolutions:
            features = relu(convolution(features))
        features = pooled(features, FEATURE_GRID).transpose(0, 3, 1, 2).reshape(len(images), -1)
        seen = relu(self._norm(self._summary(features)))
        steps = relu(self._mixed(np.concatenate((seen, self._facts(inputs)), 1)))
        mixed = steps[-1]
        if self._gates:
            hidden = np.zeros_like(mixed) if hidden is None else hidden
            for step in steps:
                new, old = (part.reshape(3, -1) for part in self._gates(step, hidden))
                resets, keeps = sigmoid(new[:2] + old[:2])
                hidden = (1 - keeps) * np.tanh(new[2] + resets * old[2]) + keeps * hidden
            mixed = mixed + hidden
        mean, spread = self._head(mixed).reshape(2, -1)
        std = self._half_range * (softplus(spread) + LEAST_STD)
        return self._middle + self._half_range * mean, std, hidden

    def _facts(self, inputs: Inputs) -> Values:
        states, goals, student = inputs["state"], inputs["goal"], self.info.student
        turn_rad = goals[:, 1] - states[:, HEADING]
        lock_share = states[:, STEER] / self.info.action.max_steer_rad
        motion = states[:, SPEED] - 1, lock_share, goals[:, 0] - 1
        facts = np.stack((*motion, np.sin(turn_rad), np.cos(turn_rad)), -1)
        if not student.sees_state:
            facts[:, :3] = 0
        if not student.sees_heading:
            facts[:, 3:] = 0
        return facts

"""The encoder that assumes nothing of the camera or the car."""

import math
from typing import NamedTuple

import numpy as np

from rc_car_rl.core.config.learning import ModelConfig
from rc_car_rl.core.config.observation import ObservationConfig
from rc_car_rl.core.observation import SPEED, STEER, Inputs
from rc_car_rl.core.view import Values
from rc_car_rl.inference.inputs import frames_as_channels, scale_actions, scale_pixels
from rc_car_rl.inference.layers import Convolution, Gates, LayerNorm, Linear, pooled, relu, sigmoid
from rc_car_rl.inference.motion import Track
from rc_car_rl.inference.weights import Weights

FEATURE_GRID = (5, 8)


class DenseScene(NamedTuple):
    summary: Values  # [n, hidden]


class DenseEncoder:
    def __init__(self, weights: Weights, model: ModelConfig, observation: ObservationConfig):
        planes, channels = model.frames * observation.shape[2], model.hidden // 2
        hidden, convolutions = model.hidden, weights / "convolutions"
        self._convolutions = (
            Convolution(convolutions / 0, (planes, channels), (4, 4), (4, 4), (0, 0)),
            Convolution(convolutions / 2, (channels, channels), (3, 3), (2, 2), (1, 1)),
            Convolution(convolutions / 4, (channels, channels), (3, 3), (1, 1), (1, 1)),
        )
        features = channels * math.prod(FEATURE_GRID) + 2
        self._widen = Linear(weights / "summary.0", features, 2 * hidden)
        self._norm = LayerNorm(weights / "summary.1", 2 * hidden)
        self._summary = Linear(weights / "summary.3", 2 * hidden, hidden)
        self._gates, self._hidden = Gates(weights / "sequence", 2, hidden, 4), hidden
        self._path = Linear(weights / "path.0", hidden, hidden)
        self._path_norm = LayerNorm(weights / "path.1", hidden)
        self._hazard = Linear(weights / "hazard", hidden, 1)
        self._encoded: tuple[Values, Values] | None = None

    def look(self, inputs: Inputs) -> Values:
        """Return the frames' features, as [n, 1, features]."""
        features = scale_pixels(frames_as_channels(inputs["image"]))
        for convolution in self._convolutions:
            features = relu(convolution(features))
        return pooled(features, FEATURE_GRID).transpose(0, 3, 1, 2).reshape(len(features), 1, -1)

    def scene(self, features: Values, inputs: Inputs) -> DenseScene:
        now = scale_actions(inputs["state"][:, [STEER, SPEED]])
        wide = self._widen(np.concatenate((features[:, 0], now), 1))
        return DenseScene(self._summary(relu(self._norm(wide))))

    def crash_logits(self, scene: DenseScene, actions: Values, track: Track) -> Values:
        # A planner may try the same candidates at every step.
        encoded = self._encoded
        if not (encoded and np.array_equal(encoded[0], actions)):
            encoded = self._encoded = actions.copy(), self._paths(actions)
        logits = encoded[1] @ (scene.summary[..., None] * self._hazard.weight)
        return np.asarray(logits.reshape(actions.shape[:3]) + self._hazard.bias)

    def _paths(self, actions: Values) -> Values:
        """Return [n, candidates * horizon, hidden], by an LSTM."""
        steps = scale_actions(actions).reshape(-1, *actions.shape[2:])
        memory = cell = np.zeros((len(steps), self._hidden), np.float32)
        memories = []
        for step in steps.transpose(1, 0, 2):
            enters, stays, new, leaves = np.split(np.add(*self._gates(step, memory)), 4, 1)
            cell = sigmoid(stays) * cell + sigmoid(enters) * np.tanh(new)
            memory = sigmoid(leaves) * np.tanh(cell)
            memories.append(memory)
        paths = self._path_norm(self._path(np.stack(memories, 1)))
        return paths.reshape(len(actions), -1, self._hidden)

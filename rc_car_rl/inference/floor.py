"""What a model reads off the floor for a labeller's cue."""

from typing import Any

import numpy as np

from rc_car_rl.core.config.learning import ModelConfig
from rc_car_rl.core.view import Values
from rc_car_rl.inference.grid import DEPTHS, share_of_range
from rc_car_rl.inference.layers import Linear, read_between
from rc_car_rl.inference.motion import Track
from rc_car_rl.inference.weights import Weights

# The camera would look at these places from a later pose, in metres ahead and to the left.
PROBES_M = (0.0, 0.0), (0.35, -0.25), (0.35, 0.25), (0.8, -0.5), (0.8, 0.0), (0.8, 0.5)
MARKS = 3


class Floor:
    def __init__(self, weights: Weights, model: ModelConfig) -> None:
        self._marks = Linear(weights / "marks", model.hidden, MARKS * DEPTHS)
        self._mix = Linear(weights / "mix", len(PROBES_M) * (MARKS + 1), model.hidden, bias=False)

    def __call__(self, encoder: Any, scene: Any, track: Track) -> Values:
        """Return [n, poses, hidden]. One more mark says that a place is in view."""
        n, width, _ = scene.columns.shape
        marks = np.zeros((MARKS + 1, n, width + 2, DEPTHS), np.float32)  # none are out of view
        learned = self._marks(scene.columns).reshape(n, width, MARKS, DEPTHS)
        marks[:-1, :, 1:-1], marks[-1, :, 1:-1] = learned.transpose(2, 0, 1, 3), 1
        across, depth_m = encoder.sight_lines(scene, *track.places(np.array(PROBES_M)))
        columns, depths = ((across + 1) * width + 1) / 2, share_of_range(depth_m) * (DEPTHS - 1)
        read = np.stack([read_between(mark, columns, depths) for mark in marks], 1)
        return self._mix(read.reshape(-1, *read.shape[2:]).transpose(1, 2, 0))

"""Scoring how well a model predicts the crashes in a pool."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from rc_car_rl.core.config.learning import ModelConfig
from rc_car_rl.core.observation import Inputs
from rc_car_rl.model.inputs import tensors_of
from rc_car_rl.model.loss import errors
from rc_car_rl.model.network import Model, chance
from rc_car_rl.replay.pool import Pool

_SCORED_WINDOWS, _WINDOWS_AT_ONCE = 512, 64


@dataclass(frozen=True)
class CrashScore:
    """Errors in the chance of having crashed. Each array has a sum for each episode."""

    losses: NDArray[Any]
    squares: NDArray[Any]
    labels: int
    windows: int

    @classmethod
    def of(cls, sums: NDArray[Any], episodes: NDArray[Any]) -> "CrashScore":
        """Return the score of windows, from their ``_error_sums`` and the episode of each."""
        numbers = np.unique(episodes, return_inverse=True)[1]
        losses, squares, known = (np.bincount(numbers, row) for row in sums)
        return cls(losses, squares, int(known.sum()), len(episodes))

    @property
    def brier(self) -> float:
        return float(self.squares.sum() / self.labels)

    @property
    def figures(self) -> dict[str, float]:
        loss = float(self.losses.sum() / self.labels)
        return {"loss": loss, "brier": self.brier, "windows": self.windows}


def score(model: Model, pool: Pool, shapes: ModelConfig) -> CrashScore:
    """Score a model on windows spread evenly over the pool, the same ones for any model."""
    steps = np.linspace(0, pool.steps - 1, min(pool.steps, _SCORED_WINDOWS)).astype(int)
    rng, sums = np.random.default_rng(0), []
    for part in np.split(steps, range(_WINDOWS_AT_ONCE, len(steps), _WINDOWS_AT_ONCE)):
        windows = pool.windows(part, shapes, rng)
        labels = np.where(windows.known, windows.crashed, np.float32(np.nan))
        actions = windows.actions[:, None]
        sums.append(_error_sums(model, windows.inputs, actions, labels[:, None]))
    return CrashScore.of(np.concatenate(sums, axis=1), pool.episodes_of(steps))


@torch.no_grad()
def _error_sums(
    model: Model, inputs: Inputs, actions: NDArray[Any], labels: NDArray[Any]
) -> NDArray[Any]:
    """Return [(cross-entropy, square, known labels), n] of the ensemble's mean.

    The arrays are shaped as in ``Examples``, and the ``labels`` are of collisions.
    """
    sight = model.see(tensors_of(inputs, model.device))
    truth = torch.as_tensor(labels, device=model.device)
    said = model.predict(sight, torch.as_tensor(actions, device=model.device)).cues["collision"]
    agreed = torch.log1p(-chance(said).mean(0).clamp(max=1 - 1e-6))
    wrong = [errors(loss, agreed, truth, is_chance=True) for loss in ("cross_entropy", "squared")]
    return torch.stack((*wrong, ~truth.isnan())).sum((2, 3)).cpu().numpy()

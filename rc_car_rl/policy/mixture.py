"""A distribution over one action."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Mixture(NamedTuple):
    """Gaussians that share one diagonal covariance, in rad and m/s. No limit cuts them off."""

    log_weights: NDArray[Any]  # [parts]
    means: NDArray[Any]  # [parts, action]
    stds: NDArray[Any]  # [action]

    @classmethod
    def gaussian(cls, mean: NDArray[Any], std: NDArray[Any]) -> "Mixture":
        return cls(np.zeros(1), mean[None], std)

    def log_density(self, action: NDArray[Any]) -> float:
        gaps = (action.astype(float) - self.means) / self.stds
        parts = -(gaps**2 + math.log(math.tau)) / 2 - np.log(self.stds)
        return float(np.logaddexp.reduce(self.log_weights + parts.sum(axis=1)))

    def sample(self, rng: np.random.Generator) -> NDArray[Any]:
        part = rng.choice(len(self.means), p=np.exp(self.log_weights))
        return np.asarray(rng.normal(self.means[part], self.stds))

"""The optimisers, and the moving average of weights."""

from collections.abc import Iterable, Mapping

import torch
from torch.optim.adam import adam

_KEYS = ("exp_avg", "exp_avg_sq", "step")
_MOMENTUM = 0.9


class Adam:
    """Adam with decoupled weight decay, which spares biases and the physical constants.

    It calls torch's function, since torch's class imports the compiler and so doubles a trainer's
    start. ``state`` is keyed by "parameter/key", as a checkpoint holds it.
    """

    def __init__(self, model: torch.nn.Module, learning_rate: float, decay: float) -> None:
        self._decay = decay
        self._learning_rate = learning_rate
        self._parameters: dict[str, torch.Tensor] = dict(model.named_parameters())
        self.state = {
            f"{name}/{key}": parameter.new_zeros(())
            if key == "step"
            else torch.zeros_like(parameter)
            for name, parameter in self._parameters.items()
            for key in _KEYS
        }

    @torch.no_grad()
    def step(self, share: float = 1.0, skip: torch.Tensor | None = None) -> None:
        """Take one step, at that share of the learning rate, unless ``skip`` holds True.

        The device decides that, so nobody waits for it.
        """
        learning_rate = share * self._learning_rate
        grads = {name: p.grad for name, p in self._parameters.items() if p.grad is not None}
        parameters = [self._parameters[name] for name in grads]
        if skip is None:
            skip = parameters[0].new_zeros((), dtype=torch.bool)
        if weights := [parameter for parameter in parameters if parameter.ndim > 1]:
            torch._foreach_mul_(weights, torch.where(skip, 1.0, 1 - learning_rate * self._decay))
        means, squares, steps = ([self.state[f"{name}/{key}"] for name in grads] for key in _KEYS)
        adam(
            parameters,
            list(grads.values()),
            means,
            squares,
            [],
            steps,
            fused=True,
            found_inf=skip.float(),
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=learning_rate,
            weight_decay=0,
            eps=1e-8,
            maximize=False,
        )

    def load(self, state: dict[str, torch.Tensor]) -> None:
        """Take a checkpoint's state, which may be empty before the first update."""
        for key in state.keys() & self.state.keys():
            self.state[key].copy_(state[key])


class Muon:
    """Momentum whose step moves a matrix equally far in every direction.

    The floor finder learns more from a picture by this than by Adam. Torch's takes no convolutions.
    """

    def __init__(
        self, weights: Mapping[str, torch.Tensor], learning_rate: float, decay: float
    ) -> None:
        self._weights, self._learning_rate, self._decay = weights, learning_rate, decay
        self.state = {name: torch.zeros_like(weight) for name, weight in weights.items()}

    @torch.no_grad()
    def step(self, share: float) -> None:
        learning_rate = share * self._learning_rate
        for name, weight in self._weights.items():
            assert weight.grad is not None
            ahead = weight.grad.lerp(self.state[name].lerp_(weight.grad, 1 - _MOMENTUM), _MOMENTUM)
            weight.mul_(1 - learning_rate * self._decay)
            weight.sub_(_evened(ahead.flatten(1)).reshape(weight.shape), alpha=learning_rate)


def _evened(matrix: torch.Tensor) -> torch.Tensor:
    """Return the matrix with each singular value near 1, by Newton and Schulz's iteration."""
    if len(matrix) > matrix.shape[1]:
        return _evened(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(4):
        square = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * square @ square - 4.775 * square) @ matrix
    return matrix


@torch.no_grad()
def move_average(
    averaged: Iterable[torch.Tensor], trained: Iterable[torch.Tensor], share: float
) -> None:
    """Move each averaged weight that share of the way to its trained one."""
    torch._foreach_lerp_(list(averaged), list(trained), share)

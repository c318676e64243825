"""The optimiser, and the moving average of weights."""

from collections.abc import Iterable

import torch
from torch.optim.adam import adam

_KEYS = ("exp_avg", "exp_avg_sq", "step")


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


@torch.no_grad()
def move_average(
    averaged: Iterable[torch.Tensor], trained: Iterable[torch.Tensor], share: float
) -> None:
    """Move each averaged weight that share of the way to its trained one."""
    torch._foreach_lerp_(list(averaged), list(trained), share)

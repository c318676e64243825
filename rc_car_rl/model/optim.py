"""The optimiser, the moving average of weights, and the device to train on."""

from collections.abc import Iterable

import torch
from torch.optim.adam import adam

from rc_car_rl.core.errors import ConfigError

_KEYS = ("exp_avg", "exp_avg_sq", "step")


class Adam:
    """Adam with decoupled weight decay, which spares biases and the physical constants.

    It calls torch's function, since torch's class imports the compiler and so doubles a trainer's
    start. ``state`` is keyed by "parameter/key", as a checkpoint holds it.
    """

    def __init__(self, model: torch.nn.Module, learning_rate: float, decay: float) -> None:
        self._decay = decay
        self._learning_rate = learning_rate
        self._parameters = dict(model.named_parameters())
        self.state = {
            f"{name}/{key}": parameter.new_zeros(())
            if key == "step"
            else torch.zeros_like(parameter)
            for name, parameter in self._parameters.items()
            for key in _KEYS
        }

    @torch.no_grad()
    def step(self, share: float = 1.0) -> None:
        """Take one step, at that share of the learning rate."""
        learning_rate = share * self._learning_rate
        grads = {name: p.grad for name, p in self._parameters.items() if p.grad is not None}
        for name in grads:
            if self._parameters[name].ndim > 1:
                self._parameters[name].mul_(1 - learning_rate * self._decay)
        means, squares, steps = ([self.state[f"{name}/{key}"] for name in grads] for key in _KEYS)
        adam(
            [self._parameters[name] for name in grads],
            list(grads.values()),
            means,
            squares,
            [],
            steps,
            fused=True,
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
    for average, weight in zip(averaged, trained, strict=True):
        average.lerp_(weight, share)


def device_of(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise ConfigError(f"trainer.device is {name}, but torch finds no such device")
    return device

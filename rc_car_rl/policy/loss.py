"""How wrong the model is about a batch of windows."""

import torch
from torch import Tensor

from rc_car_rl.policy.model import CollisionModel
from rc_car_rl.replay.pool import Windows


def errors(model: CollisionModel, windows: Windows) -> tuple[Tensor, Tensor]:
    """Cross-entropy and squared error of "has crashed by step h", for each label that is known."""
    device = model.hazard.weight.device
    images, states, actions, crashed, known = (
        torch.as_tensor(array, device=device)
        for array in (
            windows.images,
            windows.states,
            windows.actions,
            windows.crashed,
            windows.known,
        )
    )
    log_survival = model(images, states, actions)
    chance = -torch.expm1(log_survival)
    cross_entropy = -torch.where(crashed, torch.log(chance + 1e-6), log_survival)
    return cross_entropy[known], (chance.detach() - crashed.float())[known] ** 2

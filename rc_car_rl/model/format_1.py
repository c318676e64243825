"""Policies and checkpoints of format 1: one dense encoder, which predicts collisions alone."""

from torch import Tensor

from rc_car_rl.inference.weights import is_absent_from_format_1, renamed_from_format_1
from rc_car_rl.model.network import Model


def renamed(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {renamed_from_format_1(name): tensor for name, tensor in tensors.items()}


def weights_for(model: Model, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Return a full set of weights, in which the motion and the heads stay untrained."""
    own = model.state_dict()
    return {name: own[name] for name in own if is_absent_from_format_1(name)} | renamed(tensors)

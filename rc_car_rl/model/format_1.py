"""Policies and checkpoints of format 1: one dense encoder, which predicts collisions alone."""

from torch import Tensor

from rc_car_rl.model.network import Model


def renamed(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {
        f"members.0.encoder.{name.replace('scene.', 'summary.')}": tensor
        for name, tensor in tensors.items()
    }


def weights_for(model: Model, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Return a full set of weights, in which the motion and the heads stay untrained."""
    own = model.state_dict()
    return {name: own[name] for name in own if ".encoder." not in name} | renamed(tensors)

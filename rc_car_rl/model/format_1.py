"""Policies and checkpoints of format 1: one dense encoder, which predicts collisions alone."""

from torch import Tensor

from rc_car_rl.model.network import Model


def renamed(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {
        f"members.0.encoder.{name.replace('scene.', 'summary.')}": tensor
        for name, tensor in tensors.items()
    }


def weights_for(model: Model, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """The motion and the heads stay untrained: at the config's guesses, and with no takeover."""
    own = model.state_dict()
    return {name: own[name] for name in own if ".encoder." not in name} | renamed(tensors)

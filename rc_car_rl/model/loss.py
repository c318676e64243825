"""The one loss: each cue at each step, and the terminal value, wherever its label is known."""

from typing import NamedTuple

import torch
from torch import Tensor

from rc_car_rl.core.config.learning import Loss, TrainerConfig
from rc_car_rl.model.network import Model, Prediction, chance
from rc_car_rl.replay.examples import Bootstrap


class Losses(NamedTuple):
    """[opinions, n] each."""

    total: Tensor
    collision: Tensor
    surprise: Tensor  # about crashes, within the horizon and beyond


def errors(loss: Loss, said: Tensor, labels: Tensor, *, is_chance: bool) -> Tensor:
    """0 where a label is NaN. A chance comes as ``Prediction`` gives it."""
    known, labels = ~labels.isnan(), labels.nan_to_num()
    guess = chance(said) if is_chance else said
    if loss == "cross_entropy":
        return known * -(labels * torch.log(guess + 1e-6) + (1 - labels) * said)
    gap = (guess - labels).abs()
    return known * (gap**2 if loss == "squared" else torch.where(gap < 1, gap**2 / 2, gap - 0.5))


def losses(
    model: Model,
    prediction: Prediction,
    labels: dict[str, Tensor],
    values: Tensor | None,
    trainer: TrainerConfig,
) -> Losses:
    """``labels`` are [n, candidates, horizon], and ``values`` are [opinions, n]."""
    parts = {}
    for name, truth in labels.items():
        cue = model.config.all_cues[name]
        wrong = errors(
            cue.loss, prediction.cues[name], truth, is_chance=cue.loss == "cross_entropy"
        )
        parts[name] = cue.weight * wrong.mean((2, 3))
    total, surprise = torch.stack(list(parts.values())).sum(0), parts["collision"]
    if values is not None and prediction.value is not None:
        wrong = errors(trainer.value_loss, prediction.value[..., 0], values, is_chance=True)
        total, surprise = total + wrong, surprise + wrong
    return Losses(total, parts["collision"], surprise)


@torch.no_grad()
def value_labels(target: Model, chooser: Model, sequel: Bootstrap, sequences: Tensor) -> Tensor:
    """[members, n]: what was seen to follow the horizon, and then the safest of ``sequences``.

    One network picks the sequence and ``target`` rates it. That is double estimation where they
    differ, and it keeps a sequence that is underrated by chance from setting the label.
    """
    images, states, seen, discount = (
        torch.as_tensor(array, device=sequences.device) for array in vars(sequel).values()
    )
    actions = sequences.expand(len(states), -1, -1, -1)

    def dangers(model: Model) -> Tensor:
        return model.danger(model.predict(model.see(images, states), actions))

    rated = dangers(target)
    safest = (rated if chooser is target else dangers(chooser)).argmin(-1, keepdim=True)
    return seen + discount * rated.gather(-1, safest)[..., 0]

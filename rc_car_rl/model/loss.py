"""The losses: on each cue and the terminal value where their labels are known, and on ranges."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, max_pool1d

from rc_car_rl.core.config.learning import Loss, TrainerConfig
from rc_car_rl.model.devices import on_device
from rc_car_rl.model.floor_finder import Found
from rc_car_rl.model.inputs import tensors_of
from rc_car_rl.model.network import Model, Prediction, chance
from rc_car_rl.model.ranges import clear_and_ranges
from rc_car_rl.replay.examples import Bootstrap

# Parallax is sometimes plain wrong, so this share of its belief is spread over all ranges.
_MISLED_SHARE = 0.1
_THIN_COLUMNS, _THIN_WEIGHT = 7, 7.0


class Losses(NamedTuple):
    """The loss of each example, as [opinions, n]."""

    total: Tensor
    collision: Tensor
    surprise: Tensor  # about crashes, within the horizon and beyond


def errors(loss: Loss, predicted: Tensor, labels: Tensor, *, is_chance: bool) -> Tensor:
    """Return each error, or 0 where the label is NaN. A chance comes as ``Prediction`` has it."""
    known = ~labels.isnan()
    labels = labels.nan_to_num()
    guess = chance(predicted) if is_chance else predicted
    if loss == "cross_entropy":
        return known * -(labels * torch.log(guess + 1e-6) + (1 - labels) * predicted)
    gap = (guess - labels).abs()
    return known * (gap**2 if loss == "squared" else torch.where(gap < 1, gap**2 / 2, gap - 0.5))


def losses(
    model: Model,
    prediction: Prediction,
    labels: dict[str, Tensor],
    values: Tensor | None,
    trainer: TrainerConfig,
) -> Losses:
    """Score a prediction on ``labels`` [n, candidates, horizon] and ``values`` [opinions, n]."""
    parts = {}
    for name, truth in labels.items():
        cue = model.config.all_cues[name]
        is_chance = cue.loss == "cross_entropy"
        wrong = errors(cue.loss, prediction.cues[name], truth, is_chance=is_chance)
        parts[name] = cue.weight * wrong.mean((2, 3))
    total = torch.stack(list(parts.values())).sum(0)
    surprise = parts["collision"]
    if values is not None and prediction.value is not None:
        wrong = errors(trainer.value_loss, prediction.value[..., 0], values, is_chance=True)
        total = total + wrong
        surprise = surprise + wrong
    return Losses(total, parts["collision"], surprise)


def range_losses(ranges: Tensor, likelihoods: Tensor) -> Tensor:
    """Score a prediction's ``ranges`` on how well each range explains what the camera saw.

    The ``likelihoods`` are [n, columns, bins]. Where they are level, they teach nothing.
    """
    explained = (ranges.exp() * likelihoods).sum(-1) + _MISLED_SHARE * likelihoods.mean(-1)
    return -explained.log().mean(-1)


def straying(ranges: Tensor, marked: Tensor) -> Tensor:
    """Score a prediction's ``ranges`` on how far they are from what the floor finder says."""
    return -(clear_and_ranges(marked)[1].exp() * ranges).sum(-1).mean(-1)


def marks_loss(marks: Tensor, blocked: Tensor) -> Tensor:
    """Score a floor finder's marks. A table's leg has few cells, so what is thin counts more."""
    cores = -max_pool1d(-blocked, _THIN_COLUMNS, 1, _THIN_COLUMNS // 2)
    thin = blocked - max_pool1d(cores, _THIN_COLUMNS, 1, _THIN_COLUMNS // 2)
    return binary_cross_entropy_with_logits(marks, blocked, 1 + _THIN_WEIGHT * thin)


def lesson_loss(found: Found, blocked: Tensor, horizon: float) -> Tensor:
    """Score a floor finder on a teacher's marks, and keep it to the car's known horizon."""
    return marks_loss(found.marks, blocked) + 0.1 * (found.horizons - horizon).abs().mean()


@torch.no_grad()
def value_labels(target: Model, chooser: Model, bootstrap: Bootstrap, sequences: Tensor) -> Tensor:
    """Label the value, [members, n], by what was seen and then by the safest of ``sequences``.

    One network picks the sequence and ``target`` rates it. That is double estimation where they
    differ, and it keeps a sequence that is underrated by chance from setting the label.
    """
    inputs = tensors_of(bootstrap.inputs, sequences.device)
    seen = on_device(bootstrap.seen, sequences.device)
    discount = on_device(bootstrap.discount, sequences.device)
    actions = sequences.expand(len(seen), -1, -1, -1)

    def dangers(model: Model) -> Tensor:
        return model.danger(model.predict(model.see(inputs), actions))

    rated = dangers(target)
    safest = (rated if chooser is target else dangers(chooser)).argmin(-1, keepdim=True)
    return seen + discount * rated.gather(-1, safest)[..., 0]

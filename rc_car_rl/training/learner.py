"""One gradient step on one batch."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from rc_car_rl.core.calibration import Calibration
from rc_car_rl.core.config.learning import Encoder
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.model.file import Policy, new_model
from rc_car_rl.model.inputs import jitter_light, tensors_of
from rc_car_rl.model.loss import losses, range_losses, value_labels
from rc_car_rl.model.network import Model
from rc_car_rl.model.optim import Adam, device_of, move_average
from rc_car_rl.policy.sequences import lattice
from rc_car_rl.replay.examples import Examples

_AVERAGE_OVER_UPDATES = 100
_TARGET_SEQUENCES = 27


class Learner:
    """The model that is being trained, with its optimiser and the copies that follow it.

    ``averaged`` follows the trained weights with a lag. It is steadier, and is what drives.
    """

    def __init__(self, config: Config, cue_versions: Mapping[str, str] | None = None) -> None:
        self._config = config
        self._device = device_of(config.trainer.device)
        torch.set_num_threads(config.trainer.threads)
        sequences = lattice(config.action, _TARGET_SEQUENCES, config.model.horizon)
        self._sequences = self._tensor(sequences)
        self.reset(config.model.usual_encoder)
        self.updates = 0
        # The cap on updates goes by these three, and the checkpoint keeps them.
        self.cue_versions = dict.fromkeys(config.model.cues, "") | dict(cue_versions or {})
        self.relabelled_at = 0  # the updates that were done when labels were last new or edited
        self.episodes: set[int] | None = None  # a hash of each that it learns from, if known

    @property
    def target(self) -> Model:
        """Return the copy that gives the value's labels. It needs ``model.terminal_value``."""
        return self.models["target"]

    def start_from(self, policy: Policy) -> None:
        policy.info.check_fits(self._config, "observation")
        self.reset(policy.info.model.encoder or "grid")
        policy.info.check_fits_model(self.model.config)
        for model in self.models.values():
            model.start_from(policy.model)

    def update(self, batch: Examples) -> tuple[float, NDArray[Any]]:
        """Take one step. Return the loss on collisions, and each example's surprise."""
        config, model = self._config.trainer, self.model
        seed = np.random.default_rng((self._config.seed, self.updates)).integers(2**63)
        generator = torch.Generator().manual_seed(int(seed))
        inputs = tensors_of(batch.inputs, self._device)
        weights = self._tensor(batch.weights.T)
        noise = torch.randn((2, len(batch.actions), 1, 1, 1, 1), generator=generator)
        log_contrast, brightness = self._tensor(config.light_jitter * noise)
        if "image" in inputs:
            inputs["image"] = jitter_light(inputs["image"], log_contrast.exp(), brightness)
        prediction = model.predict(model.see(inputs, 1, generator), self._tensor(batch.actions))
        values = None
        if batch.bootstrap:
            chooser = model if config.double else self.target
            values = value_labels(self.target, chooser, batch.bootstrap, self._sequences)
        labels = {name: self._tensor(truth) for name, truth in batch.labels.items()}
        found = losses(model, prediction, labels, values, config)
        loss = (found.total * weights).mean(1).sum()
        if batch.ranges is not None and prediction.ranges is not None:
            # These are unweighted, since the frames before a crash are the ones with things near.
            wrong = range_losses(prediction.ranges, self._tensor(batch.ranges))
            loss = loss + config.parallax_weight * wrong.mean(1).sum()
        self._step(loss)
        surprises = found.surprise.detach().mean(0).cpu().numpy()
        return (found.collision * weights).mean().item(), surprises

    def calibrate(self, calibration: Calibration) -> None:
        for model in self.models.values():
            model.calibrate(calibration)

    def reset(self, encoder: Encoder) -> None:
        """Start again from untrained weights, with this kind of encoder."""
        config = self._config
        self.model = new_model(config, encoder).to(self._device)
        self.averaged = self._frozen_copy()
        self.models = {"model": self.model, "averaged": self.averaged}
        if config.model.terminal_value:
            self.models["target"] = self._frozen_copy()
        self.optimiser = Adam(self.model, config.trainer.learning_rate, config.trainer.weight_decay)
        self._trained = list(self.model.parameters())
        self._lagging = list(self.averaged.parameters())

    def _frozen_copy(self) -> Model:
        return copy.deepcopy(self.model).requires_grad_(False).to(self._device)

    def _step(self, loss: torch.Tensor) -> None:
        config = self._config.trainer
        self.model.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        if not torch.nn.utils.clip_grad_norm_(self._trained, 1.0, foreach=True).isfinite():
            raise RcCarError("training diverged; lower trainer.learning_rate and start it again")
        self.optimiser.step()
        self.updates += 1
        move_average(self._lagging, self._trained, 1 / min(self.updates, _AVERAGE_OVER_UPDATES))
        since = self.updates - config.target_first_update
        if "target" in self.models and since >= 0 and since % config.target_every_updates == 0:
            self.target.load_state_dict(self.model.state_dict())

    def _tensor(self, array: Any) -> torch.Tensor:
        return torch.as_tensor(array, device=self._device)

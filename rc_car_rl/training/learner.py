"""One gradient step on one batch."""

import copy
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from rc_car_rl.core.calibration import Calibration
from rc_car_rl.core.config.learning import Encoder
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import PolicyError, RcCarError
from rc_car_rl.model.devices import faster_device, first_device, on_device
from rc_car_rl.model.file import Policy, new_model, start_model
from rc_car_rl.model.inputs import InputTensors, jitter_light, tensors_of
from rc_car_rl.model.loss import lesson_loss, losses, range_losses, straying, value_labels
from rc_car_rl.model.network import Model
from rc_car_rl.model.optim import Adam, move_average
from rc_car_rl.policy.sequences import lattice
from rc_car_rl.replay.examples import Examples
from rc_car_rl.teacher.lessons import Lesson

_AVERAGE_OVER_UPDATES = 100
_TARGET_SEQUENCES = 27
_LESSONS_SHARE = 0.075  # of the learning rate, since the floor finder has much to lose
# Paths that are guesses lead through walls, and would teach that nothing is ever in the way. A car
# with only those is held this firmly to what its floor finder says.
_FINDERS_WEIGHT = 4.0


class Outcomes(NamedTuple):
    """How some updates went, oldest first."""

    losses: list[float]  # on collisions
    surprises: NDArray[Any]  # [updates, examples]


class Learner:
    """The model that is being trained, with its optimiser and the copies that follow it.

    ``averaged`` follows the trained weights with a lag. It is steadier, and is what drives.
    An update never waits for the device, so call ``outcomes`` before saving any weights.
    """

    def __init__(
        self,
        config: Config,
        cue_versions: Mapping[str, str] | None = None,
        device: torch.device | None = None,
    ) -> None:
        self._config = config
        self.device = device or first_device(config.trainer.device)
        # The choice waits for a batch, and for the encoder that a checkpoint may bring.
        self._must_choose_device = not device and config.trainer.device == "auto"
        torch.set_num_threads(config.trainer.threads)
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
        self.fits_any_car = policy.info.fits_any_car
        if self.fits_any_car and policy.model.marked:
            if (encoder := self.model.config.encoder) != "pretrained":
                raise PolicyError(f"its model.encoder is pretrained, and this has {encoder}")
            if self.model.config.terminal_value:
                raise PolicyError("it can't take model.terminal_value")
            weights = start_model(policy.model.marked.finder, self._config).state_dict()
            for model in self.models.values():
                model.load_state_dict(weights)
            return
        policy.info.check_fits_model(self.model.config)
        for model in self.models.values():
            model.start_from(policy.model)

    def update(self, batch: Examples | None, lesson: Lesson | None = None) -> None:
        """Learn from the car's own drives, from a teacher's marks, or from both."""
        if batch:
            self._learn_from(batch)
        if lesson and self.model.marked:
            frames, blocked = self._tensor(lesson.frames), self._tensor(lesson.blocked)
            found = self.model.marked.finder(frames)
            self._step(lesson_loss(found, blocked, lesson.horizon), _LESSONS_SHARE)
        config = self._config.trainer
        self.updates += 1
        self.fits_any_car = False
        move_average(self._lagging, self._trained, 1 / min(self.updates, _AVERAGE_OVER_UPDATES))
        since = self.updates - config.target_first_update
        if "target" in self.models and since >= 0 and since % config.target_every_updates == 0:
            move_average(self.target.parameters(), self._trained, 1.0)

    def _learn_from(self, batch: Examples) -> None:
        if self._must_choose_device:
            self._must_choose_device = False
            self.move_to(faster_device(partial(self._rehearsal, batch)))
        config, model = self._config.trainer, self.model
        seed = np.random.default_rng((self._config.seed, self.updates)).integers(2**63)
        generator = self._generator.manual_seed(int(seed))
        inputs = tensors_of(batch.inputs, self.device)
        weights = self._tensor(batch.weights.T)
        shape = 2, len(batch.actions), 1, 1, 1, 1
        noise = torch.randn(shape, generator=generator, device=self.device)
        log_contrast, brightness = config.light_jitter * noise
        if "image" in inputs:
            inputs["image"] = jitter_light(inputs["image"], log_contrast.exp(), brightness)
        sight = model.see(inputs, 1, generator)
        prediction = model.predict(sight, self._tensor(batch.actions))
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
        if sight.marked is not None and sight.ranges is not None and self._guesses_paths(inputs):
            loss = loss + _FINDERS_WEIGHT * straying(sight.ranges, sight.marked).mean(1).sum()
        norm = self._step(loss)
        with torch.no_grad():
            outcome = norm, (found.collision * weights).mean(), found.surprise.mean(0)
            self._unread.append(torch.hstack(outcome))

    def outcomes(self) -> Outcomes:
        """Wait for the updates since the last call. Raise RcCarError if one of them diverged."""
        rows = torch.stack(self._unread).cpu().numpy() if self._unread else np.empty((0, 2))
        if not np.isfinite(rows[:, 0]).all():
            raise RcCarError("training diverged; lower trainer.learning_rate and start it again")
        self._unread.clear()
        return Outcomes(rows[:, 1].tolist(), rows[:, 2:])

    def calibrate(self, calibration: Calibration) -> None:
        for model in self.models.values():
            model.calibrate(calibration)

    def reset(self, encoder: Encoder) -> None:
        """Start again from untrained weights, with this kind of encoder."""
        self.model = new_model(self._config, encoder)
        self.averaged = self._frozen_copy()
        self.fits_any_car = False  # True from a start policy until the first update
        self.models = {"model": self.model, "averaged": self.averaged}
        if self._config.model.terminal_value:
            self.models["target"] = self._frozen_copy()
        self._unread: list[torch.Tensor] = []  # the gradient's norm, the loss and the surprises
        self._place(self.device)

    def move_to(self, device: torch.device) -> None:
        state = self.optimiser.state
        self._place(device)
        self.optimiser.load(state)

    def _place(self, device: torch.device) -> None:
        """Put the models on a device, with a new optimiser."""
        config, self.device = self._config, device
        for model in self.models.values():
            model.to(device)
        self.optimiser = Adam(self.model, config.trainer.learning_rate, config.trainer.weight_decay)
        self._trained = list(self.model.parameters())
        self._lagging = list(self.averaged.parameters())
        self._generator = torch.Generator(device)
        sequences = lattice(config.action, _TARGET_SEQUENCES, config.model.horizon)
        self._sequences = self._tensor(sequences)

    def _rehearsal(self, batch: Examples, device: torch.device) -> Callable[[], None]:
        twin = Learner(self._config, device=device)
        twin.reset(self.model.config.encoder or "grid")
        return partial(twin.update, batch)

    def _guesses_paths(self, inputs: InputTensors) -> bool:
        calibration = self.model.calibration
        return not ("scan" in inputs or (calibration and calibration.steering.is_measured))

    def _frozen_copy(self) -> Model:
        return copy.deepcopy(self.model).requires_grad_(False)

    def _step(self, loss: torch.Tensor, share: float = 1.0) -> torch.Tensor:
        """Step down the gradient, if it is finite, and return its norm."""
        self.model.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        norm = torch.nn.utils.clip_grad_norm_(self._trained, 1.0)
        self.optimiser.step(share, skip=~norm.isfinite())
        return norm

    def _tensor(self, array: Any) -> torch.Tensor:
        return on_device(array, self.device)

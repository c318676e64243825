"""The model, its optimiser and its checkpoint."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from rc_car_rl.core.config.learning import Encoder
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import PolicyError, RcCarError
from rc_car_rl.core.files import write_whole
from rc_car_rl.model import format_1
from rc_car_rl.model.file import Policy, new_model
from rc_car_rl.model.loss import losses, value_labels
from rc_car_rl.model.network import Model
from rc_car_rl.model.optim import Adam, device_of
from rc_car_rl.model.tensor_file import Header, pack_tensors, read_bytes, unpack_tensors
from rc_car_rl.policy.sequences import lattice
from rc_car_rl.replay.examples import Examples

CHECKPOINT_KIND = "rc_car_rl.checkpoint"
_AVERAGE_OVER_UPDATES = 100
_TARGET_SEQUENCES = 27


class CheckpointInfo(Header):
    format: int = 3
    updates: int
    version: int
    encoder: Encoder = "dense"  # the only one that format 1 had
    cues: dict[str, str] = {}  # noqa: RUF012
    relabelled_at: int = 0
    episodes: list[int] | None = None  # from format 3 on


class Learner:
    """``averaged`` follows the trained weights with a lag. It is steadier, and is what drives.

    ``labels`` has the version of each cue's labeller, and ``relabelled_at`` the updates that had
    been done when one was last new or the pools were last edited. ``episodes`` has a hash of each
    episode that it learns from, and is None where nobody has said.
    """

    def __init__(self, config: Config, labels: Mapping[str, str] | None = None) -> None:
        self._labels = dict.fromkeys(config.model.cues, "") | dict(labels or {})
        self._config, self._device = config, device_of(config.trainer.device)
        torch.set_num_threads(config.trainer.threads)
        sequences = lattice(config.action, _TARGET_SEQUENCES, config.model.horizon)
        self._sequences = torch.as_tensor(sequences, device=self._device)
        self._begin("grid")
        self.updates = self.relabelled_at = 0
        self.episodes: set[int] | None = None

    @property
    def target(self) -> Model:
        """Only a model with a terminal value has one."""
        return self._models["target"]

    def start_from(self, policy: Policy) -> None:
        policy.info.check_fits(self._config, "observation")
        self._begin(policy.info.model.encoder or "grid")
        policy.info.check_fits_model(self.model.config)
        for model in self._models.values():
            model.start_from(policy.model)

    def update(self, batch: Examples) -> tuple[float, NDArray[Any]]:
        """Returns the loss on collisions, and how much each example surprised the model."""
        config, model = self._config.trainer, self.model
        seed = np.random.default_rng((self._config.seed, self.updates)).integers(2**63)
        generator = torch.Generator().manual_seed(int(seed))
        images, states, actions, weights = map(
            self._tensor, (batch.images, batch.states, batch.actions, batch.weights.T)
        )
        gain, shift = self._tensor(
            config.light_jitter * torch.randn((2, len(images), 1, 1, 1, 1), generator=generator)
        )
        lit = (images.float() - 128) * gain.exp() + (128 + 64 * shift)
        prediction = model.predict(model.see(lit, states, 1, generator), actions)
        values = None
        if batch.sequel:
            chooser = model if config.double else self.target
            values = value_labels(self.target, chooser, batch.sequel, self._sequences)
        labels = {name: self._tensor(truth) for name, truth in batch.labels.items()}
        found = losses(model, prediction, labels, values, config)
        self._step((found.total * weights).mean(1).sum())
        surprises = found.surprise.detach().mean(0).cpu().numpy()
        return (found.collision * weights).mean().item(), surprises

    def save(self, path: Path, version: int) -> None:
        tensors = {f"adam/{key}": value for key, value in self._optimiser.state.items()}
        for role, model in self._models.items():
            tensors |= {f"{role}/{name}": value for name, value in model.state_dict().items()}
        encoder = self.model.config.encoder
        assert encoder
        info = CheckpointInfo(
            updates=self.updates,
            version=version,
            encoder=encoder,
            cues=self._labels,
            relabelled_at=self.relabelled_at,
            episodes=None if self.episodes is None else sorted(self.episodes),
        )
        write_whole(path, pack_tensors(CHECKPOINT_KIND, info, tensors))

    def load(self, path: Path) -> int:
        """Returns the version of the policy that was published with the checkpoint."""
        try:
            info, tensors = unpack_tensors(CHECKPOINT_KIND, CheckpointInfo, read_bytes(path))
            self._begin(info.encoder)
            for role, model in self._models.items():
                own = _under(f"{role}/", tensors)
                model.take(format_1.weights_for(model, own) if info.format == 1 else own, info.cues)
            state = _under("adam/", tensors)
            if info.cues.keys() != self._labels.keys():
                state = {key: value for key, value in state.items() if ".heads." not in key}
            self._optimiser.load(format_1.renamed(state) if info.format == 1 else state)
        except (PolicyError, RuntimeError) as error:
            reason = error if isinstance(error, PolicyError) else "it is for another model"
            raise PolicyError(
                f"can't resume from {path}: {reason}. Move it aside to train on from the "
                "run's newest policy."
            ) from None
        self.updates = info.updates
        self.episodes = None if info.episodes is None else set(info.episodes)
        is_new = not self._labels.items() <= info.cues.items()
        self.relabelled_at = info.updates if is_new else info.relabelled_at
        return info.version

    def _begin(self, encoder: Encoder) -> None:
        config = self._config
        self.model = new_model(config, encoder).to(self._device)
        self._models = {"model": self.model}
        for role in ("averaged", *["target"] * config.model.terminal_value):
            self._models[role] = copy.deepcopy(self.model).requires_grad_(False).to(self._device)
        self.averaged = self._models["averaged"]
        self._optimiser = Adam(
            self.model, config.trainer.learning_rate, config.trainer.weight_decay
        )
        self._trained, self._lagging = (
            list(self.model.parameters()),
            list(self.averaged.parameters()),
        )

    def _step(self, loss: torch.Tensor) -> None:
        config = self._config.trainer
        self.model.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        if not torch.nn.utils.clip_grad_norm_(self._trained, 1.0, foreach=True).isfinite():
            raise RcCarError("training diverged; lower trainer.learning_rate and start it again")
        self._optimiser.step()
        self.updates += 1
        share = 1 / min(self.updates, _AVERAGE_OVER_UPDATES)
        for average, parameter in zip(self._lagging, self._trained, strict=True):
            average.lerp_(parameter.detach(), share)
        since = self.updates - config.target_first_update
        if "target" in self._models and since >= 0 and since % config.target_every_updates == 0:
            self.target.load_state_dict(self.model.state_dict())

    def _tensor(self, array: Any) -> torch.Tensor:
        return torch.as_tensor(array, device=self._device)


def _under(prefix: str, tensors: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    return {key.removeprefix(prefix): t for key, t in tensors.items() if key.startswith(prefix)}

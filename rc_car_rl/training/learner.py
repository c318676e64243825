"""The model, its optimiser and its checkpoint."""

import copy
from pathlib import Path

import numpy as np
import torch

from rc_car_rl.core.config import Config
from rc_car_rl.core.errors import ConfigError, PolicyError, RcCarError
from rc_car_rl.core.files import write_whole
from rc_car_rl.policy.loss import errors
from rc_car_rl.policy.model import CollisionModel
from rc_car_rl.policy.tensor_file import Header, pack_tensors, read_bytes, unpack_tensors
from rc_car_rl.replay.pool import Pool, Windows
from rc_car_rl.training.adam import Adam

_KIND = "rc_car_rl.checkpoint"
_AVERAGE_OVER_UPDATES = 100
_SCORED_WINDOWS, _SCORING_BATCH = 1024, 256


class CheckpointInfo(Header):
    format: int = 1
    updates: int
    version: int


class Learner:
    """``averaged`` follows the trained weights with a lag. It is steadier, and is what drives."""

    def __init__(self, config: Config) -> None:
        self._config = config
        torch.set_num_threads(config.trainer.threads)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(config.seed)
            model = CollisionModel(config.model, config.observation)
        device = _device(config.trainer.device)
        self.averaged = copy.deepcopy(model).to(device).requires_grad_(False)
        self.model = model.to(device)
        self._optimiser = Adam(self.model, config.trainer.learning_rate)
        self.updates = 0

    def start_from(self, model: CollisionModel) -> None:
        self.model.load_state_dict(model.state_dict())
        self.averaged.load_state_dict(model.state_dict())

    def update(self, windows: Windows) -> float:
        loss = errors(self.model, windows)[0].mean()
        self.model.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        parameters = list(self.model.parameters())
        if not torch.nn.utils.clip_grad_norm_(parameters, 1.0, foreach=True).isfinite():
            raise RcCarError("training diverged; lower trainer.learning_rate and start it again")
        self._optimiser.step()
        self.updates += 1
        share = 1 / min(self.updates, _AVERAGE_OVER_UPDATES)
        for average, parameter in zip(self.averaged.parameters(), parameters, strict=True):
            average.lerp_(parameter.detach(), share)
        return loss.item()

    @torch.no_grad()
    def score(self, pool: Pool) -> dict[str, float]:
        """On windows spread evenly over the pool. Empty where the pool is."""
        if not pool.steps:
            return {}
        rows = np.linspace(0, pool.steps - 1, min(pool.steps, _SCORED_WINDOWS)).astype(int)
        rng = np.random.default_rng(0)
        batches = [
            errors(self.averaged, pool.windows(part, self._config.model, rng))
            for part in np.split(rows, range(_SCORING_BATCH, len(rows), _SCORING_BATCH))
        ]
        loss, brier = (torch.cat(parts).mean().item() for parts in zip(*batches, strict=True))
        return {"loss": loss, "brier": brier, "windows": len(rows)}

    def save(self, path: Path, version: int) -> None:
        tensors = {f"adam/{key}": value for key, value in self._optimiser.state.items()}
        for name, parameter in self.model.named_parameters():
            tensors[f"model/{name}"] = parameter.data
            tensors[f"averaged/{name}"] = self.averaged.get_parameter(name).data
        info = CheckpointInfo(updates=self.updates, version=version)
        write_whole(path, pack_tensors(_KIND, info, tensors))

    def load(self, path: Path) -> int:
        """Returns the version of the policy that was published with the checkpoint."""
        try:
            info, tensors = unpack_tensors(_KIND, CheckpointInfo, read_bytes(path))
            self.model.load_state_dict(_under("model/", tensors))
            self.averaged.load_state_dict(_under("averaged/", tensors))
            self._optimiser.load(_under("adam/", tensors))
        except (PolicyError, RuntimeError) as error:
            reason = error if isinstance(error, PolicyError) else "it is for another model"
            raise PolicyError(
                f"can't resume from {path}: {reason}. Move it aside to train on from the "
                "run's newest policy."
            ) from None
        self.updates = info.updates
        return info.version


def _under(prefix: str, tensors: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    return {key.removeprefix(prefix): t for key, t in tensors.items() if key.startswith(prefix)}


def _device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise ConfigError(f"trainer.device is {name}, but torch finds no such device")
    return device

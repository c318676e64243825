"""The checkpoint: a file with all that a learner needs to carry on as if it had never stopped."""

from pathlib import Path

import torch

from rc_car_rl.core.config.learning import Encoder
from rc_car_rl.core.errors import PolicyError
from rc_car_rl.core.files import write_whole
from rc_car_rl.model import format_1
from rc_car_rl.model.tensor_file import pack_tensors, unpack_tensors
from rc_car_rl.policy.array_file import Header, read_bytes
from rc_car_rl.training.learner import Learner

_CHECKPOINT_KIND = "rc_car_rl.checkpoint"


class CheckpointInfo(Header):
    format: int = 6
    updates: int
    version: int
    encoder: Encoder = "dense"  # the only one that format 1 had
    cues: dict[str, str] = {}  # noqa: RUF012
    relabelled_at: int = 0
    episodes: list[int] | None = None  # from format 3 on


def save_checkpoint(learner: Learner, path: Path, version: int = 0) -> None:
    """Write a checkpoint. ``version`` is that of the policy that is published with it."""
    tensors = {f"adam/{key}": value for key, value in learner.optimiser.state.items()}
    for role, model in learner.models.items():
        tensors |= {f"{role}/{name}": value for name, value in model.state_dict().items()}
    encoder = learner.model.config.encoder
    assert encoder
    info = CheckpointInfo(
        updates=learner.updates,
        version=version,
        encoder=encoder,
        cues=learner.cue_versions,
        relabelled_at=learner.relabelled_at,
        episodes=None if learner.episodes is None else sorted(learner.episodes),
    )
    write_whole(path, pack_tensors(_CHECKPOINT_KIND, info, tensors))


def read_checkpoint(path: Path) -> tuple[CheckpointInfo, dict[str, torch.Tensor]]:
    return unpack_tensors(_CHECKPOINT_KIND, CheckpointInfo, read_bytes(path))


def load_checkpoint(learner: Learner, path: Path) -> int:
    """Restore a learner, and return the version of the policy that was published with it."""
    try:
        info, tensors = read_checkpoint(path)
        learner.reset(info.encoder)
        for role, model in learner.models.items():
            own = _under(f"{role}/", tensors)
            model.take(format_1.weights_for(model, own) if info.format == 1 else own, info.cues)
        state = _under("adam/", tensors)
        if info.cues.keys() != learner.cue_versions.keys():
            state = {key: value for key, value in state.items() if ".heads." not in key}
        learner.optimiser.load(format_1.renamed(state) if info.format == 1 else state)
    except (PolicyError, RuntimeError) as error:
        reason = error if isinstance(error, PolicyError) else "it is for another model"
        raise PolicyError(
            f"can't resume from {path}: {reason}. Move it aside to train on from the "
            "run's newest policy."
        ) from None
    learner.updates = info.updates
    learner.episodes = None if info.episodes is None else set(info.episodes)
    has_new_labels = not learner.cue_versions.items() <= info.cues.items()
    learner.relabelled_at = info.updates if has_new_labels else info.relabelled_at
    return info.version


def _under(prefix: str, tensors: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    return {key.removeprefix(prefix): t for key, t in tensors.items() if key.startswith(prefix)}

"""Making a start policy: its floor finder learns from random rooms, whose floors are known."""

import logging
import threading
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import torch

from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import ConfigError, PolicyError
from rc_car_rl.core.files import write_whole
from rc_car_rl.core.progress import OnProgress
from rc_car_rl.inference.floor_finder import SIZE
from rc_car_rl.model.devices import first_device
from rc_car_rl.model.file import pack_policy, policy_of, start_model
from rc_car_rl.model.floor_finder import FloorFinder
from rc_car_rl.model.tensor_file import pack_tensors, unpack_tensors
from rc_car_rl.policy.array_file import Header, read_bytes
from rc_car_rl.policy.file_info import PolicyInfo
from rc_car_rl.sim.mujoco import load_mujoco
from rc_car_rl.sim.scenes.batches import SceneBatches
from rc_car_rl.training.checkpoint import load_checkpoint, read_checkpoint
from rc_car_rl.training.finder_learner import FinderLearner
from rc_car_rl.training.learner import Learner

log = logging.getLogger(__name__)

_KIND = "rc_car_rl.pretraining"
_CHECKPOINT_EVERY_UPDATES = 500
_SCORED_ROOMS, _UPDATES_A_SCORED_ROOM = 64, 50


class _Progress(Header):
    format: int = 1
    seed: int
    updates: int


def pretrain(
    out: Path, config: Config, updates: int, stop: threading.Event, on_progress: OnProgress
) -> PolicyInfo | None:
    """Write a start policy to ``out``, and return its info, or None if it was stopped.

    Until it has finished, a checkpoint lies beside ``out``.
    """
    config.observation.require_camera("pretraining")
    torch.set_num_threads(config.trainer.threads)
    cv2.setNumThreads(1)
    learner = FinderLearner(config.seed, first_device(config.trainer.device))
    checkpoint = out.with_suffix(".checkpoint")

    def save() -> None:
        progress = _Progress(seed=config.seed, updates=learner.updates)
        write_whole(checkpoint, pack_tensors(_KIND, progress, learner.tensors))

    if _is_a_trainers(checkpoint):
        _keep_as_a_policy(checkpoint, out.with_suffix(".earlier.safetensors"), config)
    elif checkpoint.exists():
        _resume(learner, checkpoint, config.seed, updates)
    save()  # so that a read-only folder fails now, not at the end
    batches = SceneBatches(config.seed, SIZE, with_mujoco=_can_use_mujoco())
    while learner.updates < updates and not stop.is_set():
        learner.update(batches.batch(learner.updates), updates)
        on_progress(learner.updates, updates)
        if learner.updates % _CHECKPOINT_EVERY_UPDATES == 0:
            save()
    if stop.is_set():
        save()
        return None
    finder = learner.finished()
    holdout = _score(finder, batches, min(1 + updates // _UPDATES_A_SCORED_ROOM, _SCORED_ROOMS))
    usual = Config(seed=config.seed)
    facts = {"version": 1, "updates": updates, "steps": 0, "holdout": holdout, "fits_any_car": True}
    policy = policy_of(start_model(finder, usual), usual, **facts)
    write_whole(out, pack_policy(policy))
    checkpoint.unlink()
    return policy.info


def _is_a_trainers(checkpoint: Path) -> bool:
    with suppress(PolicyError):
        return bool(read_checkpoint(checkpoint))
    return False


def _keep_as_a_policy(checkpoint: Path, file: Path, config: Config) -> None:
    """Write out what an earlier release's pretraining had learned, which was of another model."""
    if "colour" not in config.observation.model_fields_set:
        grey = config.observation.model_copy(update={"colour": False})
        config = config.model_copy(update={"observation": grey})
    load_checkpoint(learner := Learner(config), checkpoint)
    facts = {"version": 1, "updates": learner.updates, "steps": 0, "holdout": {}}
    write_whole(file, pack_policy(policy_of(learner.averaged, config, **facts)))
    log.warning(
        "an earlier release began %s. It is kept as %s, and this starts anew", checkpoint, file
    )


def _resume(learner: FinderLearner, checkpoint: Path, seed: int, updates: int) -> None:
    try:
        progress, tensors = unpack_tensors(_KIND, _Progress, read_bytes(checkpoint))
    except PolicyError as error:
        raise PolicyError(f"can't resume from {checkpoint}: {error}. Move it aside") from None
    if progress.seed != seed:
        raise ConfigError(
            f"{checkpoint} was begun with other settings: seed={progress.seed}. Give those to "
            "carry on, or choose another --out to start afresh"
        )
    if progress.updates > updates:
        raise ConfigError(
            f"{checkpoint} has had {progress.updates} updates already; give --updates "
            f"{progress.updates} or more, or choose another --out"
        )
    for name, tensor in learner.tensors.items():
        tensor.copy_(tensors[name])
    learner.updates = progress.updates


def _can_use_mujoco() -> bool:
    try:
        load_mujoco()
    except ConfigError as error:
        log.warning("pretraining without MuJoCo's pictures, unlike start. %s", error)
        return False
    return True


def _score(finder: FloorFinder, batches: SceneBatches, rooms: int) -> dict[str, float]:
    """Score the marks in rooms that it never saw. ``windows`` counts the pictures."""
    unseen = [batches.unseen(room) for room in range(rooms)]
    marks = torch.cat([finder(torch.from_numpy(batch.frames)).marks for batch in unseen])
    blocked = torch.from_numpy(np.concatenate([batch.blocked for batch in unseen]))
    return {
        "loss": torch.nn.functional.binary_cross_entropy_with_logits(marks, blocked).item(),
        "brier": (marks.sigmoid() - blocked).square().mean().item(),
        "windows": len(marks),
    }

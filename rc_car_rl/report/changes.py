"""What has changed in a run's pools since it was last trained."""

from dataclasses import dataclass

from rc_car_rl.core.errors import PolicyError
from rc_car_rl.run.catalog import Catalog
from rc_car_rl.run.directory import RunDir
from rc_car_rl.training.learned import steps_by_episode


@dataclass(frozen=True)
class Changes:
    edited_episodes: int = 0  # that the model knows as they no longer are
    new_steps: int = 0  # that it doesn't know as they are now


def changes_since_training(run: RunDir, catalog: Catalog) -> Changes:
    """Return none where no checkpoint tells."""
    if not run.checkpoint.is_file():
        return Changes()
    # Torch takes seconds to import.
    from rc_car_rl.model.tensor_file import read_bytes, unpack_tensors
    from rc_car_rl.training.learner import CHECKPOINT_KIND, CheckpointInfo

    try:
        info, _ = unpack_tensors(CHECKPOINT_KIND, CheckpointInfo, read_bytes(run.checkpoint))
    except PolicyError:
        return Changes()
    if info.episodes is None:
        return Changes()
    known, steps = set(info.episodes), steps_by_episode(catalog)
    return Changes(len(known - steps.keys()), sum(steps[key] for key in steps.keys() - known))

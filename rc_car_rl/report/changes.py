"""What has changed in a run's pools since it was last trained."""

from dataclasses import dataclass

from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import PolicyError
from rc_car_rl.run.catalog import Catalog
from rc_car_rl.run.directory import RunDir
from rc_car_rl.training.update_cap import steps_by_episode


@dataclass(frozen=True)
class Changes:
    edited_episodes: int = 0  # that the model knows as they no longer are
    new_steps: int = 0  # that it doesn't know as they are now


def changes_since_training(run: RunDir, catalog: Catalog, config: Config) -> Changes:
    """Compare the pools with the checkpoint's episodes. With no checkpoint, nothing has changed."""
    if not run.checkpoint.is_file():
        return Changes()
    from rc_car_rl.training.checkpoint import read_checkpoint  # torch takes seconds to import

    try:
        info, _ = read_checkpoint(run.checkpoint)
    except PolicyError:
        return Changes()
    if info.episodes is None:
        return Changes()
    known, steps = set(info.episodes), steps_by_episode(catalog, config)
    return Changes(len(known - steps.keys()), sum(steps[key] for key in steps.keys() - known))

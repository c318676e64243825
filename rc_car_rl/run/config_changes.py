"""What may change in the config of a run that exists, and who may change it."""

import logging
from operator import attrgetter
from pathlib import Path

from rc_car_rl.core.config.load import changes
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.config.yaml_file import validate
from rc_car_rl.core.errors import ConfigError

log = logging.getLogger(__name__)

_DRIVING_SECTIONS = {"car", "action", "reset", "gate", "joystick", "detect"}


def with_driving_of(previous: Config, config: Config, file: Path) -> Config:
    """Return ``config``, but with the car driving as it does under ``previous``."""
    values = {**config.model_dump(), **previous.model_dump(include=_DRIVING_SECTIONS)}
    values["sampler"]["policy"] = previous.sampler.policy
    kept = validate(Config, values, str(file))
    # A trainer beside a car that just drives is given no sampler.policy, and that is no news.
    config = config.model_copy(update={"sampler": kept.sampler})
    if kept != config:
        log.warning(
            "only the sampler, or an edit of %s, changes how the car drives; ignoring %s",
            file,
            changes(kept, config),
        )
    return kept


def refuse_fixed_changes(
    previous: Config, config: Config, run: Path, has_bags: bool, has_model: bool
) -> None:
    """Raise ConfigError for a change that would move the split, or orphan bags or a model."""
    fixed = {}
    if has_bags:
        fixed.update(dict.fromkeys(("trainer.holdout_share", "step_s"), "bags"))
    if has_model:
        fixed.update(dict.fromkeys(("observation", "model"), "a trained model"))
        # A trained model can change its cues, and has left its first guesses behind.
        free = {key: getattr(config.model, key) for key in ("cues", "view_deg", "delay_s")}
        previous = previous.model_copy(update={"model": previous.model.model_copy(update=free)})
        if previous.observation.for_the_network == config.observation.for_the_network:
            del fixed["observation"]  # a camera's lidar may come and go
    for key, holding in fixed.items():
        if (was := attrgetter(key)(previous)) != attrgetter(key)(config):
            raise ConfigError(
                f"{key} must stay {was} in {run}, which holds {holding}. To change it, "
                f"start a new run: rc-car-rl ingest {run} --out NEW_RUN --set ..."
            )

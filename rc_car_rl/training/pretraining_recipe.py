"""The settings that a pretraining began with, which only the same settings may carry on."""

import json
import logging
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from rc_car_rl.core.config.load import by_key
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import ConfigError
from rc_car_rl.core.files import write_whole

log = logging.getLogger(__name__)

# Keys with these prefixes shape the weights, but for those that are about a run or a machine.
_SHAPING = (
    *("seed", "step_s", "observation.", "action.", "model.", "trainer."),
    *("car.max_steer_rad", "sim.flip_speed_mps"),
)
_FREE_TO_CHANGE = {
    "trainer.capacity_steps",
    "trainer.device",
    "trainer.holdout_share",
    "trainer.init_policy",
    "trainer.publish_every_updates",
    "trainer.start_after_steps",
    "trainer.threads",
    "trainer.updates_per_step",
}


class _Recipe(BaseModel):
    version: Literal[1] = 1
    settings: dict[str, Any]  # by dotted key


def write_recipe(file: Path, config: Config) -> None:
    write_whole(file, _Recipe(settings=_settings(config)).model_dump_json(indent=1).encode())


def check_recipe(file: Path, checkpoint: Path, config: Config) -> None:
    """Raise ConfigError unless ``checkpoint`` was begun with the settings of ``config``."""
    try:
        began = _Recipe.model_validate_json(file.read_text("utf-8-sig", "replace")).settings
    except FileNotFoundError:
        log.warning("%s has no record of its settings; taking them to be these", checkpoint)
        return
    except ValidationError:
        raise ConfigError(
            f"{file} is damaged, or from a later release. Delete it if these are the settings "
            "that the pretraining began with, or else choose another --out"
        ) from None
    others = [
        f"{key}={json.dumps(began[key])}"
        for key, value in _settings(config).items()
        if began.get(key, value) != value
    ]
    if others:
        raise ConfigError(
            f"{checkpoint} was begun with other settings: {', '.join(others)}. Give those to "
            "carry on, or choose another --out to start afresh"
        )


def _settings(config: Config) -> dict[str, Any]:
    values = by_key(config) | {"model.wheelbase_m": config.wheelbase_m}
    return {k: v for k, v in values.items() if k.startswith(_SHAPING) and k not in _FREE_TO_CHANGE}

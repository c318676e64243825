"""What a policy file says of itself, and whether that fits a config."""

import json
from typing import Any

import numpy as np

from rc_car_rl.core.config.learning import Encoder, ModelConfig, StudentConfig
from rc_car_rl.core.config.observation import ObservationConfig
from rc_car_rl.core.config.sections import ActionConfig, Config
from rc_car_rl.core.errors import PolicyError
from rc_car_rl.policy.array_file import Arrays, Header, unpack_arrays
from rc_car_rl.run.directory import POLICY_KIND


class Misfit(PolicyError):
    """A policy was made for other settings. ``made_for`` and ``wanted`` have those that differ."""

    def __init__(self, section: str, made_for: Any, wanted: Any) -> None:
        super().__init__(section, made_for, wanted)  # so that a worker process can send it back
        self.section = section
        self.made_for = _settings(section, made_for, wanted)
        self.wanted = _settings(section, wanted, made_for)

    def __str__(self) -> str:
        return f"it was made for {self.made_for}, and this has {self.wanted}"


class WrongTask(PolicyError):
    """A policy's model can't do what the planner's costs ask."""


def _settings(section: str, values: Any, others: Any) -> str:
    """Return those of ``values`` that differ from ``others``, as ``--set`` takes them."""
    if isinstance(values, int | float):
        return f"{section}={values}"
    pairs = values.model_dump(mode="json").items()
    return " ".join(
        f"{section}.{key}={json.dumps(value, separators=(',', ':'))}"
        for key, value in pairs
        if getattr(values, key) != getattr(others, key)
    )


class _Info(Header):
    format: int = 5
    version: int
    updates: int
    steps: int
    step_s: float
    observation: ObservationConfig
    action: ActionConfig
    holdout: dict[str, float]

    def completed(self, config: Config) -> Config:
        """Return ``config``, with this policy's settings wherever the user has given none."""
        sections = {"step_s", "observation", "action"} - config.model_fields_set
        own = {name: getattr(self, name) for name in sections}
        if "observation" not in own and config.observation.model_fields_set == {"inputs"}:
            inputs = config.observation.inputs
            own["observation"] = self.observation.model_copy(update={"inputs": inputs})
        config = config.model_copy(update=own)
        lock_rad = max(config.car.max_steer_rad, config.action.max_steer_rad)
        car = config.car.model_copy(update={"max_steer_rad": lock_rad})
        return config.model_copy(update={"car": car})

    def check_fits(self, config: Config, *sections: str) -> None:
        """Raise Misfit where the policy was made for other values in one of these sections."""
        for section in sections:
            made_for, wanted = getattr(self, section), getattr(config, section)
            if section == "observation":
                if not made_for.colour:  # It can be shown colour as grey.
                    wanted = wanted.model_copy(update={"colour": False})
                if made_for.for_the_network == wanted.for_the_network:
                    continue
            if made_for != wanted:
                raise Misfit(section, made_for, wanted)


class PolicyInfo(_Info):
    model: ModelConfig
    # It knows only what its floor finder does, so the rest is made anew for each car.
    fits_any_car: bool = False

    def check_fits(self, config: Config, *sections: str) -> None:
        if not self.fits_any_car:
            super().check_fits(config, *sections)
        elif not config.observation.has_camera:
            raise PolicyError("it needs a camera, and observation.inputs has none")

    def completed(self, config: Config) -> Config:
        return config if self.fits_any_car else super().completed(config)

    def check_fits_model(self, model: ModelConfig) -> None:
        """Raise PolicyError unless its weights mean what ``model``'s do. Their cues may differ."""
        for key in ("encoder", "frames", "horizon", "hidden", "terminal_value", "members"):
            if (made_for := getattr(self.model, key)) != (wanted := getattr(model, key)):
                raise PolicyError(f"it was made for model.{key} {made_for}, and this has {wanted}")
        for name in sorted(self.model.cues.keys() & model.cues.keys()):
            if (made_for := self.model.cues[name].loss) != (wanted := model.cues[name].loss):
                raise PolicyError(f"its {name} has the loss {made_for}, and this has {wanted}")


class StudentInfo(_Info):
    student: StudentConfig


class _EitherInfo(_Info):
    model: ModelConfig | None = None
    student: StudentConfig | None = None
    fits_any_car: bool = False


def new_model_config(config: Config, encoder: Encoder | None = None) -> ModelConfig:
    """Return the settings of a model yet to be trained. ``encoder`` counts where none is named."""
    encoder = config.model.encoder or encoder or config.model.usual_encoder
    return config.model.model_copy(update={"encoder": encoder, "wheelbase_m": config.wheelbase_m})


def with_floor_finder(config: Config) -> Config:
    """Return the config of a model that is built round a floor finder, whatever this one names."""
    model = config.model.model_copy(update={"encoder": "pretrained", "terminal_value": False})
    return config.model_copy(update={"model": model})


def untrained_info(config: Config, version: int = 0) -> PolicyInfo:
    settings = config.model_dump(include={"step_s", "observation", "action"})
    model = new_model_config(config)
    return PolicyInfo(**settings, model=model, version=version, updates=0, steps=0, holdout={})


def read_policy(data: bytes) -> tuple[PolicyInfo | StudentInfo, Arrays]:
    """Return a policy file's description and its weights, or raise PolicyError."""
    info, weights = unpack_arrays(POLICY_KIND, _EitherInfo, data)
    if not all(np.isfinite(array).all() for array in weights.values()):
        raise PolicyError("some of its weights are not finite")
    if info.student:
        return StudentInfo.model_validate(dict(info)), weights
    if not (model := info.model):
        raise PolicyError("it is damaged: it describes no model")
    if info.fits_any_car and model.encoder != "pretrained":
        raise PolicyError("it is damaged: it describes no floor finder")
    if info.format == 1:
        model = model.model_copy(update={"encoder": "dense", "dropout": 0.0})
    return PolicyInfo.model_validate(dict(info) | {"model": model}), weights

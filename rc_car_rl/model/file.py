"""The policy file: a model's weights and all that is needed to drive with them."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from rc_car_rl.core.config.learning import Encoder, ModelConfig, StudentConfig
from rc_car_rl.core.config.sections import ActionConfig, Config, ObservationConfig
from rc_car_rl.core.errors import PolicyError
from rc_car_rl.model import format_1
from rc_car_rl.model.network import Model
from rc_car_rl.model.student import Student
from rc_car_rl.model.tensor_file import Header, pack_tensors, read_bytes, unpack_tensors

_KIND = "rc_car_rl.policy"


class Misfit(PolicyError):
    """A policy was made for other settings. The two attributes have the keys that differ."""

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
    format: int = 2
    version: int
    updates: int
    steps: int
    step_s: float
    observation: ObservationConfig
    action: ActionConfig
    holdout: dict[str, float]

    def completed(self, config: Config) -> Config:
        """``config``, with this policy's settings wherever the user has not given their own."""
        sections = {"step_s", "observation", "action"} - config.model_fields_set
        config = config.model_copy(update={name: getattr(self, name) for name in sections})
        lock_rad = max(config.car.max_steer_rad, config.action.max_steer_rad)
        car = config.car.model_copy(update={"max_steer_rad": lock_rad})
        return config.model_copy(update={"car": car})

    def check_fits(self, config: Config, *sections: str) -> None:
        for section in sections:
            made_for, wanted = getattr(self, section), getattr(config, section)
            if made_for != wanted:
                raise Misfit(section, made_for, wanted)


class PolicyInfo(_Info):
    model: ModelConfig

    def check_fits_model(self, model: ModelConfig) -> None:
        """Whether its weights mean what ``model``'s do. The two may differ in their cues."""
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


@dataclass(frozen=True)
class Policy:
    info: PolicyInfo
    model: Model


@dataclass(frozen=True)
class StudentPolicy:
    info: StudentInfo
    model: Student


def untrained_policy(config: Config, version: int = 1) -> Policy:
    return policy_of(new_model(config), config, version=version, updates=0, steps=0, holdout={})


def new_model(config: Config, encoder: Encoder = "grid") -> Model:
    """Its weights follow from the seed. ``encoder`` counts where the config names none."""
    named = {"encoder": config.model.encoder or encoder, "wheelbase_m": config.wheelbase_m}
    settings = config.model.model_copy(update=named)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(config.seed)
        return Model(settings, config.observation, config.step_s)


def policy_of(model: Model, config: Config, **facts: Any) -> Policy:
    settings = config.model_dump(include={"step_s", "observation", "action"})
    return Policy(PolicyInfo(model=model.config, **(settings | facts)), model)


def pack_policy(policy: Policy | StudentPolicy) -> bytes:
    return pack_tensors(_KIND, policy.info, policy.model.state_dict())


def unpack_policy(data: bytes) -> Policy | StudentPolicy:
    info, tensors = unpack_tensors(_KIND, _EitherInfo, data)
    if not all(torch.isfinite(tensor).all() for tensor in tensors.values()):
        raise PolicyError("some of its weights are not finite")
    policy: Policy | StudentPolicy
    if info.student:
        student = Student(info.student, info.observation, info.action)
        policy = StudentPolicy(StudentInfo.model_validate(dict(info)), student)
    elif settings := info.model:
        if info.format == 1:
            settings = settings.model_copy(update={"encoder": "dense", "dropout": 0.0})
        model = Model(settings, info.observation, info.step_s)
        tensors = format_1.weights_for(model, tensors) if info.format == 1 else tensors
        policy = Policy(PolicyInfo.model_validate(dict(info) | {"model": settings}), model)
    else:
        raise PolicyError("it is damaged: it describes no model")
    try:
        policy.model.eval().load_state_dict(tensors)
    except RuntimeError:
        raise PolicyError("its weights don't fit the model that it describes") from None
    return policy


def load_either(path: Path) -> Policy | StudentPolicy:
    try:
        return unpack_policy(read_bytes(path))
    except PolicyError as error:
        raise PolicyError(f"can't use the policy {path}: {error}") from None


def load_policy(path: Path) -> Policy:
    """One with a model of what will happen."""
    if isinstance(policy := load_either(path), StudentPolicy):
        raise PolicyError(
            f"{path} is a student from `imitate`, which predicts nothing. The sampler drives it "
            "as sampler.policy"
        )
    return policy

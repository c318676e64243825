"""A policy file to and from a torch model."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from rc_car_rl.core.config.learning import Encoder
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import PolicyError
from rc_car_rl.inference.weights import MISFIT
from rc_car_rl.model import format_1
from rc_car_rl.model.floor_finder import FloorFinder
from rc_car_rl.model.network import Model
from rc_car_rl.model.student import Student
from rc_car_rl.model.tensor_file import pack_tensors
from rc_car_rl.policy.array_file import read_bytes
from rc_car_rl.policy.file_info import (
    PolicyInfo,
    StudentInfo,
    new_model_config,
    read_policy,
    untrained_info,
    with_floor_finder,
)
from rc_car_rl.policy.given_view import first_calibration
from rc_car_rl.run.directory import POLICY_KIND


@dataclass(frozen=True)
class Policy:
    info: PolicyInfo
    model: Model


@dataclass(frozen=True)
class StudentPolicy:
    info: StudentInfo
    model: Student


def untrained_policy(config: Config, version: int = 1) -> Policy:
    return Policy(untrained_info(config, version), new_model(config))


def new_model(config: Config, encoder: Encoder | None = None) -> Model:
    """Return a model with seeded weights. ``encoder`` counts where the config names none."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(config.seed)
        return Model(new_model_config(config, encoder), config.observation, config.step_s)


def start_model(finder: FloorFinder, config: Config) -> Model:
    """Return a model for the config's car that knows only what the floor finder does."""
    model = new_model(with_floor_finder(config))
    assert model.marked
    model.marked.finder.load_state_dict(finder.state_dict())
    model.calibrate(first_calibration(config, None))
    return model


def policy_of(model: Model, config: Config, **facts: Any) -> Policy:
    settings = config.model_dump(include={"step_s", "observation", "action"})
    return Policy(PolicyInfo(model=model.config, **(settings | facts)), model)


def pack_policy(policy: Policy | StudentPolicy) -> bytes:
    return pack_tensors(POLICY_KIND, policy.info, policy.model.state_dict())


def unpack_policy(data: bytes, config: Config | None = None) -> Policy | StudentPolicy:
    """Open a policy file's bytes. One that fits any car is made for that of ``config``."""
    info, weights = read_policy(data)
    tensors = {name: torch.from_numpy(array) for name, array in weights.items()}
    policy: Policy | StudentPolicy
    if isinstance(info, StudentInfo):
        policy = StudentPolicy(info, Student(info.student, info.observation, info.action))
    else:
        policy = Policy(info, Model(info.model, info.observation, info.step_s))
        if info.format == 1:
            tensors = format_1.weights_for(policy.model, tensors)
    try:
        policy.model.eval().load_state_dict(tensors)
    except RuntimeError:
        raise PolicyError(MISFIT) from None
    if config and isinstance(policy, Policy) and policy.info.fits_any_car and policy.model.marked:
        info.check_fits(config)
        facts = info.model_dump(include={"version", "updates", "steps", "holdout", "fits_any_car"})
        return policy_of(start_model(policy.model.marked.finder, config).eval(), config, **facts)
    return policy


def load_either(path: Path) -> Policy | StudentPolicy:
    try:
        return unpack_policy(read_bytes(path))
    except PolicyError as error:
        raise PolicyError(f"can't use the policy {path}: {error}") from None


def load_policy(path: Path) -> Policy:
    """Load a policy that has a model of what will happen, and refuse a student."""
    return refuse_student(load_either(path), path, ". The sampler drives it as sampler.policy")


def refuse_student(policy: Policy | StudentPolicy, path: Path, advice: str = "") -> Policy:
    if isinstance(policy, StudentPolicy):
        raise PolicyError(f"{path} is a student from `imitate`, which predicts nothing{advice}")
    return policy

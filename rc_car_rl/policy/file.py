"""The policy file: a model's weights and all that is needed to drive with them."""

from dataclasses import dataclass
from pathlib import Path

import torch

from rc_car_rl.core.config import ActionConfig, Config, ModelConfig, ObservationConfig
from rc_car_rl.core.errors import PolicyError
from rc_car_rl.policy.model import CollisionModel
from rc_car_rl.policy.tensor_file import Header, pack_tensors, read_bytes, unpack_tensors

_KIND = "rc_car_rl.policy"


class PolicyInfo(Header):
    format: int = 1
    version: int
    updates: int
    steps: int
    step_s: float
    model: ModelConfig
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
                raise PolicyError(f"it was made for {section} {made_for}, and this has {wanted}")


@dataclass(frozen=True)
class Policy:
    info: PolicyInfo
    model: CollisionModel


def untrained_policy(config: Config, version: int = 1) -> Policy:
    settings = config.model_dump(include={"step_s", "model", "observation", "action"})
    info = PolicyInfo(version=version, updates=0, steps=0, holdout={}, **settings)
    return Policy(info, CollisionModel(config.model, config.observation))


def pack_policy(policy: Policy) -> bytes:
    return pack_tensors(_KIND, policy.info, policy.model.state_dict())


def unpack_policy(data: bytes) -> Policy:
    info, tensors = unpack_tensors(_KIND, PolicyInfo, data)
    if not all(torch.isfinite(tensor).all() for tensor in tensors.values()):
        raise PolicyError("some of its weights are not finite")
    model = CollisionModel(info.model, info.observation)
    try:
        model.load_state_dict(tensors)
    except RuntimeError:
        raise PolicyError("its weights don't fit the model that it describes") from None
    return Policy(info, model.eval())


def load_policy(path: Path) -> Policy:
    try:
        return unpack_policy(read_bytes(path))
    except PolicyError as error:
        raise PolicyError(f"can't use the policy {path}: {error}") from None

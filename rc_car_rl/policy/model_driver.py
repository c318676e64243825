"""Driving by planning through a trained model."""

import sys

import numpy as np
import torch
from numpy.typing import NDArray

from rc_car_rl.core.config import Config
from rc_car_rl.core.episode import Observation, state_of
from rc_car_rl.env.spaces import observation_space
from rc_car_rl.policy.file import Policy
from rc_car_rl.policy.planner import Planner


def plan_on_one_core() -> None:
    """For a process that drives a car in real time."""
    torch.set_num_threads(1)
    torch.backends.mkldnn.enabled = False  # type: ignore[assignment]  # slower for one frame
    # The recorder and the policy loader may hold up a control step for this long at a time.
    sys.setswitchinterval(0.0005)


class ModelDriver:
    def __init__(self, policy: Policy, config: Config) -> None:
        """Raises PolicyError where the policy was made for other observations or actions."""
        policy.info.check_fits(config, "observation", "action", "step_s")
        self._config = config
        self.version = policy.info.version
        self._model, self._frames = policy.model, policy.info.model.frames
        self._planner = Planner(config, policy.info.model.horizon)
        with torch.inference_mode():
            self._paths = self._model.encode_paths(torch.from_numpy(self._planner.sequences))

    def warmed_up(self) -> "ModelDriver":
        """A model's first call is slow, and must not be one that the car waits for."""
        self.act([observation_space(self._config).sample()], np.random.default_rng())
        return self

    @torch.inference_mode()
    def act(self, history: list[Observation], rng: np.random.Generator) -> NDArray[np.float32]:
        newest = len(history) - 1
        images = np.stack([history[max(newest - n, 0)]["image"] for n in range(self._frames)[::-1]])
        state = state_of(history[-1])
        scene = self._model.encode_scene(
            torch.from_numpy(images[None]), torch.from_numpy(state[None])
        )
        risks = -np.expm1(self._model.log_survival(scene, self._paths).numpy())
        return self._planner.choose(risks, float(history[-1]["goal"][0]))

"""Driving by planning through a trained model."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from rc_car_rl.core.config import Config
from rc_car_rl.core.episode import Observation, state_of
from rc_car_rl.policy.file import Policy
from rc_car_rl.policy.planner import Planner


class ModelDriver:
    def __init__(self, policy: Policy, config: Config) -> None:
        """Raises PolicyError where the policy was made for other observations or actions."""
        policy.info.check_fits(config, "observation", "action", "step_s")
        self.version = policy.info.version
        self._model, self._frames = policy.model, policy.info.model.frames
        self._planner = Planner(config, policy.info.model.horizon)

    @torch.inference_mode()
    def act(self, history: list[Observation], rng: np.random.Generator) -> NDArray[np.float32]:
        newest = len(history) - 1
        images = np.stack([history[max(newest - n, 0)]["image"] for n in range(self._frames)[::-1]])
        scene = self._model.encode(
            torch.from_numpy(images[None]), torch.from_numpy(state_of(history[-1])[None])
        )

        def risk(sequences: NDArray[np.float32]) -> NDArray[Any]:
            scenes = scene.expand(len(sequences), -1)
            log_survival = self._model.log_survival(scenes, torch.from_numpy(sequences))
            return np.asarray(-np.expm1(log_survival.numpy()))

        return self._planner.plan(risk, float(history[-1]["goal"][0]), rng)

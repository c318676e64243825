"""Driving with a student."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from rc_car_rl.core.config.learning import Task
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.episode import Observation, frames_up_to, state_of
from rc_car_rl.env.spaces import action_space
from rc_car_rl.model.file import StudentPolicy
from rc_car_rl.model.student import Guess
from rc_car_rl.model.trained import TrainedDriver
from rc_car_rl.policy.mixture import Mixture

# A recurrent student that was not asked for a while catches up on no more steps than this.
_MOST_RECALLED = 8


class StudentDriver(TrainedDriver):
    """A recurrent one forgets at each new ``history``."""

    def __init__(
        self, policy: StudentPolicy, config: Config, timer: Callable[[], float] | None = None
    ) -> None:
        super().__init__(policy, config, timer)
        self._student, self._space = policy.model, action_space(config.action)
        self._history: list[Observation] = []
        self._memory: torch.Tensor | None = None
        self._seen = 0
        self.info: dict[str, Any] = {}

    def take_on(self, task: Task) -> None:
        """It does as it was shown, whatever the costs."""

    def act(self, history: list[Observation], rng: np.random.Generator) -> NDArray[np.float32]:
        mean = self.distribution(history, rng).means[0]
        return np.asarray(np.clip(mean, self._space.low, self._space.high))

    def distribution(self, history: list[Observation], rng: np.random.Generator) -> Mixture:
        if history is not self._history or len(history) <= self._seen:
            self._history, self._memory, self._seen = history, None, 0
        count = min(len(history) - self._seen, _MOST_RECALLED if self._student.memory else 1)
        mean, std, self._memory = self._guess(history, count, self._memory)
        self._seen, self.has_driven = len(history), True
        self.info = {"mean": mean[0, -1].numpy(), "std": std[0, -1].numpy()}
        return Mixture.gaussian(**self.info)

    def _rehearse(self, history: list[Observation], rng: np.random.Generator) -> None:
        self._guess(history, 1, None)

    @torch.inference_mode()
    def _guess(self, history: list[Observation], count: int, memory: torch.Tensor | None) -> Guess:
        """Over the newest ``count`` steps."""
        frames = self._student.config.frames
        steps = [
            (frames_up_to(history, step, frames), state_of(history[step]), history[step]["goal"])
            for step in range(len(history) - count, len(history))
        ]
        inputs = (torch.from_numpy(np.array([part])) for part in zip(*steps, strict=True))
        guess: Guess = self._student(*inputs, memory)
        return guess

"""What a student is shown, and how it learns from that."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.episode import HEADING, STEER, Episode
from rc_car_rl.model.file import StudentInfo, StudentPolicy
from rc_car_rl.model.optim import Adam, device_of
from rc_car_rl.model.student import Student

_AVERAGING = 0.99


class LabelledDrive(NamedTuple):
    episode: Episode
    labels: NDArray[np.float32]  # [T, action]: what the expert did, or would have done
    shown: NDArray[np.bool_]  # [T]: False for a step that is not to be imitated


class StudentTrainer:
    """The policy is a moving average of the trained weights."""

    def __init__(self, config: Config) -> None:
        self._config, self._rng = config, np.random.default_rng((config.seed, 3))
        self._device = device_of(config.trainer.device)
        torch.set_num_threads(config.trainer.threads)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(config.seed)
            student = Student(config.student, config.observation, config.action)
        self._averaged = deepcopy(student).eval().requires_grad_(False).to(self._device)
        self._student = student.to(self._device)
        self._adam = Adam(
            self._student, config.imitation.learning_rate, config.trainer.weight_decay
        )
        self._lessons: list[LabelledDrive] = []
        self._places = np.zeros((0, 2), np.int64)  # (lesson, step) of each label
        self.updates = 0

    @property
    def labels(self) -> int:
        return len(self._places)

    def add(self, lessons: Sequence[LabelledDrive]) -> None:
        places = [
            np.stack(np.broadcast_arrays(number, np.flatnonzero(lesson.shown)), 1)
            for number, lesson in enumerate(lessons, len(self._lessons))
        ]
        self._lessons += lessons
        self._places = np.concatenate((self._places, *places))

    def policy(self, holdout: dict[str, float]) -> StudentPolicy:
        settings = self._config.model_dump(include={"step_s", "observation", "action", "student"})
        facts = {"version": 1, "updates": self.updates, "steps": self.labels, "holdout": holdout}
        info = StudentInfo.model_validate(settings | facts)
        return StudentPolicy(info, deepcopy(self._averaged).cpu())  # where every policy drives

    def update(self) -> None:
        student = self._student
        images, states, goals, labels, shown = (
            torch.as_tensor(array, device=self._device) for array in self._batch()
        )
        with torch.random.fork_rng(devices=[]):  # for dropout
            torch.manual_seed(int(self._rng.integers(2**63)))
            mean, std, _ = student(images, states, goals)
        gap, spread = (mean - labels) / student.half_range, std / student.half_range
        # The likelihood trains the spread alone. A wide one would else excuse a wrong mean.
        surprise = (gap.detach() / spread) ** 2 / 2 + spread.log()
        student.zero_grad()
        (gap**2 + 0.1 * surprise)[shown].mean().backward()
        self._adam.step()
        self.updates += 1
        share = 1 - min(_AVERAGING, self.updates / (self.updates + 10))
        for average, weight in zip(self._averaged.parameters(), student.parameters(), strict=True):
            average.lerp_(weight.detach(), share)

    def _batch(self) -> list[NDArray[Any]]:
        """Images, states, goals, labels and which of them count; each [n, steps, ...]."""
        config, rng = self._config, self._rng
        length = config.imitation.sequence_steps if config.student.recurrent else 1
        count = max(config.imitation.batch_size // length, 1)
        backs, rows = np.arange(config.student.frames)[::-1], []
        for number, step in self._places[rng.integers(self.labels, size=count)].tolist():
            episode, labels, shown = self._lessons[number]
            wanted = max(step - rng.integers(length), 0) + np.arange(length)
            steps = np.minimum(wanted, len(labels) - 1)
            frames = episode.images[np.maximum(steps[:, None] - backs, 0)]
            counts = shown[steps] & (steps == wanted)
            rows.append(
                (frames, episode.states[steps], episode.goals[steps], labels[steps], counts)
            )
        images, states, goals, labels, shown = map(np.array, zip(*rows, strict=True))
        if config.imitation.mirror:
            flipped = rng.random(count) < 0.5
            images[flipped] = images[flipped, ..., ::-1, :]
            for values, column in ((states, HEADING), (states, STEER), (goals, 1), (labels, 0)):
                values[flipped, :, column] *= -1
        jitter = config.trainer.light_jitter * rng.standard_normal((2, count, 1, 1, 1, 1, 1), "f4")
        lit = (images - np.float32(128)) * np.exp(jitter[0]) + (128 + 64 * jitter[1])
        return [lit, states, goals, labels, shown]

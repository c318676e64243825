"""What a student is shown, and how it learns from that."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.episode import Episode
from rc_car_rl.core.observation import Inputs, input_specs, mirror, stack
from rc_car_rl.model.devices import faster_device, first_device, on_device
from rc_car_rl.model.file import StudentPolicy
from rc_car_rl.model.inputs import jitter_light, tensors_of
from rc_car_rl.model.optim import Adam, move_average
from rc_car_rl.model.student import Student
from rc_car_rl.policy.file_info import StudentInfo

_AVERAGING = 0.99


class LabelledDrive(NamedTuple):
    episode: Episode
    labels: NDArray[np.float32]  # [T, action]: what the expert did, or would have done
    shown: NDArray[np.bool_]  # [T]: False for a step that is not to be imitated


class StudentTrainer:
    """Trains a student on labelled drives. Its policy is a moving average of the weights."""

    def __init__(self, config: Config, device: torch.device | None = None) -> None:
        self._config = config
        self._rng = np.random.default_rng((config.seed, 3))
        # The choice waits for labelled drives to time updates on.
        self._must_choose_device = not device and config.trainer.device == "auto"
        torch.set_num_threads(config.trainer.threads)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(config.seed)
            self._student = Student(config.student, config.observation, config.action)
        self._averaged = deepcopy(self._student).eval().requires_grad_(False)
        self._place(device or first_device(config.trainer.device))
        self._drives: list[LabelledDrive] = []
        self._places = np.zeros((0, 2), np.int64)  # (drive, step) of each label
        self.updates = 0

    @property
    def labels(self) -> int:
        return len(self._places)

    def add(self, drives: Sequence[LabelledDrive]) -> None:
        places = [
            np.stack(np.broadcast_arrays(number, np.flatnonzero(drive.shown)), 1)
            for number, drive in enumerate(drives, len(self._drives))
        ]
        self._drives += drives
        self._places = np.concatenate((self._places, *places))

    def policy(self, holdout: dict[str, float]) -> StudentPolicy:
        settings = self._config.model_dump(include={"step_s", "observation", "action", "student"})
        facts = {"version": 1, "updates": self.updates, "steps": self.labels, "holdout": holdout}
        info = StudentInfo.model_validate(settings | facts)
        return StudentPolicy(
            info, deepcopy(self._averaged).cpu()
        )  # Every policy drives on the CPU.

    def update(self) -> None:
        if self._must_choose_device:
            self._must_choose_device = False
            self._place(faster_device(self._rehearsal))
        student = self._student
        arrays, labels, shown = self._batch()
        inputs = tensors_of(arrays, self._device)
        noise = self._rng.standard_normal((2, len(labels), 1, 1, 1, 1, 1), np.float32)
        log_contrast, brightness = self._config.trainer.light_jitter * noise
        light = self._tensor(np.exp(log_contrast)), self._tensor(brightness)
        inputs["image"] = jitter_light(inputs["image"], *light)
        with torch.random.fork_rng(devices=[]):  # for dropout
            torch.manual_seed(int(self._rng.integers(2**63)))
            mean, std, _ = student(inputs)
        gap = (mean - self._tensor(labels)) / student.half_range
        spread = std / student.half_range
        # The likelihood trains the spread alone. Otherwise a wide one would excuse a wrong mean.
        surprise = (gap.detach() / spread) ** 2 / 2 + spread.log()
        student.zero_grad()
        # Picking out the steps that are shown would wait for the device to count them.
        losses = (gap**2 + 0.1 * surprise) * self._tensor(shown[..., None])
        (losses.sum() / int(shown.sum() * labels.shape[-1])).backward()
        self._adam.step()
        self.updates += 1
        share = 1 - min(_AVERAGING, self.updates / (self.updates + 10))
        move_average(self._averaged.parameters(), student.parameters(), share)

    def _place(self, device: torch.device) -> None:
        """Put the networks on a device, with a new optimiser."""
        config, self._device = self._config, device
        self._averaged.to(device)
        self._adam = Adam(
            self._student.to(device), config.imitation.learning_rate, config.trainer.weight_decay
        )

    def _rehearsal(self, device: torch.device) -> Callable[[], None]:
        twin = StudentTrainer(self._config, device)
        twin.add(self._drives)
        return twin.update

    def _batch(self) -> tuple[Inputs, NDArray[np.float32], NDArray[np.bool_]]:
        """Return inputs, labels and which labels count, each as [n, steps, ...]."""
        config, rng = self._config, self._rng
        specs = input_specs(config.observation)
        length = config.imitation.sequence_steps if config.student.recurrent else 1
        count = max(config.imitation.batch_size // length, 1)
        backs = np.arange(config.student.frames)[::-1]
        sequences, actions, counted = [], [], []
        for number, step in self._places[rng.integers(self.labels, size=count)].tolist():
            drive = self._drives[number]
            wanted = max(step - rng.integers(length), 0) + np.arange(length)
            steps = np.minimum(wanted, len(drive.labels) - 1)
            recent = np.maximum(steps[:, None] - backs, 0)
            arrays = drive.episode.inputs
            sequences.append(
                {k: arrays[k][recent if s.stacked else steps] for k, s in specs.items()}
            )
            actions.append(drive.labels[steps])
            counted.append(drive.shown[steps] & (steps == wanted))
        inputs, labels = stack(sequences), np.array(actions)
        if config.imitation.mirror:
            flipped = rng.random(count) < 0.5
            mirror(inputs, flipped, specs)
            labels[flipped, :, 0] *= -1
        return inputs, labels, np.array(counted)

    def _tensor(self, array: NDArray[Any]) -> torch.Tensor:
        return on_device(array, self._device)

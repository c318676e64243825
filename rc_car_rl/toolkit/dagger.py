"""DAgger on the simulator: the student and the expert share the wheel, and the expert labels."""

import numpy as np
from numpy.typing import NDArray

from rc_car_rl.core.episode import Observation
from rc_car_rl.driving.rollout import run_episode
from rc_car_rl.env.sim_env import SimEnv
from rc_car_rl.policy.driver import Driver, ExpertDriver
from rc_car_rl.toolkit.student_training import LabelledDrive

_MAX_STEPS = 100  # so that a round sees many places


class _Pair:
    version = 0

    def __init__(self, expert: Driver, student: Driver, beta: float) -> None:
        self._expert, self._student, self._beta = expert, student, beta
        self.info: dict[str, NDArray[np.float32]] = {}

    def act(self, history: list[Observation], rng: np.random.Generator) -> NDArray[np.float32]:
        self.info = {"label": (label := self._expert.act(history, rng))}
        return label if rng.random() < self._beta else self._student.act(history, rng)


def labelled_drives(
    env: SimEnv, student: Driver, beta: float, steps: int, rng: np.random.Generator
) -> list[LabelledDrive]:
    """Exactly ``steps`` of them. Each is the expert's with the chance ``beta``."""
    pair, lessons = _Pair(ExpertDriver(env.body, env.config), student, beta), []
    while steps:
        seed = int(rng.integers(2**32, 2**63))  # above those that `eval` starts from
        driven = run_episode(env, pair, rng, max_steps=min(steps, _MAX_STEPS), seed=seed)
        labels = np.array([info["label"] for info in driven.policy_infos])
        lessons.append(LabelledDrive(driven.episode, labels, np.ones(len(labels), bool)))
        steps -= len(labels)
    return lessons

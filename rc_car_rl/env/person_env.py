"""The environment while a person drives: it commands nothing, and reports what they did."""

import numpy as np
from numpy.typing import NDArray

from rc_car_rl.car.detect import DRIVING_MPS
from rc_car_rl.core.car import STOP, SharedCar
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.episode import IDLE_S
from rc_car_rl.core.errors import Interruption
from rc_car_rl.core.observation import Observation
from rc_car_rl.env.car_env import CarEnv, Info


class PersonEnv(CarEnv):
    car: SharedCar

    def __init__(self, car: SharedCar, config: Config) -> None:
        super().__init__(car, config)
        self._idle_steps = 0

    def reset(
        self, *, seed: int | None = None, options: Info | None = None
    ) -> tuple[Observation, Info]:
        for _ in range(2):  # the first reading still holds whatever the car touched before
            self.car.drive(STOP)
            self.reading = self.car.sense_person(self.car.now_ns() + 1)
        if self.reading.collision:
            raise Interruption("takeover", "a person is driving, and the car touches something")
        self._due_ns = self.car.now_ns()
        self._steps = self._idle_steps = 0
        return self.observation(), {"rescues": 0}

    def step(self, action: NDArray[np.float32]) -> tuple[Observation, float, bool, bool, Info]:
        self.car.drive(STOP)
        self._due_ns = max(self._due_ns + self._step_ns, self.car.now_ns() + self._step_ns // 2)
        info: Info = {"latency_s": 0.0}
        try:
            self.reading = reading = self.car.sense_person(self._due_ns)
        except Interruption as interruption:
            info.update(observed=False, end=interruption.end, reason=str(interruption))
            return self.observation(), 0.0, False, True, info
        self._steps += 1
        self._idle_steps = 0 if abs(reading.applied[1]) >= DRIVING_MPS else self._idle_steps + 1
        info.update(observed=True, asked=reading.applied, applied=reading.applied)
        is_idle = self._idle_steps * self.config.step_s >= IDLE_S
        if reading.collision or is_idle or self._steps >= self.config.max_rollout_steps:
            info["end"] = "collision" if reading.collision else "timeout"
        return self.observation(), 0.0, reading.collision, info.get("end") == "timeout", info

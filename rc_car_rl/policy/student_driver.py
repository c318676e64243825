"""Driving with a student, which does as it was shown."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.observation import Observation
from rc_car_rl.env.spaces import action_space
from rc_car_rl.policy.driver import DriverDecision, DriverState
from rc_car_rl.policy.mixture import Mixture
from rc_car_rl.policy.predictor import StudentPredictor
from rc_car_rl.policy.trained import Timer, TrainedDriver

# A recurrent student that was not asked for a while catches up on no more steps than this.
_MOST_CAUGHT_UP = 8


class StudentDriver(TrainedDriver):
    def __init__(
        self, predictor: StudentPredictor, config: Config, timer: Timer | None = None
    ) -> None:
        super().__init__(predictor.info, config, timer)
        self._predictor = predictor
        self._space = action_space(config.action)

    def act(
        self,
        states: Sequence[DriverState],
        observations: Sequence[Observation],
        rngs: Sequence[Generator],
    ) -> list[DriverDecision]:
        self.has_driven = True
        return list(map(self._guess, states, observations))

    def _guess(self, state: DriverState, observation: Observation) -> DriverDecision:
        info, steps = self._predictor.info, state.step + 1
        if state.hidden_of is not info:  # It means nothing to other weights.
            state = replace(state, hidden=None, hidden_steps=0)
        unseen = min(steps - state.hidden_steps, _MOST_CAUGHT_UP) if info.student.recurrent else 1
        recent = (*state.recent, observation)
        histories = [recent[: len(recent) - back] for back in reversed(range(unseen))]
        inputs = self._inputs(histories, info.student.frames)
        mean, std, hidden = self._predictor.guess(inputs, state.hidden)
        return DriverDecision(
            state.after(observation, hidden=hidden, hidden_steps=steps, hidden_of=info),
            np.clip(mean, self._space.low, self._space.high),
            version=self.version,
            info={"mean": mean, "std": std},
            distribution=Mixture.gaussian(mean, std),
        )

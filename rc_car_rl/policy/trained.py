"""What the drivers of both kinds of policy file share."""

import time
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from rc_car_rl.core.config.learning import CueGoal, Task
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import TooSlow
from rc_car_rl.core.observation import Inputs, Observation, input_specs, recent_inputs, stack
from rc_car_rl.env.spaces import observation_space
from rc_car_rl.policy.driver import Driver, DriverState
from rc_car_rl.policy.file_info import PolicyInfo, StudentInfo

# It returns seconds. A driver with one keeps to its time budget, and one without repeats exactly.
Timer = Callable[[], float]

_TIMED_DECISIONS = 3


class TrainedDriver(Driver):
    def __init__(self, info: PolicyInfo | StudentInfo, config: Config, timer: Timer | None) -> None:
        """Raise PolicyError where the policy was made for other observations or actions."""
        info.check_fits(config, "observation", "action", "step_s")
        self.version = info.version
        self.has_driven = False
        self._config, self._timer = config, timer
        self._specs = input_specs(config.observation)
        self._cues = info.model.cues if isinstance(info, PolicyInfo) else {}

    def set_task(self, task: Task) -> None:
        """Follow a task from the next decision on, or raise PolicyError. A student ignores it."""

    def missing_cues(self, cues: Mapping[str, CueGoal]) -> str:
        """Say which of a task's cues this policy would leave out, or return an empty string."""
        names = [name for name, cue in cues.items() if cue.cost and name not in self._cues]
        return f"policy {self.version} wasn't trained on {', '.join(names)}" if names else ""

    def warm_up(self) -> str:
        """Make a model's slow first call before a car waits for it, and say how long one takes.

        Raise TooSlow where that is over the budget. The best of a few counts, since a busy moment
        is not the policy's fault.
        """
        observation, rng = observation_space(self._config).sample(), np.random.default_rng()
        observation["goal"][0] = 0  # the slowest goal has the longest horizon, and may yet be set
        timer = self._timer or time.perf_counter
        times_s = []
        for _ in range(1 + _TIMED_DECISIONS):
            start_s = timer()
            self.decide(DriverState(), observation, rng)
            times_s.append(timer() - start_s)
        self.has_driven = False
        took_s, budget_s = min(times_s), self._config.budget_s
        words = f"a decision takes {took_s:.2g} s, and planner.budget_s is {budget_s:g}"
        if self._timer and took_s > budget_s:
            raise TooSlow(words)
        return words

    def _inputs(self, histories: Sequence[Sequence[Observation]], frames: int) -> Inputs:
        """Return what a network is shown at the end of each history, as [histories, ...]."""
        return stack([recent_inputs(history, self._specs, frames) for history in histories])

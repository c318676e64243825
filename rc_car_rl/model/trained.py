"""What the drivers of both kinds of policy file share."""

import sys
import time
from abc import abstractmethod
from collections.abc import Callable, Mapping

import numpy as np
import torch

from rc_car_rl.core.config.learning import CueGoal, Task
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.episode import Observation
from rc_car_rl.core.errors import TooSlow
from rc_car_rl.env.spaces import observation_space
from rc_car_rl.model.file import Policy, StudentPolicy
from rc_car_rl.policy.driver import Stochastic
from rc_car_rl.policy.planner import Plan

_TIMED_DECISIONS = 3


def plan_on_one_core() -> None:
    """For a process that drives a car in real time."""
    torch.set_num_threads(1)
    torch.backends.mkldnn.enabled = False  # type: ignore[assignment]  # slower for one frame
    # The recorder and the policy loader may hold up a control step for this long at a time.
    sys.setswitchinterval(0.0005)


class TrainedDriver(Stochastic):
    def __init__(
        self, policy: Policy | StudentPolicy, config: Config, timer: Callable[[], float] | None
    ) -> None:
        """Raises PolicyError where the policy was made for other observations or actions."""
        policy.info.check_fits(config, "observation", "action", "step_s")
        self._config, self._timer, self.version = config, timer, policy.info.version
        self.plan: Plan | None = None  # the newest
        self.has_driven = False
        self._cues = policy.info.model.cues if isinstance(policy, Policy) else {}

    def unlearned(self, cues: Mapping[str, CueGoal]) -> str:
        """Which of a task's it would leave out, in words. Empty where there is none."""
        names = [name for name, cue in cues.items() if cue.cost and name not in self._cues]
        return f"policy {self.version} wasn't trained on {', '.join(names)}" * bool(names)

    @abstractmethod
    def take_on(self, task: Task) -> None:
        """From the next decision on. Raises PolicyError where this policy can't do it."""

    @abstractmethod
    def _rehearse(self, history: list[Observation], rng: np.random.Generator) -> None:
        """A decision that leaves no trace."""

    def warm_up(self) -> str:
        """A model's first call is slow, and must not be one that the car waits for.

        Says how long a decision then takes, and raises TooSlow where that is over the budget.
        The best of a few counts, since a busy moment is not the policy's fault.
        """
        history, rng = [observation_space(self._config).sample()], np.random.default_rng()
        history[0]["goal"][0] = 0  # the slowest goal has the longest horizon, and may yet be set
        timer, times_s = self._timer or time.perf_counter, []
        for _ in range(1 + _TIMED_DECISIONS):
            start_s = timer()
            self._rehearse(history, rng)
            times_s.append(timer() - start_s)
        took_s, budget_s = min(times_s), self._config.budget_s
        words = f"a decision takes {took_s:.2g} s, and planner.budget_s is {budget_s:g}"
        if self._timer and took_s > budget_s:
            raise TooSlow(words)
        return words

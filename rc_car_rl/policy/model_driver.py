"""Driving by planning through a trained model."""

import sys
import time
from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from rc_car_rl.core.config import Config
from rc_car_rl.core.episode import Observation, state_of
from rc_car_rl.core.errors import PolicyError, TooSlow
from rc_car_rl.core.learning_config import Task
from rc_car_rl.env.spaces import observation_space
from rc_car_rl.policy.file import Policy
from rc_car_rl.policy.model import Sight, chance
from rc_car_rl.policy.planner import Plan, Planner
from rc_car_rl.policy.sequences import Sequences
from rc_car_rl.policy.task import Outlook

_TIMED_DECISIONS = 3


def plan_on_one_core() -> None:
    """For a process that drives a car in real time."""
    torch.set_num_threads(1)
    torch.backends.mkldnn.enabled = False  # type: ignore[assignment]  # slower for one frame
    # The recorder and the policy loader may hold up a control step for this long at a time.
    sys.setswitchinterval(0.0005)


class ModelDriver:
    """With a ``timer`` it keeps to the time budget. Without one, its plans repeat exactly."""

    def __init__(
        self, policy: Policy, config: Config, timer: Callable[[], float] | None = None
    ) -> None:
        """Raises PolicyError where the policy was made for other observations or actions."""
        policy.info.check_fits(config, "observation", "action", "step_s")
        self._config, self._timer, self._model = config, timer, policy.model
        self.version = policy.info.version
        self._planner = Planner(
            config, policy.info.model.horizon, may_stretch=policy.model.takes_any_horizon
        )
        self.take_on(config.planner)
        self.plan: Plan | None = None  # the newest

    def take_on(self, task: Task) -> None:
        """From the next decision on. Raises PolicyError where this policy can't do it."""
        if problem := self._config.problem_with(task, self._model.config):
            raise PolicyError(problem)
        self.task = task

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
            self.plan_for([history], [None], rng)
            times_s.append(timer() - start_s)
        took_s, budget_s = min(times_s), self._config.budget_s
        words = f"a decision takes {took_s:.2g} s, and planner.budget_s is {budget_s:g}"
        if self._timer and took_s > budget_s:
            raise TooSlow(words)
        return words

    def act(self, history: list[Observation], rng: np.random.Generator) -> NDArray[np.float32]:
        (self.plan,) = self.plan_for([history], [self.plan if len(history) > 1 else None], rng)
        return self._planner.action(self.plan)

    @torch.inference_mode()
    def plan_for(
        self,
        histories: Sequence[list[Observation]],
        previous: Sequence[Plan | None],
        rng: np.random.Generator,
    ) -> list[Plan]:
        """For several cars in one batch. Each frame is encoded once, however many rounds follow."""
        timer = self._timer or float
        start_s, backs = timer(), range(self._model.config.frames, 0, -1)
        images = np.array(
            [[h[max(len(h) - back, 0)]["image"] for back in backs] for h in histories]
        )
        seen = [history[-1] for history in histories]
        states = torch.from_numpy(np.stack([state_of(observation) for observation in seen]))
        samples = self._config.planner.dropout_samples
        generator = torch.Generator().manual_seed(int(rng.integers(2**63))) if samples else None
        sight = self._model.see(torch.from_numpy(images), states, samples, generator)
        allowed_s = self._config.planner.budget_s or self._config.step_s / 2

        def has_time(rounds_done: int) -> bool:
            return (timer() - start_s) * (1 + 1 / rounds_done) < allowed_s

        return self._planner.plan(
            lambda tried: self._foresee(sight, tried), self.task, seen, previous, rng, has_time
        )

    def _foresee(self, sight: Sight, tried: Sequences) -> Outlook:
        model = self._model
        prediction = model.predict(sight, torch.from_numpy(tried))
        kinds, track = model.config.all_cues, prediction.track
        cues = {
            name: (chance(said) if kinds[name].loss == "cross_entropy" else said).mean(0).numpy()
            for name, said in prediction.cues.items()
        }
        paths_m = torch.stack((track.x_m, track.y_m), -1)
        return Outlook(model.danger(prediction).numpy(), cues, paths_m.numpy())

"""Driving by planning through a trained model."""

from collections.abc import Callable, Sequence

import numpy as np
import torch

from rc_car_rl.core.config.learning import Task
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.episode import Observation, frames_up_to, state_of
from rc_car_rl.model.file import Policy
from rc_car_rl.model.network import Sight, chance
from rc_car_rl.model.trained import TrainedDriver
from rc_car_rl.policy.driver import Planning
from rc_car_rl.policy.file_info import WrongTask
from rc_car_rl.policy.planner import Plan, Planner
from rc_car_rl.policy.sequences import Sequences
from rc_car_rl.policy.task import Outlook


class ModelDriver(TrainedDriver, Planning):
    """With a ``timer`` it keeps to the time budget. Without one, its plans repeat exactly."""

    def __init__(
        self, policy: Policy, config: Config, timer: Callable[[], float] | None = None
    ) -> None:
        super().__init__(policy, config, timer)
        self._model, self.horizon = policy.model, policy.info.model.horizon
        self.frames = policy.info.model.frames
        self.planner = Planner(
            config, policy.info.model.horizon, may_stretch=policy.model.takes_any_horizon
        )
        self.take_on(config.planner)

    def take_on(self, task: Task) -> None:
        apart_from_cues = task.model_copy(update={"cues": {}})
        if problem := self._config.problem_with(apart_from_cues, self._model.config):
            raise WrongTask(problem)
        self.task = task

    def _next_plan(self, history: list[Observation], rng: np.random.Generator) -> Plan:
        (self.plan,) = self.plan_for([history], [self.plan if len(history) > 1 else None], rng)
        self.has_driven = True
        return self.plan

    def _rehearse(self, history: list[Observation], rng: np.random.Generator) -> None:
        self.plan_for([history], [None], rng)

    @torch.inference_mode()
    def plan_for(
        self,
        histories: Sequence[list[Observation]],
        previous: Sequence[Plan | None],
        rng: np.random.Generator,
    ) -> list[Plan]:
        """For several cars in one batch. Each frame is encoded once, however many rounds follow."""
        timer = self._timer or float
        start_s = timer()
        seen, sight = [history[-1] for history in histories], self.see(histories, rng)
        allowed_s = self._config.planner.budget_s or self._config.step_s / 2

        def has_time(rounds_done: int) -> bool:
            return (timer() - start_s) * (1 + 1 / rounds_done) < allowed_s

        return self.planner.plan(
            lambda tried: self.foresee(sight, tried), self.task, seen, previous, rng, has_time
        )

    @torch.inference_mode()
    def see(self, histories: Sequence[list[Observation]], rng: np.random.Generator) -> Sight:
        frames, samples = self.frames, self._config.planner.dropout_samples
        images = np.array([frames_up_to(h, len(h) - 1, frames) for h in histories])
        states = np.stack([state_of(history[-1]) for history in histories])
        generator = torch.Generator().manual_seed(int(rng.integers(2**63))) if samples else None
        return self._model.see(
            torch.from_numpy(images), torch.from_numpy(states), samples, generator
        )

    @torch.inference_mode()
    def foresee(self, sight: Sight, tried: Sequences) -> Outlook:
        model = self._model
        prediction = model.predict(sight, torch.from_numpy(tried))
        kinds, track = model.config.all_cues, prediction.track
        cues = {
            name: (chance(said) if kinds[name].loss == "cross_entropy" else said).mean(0).numpy()
            for name, said in prediction.cues.items()
        }
        paths_m = torch.stack((track.x_m, track.y_m), -1)
        return Outlook(model.danger(prediction).numpy(), cues, paths_m.numpy())

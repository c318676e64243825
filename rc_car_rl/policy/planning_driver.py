"""Driving by planning through a trained model."""

from collections.abc import Sequence

from numpy.random import Generator

from rc_car_rl.core.config.learning import Task
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.episode import Intent
from rc_car_rl.core.observation import Observation
from rc_car_rl.policy.driver import DriverDecision, DriverState
from rc_car_rl.policy.file_info import WrongTask
from rc_car_rl.policy.planner import Foresee, Plan, Planner
from rc_car_rl.policy.predictor import Predictor
from rc_car_rl.policy.trained import Timer, TrainedDriver


class PlanningDriver(TrainedDriver):
    """It plans for all of its cars in one batch, and drives the first action of each plan."""

    def __init__(self, predictor: Predictor, config: Config, timer: Timer | None = None) -> None:
        super().__init__(predictor.info, config, timer)
        self._predictor, self._model = predictor, predictor.info.model
        self._planner = Planner(
            config, self._model.horizon, may_stretch=predictor.takes_any_horizon
        )
        self.set_task(config.planner)

    def set_task(self, task: Task) -> None:
        apart_from_cues = task.model_copy(update={"cues": {}})
        if problem := self._config.problem_with(apart_from_cues, self._model):
            raise WrongTask(problem)
        self.task = task

    def act(
        self,
        states: Sequence[DriverState],
        observations: Sequence[Observation],
        rngs: Sequence[Generator],
    ) -> list[DriverDecision]:
        timer = self._timer or (lambda: 0.0)
        start_s = timer()
        allowed_s = self._config.planner.budget_s or self._config.step_s / 2

        def has_time(rounds_done: int) -> bool:
            return (timer() - start_s) * (1 + 1 / rounds_done) < allowed_s

        cars = list(zip(states, observations, strict=True))
        foresee = self.see([(*state.recent, seen) for state, seen in cars], rngs[0])
        previous = [state.plan for state in states]
        plans = self._planner.plan(foresee, self.task, observations, previous, rngs[0], has_time)
        self.has_driven = True
        return [
            follow_plan(self._planner, plan, state.after(seen, plan=plan), self.version)
            for (state, seen), plan in zip(cars, plans, strict=True)
        ]

    def see(self, histories: Sequence[Sequence[Observation]], rng: Generator) -> Foresee:
        """Encode each car's newest frames once, for any number of rounds of planning."""
        samples = self._config.planner.dropout_samples
        seed = int(rng.integers(2**63)) if samples else 0
        return self._predictor.see(self._inputs(histories, self._model.frames), samples, seed)


def follow_plan(
    planner: Planner, plan: Plan, state: DriverState, version: int = 0
) -> DriverDecision:
    """Return the decision to drive a plan's first action."""
    risk = float(plan.risks[-1])
    least_risk = min(risk, float(plan.candidate_risks[:, -1].min()))
    # These are copies, since a view would keep every candidate in memory.
    path_m, risks = plan.path_m.copy(), plan.risks.copy()
    intent = Intent(planner.action(plan), risk, least_risk, path_m=path_m, risks=risks)
    info = {"path_m": path_m, "risk": risks}
    return DriverDecision(
        state, planner.action(plan), intent, version, info, planner.distribution(plan)
    )

"""The planner on the simulator's true dynamics, which is a ceiling for any learned model."""

import numpy as np

from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.observation import Observation
from rc_car_rl.policy.driver import Driver, DriverDecision, DriverState, PerCarDriver
from rc_car_rl.policy.planner import Planner
from rc_car_rl.policy.planning_driver import follow_plan
from rc_car_rl.policy.sequences import Sequences
from rc_car_rl.policy.task import Outlook
from rc_car_rl.sim.simulator import Foresees, Simulator, require

_HORIZON = 12


def expert_driver(simulator: Simulator, config: Config) -> Driver:
    """Return a driver for the one car in that simulator."""
    truth = require(simulator, Foresees, "expert")
    planner = Planner(config, _HORIZON, may_stretch=True)
    task = config.planner.model_copy(update={"cues": {}})  # it has no labeller

    def foresee(tried: Sequences) -> Outlook:
        future = truth.foresee(tried[0], config.step_s)
        crashed = future.crashed[None]
        cues = {
            "speed": tried[..., 1],
            "heading": future.heading_rad[None],
            "collision": crashed,
            "takeover": np.zeros_like(crashed),
        }
        return Outlook(crashed.mean(axis=-1)[None], cues, future.position_m[None])

    def decide(
        state: DriverState, observation: Observation, rng: np.random.Generator
    ) -> DriverDecision:
        (plan,) = planner.plan(foresee, task, [observation], [state.plan], rng)
        return follow_plan(planner, plan, state.after(observation, plan=plan))

    return PerCarDriver(decide)

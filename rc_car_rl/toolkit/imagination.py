"""A drive again, with the learned model stepped in place of the world."""

import math
from typing import Any

import numpy as np

from rc_car_rl.core.errors import PolicyError
from rc_car_rl.driving.measures import ScoredDrive
from rc_car_rl.driving.open_policy import PolicyFile
from rc_car_rl.driving.rollout import Env, Rollout, run_episode
from rc_car_rl.env.car_env import Info
from rc_car_rl.env.sim_env import SimEnv
from rc_car_rl.policy.driver import replay_driver
from rc_car_rl.policy.planner import Foresee
from rc_car_rl.policy.planning_driver import PlanningDriver
from rc_car_rl.policy.predictor import Predictor
from rc_car_rl.toolkit.any_env import rng_for

_CRASH_CHANCE = 0.5


class Imagination:
    """The model predicts no frames, so it is shown the real one once in each of its horizons."""

    def __init__(self, file: PolicyFile, env: SimEnv) -> None:
        self._env = env
        predictor = file.predictor(env.config, env.car.lens)
        with file.named():
            if not isinstance(predictor, Predictor):
                raise PolicyError("it is a student, which has no model to imagine with")
            self._model = PlanningDriver(predictor, env.config)
        self._horizon = predictor.info.model.horizon

    def of(self, real: Rollout) -> ScoredDrive:
        """Imagine a rollout again, from the same start and under the same actions.

        After a real crash the last action is held, so that one foreseen too late still counts.
        """
        config, horizon = self._env.config, self._horizon
        rng = rng_for(real.seed)
        steps = len(real)
        if real.end == "collision":
            steps = math.ceil(steps / horizon) * horizon
        actions = real.episode.applied.take(range(steps), axis=0, mode="clip")
        tried: list[Any] = []
        foresee: Foresee

        def step(env: Env, action: Any) -> tuple[Any, float, bool, bool, Info]:
            nonlocal foresee
            looked_at = len(tried) - len(tried) % horizon
            # With dropout, each step draws samples of its own.
            if looked_at == len(tried) or config.planner.dropout_samples:
                foresee = self._model.see([real.observations[: looked_at + 1]], rng).foresee
            tried.append(action)
            outlook = foresee(np.array([[tried[looked_at:]]]))
            cues = {name: float(values[0, 0, -1]) for name, values in outlook.cues.items()}
            x, y, yaw = real.states[looked_at][:3]
            ahead, left = outlook.paths_m[0, 0, -1]
            cos, sin = math.cos(yaw), math.sin(yaw)
            pose = x + cos * ahead - sin * left, y + sin * ahead + cos * left, yaw + cues["heading"]
            crashed = cues["collision"] >= _CRASH_CHANCE
            info = {"pose": pose, **({"end": "collision"} if crashed else {})}
            return cues, config.reward.of(cues["speed"], crashed), crashed, False, info

        imagined = run_episode(
            self._env, replay_driver(actions), rng, max_steps=steps, seed=real.seed, step=step
        )
        poses = [real.states[0][:3], *(info["pose"] for info in imagined.env_infos[1:])]
        said = imagined.observations[1:]
        cues = {name: np.array([at[name] for at in said]) for name in said[0]}
        rewards = np.array(imagined.rewards)
        return ScoredDrive(
            real.seed, imagined.end, np.array(poses), rewards, cues, wheels_mps=cues["speed"]
        )

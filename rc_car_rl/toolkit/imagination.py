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
from rc_car_rl.model.file import Policy
from rc_car_rl.model.model_driver import ModelDriver
from rc_car_rl.policy.driver import ReplayDriver
from rc_car_rl.toolkit.any_env import rng_for

_CRASH_CHANCE = 0.5


class Imagination:
    """The model predicts no frames, so it is shown the real one once in each of its horizons."""

    def __init__(self, file: PolicyFile, env: SimEnv) -> None:
        policy, self._env = file.unpack(), env
        with file.named():
            if not isinstance(policy, Policy):
                raise PolicyError("it is a student, which has no model to imagine with")
            self._model = ModelDriver(policy, env.config)

    def of(self, real: Rollout) -> ScoredDrive:
        """From the same start, under the same actions.

        After a real crash the last action is held, so that one foreseen too late still counts.
        """
        model, config, rng = self._model, self._env.config, rng_for(real.seed)
        steps = len(real)
        if real.end == "collision":
            steps = math.ceil(steps / model.horizon) * model.horizon
        actions = real.episode.applied.take(range(steps), axis=0, mode="clip")
        tried: list[Any] = []

        def step(env: Env, action: Any) -> tuple[Any, float, bool, bool, Info]:
            looked_at = len(tried) - len(tried) % model.horizon
            tried.append(action)
            sight = model.see([real.observations[: looked_at + 1]], rng)
            outlook = model.foresee(sight, np.array([[tried[looked_at:]]]))
            cues = {name: float(values[0, 0, -1]) for name, values in outlook.cues.items()}
            (x, y, yaw), (ahead, left) = real.states[looked_at][:3], outlook.paths_m[0, 0, -1]
            cos, sin = math.cos(yaw), math.sin(yaw)
            pose = x + cos * ahead - sin * left, y + sin * ahead + cos * left, yaw + cues["heading"]
            crashed = cues["collision"] >= _CRASH_CHANCE
            info = {"pose": pose, **({"end": "collision"} if crashed else {})}
            return cues, config.reward.of(cues["speed"], crashed), crashed, False, info

        dreamt = run_episode(
            self._env, ReplayDriver(actions), rng, max_steps=steps, seed=real.seed, step=step
        )
        poses = [real.states[0][:3], *(info["pose"] for info in dreamt.env_infos[1:])]
        said = dreamt.observations[1:]
        cues = {name: np.array([at[name] for at in said]) for name in said[0]}
        return ScoredDrive(real.seed, dreamt.end, np.array(poses), np.array(dreamt.rewards), cues)

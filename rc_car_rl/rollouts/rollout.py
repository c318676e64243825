"""The one rollout function."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rc_car_rl.core.episode import Episode, Observation, Step, build_episode, state_of
from rc_car_rl.core.errors import Interruption
from rc_car_rl.env.car_env import CarEnv
from rc_car_rl.policy.driver import Driver


@dataclass(frozen=True)
class Rollout:
    episode: Episode
    reason: str  # for an interruption, in words


def rollout(
    env: CarEnv,
    driver: Driver,
    rng: np.random.Generator,
    *,
    max_steps: float,
    seed: int | None = None,
    on_step: Callable[[Step, dict[str, Any]], None] = lambda step, info: None,
) -> Rollout:
    """Reset, then drive until the rollout ends. The car is stopped however this returns.

    ``on_step`` gets the reset's observation and each later one, with the environment's info.
    After a later one it may raise Interruption, which ends the rollout with that step.
    """
    try:
        observation, info = env.reset(seed=seed)
        history: list[Observation] = [observation]
        steps = [Step(observation["image"], state_of(observation), observation["goal"])]
        on_step(steps[0], info)
        while "end" not in info and len(steps) <= max_steps:
            action = driver.act(history, rng)
            version = driver.version
            observation, _, _, _, info = env.step(action)
            if info["observed"]:
                history.append(observation)
                seen = observation["image"], state_of(observation), observation["goal"]
                steps.append(
                    Step(*seen, info["asked"], info["applied"], version, info["latency_s"])
                )
                try:
                    on_step(steps[-1], info)
                except Interruption as interruption:
                    info = {"end": interruption.end, "reason": str(interruption), **info}
    finally:
        env.stop()
    return Rollout(build_episode(steps, info.get("end", "timeout")), info.get("reason", ""))

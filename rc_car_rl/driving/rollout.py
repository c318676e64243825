"""The one rollout function."""

from collections.abc import Callable
from copy import copy, deepcopy
from dataclasses import dataclass, field
from typing import Any, cast

import gymnasium
import numpy as np
from numpy.typing import NDArray

from rc_car_rl.core.episode import End, Episode, Intent, Step, build_episode, state_of
from rc_car_rl.core.errors import Interruption, RcCarError
from rc_car_rl.env.car_env import CarEnv, Info
from rc_car_rl.policy.driver import Driver, intent_of

Env = gymnasium.Env[Any, Any]


@dataclass(repr=False, eq=False)
class Rollout:
    """T steps. Action t leads from observation t to t + 1."""

    seed: int | None
    observations: list[Any] = field(default_factory=list)  # T + 1
    env_infos: list[Info] = field(default_factory=list)  # T + 1; the first is the reset's
    states: list[Any] = field(default_factory=list)  # T + 1, or none where the env has no state
    frames: list[NDArray[np.uint8]] = field(default_factory=list)  # T + 1, if they were asked for
    actions: list[Any] = field(default_factory=list)
    rewards: list[float] = field(default_factory=list)
    policy_infos: list[Info] = field(default_factory=list)
    intents: list[Intent] = field(default_factory=list)
    end: str = "timeout"  # one of a car's endings, or "terminated" in another env
    reason: str = ""  # for an interruption, in words

    def __len__(self) -> int:
        return len(self.actions)

    def __repr__(self) -> str:
        return f"<Rollout of {len(self)} steps, ending as {self.end}>"

    @property
    def episode(self) -> Episode:
        """A car's, as its bag would give it."""
        return build_episode(list(map(self.step, range(len(self) + 1))), cast(End, self.end))

    def step(self, index: int) -> Step:
        observation, info = self.observations[index], self.env_infos[index]
        seen = observation["image"], state_of(observation), observation["goal"]
        pose = self.states[index][:3] if self.states else None
        if not index:
            return Step(*seen, pose=pose)
        version, intent = self.policy_infos[index - 1]["version"], self.intents[index - 1]
        return Step(*seen, info["asked"], info["applied"], version, info["latency_s"], intent, pose)


OnStep = Callable[[Rollout], object]
# Takes the place of ``env.step(action)``.
Stepper = Callable[[Env, Any], tuple[Any, Any, bool, bool, Info]]


def run_episode(
    env: Env,
    driver: Driver,
    rng: np.random.Generator,
    *,
    max_steps: float,
    seed: int | None = None,
    state: Any = None,
    step: Stepper = lambda env, action: env.step(action),
    on_step: OnStep = lambda so_far: None,
) -> Rollout:
    """Reset, then drive until the rollout ends. A car is stopped however this returns.

    ``on_step`` is called after the reset and after each step, and may raise Interruption to end
    the rollout there.
    """
    rollout, inner = Rollout(seed), env.unwrapped

    def keep(observation: Any, info: Info) -> Info:
        # Some environments write each observation over the last.
        rollout.observations.append(deepcopy(observation))
        rollout.env_infos.append(info)
        if (now := getattr(inner, "state", None)) is not None:
            rollout.states.append(copy(now))
        try:
            on_step(rollout)
        except Interruption as interruption:
            return {"end": interruption.end, "reason": str(interruption)}
        return {}

    try:
        ending = keep(*_reset(env, seed, state))
        while not ending and len(rollout) < max_steps:
            action = driver.act(rollout.observations, rng)
            version = driver.version
            observation, reward, terminated, truncated, info = step(env, action)
            if info.get("observed", True):
                rollout.actions.append(copy(action))
                rollout.rewards.append(float(reward))
                rollout.policy_infos.append({"version": version, **getattr(driver, "info", {})})
                rollout.intents.append(intent_of(driver))
                ending = keep(observation, info)
            if terminated or truncated:
                ending = {"end": "terminated" if terminated else "timeout", **info}
    finally:
        if isinstance(inner, CarEnv):
            inner.stop()
    rollout.end, rollout.reason = ending.get("end", "timeout"), ending.get("reason", "")
    return rollout


def _reset(env: Env, seed: int | None, state: Any) -> tuple[Any, Info]:
    if state is None:
        return env.reset(seed=seed)
    first, inner = env.reset(seed=seed, options={"state": state}), env.unwrapped
    # An environment passes over an option that it doesn't know.
    if not (isinstance(inner, CarEnv) or np.array_equal(getattr(inner, "state", ()), state)):
        raise RcCarError(
            f"{type(inner).__name__} can't start from a state: its reset() must take "
            'options["state"], and then show it as .state'
        )
    return first

"""The one step loop, a rollout on top of it, and the one way to carry on after a fault."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy, deepcopy
from dataclasses import dataclass, field
from typing import Any, cast

import gymnasium
import numpy as np
from numpy.typing import NDArray

from rc_car_rl.core.episode import End, Episode, Intent, Step, build_episode
from rc_car_rl.core.errors import Interruption, RcCarError
from rc_car_rl.core.observation import inputs_of
from rc_car_rl.env.car_env import CarEnv, Info
from rc_car_rl.policy.driver import Driver, DriverDecision, DriverState

Env = gymnasium.Env[Any, Any]

MAX_FAULTS_IN_A_ROW = 10  # where nobody is there to see to the car


@dataclass(repr=False, eq=False)
class Rollout:
    """A record of T steps. Action t leads from observation t to t + 1."""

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
    _episode: Episode | None = field(default=None, init=False)

    def __len__(self) -> int:
        return len(self.actions)

    def __repr__(self) -> str:
        return f"<Rollout of {len(self)} steps, ending as {self.end}>"

    @property
    def episode(self) -> Episode:
        """A car's steps so far, as its bag would give them."""
        built = self._episode
        if built is None or (len(built), built.end) != (len(self), self.end):
            steps = [self.step(index) for index in range(len(self) + 1)]
            built = self._episode = build_episode(steps, cast(End, self.end))
        return built

    def step(self, index: int) -> Step:
        observation, info = self.observations[index], self.env_infos[index]
        inputs = inputs_of(observation)
        pose = self.states[index][:3] if self.states else None
        if not index:
            return Step(inputs, pose=pose)
        said, intent = self.policy_infos[index - 1], self.intents[index - 1]
        acted = info["asked"], info["applied"], said["version"], info["latency_s"]
        return Step(inputs, *acted, intent, pose, said.get("policy_id", ""))

    def forget_frames(self, index: int) -> None:
        """Drop an observation's frame and scan, which are nearly all of its size."""
        whole = self.observations[index]
        self.observations[index] = {k: v for k, v in whole.items() if k not in ("image", "scan")}

    def forget_first_step(self) -> None:
        """Start one observation later, so that a rollout with no end needs no more memory."""
        seen = self.observations, self.env_infos, self.states, self.frames
        for values in (*seen, self.actions, self.rewards, self.policy_infos, self.intents):
            del values[:1]
        self._episode = None


OnStep = Callable[[Rollout], object]
# It takes the place of ``env.step(action)``.
Stepper = Callable[[Env, Any], tuple[Any, Any, bool, bool, Info]]
# These are the observations of the cars that need an action, by car, or None once all is over.
Waiting = dict[int, Any] | None


def step_loop(
    driver: Driver,
    rngs: Sequence[np.random.Generator],
    waiting: Waiting,
    advance: Callable[[list[DriverDecision]], Waiting],
) -> None:
    """Have the driver decide, and ``advance`` the cars by its decisions, until all is over.

    A car that sits out a step, as it does for a reset, comes back with a fresh state.
    """
    kept: dict[int, DriverState] = {}
    while waiting is not None:
        decisions = []
        if waiting:
            states = [kept.get(car) or DriverState(car) for car in waiting]
            decisions = driver.act(states, list(waiting.values()), [rngs[car] for car in waiting])
        kept = {decision.state.car: decision.state for decision in decisions}
        waiting = advance(decisions)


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
    """Reset one environment, and drive until the rollout ends. A car is always left stopped.

    ``on_step`` is called after the reset and after each step, and may raise Interruption to end
    the rollout there.
    """
    rollout, inner = Rollout(seed), env.unwrapped
    ending: Info = {}

    def observe(observation: Any, info: Info) -> None:
        nonlocal ending
        # Some environments write each observation over the last.
        rollout.observations.append(deepcopy(observation))
        rollout.env_infos.append(info)
        if (now := getattr(inner, "state", None)) is not None:
            rollout.states.append(copy(now))
        try:
            on_step(rollout)
        except Interruption as interruption:
            ending = {"end": interruption.end, "reason": str(interruption)}

    def waiting() -> Waiting:
        return None if ending or len(rollout) >= max_steps else {0: rollout.observations[-1]}

    def advance(decisions: list[DriverDecision]) -> Waiting:
        nonlocal ending
        (decision,) = decisions
        if isinstance(inner, CarEnv):
            inner.next_speed_mps = decision.intent.speed_mps
        observation, reward, terminated, truncated, info = step(env, decision.action)
        if info.get("observed", True):
            rollout.actions.append(copy(decision.action))
            rollout.rewards.append(float(reward))
            rollout.policy_infos.append({"version": decision.version, **decision.info})
            rollout.intents.append(decision.intent)
            observe(observation, info)
        if terminated or truncated:
            ending = {"end": "terminated" if terminated else "timeout", **info}
        return waiting()

    try:
        observe(*_reset(env, seed, state))
        step_loop(driver, [rng], waiting(), advance)
    finally:
        if isinstance(inner, CarEnv):
            inner.stop()
    rollout.end, rollout.reason = ending.get("end", "timeout"), ending.get("reason", "")
    return rollout


def keep_driving(
    drive: Callable[[], Rollout], is_over: Callable[[], bool], is_fault: Callable[[Rollout], bool]
) -> Iterator[tuple[Rollout, int]]:
    """Yield rollout after rollout, each with the number of faults in a row that end with it.

    A reset that is interrupted is a fault, and gives a rollout with nothing but its ending.
    """
    faults = 0
    while not is_over():
        try:
            rollout = drive()
            faults = faults + 1 if is_fault(rollout) else 0
        except Interruption as interruption:
            rollout = Rollout(None, end=interruption.end, reason=str(interruption))
            faults += 1
        yield rollout, faults


def _reset(env: Env, seed: int | None, state: Any) -> tuple[Any, Info]:
    if state is None:
        return env.reset(seed=seed)
    first = env.reset(seed=seed, options={"state": state})
    inner = env.unwrapped
    # An environment passes over an option that it doesn't know.
    if not (isinstance(inner, CarEnv) or np.array_equal(getattr(inner, "state", ()), state)):
        raise RcCarError(
            f"{type(inner).__name__} can't start from a state: its reset() must take "
            'options["state"], and then show it as .state'
        )
    return first

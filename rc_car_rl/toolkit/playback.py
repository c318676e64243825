"""A recorded rollout's actions, driven again."""

import logging
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rc_car_rl.bags.format import Origin, Start
from rc_car_rl.bags.reader import decode_bag, naming
from rc_car_rl.bags.steps import open_own_bag
from rc_car_rl.core.car import Car
from rc_car_rl.core.config.sections import Config, GoalConfig
from rc_car_rl.core.episode import Episode, Intent
from rc_car_rl.core.errors import ConfigError, Interruption
from rc_car_rl.core.observation import HEADING
from rc_car_rl.driving.measures import reckoned_poses
from rc_car_rl.driving.rollout import Rollout, run_episode
from rc_car_rl.driving.sampler import sampler_in
from rc_car_rl.env.car_env import CarEnv
from rc_car_rl.env.sim_env import SimEnv
from rc_car_rl.policy.driver import Driver, replay_driver
from rc_car_rl.run.directory import RunDir
from rc_car_rl.run.entry import Entry
from rc_car_rl.sim.body import MPS_PER_MOTOR
from rc_car_rl.sim.simulator import RestoresStates, require
from rc_car_rl.toolkit.any_env import Render, rng_for, watching
from rc_car_rl.toolkit.playback_source import entry_to_play, piece_of

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Replay:
    rollout: Rollout
    recorded: Episode
    exact: bool  # every frame and state is as it was recorded
    drift_m: NDArray[Any]  # at each observation that both have
    bag: Path | None


def playback(
    bag: str | Path | Entry,
    config: Config | None = None,
    *,
    episode: str | None = None,
    car: Car | None = None,
    loops: int = 1,
    state: Any = None,
    render: Render = None,
    out: str | Path | None = None,
) -> list[Replay]:
    """Play a bag on ``car`` from where it stands, or on the simulator, with a Replay a loop.

    With the name of an ``episode``, ``bag`` is its run.
    """
    given = config or (car.config if car else Config())
    entry = bag
    if not isinstance(entry, Entry):
        entry = entry_to_play(Path(entry), episode, given, on_car=bool(car))
    with naming(entry.bag):
        start = open_own_bag(entry.bag).start
        config = _for_the_car(given, start, loops) if car else _for_the_simulator(given, start)
        whole = entry.conversion.of(decode_bag(entry.bag, config.observation))
    recorded = piece_of(whole, entry)
    where = dict[str, Any](state=state)
    capped = config.model_copy(update={"max_rollout_steps": len(recorded)})
    env = CarEnv(car, capped) if car else SimEnv(capped)
    if isinstance(env, SimEnv):
        env.stands_for_ever = True
        where["seed"] = config.seed
        if start.origin or state is not None:
            require(env.simulator, RestoresStates, "playback from a state")
        if start.origin and state is None:
            where["state"] = _state_after(whole, entry.piece.first, start.origin, config)
    speed_mps, heading_rad = recorded.goals[0].tolist()
    env.set_goal(GoalConfig.model_construct(speed_mps=speed_mps, heading_rad=heading_rad))
    driver = _driver_along(recorded, config, as_asked=bool(start.origin) and not car)
    replays: list[Replay] = []
    with ExitStack() as stack:
        watch = stack.enter_context(watching(env, render, lambda so_far: None))
        sampler = None
        drive: Callable[..., Rollout] = partial(run_episode, env, driver, rng_for(None))
        if out:
            sampler = stack.enter_context(sampler_in(RunDir(out), env, given, trains=False))
            drive = partial(sampler.record, "eval", driver)
        for _ in range(loops):
            try:
                driven = drive(max_steps=len(recorded), on_step=watch, **where)
            except Interruption as interruption:
                if not replays:
                    raise
                log.warning("stopping after %d of %d: %s", len(replays), loops, interruption)
                break
            saved = sampler.last_bag if sampler else None
            replays.append(_compared(driven, recorded, start, saved))
            if driven.end not in ("collision", "timeout"):
                break
    return replays


def _driver_along(episode: Episode, config: Config, *, as_asked: bool) -> Driver:
    """Return a driver that repeats an episode, with its steps that no action could have driven.

    The simulator clips what was asked as it did then. A gate may have passed less than that.
    """
    limits = config.action
    speeds_mps = episode.applied[:, 1]
    is_slowed = speeds_mps < np.float32(limits.min_speed_mps)
    if not as_asked:
        speeds_mps = np.maximum(speeds_mps, -limits.max_speed_mps)
    intents = [
        Intent(speed_mps=speed_mps if slowed else None)
        for speed_mps, slowed in zip(speeds_mps.tolist(), is_slowed, strict=True)
    ]
    actions = episode.asked if as_asked else episode.applied
    return replay_driver(actions[:, : limits.size], intents=intents)


def _state_after(episode: Episode, steps: int, origin: Origin, config: Config) -> Any:
    """Return the simulator's state after so many steps, since a bag holds only its first."""
    if not steps:
        return origin.state
    env = SimEnv(config)
    env.stands_for_ever = True
    driver = _driver_along(episode, config, as_asked=True)
    where = dict[str, Any](seed=config.seed, state=origin.state)
    return run_episode(env, driver, rng_for(None), max_steps=steps, **where).states[-1]


def _for_the_car(config: Config, start: Start, loops: int) -> Config:
    """Lower the least speed, so that a slow recording is not sped up. The top speed stays."""
    if start.step_s != config.step_s:
        raise ConfigError(f"the bag's step_s is {start.step_s}, and the car's {config.step_s}")
    waits = config.reset.wait_for_operator or loops > 1
    changes = {
        "action": config.action.model_copy(update={"min_speed_mps": 0.0}),
        "reset": config.reset.model_copy(update={"wait_for_operator": waits}),
    }
    return config.model_copy(update=changes)


def _for_the_simulator(config: Config, start: Start) -> Config:
    """Take the recording's own world and limits, except for a map that the user names."""
    lock_rad = start.max_steer_rad
    changes: dict[str, Any] = {
        "step_s": start.step_s,
        "car": config.car.model_copy(update={"max_steer_rad": lock_rad}),
    }
    if origin := start.origin:
        other_world = {"map": config.sim.map, "lane": False} if config.sim.map else {}
        sim = origin.sim.model_copy(update=other_world)
        changes |= {key: value for key, value in origin if key != "state"} | {"sim": sim}
        # Its steps in reverse were held to the limits of their own day, which a bag doesn't keep.
        backup_s = config.reset.backup_s or Config().reset.backup_s
        changes["reset"] = config.reset.model_copy(update={"backup_s": backup_s})
        changes["gate"] = config.gate.model_copy(update={"max_reverse_mps": MPS_PER_MOTOR})
    else:
        top_mps = min(MPS_PER_MOTOR, config.gate.max_speed_mps, config.car.profile.max_speed_mps)
        limits = {"max_steer_rad": lock_rad, "min_speed_mps": 0.0, "max_speed_mps": top_mps}
        changes["action"] = config.action.model_copy(update=limits)
        if not start.profile.sensors.camera:
            changes["observation"] = start.least_observation
    return config.model_copy(update=changes)


def _compared(driven: Rollout, recorded: Episode, start: Start, bag: Path | None) -> Replay:
    both = driven.episode, recorded
    sensed = recorded.inputs.keys() - {"goal"}
    exact = all(np.array_equal(both[0].inputs[name], recorded.inputs[name]) for name in sensed)
    if not all(np.ptp(episode.states[:, HEADING]) for episode in both):
        # Without a heading sensor, only the distances can be compared.
        straight = np.arange(recorded.states.shape[1]) != HEADING
        first, second = (e.with_inputs(state=e.states * straight) for e in both)
        both = first, second
    shared = min(map(len, both)) + 1
    now, then = (reckoned_poses(episode, start.step_s)[:shared, :2] for episode in both)
    return Replay(driven, recorded, exact, np.linalg.norm(now - then, axis=1), bag)

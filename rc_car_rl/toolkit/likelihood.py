"""How likely the actions of recorded drives are under a policy."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rc_car_rl.core.config.fields import finite
from rc_car_rl.core.config.load import load_config
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.episode import Episode
from rc_car_rl.core.errors import ConfigError, PolicyError, RcCarError
from rc_car_rl.core.files import write_whole
from rc_car_rl.core.observation import input_specs
from rc_car_rl.driving.open_policy import PolicyFile, completed, opened, trained_driver
from rc_car_rl.policy.driver import Driver, DriverState
from rc_car_rl.policy.mixture import Mixture
from rc_car_rl.policy.sequences import bounds
from rc_car_rl.run.decisions import digest_of
from rc_car_rl.run.directory import RunDir, first_config
from rc_car_rl.toolkit.demonstrations import Paths, as_paths, demonstrations_in

SCORES_VERSION = 1

Rate = Callable[[Episode], Iterable[float]]


@dataclass(frozen=True, eq=False)
class Likelihood:
    name: str  # as `episodes` lists it; empty for an Episode that was given
    steps: NDArray[np.float64]  # the log of each action's density

    @property
    def total(self) -> float:
        return float(self.steps.sum())


def score(
    policy: Any,
    episodes: Paths | Iterable[Episode],
    config: Config | None = None,
    *,
    context: ArrayLike | None = None,
    distributions: Iterable[tuple[ArrayLike, ArrayLike]] | None = None,
    store: str | None = None,
) -> list[Likelihood]:
    """Score the actions under ``policy``, or under each episode's means and deviations."""
    given: list[Any] = [episodes] if isinstance(episodes, str | Path | Episode) else list(episodes)
    paths = [] if all(isinstance(item, Episode) for item in given) else as_paths(given)
    file = None if store is None else _file_for(store, paths)
    if (policy is None) == (distributions is None):
        raise ConfigError("give a policy or distributions, and None for the other")
    policy = opened(policy)
    rest = iter(() if distributions is None else distributions)
    if not (config or isinstance(policy, PolicyFile)) and paths:
        config = load_config(first_config(*paths))
    config = completed(policy, config)
    rate = _rate_as_given(rest) if policy is None else _rate_of(policy, config, context)
    found = ((d.name, d.episode) for d in demonstrations_in(paths, config))
    named = found if paths else (("", episode) for episode in given)
    scores = [Likelihood(name, np.array(list(rate(episode)), float)) for name, episode in named]
    if next(rest, None) is not None:
        raise ConfigError(f"there are more distributions than the {len(scores)} episodes")
    if file:
        stored = {
            "version": SCORES_VERSION,
            "policy": digest_of(policy.data) if isinstance(policy, PolicyFile) else None,
            "context": None if context is None else np.asarray(context, float).tolist(),
            "episodes": {each.name: list(map(finite, each.steps.tolist())) for each in scores},
        }
        write_whole(file, json.dumps(stored).encode())
    return scores


def distributions_along(driver: Driver, episode: Episode) -> Iterator[Mixture]:
    """Yield a trained driver's distribution at each step, given only what came before."""
    state, rng = DriverState(), np.random.default_rng(0)
    for step in range(len(episode)):
        decision = driver.decide(state, episode.observation(step), rng)
        assert decision.distribution
        yield decision.distribution
        state = decision.state


def _rate_of(policy: Any, config: Config, context: ArrayLike | None) -> Rate:
    if isinstance(policy, PolicyFile):
        return _rate_by_file(policy, config, context)
    if policy == "random":
        return _rate_uniformly(config)
    if not callable(policy):
        raise PolicyError(
            f"can't score under {policy!r}; give a policy file, a run, 'random', or a function"
        )

    def rate(episode: Episode) -> Iterator[float]:
        if hasattr(policy, "reset"):
            policy.reset()
        for step, action in enumerate(episode.applied):
            yield _log_density(action, *policy(episode.observation(step), context))

    return rate


def _rate_uniformly(config: Config) -> Rate:
    low, high = bounds(config.action)[:, : config.action.size].astype(float)

    def rate(episode: Episode) -> Iterable[float]:
        off_centre = abs(episode.applied[:, : len(low)] - (low + high) / 2)
        is_possible = (off_centre <= (high - low) / 2 + 1e-6).all(axis=1)
        return np.where(is_possible, -np.log(high - low).sum(), -np.inf)

    return rate


def _rate_by_file(file: PolicyFile, config: Config, context: ArrayLike | None) -> Rate:
    """Rate by a policy file, whose context is a goal in place of the recorded one."""
    predictor = file.predictor(config)
    goal = None if context is None else np.asarray(context, np.float32)
    if goal is not None and (goal.shape != (2,) or not np.isfinite(goal).all()):
        raise ConfigError(f"this policy's context is a goal's speed and heading, not {context!r}")
    with file.named():
        driver = trained_driver(predictor, config)

    def rate(episode: Episode) -> Iterator[float]:
        for name, spec in input_specs(config.observation).items():
            shape = episode.inputs[name].shape[1:] if name in episode.inputs else "nothing"
            if shape != spec.shape:
                raise ConfigError(
                    f"an episode has {name}s of {shape}, and the policy sees {spec.shape}"
                )
        if goal is not None:
            episode = episode.with_inputs(goal=np.tile(goal, (len(episode) + 1, 1)))
        for action, said in zip(episode.applied, distributions_along(driver, episode), strict=True):
            yield said.log_density(action[: config.action.size])

    return rate


def _rate_as_given(distributions: Iterator[tuple[ArrayLike, ArrayLike]]) -> Rate:
    def rate(episode: Episode) -> Sequence[float]:
        if (pair := next(distributions, None)) is None:
            raise ConfigError("there are fewer distributions than episodes")
        means = np.asarray(pair[0], float)
        if means.ndim != 2 or len(means) != len(episode):
            raise ConfigError(
                f"an episode of {len(episode)} steps needs means of [{len(episode)}, 1 or 2], "
                f"not of {list(means.shape)}"
            )
        try:
            stds = np.broadcast_to(pair[1], means.shape)
        except ValueError:
            raise ConfigError(f"the deviations don't fit means of {list(means.shape)}") from None
        return list(map(_log_density, episode.applied, means, stds))

    return rate


def _log_density(action: NDArray[Any], mean: ArrayLike, std: ArrayLike) -> float:
    """Return the log of a Gaussian's density. A mean of one number is of the steering alone."""
    mean, std = (np.asarray(values, float).ravel() for values in (mean, std))
    is_sound = np.isfinite([*mean, *std]).all() and (std > 0).all()
    if len(mean) not in (1, 2) or len(std) not in (1, len(mean)) or not is_sound:
        raise ConfigError(f"{mean} and {std} are not the mean and the deviation of an action")
    return Mixture.gaussian(mean, std).log_density(action[: len(mean)])


def _file_for(name: str, paths: list[Path]) -> Path:
    if len(paths) != 1 or not (run := RunDir(paths[0])).is_run:
        raise RcCarError("scores are stored in a run, so give one run and nothing else")
    if not re.fullmatch(r"\w[\w.-]{0,99}", name):
        raise ConfigError(f"the scores' name is of letters, digits, _, . and -, unlike {name!r}")
    return run.scores / f"{name}.json"

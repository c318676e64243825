"""`rollout` and `rollout-many`, on any Gymnasium environment."""

import json
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Option

from rc_car_rl.cli import options
from rc_car_rl.cli.console import progress_bar, show
from rc_car_rl.cli.driving import pictures, simulator_config
from rc_car_rl.core.errors import ConfigError
from rc_car_rl.core.files import aside

_SIMULATOR = "RcCarSim-v0"
_JSON_OF_WORD = {"true": "true", "false": "false", "none": "null"}

EnvId = Annotated[str, Option("--env", metavar="ID", help="A Gymnasium id.")]
EnvArguments = Annotated[
    list[str] | None, Option("--env-arg", metavar="KEY=VALUE", help="A keyword, as JSON or text.")
]
FirstSeed = Annotated[
    int, Option("--seed", metavar="N", min=0, help="Of the first start; the others count up.")
]


def rollout(
    policy: options.Policy,
    env_id: EnvId = _SIMULATOR,
    env_arguments: EnvArguments = None,
    map_file: options.MapFile = None,
    episodes: Annotated[int, Option(metavar="N", min=1, max=10_000)] = 1,
    steps: Annotated[int, Option(metavar="N", min=1, max=100_000, help="At most, for each.")] = 400,
    seed: FirstSeed = 0,
    start: options.Start = None,
    explore: options.Explore = False,
    noise: options.Noise = 0.0,
    carry_on: Annotated[
        bool, Option("--carry-on", help="Reset after an ending, until --steps are driven.")
    ] = False,
    video: options.Video = None,
    window: options.Window = False,
    config_file: options.ConfigFile = None,
    overrides: options.Overrides = None,
    as_json: options.AsJson = False,
) -> None:
    """Drive a policy in the simulator or in another environment, and watch it."""
    from rc_car_rl.driving.open_policy import opened
    from rc_car_rl.toolkit import any_env

    source = opened(policy)
    kwargs = _kwargs(source, env_id, env_arguments, config_file, overrides, map_file)
    kwargs |= {"render_mode": "rgb_array"} if video or window else {}
    state = options.numbers_in(start, "--start")
    with (
        closing(any_env.factory_of(env_id, kwargs, source)()) as env,
        pictures(video, window, env.metadata.get("render_fps", 30)) as render,
        progress_bar("driving") as on_progress,
    ):
        rollouts = any_env.rollout(
            env,
            source,
            max_steps=steps,
            seeds=range(seed, seed + episodes),
            states=state and [state] * episodes,
            explore=explore,
            noise=noise,
            carry_on=carry_on,
            on_step=lambda so_far: on_progress(len(so_far), steps),
            render=render,
        )
    rows = []
    for driven in rollouts:
        facts = {"seed": driven.seed, "steps": len(driven), "end": driven.end}
        arrays = {key: getattr(driven, key) for key in ("actions", "rewards", "states")}
        lists = {key: np.asarray(values).tolist() for key, values in arrays.items()}
        rows.append(facts | {"reward": sum(driven.rewards)} | lists)
    line = "{steps} steps, a reward of {reward:.1f}, ending as {end}"
    lines = [line.format(**row) for row in rows]
    if video:
        lines.append(f"The video is {video}")
    show({"episodes": rows, "video": video and str(video)}, lines, as_json)


def rollout_many(
    policy: options.Policy,
    env_id: EnvId = _SIMULATOR,
    env_arguments: EnvArguments = None,
    map_file: options.MapFile = None,
    cars: Annotated[int, Option(metavar="N", min=1, max=256)] = 16,
    steps: Annotated[int, Option(metavar="N", min=1, help="For each car.")] = 400,
    time_limit: Annotated[
        int | None, Option(metavar="N", min=1, help="Steps after which a car is reset.")
    ] = None,
    isolated: Annotated[bool, Option("--isolated", help="A process for each car.")] = False,
    seed: FirstSeed = 0,
    explore: options.Explore = False,
    noise: options.Noise = 0.0,
    out: Annotated[Path | None, Option(metavar="FILE", help="A new .npz, for the arrays.")] = None,
    config_file: options.ConfigFile = None,
    overrides: options.Overrides = None,
    as_json: options.AsJson = False,
) -> None:
    """Drive many simulated cars at once, with one planner call for all."""
    from rc_car_rl.driving.open_policy import opened
    from rc_car_rl.toolkit import many

    if out and out.suffix != ".npz":
        raise ConfigError(f"--out must be a file whose name ends in .npz, not {out}")
    options.refuse_to_replace(out, "--out")
    source = opened(policy)
    with progress_bar("driving") as on_progress:
        driven = many.rollout_many(
            env_id,
            source,
            seeds=range(seed, seed + cars),
            steps=steps,
            env_kwargs=_kwargs(source, env_id, env_arguments, config_file, overrides, map_file),
            time_limit=time_limit,
            isolated=isolated,
            explore=explore,
            noise=noise,
            on_progress=on_progress,
        )
    scores = np.concatenate(driven.scores)
    total = int(driven.driven.sum())
    lines = [
        f"{cars} cars drove {total} steps, in {len(scores)} episodes with a reward of "
        f"{scores.mean():.1f} ± {scores.std():.1f}."
    ]
    if out:
        arrays = {key: v for key, v in vars(driven).items() if isinstance(v, np.ndarray)}
        if isinstance(driven.observations, dict):
            arrays |= {f"observations/{key}": v for key, v in driven.observations.items()}
        with aside(out) as draft:
            np.savez(draft, **arrays)  # type: ignore[arg-type]
        lines.append(f"The arrays are in {out}")
    show({"steps": total, "scores": driven.scores, "path": out and str(out)}, lines, as_json)


def _kwargs(
    policy: Any,
    env_id: str,
    arguments: list[str] | None,
    config_file: Path | None,
    overrides: list[str] | None,
    map_file: Path | None,
) -> dict[str, Any]:
    kwargs: dict[str, Any] = {}
    for key, equals, text in (argument.partition("=") for argument in arguments or ()):
        if not equals:
            raise ConfigError(f"--env-arg is KEY=VALUE, not {key}")
        kwargs[key] = text
        with suppress(ValueError, RecursionError):
            kwargs[key] = json.loads(_JSON_OF_WORD.get(text.lower(), text))
    if env_id == _SIMULATOR:
        flags = options.with_flags(overrides, sim__map=map_file)
        kwargs["config"] = simulator_config([policy], config_file, flags)
    elif config_file or overrides or map_file:
        raise ConfigError(f"--config, --set and --map are for {_SIMULATOR}; use --env-arg")
    return kwargs

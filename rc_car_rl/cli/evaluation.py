"""`eval`, on the simulator or on a car. Torch and ROS are imported late."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from rc_car_rl.cli import options
from rc_car_rl.cli.console import console, progress_bar, show
from rc_car_rl.core.config import Config
from rc_car_rl.core.config_file import load_config
from rc_car_rl.core.errors import ConfigError, PolicyError, RcCarError
from rc_car_rl.core.signals import stop_on_signal
from rc_car_rl.ros.executables import require_ros
from rc_car_rl.training.run_dir import RunDir, policy_path

if TYPE_CHECKING:
    from rc_car_rl.rollouts.evaluate import Drive, PolicySource


def evaluate(
    policy: Annotated[
        str, Argument(metavar="POLICY", help="A policy file, a run directory, random or expert.")
    ],
    map_file: options.MapFile = None,
    episodes: Annotated[int, Option(metavar="N", min=1, max=100_000)] = 30,
    seed: options.Seed = None,
    workers: Annotated[int, Option(metavar="N", min=1, max=256, help="Processes.")] = 1,
    car: Annotated[bool, Option("--car", help="Drive the car on ROS, through its gate.")] = False,
    supervised: Annotated[
        bool,
        Option("--supervised", help="With --car: you start, and keep or discard, each rollout."),
    ] = False,
    out: Annotated[
        Path | None, Option(metavar="RUN", help="With --car: for its bags. Default: new, in runs/.")
    ] = None,
    config_file: options.ConfigFile = None,
    overrides: options.Overrides = None,
    as_json: options.AsJson = False,
) -> None:
    """Drive a policy without exploration, on the simulator or the car, and score it."""
    from rc_car_rl.rollouts import evaluate as evaluation

    if car and (map_file or workers > 1 or policy == "expert"):
        raise ConfigError("--map, --workers and expert are for the simulator, not for --car")
    if (supervised or out) and not car:
        raise ConfigError("--supervised and --out go with --car")
    if car and not config_file:  # a run's limits are the ones that its car is known to bear
        files = (RunDir(folder).config_file for folder in (out, policy) if folder)
        config_file = next((file for file in files if file.is_file()), None)
    config = load_config(config_file, options.with_flags(overrides, sim__map=map_file, seed=seed))
    source: PolicySource
    if policy in ("random", "expert"):
        source = "random" if policy == "random" else "expert"
    else:
        source = policy_path(Path(policy))
        if not car:
            from rc_car_rl.policy.file import load_policy

            config = load_policy(source).info.completed(config)
    extras: dict[str, Any] = {}
    if car:
        run = RunDir(out or Path("runs", time.strftime("eval-%Y%m%d-%H%M%S")))
        drives, extras = _on_car(run, source, config, episodes, supervised)
    else:
        with progress_bar("evaluating") as on_progress:
            drives = evaluation.evaluate(source, config, episodes, workers, on_progress)
    metres, progress = (
        evaluation.metres_per_crash(drives),
        evaluation.progress(drives, config.step_s),
    )
    crashes = sum(drive.end == "collision" for drive in drives)
    result = {
        "metres_per_crash": metres,
        "progress": progress,
        "episodes": [
            {
                "seed": drive.seed,
                "steps": len(drive.path) - 1,
                "metres": drive.metres,
                "end": drive.end,
                "path": drive.path.tolist(),
            }
            for drive in drives
        ],
    }
    line = f"{metres:.1f} m per crash at a progress of {progress:.2f}"
    show(result | extras, [f"{line}; {crashes} of {len(drives)} rollouts crashed."], as_json)


def _on_car(
    run: RunDir, source: "PolicySource", config: Config, episodes: int, supervised: bool
) -> tuple[list["Drive"], dict[str, Any]]:
    require_ros()
    from rc_car_rl.cli.supervisor import Keyboard
    from rc_car_rl.policy.driver import Driver, RandomDriver
    from rc_car_rl.policy.file import load_policy
    from rc_car_rl.policy.model_driver import ModelDriver, plan_on_one_core
    from rc_car_rl.rollouts.trial import Unattended
    from rc_car_rl.ros.car_eval import evaluate_on_car

    plan_on_one_core()
    driver: Driver = RandomDriver(config.action)
    if isinstance(source, Path):
        policy = load_policy(source)
        try:
            driver = planning = ModelDriver(policy, config, time.perf_counter)
        except PolicyError as error:
            raise PolicyError(f"can't drive {source}: {error}. Give its run's --config.") from None
        planning.warm_up()
    console.print(f"The bags go to {run.drives['eval']}")
    with stop_on_signal() as stop:
        supervisor = Keyboard(config.step_s, stop) if supervised else Unattended()
        attempts = evaluate_on_car(run, config, driver, episodes, supervisor, stop)
    if not (drives := [attempt.drive for attempt in attempts if attempt.drive]):
        raise RcCarError("no rollout was scored")
    if len(drives) < episodes:
        console.print(f"Stopped early, after {len(drives)} of {episodes} rollouts.")
    discarded = sum(attempt.discarded for attempt in attempts)
    faults = len(attempts) - len(drives) - discarded
    return drives, {"run": str(run.path), "discarded": discarded, "unscored": faults}

"""`demo`, `learn` and `pretrain`. Torch and ROS are imported late, so that mistakes are quick."""

import math
import os
from contextlib import ExitStack, closing
from pathlib import Path
from threading import Event
from typing import Annotated

from typer import Option

from rc_car_rl.cli import options
from rc_car_rl.cli.console import CHECKPOINTED, console, exit_stopped, progress_bar, show
from rc_car_rl.cli.driving import run_for
from rc_car_rl.core.config.load import load_config
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import ConfigError
from rc_car_rl.core.signals import stop_on_signal
from rc_car_rl.core.workers import check_workers, spread
from rc_car_rl.ros.demo import run_nodes
from rc_car_rl.ros.discovery import enter_mock_domain
from rc_car_rl.ros.executables import require_ros
from rc_car_rl.ros.running import announced
from rc_car_rl.run.directory import RunDir

BENCHMARK_MINUTES = 30.0
DEMO_SPEED = 20.0
PRETRAINING_UPDATES = 22_000
_MAX_EVAL_WORKERS = 4


def demo(
    out: options.NewRun = None,
    map_file: options.MapFile = None,
    minutes: options.Minutes = None,
    seed: options.Seed = None,
    speed: Annotated[
        float, Option(metavar="X", help="The clock's top speed; 1 is real time.")
    ] = DEMO_SPEED,
    config_file: options.ConfigFile = None,
    overrides: options.Overrides = None,
    as_json: options.AsJson = False,
) -> None:
    """Watch a mock car teach itself to drive, on four ROS 2 nodes."""
    if not 0 < speed < math.inf:
        raise ConfigError(f"--speed must be a number above 0, not {speed}")
    require_ros()
    flags = options.with_flags(overrides, sim__map=map_file, minutes=minutes, seed=seed)
    run, config = _open_run("demo", out, config_file, flags)
    with stop_on_signal() as stop:
        # Its nodes take seconds to say where they are, and a dashboard may be looking already.
        where = config.sim.ros_domain, config.car.namespace
        with announced("demo", *where, run.path, own_domain=True):
            _drive_on_ros(run, config, speed, stop)
        _exit_if_stopped(stop, run)
        from rc_car_rl.training.loops import train

        with progress_bar("finishing training") as on_progress:
            train(run, config, None, stop, on_progress)
        _exit_if_stopped(stop, run)
    _conclude(run, config, min(len(os.sched_getaffinity(0)), _MAX_EVAL_WORKERS), as_json)


def learn(
    out: options.NewRun = None,
    map_file: options.MapFile = None,
    minutes: options.Minutes = None,
    seed: options.Seed = None,
    seeds: Annotated[
        str | None, Option(metavar="N,N,...", help="A run for each, in --out as seed-N.")
    ] = None,
    workers: options.Workers = 1,
    ray: options.Ray = None,
    config_file: options.ConfigFile = None,
    overrides: options.Overrides = None,
    as_json: options.AsJson = False,
) -> None:
    """Run the demo's loop on the simulator in one process, without ROS."""
    flags = options.with_flags(overrides, sim__map=map_file, minutes=minutes, seed=seed)
    if numbers := options.numbers_in(seeds, "--seeds", int):
        check_workers(workers, ray)
        if seed is not None:
            raise ConfigError("give --seed or --seeds, not both")
        folder = run_for("learn", out).path.absolute()
        runs = [
            _open_run("learn", folder / f"seed-{n}", config_file, [*flags, f"seed={n}"])
            for n in dict.fromkeys(numbers)
        ]
        _learn_each(runs, workers, ray, as_json)
        return
    if workers > 1 or ray:
        raise ConfigError("one run is one process; --workers and --ray go with --seeds")
    run, config = _open_run("learn", out, config_file, flags)
    with stop_on_signal() as stop, progress_bar("driving") as on_progress:
        from rc_car_rl.training import loops

        loops.learn(run, config, stop, on_progress)
    _exit_if_stopped(stop, run)
    _conclude(run, config, 1, as_json)


def pretrain(
    out: Annotated[Path, Option(metavar="FILE", help="The policy to write, as .safetensors.")],
    updates: Annotated[int, Option(metavar="N", min=1, help="In all.")] = PRETRAINING_UPDATES,
    seed: Annotated[int | None, Option(metavar="N", help="Seeds the rooms and the model.")] = None,
    config_file: options.ConfigFile = None,
    overrides: options.Overrides = None,
    as_json: options.AsJson = False,
) -> None:
    """Make a policy like `start`, from pictures of random simulated rooms."""
    config = load_config(config_file, options.with_flags(overrides, seed=seed))
    options.check_safetensors(out)
    options.refuse_to_replace(out, "--out")
    with stop_on_signal() as stop, progress_bar("pretraining") as on_progress:
        from rc_car_rl.training import pretraining

        info = pretraining.pretrain(out, config, updates, stop, on_progress)
    if not info:
        exit_stopped(CHECKPOINTED)
    lines = [
        "{} updates. In rooms that it never saw: loss {loss:.3f}, Brier {brier:.3f}.".format(
            info.updates, **info.holdout
        ),
        f"Start a run from it with --set trainer.init_policy={out}",
    ]
    show({"policy": str(out), "updates": info.updates, "holdout": info.holdout}, lines, as_json)


def _learn_each(
    runs: list[tuple[RunDir, Config]], workers: int, ray: str | None, as_json: bool
) -> None:
    from rc_car_rl.cli.outcome import learner, shown_together

    by_seed = {}
    with (
        progress_bar("learning") as on_progress,
        closing(spread(learner, runs, workers, ray, runs[0][0].config_file)) as outcomes,
    ):
        on_progress(0, len(runs))
        for (_, config), outcome in zip(runs, outcomes, strict=True):
            by_seed[config.seed] = outcome
            on_progress(len(by_seed), len(runs))
    show(*shown_together(by_seed), as_json)


def _open_run(
    command: str, out: Path | None, config_file: Path | None, overrides: list[str]
) -> tuple[RunDir, Config]:
    from rc_car_rl.sim.lidar import for_the_mock
    from rc_car_rl.sim.mock import Mock
    from rc_car_rl.sim.sim_car import SimCar

    run = run_for(command, out)
    config = run.load_config(config_file, overrides)
    config = config.model_copy(update={"minutes": config.minutes or BENCHMARK_MINUTES})
    if command == "demo" and config.sampler.policy:
        raise ConfigError(
            "demo learns, and with sampler.policy its car would just drive. Add --set "
            "sampler.policy=null, or use mock.launch.xml"
        )
    if command == "demo":
        config = for_the_mock(config)
    # A bad map, or a simulator that fails or lacks what the config needs, leaves no run behind.
    car = Mock if command == "demo" else SimCar
    car(config)
    run.refuse_real_drives()
    with run.held_by("sampler"), run.held_by("trainer"):
        run.adopt(config, drives=True)
    console.print(f"The run is in {run.path}")
    return run, config


def _drive_on_ros(run: RunDir, config: Config, speed: float, stop: Event) -> None:
    from rc_car_rl.cli.live_map import LiveMap
    from rc_car_rl.ros.spectator import Spectator
    from rc_car_rl.sim.backends import floor_map_of

    enter_mock_domain(config.sim.ros_domain)
    with ExitStack() as stack:
        spectator = live_map = None
        if console.is_terminal:
            spectator = stack.enter_context(closing(Spectator(config)))
            rows = min(24, max(8, console.height - 8))
            live_map = LiveMap(floor_map_of(config), console.width - 1, rows)
        on_progress = stack.enter_context(progress_bar("driving", live_map))

        def watch() -> None:
            if spectator and live_map:
                for pose in spectator.new_poses():
                    live_map.move(pose)
                on_progress(run.steps_so_far(), config.total_steps)

        run_nodes(run, speed, stop, watch)


def _exit_if_stopped(stop: Event, run: RunDir) -> None:
    if stop.is_set():
        exit_stopped(f"Stopped. To carry on, run the command again with --out {run.path}")


def _conclude(run: RunDir, config: Config, workers: int, as_json: bool) -> None:
    from rc_car_rl.cli.outcome import conclude

    with progress_bar("evaluating and reporting") as on_progress:
        outcome = conclude(run, config, workers, on_progress)
    show(*outcome.shown(), as_json)

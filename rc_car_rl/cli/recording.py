"""`collect` and `playback`, on the simulator or on a car."""

import sys
from contextlib import nullcontext
from pathlib import Path
from threading import Event
from typing import Annotated

from typer import Argument, Option

from rc_car_rl.cli import options
from rc_car_rl.cli.console import console, exit_stopped, progress_bar, show
from rc_car_rl.cli.driving import car_if, pictures, run_for, simulator_config
from rc_car_rl.cli.supervisor import Keyboard
from rc_car_rl.core.config.load import load_config
from rc_car_rl.core.errors import ConfigError
from rc_car_rl.core.signals import stop_on_signal
from rc_car_rl.run.directory import first_config


def collect(
    policy: options.Policy,
    steps: Annotated[int, Option(metavar="N", min=1, help="That the run is to hold.")],
    out: options.NewRun = None,
    map_file: options.MapFile = None,
    seed: options.Seed = None,
    explore: options.Explore = False,
    noise: options.Noise = 0.0,
    car: options.OnCar = False,
    workers: options.Workers = 1,
    ray: options.Ray = None,
    config_file: options.ConfigFile = None,
    overrides: options.Overrides = None,
    as_json: options.AsJson = False,
) -> None:
    """Record a fixed policy's rollouts as bags, on the simulator or the car."""
    from rc_car_rl.driving.open_policy import opened
    from rc_car_rl.toolkit import collect as collection

    if car and (map_file or workers > 1 or ray):
        raise ConfigError("--map, --workers and --ray are for the simulator, not for --car")
    run = run_for("collect", out)
    source = opened(policy)
    config_file = config_file or first_config(run.path, policy if car else None)
    flags = options.with_flags(overrides, sim__map=map_file, seed=seed)
    config = run.in_own_colours(simulator_config([] if car else [source], config_file, flags))
    with (
        stop_on_signal() as stop,
        car_if(car, source, config, stop) as vehicle,
        progress_bar("collecting") as on_progress,
    ):
        done = collection.collect(
            source,
            run.path,
            steps,
            config,
            car=vehicle,
            explore=explore,
            noise=noise,
            workers=workers,
            ray=ray,
            stop=stop,
            on_progress=on_progress,
        )
    if done.steps < steps:
        exit_stopped(f"Stopped after {done}. To carry on, run it again with --out {run.path}")
    held = f"The run already holds {done.steps} steps; give more --steps to add some."
    lines = [f"Added {done}." if done.lengths else held, f"The run is in {run.path}"]
    result = {"run": str(run.path), **vars(done), "mean_steps": done.mean, "std_steps": done.std}
    show(result, lines, as_json)


def playback(
    bag: Annotated[Path, Argument(metavar="BAG", help="One of a run's bags, or a run.")],
    episode: Annotated[
        str | None, Argument(metavar="[EPISODE]", help="Of that run, as `episodes` lists it.")
    ] = None,
    loops: Annotated[int, Option("--loop", metavar="N", min=1, max=10_000, help="Times.")] = 1,
    map_file: Annotated[
        Path | None, Option("--map", metavar="YAML", help="In place of the recording's world.")
    ] = None,
    start: options.Start = None,
    video: options.Video = None,
    window: options.Window = False,
    out: Annotated[
        Path | None, Option(metavar="RUN", help="Save each as a bag. With --car, new by default.")
    ] = None,
    car: options.OnCar = False,
    config_file: options.ConfigFile = None,
    overrides: options.Overrides = None,
    as_json: options.AsJson = False,
) -> None:
    """Drive a recorded rollout's actions again, and say how far that drifts from the recording."""
    from rc_car_rl.toolkit import playback as replaying
    from rc_car_rl.toolkit.playback_source import entry_to_play

    if car and (map_file or start):
        raise ConfigError("--map and --start are for the simulator, not for --car")
    if car:
        config_file = config_file or first_config(out, bag, bag.resolve().parent.parent)
        out = run_for("playback", out).path
    config = load_config(config_file, options.with_flags(overrides, sim__map=map_file))
    entry = entry_to_play(bag, episode, config, on_car=car)
    if entry.end == "collision" and car:
        console.print(
            "This recording ends in a crash, and the car drives it blind.", style="yellow"
        )
    with (
        stop_on_signal() if car else nullcontext(Event()) as stop,
        pictures(video, window, 1 / entry.summary.step_s) as render,
        car_if(car, None, config, stop) as vehicle,
    ):
        if vehicle and loops > 1 and sys.stdin.isatty():
            vehicle.operator_says_go = Keyboard(config.step_s, stop).says_go
        state = options.numbers_in(start, "--start")
        replays = replaying.playback(
            entry, config, car=vehicle, loops=loops, state=state, render=render, out=out
        )
    rows = [
        {
            "steps": len(replay.rollout),
            "end": replay.rollout.end,
            "reason": replay.rollout.reason,
            "exact": replay.exact,
            "drift_m": replay.drift_m.tolist(),
            "bag": replay.bag and str(replay.bag),
        }
        for replay in replays
    ]
    recorded = replays[0].recorded
    lines = [f"Recorded: {len(recorded)} steps, ending as {recorded.end}."]
    for replay in replays:
        driven, drift_m = replay.rollout, replay.drift_m
        how = f"a drift of {drift_m[-1]:.2f} m at the end, and {drift_m.max():.2f} m at most"
        ending = f"{driven.end} ({driven.reason})" if driven.reason else driven.end
        match = "exact" if replay.exact else how
        line = f"Played:   {len(driven)} steps, ending as {ending}; {match}."
        lines.append(f"{line} Its bag is {replay.bag}" if replay.bag else line)
    result = {"recorded": {"steps": len(recorded), "end": recorded.end}, "replays": rows}
    show(result | {"video": video and str(video)}, lines, as_json)
    if stop.is_set():
        exit_stopped()

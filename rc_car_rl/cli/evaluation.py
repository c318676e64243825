"""`eval`, on the simulator or on a car. Torch and ROS are imported late."""

import logging
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from rc_car_rl.cli import options
from rc_car_rl.cli.console import progress_bar, show
from rc_car_rl.cli.driving import run_for, simulator_config
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import ConfigError
from rc_car_rl.driving.measures import Evaluation, ScoredDrive
from rc_car_rl.report.words import score_in_full, score_in_words
from rc_car_rl.run.directory import RunDir, first_config

log = logging.getLogger(__name__)

_PLOTS = (".png", ".svg", ".pdf")
_MOST_POLICIES = 30


def evaluate(
    policies: Annotated[
        list[str],
        Argument(metavar="POLICY...", help="Policy files, run directories, random or expert."),
    ],
    map_file: options.MapFile = None,
    episodes: Annotated[int, Option(metavar="N", min=1, max=100_000)] = 30,
    seed: options.Seed = None,
    workers: options.Workers = 1,
    ray: options.Ray = None,
    cars: Annotated[
        int,
        Option(metavar="N", min=1, max=256, help="Simulated cars that are planned for at once."),
    ] = 1,
    plot: Annotated[Path | None, Option(metavar="FILE", help="Draw the paths on the map.")] = None,
    crash_sheet: Annotated[
        Path | None,
        Option(metavar="FILE", help="Draw each crash from above with its last plans, as a .png."),
    ] = None,
    imagine: Annotated[
        Path | None,
        Option(metavar="POLICY", help="Also drive each rollout in this policy's model."),
    ] = None,
    car: options.OnCar = False,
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
    """Drive policies without exploration, on the simulator or the car, and score them."""
    from rc_car_rl.driving.open_policy import driver_of, opened
    from rc_car_rl.env.sim_env import SimEnv
    from rc_car_rl.toolkit.evaluate import evaluate

    if car and (map_file or max(workers, cars, len(policies)) > 1 or ray or plot or imagine):
        raise ConfigError(
            "--map, --workers, --ray, --cars, --plot, --imagine and several policies are for the "
            "simulator, not for --car"
        )
    if (supervised or out) and not car:
        raise ConfigError("--supervised and --out go with --car")
    if plot:
        _check_plot(plot)
    if crash_sheet:
        _check_crash_sheet(crash_sheet, plot)
    if len(policies) > _MOST_POLICIES:
        raise ConfigError(f"that is {len(policies)} policies, and the limit is {_MOST_POLICIES}")
    if out and policies == ["best"]:
        policies = [f"{out}/best"]
    its_run = policies[0].removesuffix("/best")
    config_file = config_file or (first_config(out, its_run) if car else None)
    flags = options.with_flags(overrides, sim__map=map_file, seed=seed)
    sources = {name: opened(name) for name in policies}
    config = simulator_config([] if car else list(sources.values()), config_file, flags)
    found: dict[str, Evaluation] = {}
    extras: dict[str, Any] = {}
    saved: dict[str, Path | None] = {}
    if car:
        from rc_car_rl.cli.car_eval import evaluate_on_car

        ((name, policy),) = sources.items()
        run = run_for("eval", out)
        found[name], extras = evaluate_on_car(run, policy, config, episodes, supervised=supervised)
        saved[name] = _save(policy, config, found[name], extras)
    else:
        if "expert" in policies[1:]:  # so that it is not refused only after the others have driven
            driver_of("expert", SimEnv(config))
        for name, policy in sources.items():
            with progress_bar("evaluating") as on_progress:
                found[name] = evaluate(
                    policy,
                    config,
                    episodes=episodes,
                    cars=cars,
                    workers=workers,
                    ray=ray,
                    imagine=imagine,
                    on_progress=on_progress,
                )
                saved[name] = _save(policy, config, found[name], {})
    results = [_result(name, each, saved[name]) for name, each in found.items()]
    lines = [
        line
        for name, each in found.items()
        for line in _lines(f"{name}: " if len(found) > 1 else "", each)
    ]
    lines += [f"Saved for the run's report, as {file}" for file in saved.values() if file]
    if plot:
        from rc_car_rl.report.paths import plot_paths

        plot_paths(plot, found, config)
        extras = {"plot": str(plot)}
        lines.append(f"The paths are in {plot}")
    if crash_sheet:
        from rc_car_rl.report.crash_sheet import write_crash_sheet
        from rc_car_rl.sim.backends import floor_map_of

        # A car's path starts at the origin, and so has no place on a map.
        world = None if car else floor_map_of(config)
        # Odometry follows the rear axle, and the raycaster's car turns about its pose as one does.
        is_at_the_axle = car or config.sim.backend == "raycast"
        axle_m = 0.0 if is_at_the_axle else config.wheelbase_m / 2
        write_crash_sheet(crash_sheet, found, world, axle_m)
        extras = extras | {"crash_sheet": str(crash_sheet)}
        lines.append(f"The crashes are in {crash_sheet}")
    show(results[0] | extras | ({"policies": results} if len(policies) > 1 else {}), lines, as_json)


def _check_plot(file: Path) -> None:
    from rc_car_rl.report.paths import is_plot

    if file.suffix.lower() not in _PLOTS:
        raise ConfigError(f"--plot must end in one of {', '.join(_PLOTS)}, unlike {file}")
    if not is_plot(file):
        options.refuse_to_replace(file, "--plot")


def _check_crash_sheet(file: Path, plot: Path | None) -> None:
    from rc_car_rl.report.crash_sheet import is_crash_sheet

    if file.suffix.lower() != ".png":
        raise ConfigError(f"--crash-sheet must end in .png, unlike {file}")
    if plot and plot.resolve() == file.resolve():
        raise ConfigError("--plot and --crash-sheet need a file each")
    if not is_crash_sheet(file):
        options.refuse_to_replace(file, "--crash-sheet")


def _save(policy: Any, config: Config, found: Evaluation, on_car: dict[str, Any]) -> Path | None:
    """Save the evaluation of a policy that lies in a run. ``on_car`` is what a car's adds."""
    from rc_car_rl.driving.open_policy import PolicyFile
    from rc_car_rl.report.save_evaluation import save_from_car, save_from_simulator
    from rc_car_rl.toolkit.training_frames import run_of

    try:
        if not (isinstance(policy, PolicyFile) and (run := run_of(policy))):
            return None
        if on_car:
            bags_in, is_mock = RunDir(on_car["run"]), on_car["simulated"]
            return save_from_car(run, policy, config, found, bags_in, is_mock=is_mock).file_in(run)
        return save_from_simulator(run, policy, config, found).file_in(run)
    except OSError as error:
        log.warning("the score of %s is not saved for a report: %s", policy.path, error.strerror)
        return None


def _foreseen(found: Evaluation) -> int:
    return sum(d.end == d.imagined.end == "collision" for d in found.drives if d.imagined)


def _lines(prefix: str, found: Evaluation) -> list[str]:
    lines = [
        f"{prefix}{score_in_full(found)} {found.crashes} of {len(found.drives)} rollouts crashed."
    ]
    if found.in_lane is not None:
        lines[0] += f" It was in the lane for {found.in_lane:.1%} of its steps."
    if found.frames:
        lines.append(f"  It saw the mock's {found.frames.words} frames.")
    if imagined := found.imagined:
        rewards = (
            sum(d.rewards.sum() for d in e.drives) / len(e.drives) for e in (imagined, found)
        )
        lines.append(
            f"  Imagined: {score_in_words(imagined)}; {imagined.crashes} crashed, and "
            f"{_foreseen(found)} of those really did. "
            "A rollout's reward is {:.1f}, and really {:.1f}.".format(*rewards)
        )
    return lines


def _result(name: str, found: Evaluation, saved: Path | None) -> dict[str, Any]:
    result = {"policy": name, **_scores(found), "episodes": list(map(_episode, found.drives))}
    result["frames"] = found.frames and found.frames.words
    result["saved"] = saved and str(saved)
    if imagined := found.imagined:
        result["imagined"] = _scores(imagined) | {"foreseen": _foreseen(found)}
    return result


def _scores(found: Evaluation) -> dict[str, Any]:
    in_lane = {} if found.in_lane is None else {"in_lane": found.in_lane}
    return found.figures() | {"crashes": found.crashes} | in_lane


def _episode(drive: ScoredDrive) -> dict[str, Any]:
    facts = {
        "seed": drive.seed,
        "steps": len(drive.path) - 1,
        "metres": drive.metres,
        "end": drive.end,
        "reward": float(drive.rewards.sum()),
        "path": drive.path.tolist(),
    }
    if imagined := drive.imagined:
        cues = {name: values.tolist() for name, values in imagined.cues.items()}
        facts["imagined"] = _episode(imagined) | {
            "rewards": imagined.rewards.tolist(),
            "cues": cues,
        }
    return facts

"""`ingest`, `train` and `eval`. Torch is imported late: `ingest` must work without it."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from rc_car_rl.cli import options
from rc_car_rl.cli.console import console, progress_bar, show
from rc_car_rl.core.config_file import load_config
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.core.signals import stop_on_signal
from rc_car_rl.training import ingest as ingestion
from rc_car_rl.training.run_dir import RunDir, policy_path

_MAX_SKIPS_SHOWN = 20


def ingest(
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Bags, or folders of them.")],
    out: Annotated[Path, Option(metavar="RUN", help="The run to add them to.")],
    config_file: options.ConfigFile = None,
    overrides: options.Overrides = None,
    as_json: options.AsJson = False,
) -> None:
    """Copy bags that rc_car_rl recorded into a run."""
    run = RunDir(out)
    if not (bags := ingestion.find_bags(paths)):
        raise RcCarError(f"there is no bag in {', '.join(map(str, paths))}")
    if not (config_file or run.config_file.exists()):
        config_file = ingestion.config_behind(bags)
    config = run.load_config(config_file, overrides or [])
    with progress_bar("ingesting") as on_progress:
        intake = ingestion.ingest(bags, run, config, on_progress)
    totals = intake.totals
    lines = [f"skipped {path}: {reason}" for path, reason in intake.skipped[:_MAX_SKIPS_SHOWN]]
    if (more := len(intake.skipped) - _MAX_SKIPS_SHOWN) > 0:
        lines.append(f"and {more} more, which --json lists")
    lines.append(
        "{run} holds {episodes} episodes with {collisions} collisions, in {steps} steps: "
        "{train_steps} train and {holdout_steps} holdout.".format(run=out, **totals)
    )
    skipped = [{"path": str(path), "reason": reason} for path, reason in intake.skipped]
    show({**totals, "skipped": skipped}, lines, as_json)
    if not totals["steps"]:
        raise RcCarError("no bag could be used")
    if not totals["holdout_steps"]:
        console.print("Holdout is still empty, so policies will have no holdout score.")


def train(
    run_dir: Annotated[Path, Argument(metavar="RUN")],
    updates: Annotated[
        int | None,
        Option(metavar="N", min=1, help="Do N more. Default: up to trainer.updates_per_step."),
    ] = None,
    config_file: options.ConfigFile = None,
    overrides: options.Overrides = None,
    as_json: options.AsJson = False,
) -> None:
    """Train on the bags that a run holds."""
    run = RunDir(run_dir)
    if not (run.bags.is_dir() or run.imports.is_dir()):
        raise RcCarError(f"{run_dir} is not a run with bags; try `rc-car-rl ingest BAGS --out RUN`")
    config = run.load_config(config_file, overrides or [])
    with stop_on_signal() as stop, progress_bar("training") as on_progress:
        from rc_car_rl.training import loops

        trainer = loops.train(run, config, updates, stop, on_progress)
    if stop.is_set():
        console.print("Stopped, with a checkpoint. The same command carries on.")
        raise Exit(130)
    holdout, policy = trainer.learner.score(trainer.holdout), policy_path(run.path)
    score = "loss {loss:.3f}, Brier {brier:.3f}".format(**holdout) if holdout else "empty"
    lines = [f"{trainer.learner.updates} updates in all. Holdout: {score}.", f"Policy: {policy}"]
    if updates is None:
        lines.append("That is all that trainer.updates_per_step allows; --updates N does more.")
    result = {"updates": trainer.learner.updates, "holdout": holdout, "policy": str(policy)}
    show(result, lines, as_json)


def evaluate(
    policy: Annotated[
        str, Argument(metavar="POLICY", help="A policy file, a run directory, random or expert.")
    ],
    map_file: options.MapFile = None,
    episodes: Annotated[int, Option(metavar="N", min=1, max=100_000)] = 30,
    seed: options.Seed = None,
    workers: Annotated[int, Option(metavar="N", min=1, max=256, help="Processes.")] = 1,
    config_file: options.ConfigFile = None,
    overrides: options.Overrides = None,
    as_json: options.AsJson = False,
) -> None:
    """Drive a policy on the simulator, without exploration, and score it."""
    from rc_car_rl.rollouts import evaluate as evaluation

    config = load_config(config_file, options.with_flags(overrides, sim__map=map_file, seed=seed))
    source: evaluation.PolicySource
    if policy in ("random", "expert"):
        source = "random" if policy == "random" else "expert"
    else:
        from rc_car_rl.policy.file import load_policy

        source = policy_path(Path(policy))
        config = load_policy(source).info.completed(config)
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
    show(result, [f"{line}; {crashes} of {episodes} rollouts crashed."], as_json)

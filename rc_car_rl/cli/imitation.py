"""`imitate` and `score`. Torch is imported late."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rc_car_rl.cli import options
from rc_car_rl.cli.console import progress_bar, show
from rc_car_rl.core.config.fields import finite
from rc_car_rl.core.config.load import load_config
from rc_car_rl.report.words import table
from rc_car_rl.run.directory import RunDir, first_config

_DRIVES = "Runs, bags and tubs, or folders of them."


def imitate(
    out: Annotated[Path, Option(metavar="FILE", help="The student to write, as .safetensors.")],
    paths: Annotated[list[Path] | None, Argument(metavar="[PATH]...", help=_DRIVES)] = None,
    dagger: Annotated[
        str | None,
        Option(metavar="WHO", help="expert, on the simulator; or takeovers, among the drives."),
    ] = None,
    map_file: options.MapFile = None,
    seed: options.Seed = None,
    config_file: options.ConfigFile = None,
    overrides: options.Overrides = None,
    as_json: options.AsJson = False,
) -> None:
    """Train a student to drive as recorded drives or an expert did."""
    flags = options.with_flags(overrides, sim__map=map_file, seed=seed)
    config = load_config(config_file or first_config(*paths or ()), flags)
    with progress_bar("imitating") as on_progress:
        from rc_car_rl.toolkit import imitation

        done = imitation.imitate(
            paths or (), config, out=out, dagger=dagger, on_progress=on_progress
        )
    lines = [f"{done.updates} updates on {done.labels} labels."]
    if "error_share" in done.holdout:
        held = "On {steps:.0f} holdout steps, steering has {error_share:.2f} of the squared error"
        lines.append(f"{held.format(**done.holdout)} of guessing the mean.")
    show(vars(done) | {"policy": str(out)}, [*lines, f"The student is {out}"], as_json)


def score(
    policy: Annotated[str, Argument(metavar="POLICY", help="A policy file, a run or random.")],
    paths: Annotated[list[Path], Argument(metavar="PATH...", help=_DRIVES)],
    context: Annotated[
        str | None, Option(metavar="SPEED,HEADING", help="A goal, in place of the recorded one.")
    ] = None,
    store: Annotated[
        str | None, Option(metavar="NAME", help="Keep them in the run, as scores/NAME.json.")
    ] = None,
    config_file: options.ConfigFile = None,
    overrides: options.Overrides = None,
    as_json: options.AsJson = False,
) -> None:
    """The log-likelihood of recorded actions under a policy."""
    from rc_car_rl.toolkit import likelihood

    config_file = config_file or (first_config(*paths) if policy == "random" else None)
    config = load_config(config_file, overrides or [])
    goal = options.numbers_in(context, "--context")
    scores = likelihood.score(policy, paths, config, context=goal, store=store)
    steps = sum(len(each.steps) for each in scores)
    mean = sum(each.total for each in scores) / steps
    cells = [(s.name, len(s.steps), f"{s.total:.1f}", f"{s.steps.mean():.3f}") for s in scores]
    lines = table([("episode", "steps", "log-likelihood", "a step"), *cells])
    lines.append(f"{mean:.3f} a step, over {steps} steps.")
    stored = store and str(RunDir(paths[0]).scores / f"{store}.json")
    rows = [
        {"name": s.name, "total": finite(s.total), "steps": list(map(finite, s.steps.tolist()))}
        for s in scores
    ]
    result = {"mean": finite(mean), "episodes": rows, "stored": stored}
    if stored:
        lines.append(f"They are kept in {stored}")
    show(result, lines, as_json)

"""`policies`: each policy's record on a run's car."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from rc_car_rl.bags.stints import Stint
from rc_car_rl.cli import options
from rc_car_rl.cli.console import show
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.driving.best import Ranked, Standing, bound_m, ranking, why_none
from rc_car_rl.run.directory import RunDir
from rc_car_rl.run.policies import own_policies
from rc_car_rl.run.record import record_of

_HEADINGS = "policy  id            minutes   metres  crashes  takeovers    net m  mishaps  at least"
_ROW = (
    "{version:6d}  {id:12}  {minutes:7.1f}  {metres:7.0f}  {crashes:7d}  {takeovers:9d}  "
    "{net_m:7.0f}  {mishaps:7d}  {bound_m:6.1f} m  "
)


def policies(
    run_dir: Annotated[Path, Argument(metavar="RUN", help="The car's run.")],
    config_file: options.ConfigFile = None,
    overrides: options.Overrides = None,
    as_json: options.AsJson = False,
) -> None:
    """List how far each policy has driven this car between mishaps, and mark the best."""
    run = RunDir(run_dir)
    if not run.has_config:
        raise RcCarError(f"{run.path} is not a run: it has no {run.config_file.name}")
    config, records = run.load_config(config_file, overrides or []), record_of(run)
    undriven = own_policies(run) - {(each.policy_id, each.policy_version) for each in records}
    records += [Stint(policy_id=name, policy_version=version) for name, version in undriven]
    ranked = list(ranking(run, config, records))
    best = next((each for each in ranked if each.standing is Standing.PROVEN), None)
    rows = [_row(each, config.step_s) | {"is_best": each is best} for each in ranked]
    driven = [row for row in rows if row["minutes"]]
    lines = [_HEADINGS, *(_ROW.format(**row) + _remark(row) for row in driven)] if driven else []
    if idle := sorted(row["version"] for row in rows if not row["minutes"]):
        lines.append(f"With no record on this car: {', '.join(map(str, idle))}")
    why = "" if best else why_none([each for each in ranked if each.record.steps])
    lines.append(f"The best is {best.file}" if best else f"None is the best: {why}.")
    result = {"best": best and str(best.file), "why_none": why, "policies": rows}
    show(result | {"chosen": config.sampler.policy}, lines, as_json)


def _row(ranked: Ranked, step_s: float) -> dict[str, Any]:
    record = ranked.record
    return {
        "version": record.policy_version,
        "id": record.policy_id,
        "file": ranked.file and str(ranked.file),
        "minutes": record.steps * step_s / 60,
        **record.model_dump(exclude={"policy_id", "policy_version", "steps"}),
        "bound_m": bound_m(record),
        "standing": ranked.standing.value,
        "why": ranked.why,
    }


def _remark(row: dict[str, Any]) -> str:
    return "best" if row["is_best"] else ": ".join(filter(None, (row["standing"], row["why"])))

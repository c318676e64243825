"""`doctor`, `car` and `fault`: commands for a car that is on ROS. ROS is imported late."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from rc_car_rl.car import topics
from rc_car_rl.cli import options
from rc_car_rl.cli.console import console, show
from rc_car_rl.core.config import FAULTS, Config
from rc_car_rl.core.errors import ConfigError
from rc_car_rl.ros.executables import require_ros
from rc_car_rl.training.run_dir import RunDir

_DEFAULT_RUN = Path("runs/car")

CarsRun = Annotated[
    Path, Option("--run", metavar="RUN", help="The car's run, whose config is used if it has one.")
]


def doctor(
    run_dir: CarsRun = _DEFAULT_RUN,
    seconds: Annotated[float, Option(metavar="S", min=1, max=600, help="To listen for.")] = 3,
    config_file: options.ConfigFile = None,
    overrides: options.Overrides = None,
    as_json: options.AsJson = False,
) -> None:
    """Check a standing car and this computer before a drive. It never moves the car."""
    config = _config(run_dir, config_file, overrides)
    from rc_car_rl.report.machine_checks import check_disk, check_planner
    from rc_car_rl.report.sensor_checks import SensorChecks
    from rc_car_rl.report.topic_checks import check_topics
    from rc_car_rl.ros.link import Link
    from rc_car_rl.ros.survey import survey_car

    console.print(f"Listening to {config.car.namespace}; keep the car still and upright.")
    with closing(Link("doctor")) as link:
        survey = survey_car(link, config, seconds)
    checks = [*check_topics(survey, config), *SensorChecks(survey, config)]
    checks += [check_disk(run_dir, survey, config), check_planner(survey, config)]
    width, lines = max(len(check.name) for check in checks), []
    for check, following in zip(checks, [*checks[1:], None], strict=True):
        lines.append(f"{check.status.upper():4}  {check.name:{width}}  {check.detail}")
        if check.fix and not (following and following.fix == check.fix):
            lines.append(f"{'':{width + 6}}  -> {check.fix}")
    failures = sum(check.status == "fail" for check in checks)
    lines.append(f"Checks that failed: {failures}." if failures else "No check failed.")
    show({"ok": not failures, "checks": [check._asdict() for check in checks]}, lines, as_json)
    if failures:
        raise Exit(1)


def car(
    verb: Annotated[str, Argument(metavar="|".join([*topics.VERBS, "status"]))],
    run_dir: CarsRun = _DEFAULT_RUN,
    config_file: options.ConfigFile = None,
    overrides: options.Overrides = None,
    as_json: options.AsJson = False,
) -> None:
    """Arm, disarm or e-stop the gate, answer a car that waits, or ask why it is stopped."""
    verb = _one_of(verb.replace("-", ""), [*topics.VERBS, "status"])
    config = _config(run_dir, config_file, overrides)
    from rc_car_rl.ros import remote

    if verb == "status":
        result = remote.gate_status(config)
        details = [f"  {key}: {value}" for key, value in list(result.items())[1:] if value]
    else:
        result, details = {"message": remote.call(config, topics.VERBS[verb])}, []
    show(result, [result["message"], *details], as_json)


def fault(
    name: Annotated[str, Argument(metavar="NAME", help=", ".join(FAULTS))],
    run_dir: CarsRun = Path("runs/mock"),
    config_file: options.ConfigFile = None,
    overrides: options.Overrides = None,
    as_json: options.AsJson = False,
) -> None:
    """Make a running mock car suffer a fault."""
    name = _one_of(name.replace("-", "_"), FAULTS)
    config = _config(run_dir, config_file, overrides)
    from rc_car_rl.ros import remote

    message = remote.call(config, f"{topics.MOCK_FAULT}/{name}")
    show({"message": message}, [message], as_json)


def _one_of(word: str, choices: Sequence[str]) -> str:
    if word.lower() not in choices:
        raise ConfigError(f"{word} is not one of {', '.join(choices)}")
    return word.lower()


def _config(run_dir: Path, config_file: Path | None, overrides: list[str] | None) -> Config:
    config = RunDir(run_dir).load_config(config_file, overrides or [])
    require_ros()
    return config

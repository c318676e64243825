"""`doctor`, `car` and `fault`: commands for a car that is on ROS. ROS is imported late."""

from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Annotated, TypeVar

from typer import Argument, Exit, Option

from rc_car_rl.car import topics
from rc_car_rl.cli import options
from rc_car_rl.cli.console import console, show
from rc_car_rl.cli.which_car import is_named, namespace_of, target_of_a_stop
from rc_car_rl.core.config.sections import MOCK_FAULTS
from rc_car_rl.core.errors import ConfigError
from rc_car_rl.doctor.checks import Check
from rc_car_rl.ros.executables import require_ros
from rc_car_rl.run.directory import RunDir

_STOP_VERBS = ("estop", "disarm")
_GO_VERBS = ("arm", "release")

Answer = TypeVar("Answer")

# A stop must get past a file that can't be read, so Typer is not to check them.
CarsRun = Annotated[
    Path | None,
    Option("--run", metavar="RUN", readable=False, help="The car's run. Default: runs/car."),
]
CarsConfig = Annotated[
    Path | None,
    Option("--config", metavar="FILE", readable=False, help="Default: the run's own, if any."),
]


def doctor(
    run_dir: CarsRun = None,
    seconds: Annotated[float, Option(metavar="S", min=1, max=600, help="To listen for.")] = 3,
    config_file: options.ConfigFile = None,
    overrides: options.Overrides = None,
    as_json: options.AsJson = False,
) -> None:
    """Check a standing car and this computer before a drive. It never moves the car."""
    require_ros()
    from rc_car_rl.doctor.examination import examine_car, examine_computer
    from rc_car_rl.ros.link import Link
    from rc_car_rl.ros.survey import survey_car
    from rc_car_rl.ros.which_car import CARS_RUN, find_car

    run = RunDir(run_dir or CARS_RUN)
    config = run.load_config(config_file, overrides or [])
    find_car(run_dir, config.sim.ros_domain)
    console.print(f"Listening to {config.car.namespace}; keep the car still and upright.")
    with closing(Link("doctor")) as link:
        survey = survey_car(link, config, seconds)
    checks = [*examine_car(survey, config), *examine_computer(survey, config, run.path)]
    lines = check_lines(checks)
    failures = sum(check.status == "fail" for check in checks)
    lines.append(f"Checks that failed: {failures}." if failures else "No check failed.")
    show({"ok": not failures, "checks": [check._asdict() for check in checks]}, lines, as_json)
    if failures:
        raise Exit(1)


def check_lines(checks: Sequence[Check]) -> list[str]:
    width = max((len(check.name) for check in checks), default=0)
    lines = []
    for check, following in zip_longest(checks, checks[1:]):
        lines.append(f"{check.status.upper():4}  {check.name:{width}}  {check.detail}")
        if check.fix and not (following and following.fix == check.fix):
            lines.append(f"{'':{width + 6}}  -> {check.fix}")
    return lines


def car(
    verb: Annotated[str, Argument(metavar="|".join([*topics.VERBS, "status"]))],
    run_dir: CarsRun = None,
    config_file: CarsConfig = None,
    overrides: options.Overrides = None,
    as_json: options.AsJson = False,
) -> None:
    """Arm, disarm or e-stop the gate, answer a car that waits, or ask why it is stopped."""
    verb = _one_of(verb.replace("-", ""), [*topics.VERBS, "status"])
    require_ros()
    from rc_car_rl.ros import remote
    from rc_car_rl.ros.which_car import CARS_RUN, find_car, make_sure_of

    run, overrides = RunDir(run_dir or CARS_RUN), overrides or []
    if verb in _STOP_VERBS:
        namespace, is_sure, domain = target_of_a_stop(run, config_file, overrides)
        ask = partial(remote.stop, namespace, topics.VERBS[verb], run.path, is_sure=is_sure)
        message = _ask_car(partial(find_car, run_dir, domain, to_stop=True), ask)
        show({"message": message}, [message], as_json)
        return
    config = run.load_config(config_file, overrides)
    namespace = namespace_of(config, run, config_file, overrides)
    find = partial(find_car, run_dir, config.sim.ros_domain, to_go=verb != "status")
    if not (run_dir or is_named(run, config_file, overrides)):
        namespace = _ask_car(find, partial(remote.only_namespace, namespace, run.path))
    if verb == "status":
        status = _ask_car(find, partial(remote.gate_status, namespace))
        show(status, status_lines(status), as_json)
        return
    if run_dir:
        make_sure_of(run_dir, namespace)
    if verb in _GO_VERBS:
        message = _ask_car(find, partial(remote.let_go, namespace, topics.VERBS[verb], run.path))
    else:
        message = _ask_car(find, partial(remote.call, namespace, topics.VERBS[verb]))
    show({"message": message}, [message], as_json)


def status_lines(status: dict[str, str]) -> list[str]:
    """Return the gate's status as lines, with what disarmed it and any gamepad advice first."""
    values = {key: value for key, value in status.items() if value}
    lines = [values.pop("message", "")]
    if cause := values.pop("disarmed_by", ""):
        lines.append(f"It was disarmed by: {cause}. Once that is put right, arm it again.")
    if advice := values.pop("gamepad", ""):
        lines.append(f"The gamepad can't arm it: {advice}")
    return [*lines, *(f"  {key}: {value}" for key, value in values.items())]


def fault(
    name: Annotated[str, Argument(metavar="NAME", help=", ".join(MOCK_FAULTS))],
    run_dir: Annotated[
        Path | None, Option("--run", metavar="RUN", help="The mock's run. Default: runs/mock.")
    ] = None,
    config_file: options.ConfigFile = None,
    overrides: options.Overrides = None,
    as_json: options.AsJson = False,
) -> None:
    """Make a running mock car suffer a fault."""
    name = _one_of(name.replace("-", "_"), MOCK_FAULTS)
    require_ros()
    from rc_car_rl.ros import remote
    from rc_car_rl.ros.which_car import MOCKS_RUN, find_mock

    run, overrides = RunDir(run_dir or MOCKS_RUN), overrides or []
    config = run.load_config(config_file, overrides)
    namespace = namespace_of(config, run, config_file, overrides)
    ask = partial(remote.call, namespace, f"{topics.MOCK_FAULT}/{name}")
    message = _ask_car(partial(find_mock, run_dir, config.sim.ros_domain), ask)
    show({"message": message}, [message], as_json)


def _ask_car(find: Callable[[], bool], ask: Callable[[], Answer]) -> Answer:
    """Find the car and ask it. If nobody answers, ask again where a mock has appeared since.

    A mock that was launched a moment ago records its domain only during the first wait.
    """
    from rc_car_rl.ros.remote import NobodyAnswers

    is_mock = find()
    try:
        return ask()
    except NobodyAnswers:
        if is_mock or not find():
            raise
    return ask()


def _one_of(word: str, choices: Sequence[str]) -> str:
    if word.lower() not in choices:
        raise ConfigError(f"{word} is not one of {', '.join(choices)}")
    return word.lower()

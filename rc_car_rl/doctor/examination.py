"""All of `doctor`'s checks, in the order in which it shows them."""

from pathlib import Path

from rc_car_rl.core.config.sections import Config
from rc_car_rl.doctor.checks import Check, Survey
from rc_car_rl.doctor.machine_checks import check_disk, check_planner
from rc_car_rl.doctor.sensor_checks import SensorChecks
from rc_car_rl.doctor.topic_checks import check_topics


def examine_car(survey: Survey, config: Config) -> list[Check]:
    return [*check_topics(survey, config), *SensorChecks(survey, config)]


def examine_computer(survey: Survey, config: Config, run: Path) -> list[Check]:
    return [check_disk(run, survey, config), check_planner(survey, config)]

"""The config that a node's parameters name, for nodes and launch files. This needs no ROS."""

import shlex

from rc_car_rl.car import topics
from rc_car_rl.core.config.load import load_config
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import ConfigError
from rc_car_rl.run.directory import RunDir


def config_of(run_dir: str, file: str, changes: str) -> Config:
    try:
        overrides = shlex.split(changes)
    except ValueError as error:
        raise ConfigError(f"the parameter set: {error}") from None
    return RunDir(run_dir).load_config(file, overrides) if run_dir else load_config(file, overrides)


def launch_facts(config: Config) -> dict[str, str | bool]:
    """Return what car.launch.xml has to know of a car to start its drivers."""
    namespace = config.car.namespace
    return {
        "has_pwm": config.car.profile.pwm is not None,
        "car_namespace": namespace,
        "joy_topic": topics.full_name(namespace, config.joystick.topic),
    }

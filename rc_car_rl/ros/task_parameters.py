"""The goal and the planner's costs, as parameters that may be set while the car drives."""

import logging
from collections.abc import Sequence
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor

from rc_car_rl.car import topics
from rc_car_rl.core.config.fields import Section
from rc_car_rl.core.config.learning import CueGoal, Task
from rc_car_rl.core.config.sections import Config, GoalConfig
from rc_car_rl.core.config.yaml_file import validate
from rc_car_rl.core.errors import ConfigError
from rc_car_rl.driving.policy_switch import PolicySwitch
from rc_car_rl.env.car_env import CarEnv
from rc_car_rl.ros.node import NodeSetup

log = logging.getLogger(__name__)


class _Settings(Section):
    goal: GoalConfig
    planner: Task


class TaskParameters:
    """The parameters are named as in the config, and last until the process ends."""

    def __init__(self, setup: NodeSetup, envs: Sequence[CarEnv], policies: PolicySwitch) -> None:
        self._envs, self._policies = envs, policies
        node = setup.link.node
        rejoined = "task" in setup.kept
        self._values: dict[str, Any] = setup.kept.setdefault("task", _initial_values(setup.config))
        descriptor = ParameterDescriptor(dynamic_typing=True)  # so that 1 will do for 1.0
        self._apply(
            {
                name: node.declare_parameter(name, value, descriptor, rejoined).value
                for name, value in self._values.items()
            }
        )
        setup.link.serve_parameters(topics.SAMPLER_SET, self._on_set)

    def __getitem__(self, name: str) -> float:
        return float(self._values[name])

    def _on_set(self, parameters: dict[str, Any]) -> None:
        changes = {name: value for name, value in parameters.items() if name in self._values}
        self._apply(changes)
        for name, value in changes.items():
            log.info("%s is now %s", name, value)

    def _apply(self, changes: dict[str, Any]) -> None:
        nested: dict[str, Any] = {}
        for name, value in (self._values | changes).items():
            if type(value) not in (int, float):
                raise ConfigError(f"the parameter {name} must be a number, not {value!r}")
            *sections, leaf = name.split(".")
            within = nested
            for section in sections:
                within = within.setdefault(section, {})
            within[leaf] = value
        settings = validate(_Settings, nested, "the parameters")
        self._policies.set_task(settings.planner)
        for env in self._envs:
            env.set_goal(settings.goal)
        self._values |= changes


def _initial_values(config: Config) -> dict[str, float]:
    values = {f"goal.{key}": value for key, value in config.goal}
    values |= {f"planner.{k}": getattr(config.planner, k) for k in Task.model_fields if k != "cues"}
    for name, cue in (dict.fromkeys(config.model.cues, CueGoal()) | config.planner.cues).items():
        values |= {f"planner.cues.{name}.{key}": value for key, value in cue}
    return values

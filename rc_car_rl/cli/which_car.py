"""The namespace that `car` means. For a stop it is found in spite of any mistake."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from rc_car_rl.core.config.fields import NAMESPACE_PATTERN
from rc_car_rl.core.config.profile_file import DEFAULT_PROFILE, profile_keys
from rc_car_rl.core.config.sections import CarConfig, Config
from rc_car_rl.core.config.yaml_file import read_mapping
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.ros.running import GATE, running
from rc_car_rl.run.directory import RunDir

log = logging.getLogger(__name__)


class Target(NamedTuple):
    namespace: str | None  # None where nothing tells
    is_sure: bool
    mock_domain: int


def namespace_of(config: Config, run: RunDir, file: Path | None, overrides: Sequence[str]) -> str:
    """The run's gate knows best, unless the command names another car."""
    namespaces = _of_its_gates(run, file, overrides)
    return namespaces.pop() if len(namespaces) == 1 else config.car.namespace


def target_of_a_stop(run: RunDir, file: Path | None, overrides: Sequence[str]) -> Target:
    try:
        config = run.load_config(file, overrides)
    except Exception as error:  # nothing may keep a car from being stopped
        log.warning("stopping the car in spite of this: %s", error)
        return Target(_salvaged(run, file, overrides), False, Config().sim.ros_domain)
    is_typed = bool(_may_name_a_car(overrides))  # a file's namespace may hold a slip that parses
    return Target(namespace_of(config, run, file, overrides), is_typed, config.sim.ros_domain)


def _of_its_gates(run: RunDir, file: Path | None, overrides: Sequence[str]) -> set[str]:
    if file or _may_name_a_car(overrides):
        return set()
    return {node.namespace for node in running(run.path) if node.node == GATE}


def _may_name_a_car(overrides: Sequence[str]) -> list[str]:
    """A mistyped key may have been meant to."""
    others = Config.model_fields.keys() - {"car"}
    return [text for text in overrides if re.split("[.=]", text)[0].strip() not in others]


def _salvaged(run: RunDir, file: Path | None, overrides: Sequence[str]) -> str | None:
    """The namespace, where the mistake is in a part that has no bearing on it."""
    if doubtful := _may_name_a_car(overrides):
        key, _, value = doubtful[-1].partition("=")
        return _valid(value) if key == "car.namespace" else None
    if len(namespaces := _of_its_gates(run, file, overrides)) == 1:
        return namespaces.pop()
    try:
        path = (file or run.config_file).expanduser()
        values = read_mapping(path) if file or path.exists() else {}
        car = values.get("car") or {}
        if car.get("namespace"):
            return _valid(car["namespace"])
        if car.keys() - CarConfig.model_fields.keys() or (
            not car and values.keys() - Config.model_fields.keys()
        ):
            return None
        return _valid(profile_keys(car.get("profile") or DEFAULT_PROFILE, path.parent)["namespace"])
    except (RcCarError, OSError, RuntimeError, ValueError, AttributeError, KeyError):
        return None


def _valid(namespace: object) -> str | None:
    is_valid = isinstance(namespace, str) and re.fullmatch(NAMESPACE_PATTERN, namespace)
    return str(namespace) if is_valid else None

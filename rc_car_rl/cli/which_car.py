"""Finding the namespace that `car` acts on. A stop finds it in spite of any mistake."""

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
from rc_car_rl.core.files import expanded
from rc_car_rl.ros.running import GATE, running
from rc_car_rl.run.directory import RunDir

log = logging.getLogger(__name__)


class StopTarget(NamedTuple):
    namespace: str | None  # None where nothing tells
    is_sure: bool
    mock_domain: int


def namespace_of(config: Config, run: RunDir, file: Path | None, overrides: Sequence[str]) -> str:
    """Return the namespace of the run's running gate, unless the command names another car."""
    namespaces = _gate_namespaces(run, file, overrides)
    return namespaces.pop() if len(namespaces) == 1 else config.car.namespace


def is_named(run: RunDir, file: Path | None, overrides: Sequence[str]) -> bool:
    """Return whether the command, or its run, says which car is meant."""
    return bool(file or _car_overrides(overrides) or run.config_file.exists() or running(run.path))


def target_of_a_stop(run: RunDir, file: Path | None, overrides: Sequence[str]) -> StopTarget:
    try:
        config = run.load_config(file, overrides)
    except Exception as error:  # Nothing may keep a car from being stopped.
        log.warning("stopping the car in spite of this: %s", error)
        return StopTarget(_fallback_namespace(run, file, overrides), False, Config().sim.ros_domain)
    # A file's namespace may hold a typo that parses, so only the command line makes it sure.
    is_typed = bool(_car_overrides(overrides))
    return StopTarget(namespace_of(config, run, file, overrides), is_typed, config.sim.ros_domain)


def _gate_namespaces(run: RunDir, file: Path | None, overrides: Sequence[str]) -> set[str]:
    if file or _car_overrides(overrides):
        return set()
    return {node.namespace for node in running(run.path) if node.node == GATE}


def _car_overrides(overrides: Sequence[str]) -> list[str]:
    """Return the overrides that may name a car, which includes those with a mistyped section."""
    others = Config.model_fields.keys() - {"car"}
    return [text for text in overrides if re.split("[.=]", text)[0].strip() not in others]


def _fallback_namespace(run: RunDir, file: Path | None, overrides: Sequence[str]) -> str | None:
    """Return the namespace from a config that fails to load, if its mistake lies elsewhere."""
    if car_overrides := _car_overrides(overrides):
        key, _, value = car_overrides[-1].partition("=")
        return _valid_namespace(value) if key == "car.namespace" else None
    if len(namespaces := _gate_namespaces(run, file, overrides)) == 1:
        return namespaces.pop()
    try:
        path = expanded(file or run.config_file)
        values = read_mapping(path) if file or path.exists() else {}
        car = values.get("car") or {}
        if car.get("namespace"):
            return _valid_namespace(car["namespace"])
        if car.keys() - CarConfig.model_fields.keys() or (
            not car and values.keys() - Config.model_fields.keys()
        ):
            return None
        profile = profile_keys(car.get("profile") or DEFAULT_PROFILE, path.parent)
        return _valid_namespace(profile["namespace"])
    except (RcCarError, OSError, RuntimeError, ValueError, AttributeError, KeyError):
        return None


def _valid_namespace(namespace: object) -> str | None:
    is_valid = isinstance(namespace, str) and re.fullmatch(NAMESPACE_PATTERN, namespace)
    return str(namespace) if is_valid else None

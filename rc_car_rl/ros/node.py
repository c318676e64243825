"""What every node starts with: its parameters, its config and the mock's guard."""

import gc
import logging
import math
import sys
import threading
from contextlib import ExitStack, closing
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import cv2
from rcl_interfaces.msg import ParameterDescriptor

from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import ConfigError
from rc_car_rl.ros.discovery import enter_mock_domain
from rc_car_rl.ros.executables import PARAMETERS
from rc_car_rl.ros.guard import MockGuard
from rc_car_rl.ros.link import DEAF_AFTER_S, Link
from rc_car_rl.ros.node_config import config_of
from rc_car_rl.ros.running import GATE, MOCK, announced
from rc_car_rl.run.directory import RunDir

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class NodeSetup:
    """What a node's ``work`` is given."""

    link: Link
    config: Config
    parameters: dict[str, Any]
    guard: MockGuard | None
    kept: dict[str, Any]  # for the next time that this process joins ROS

    @property
    def run(self) -> RunDir:
        if not self.parameters["run_dir"]:
            raise ConfigError("it needs a run directory: --ros-args -p run_dir:=FOLDER")
        return RunDir(self.parameters["run_dir"])


def run_node(name: str, stop: threading.Event, parent_id: int) -> None:
    kept: dict[str, Any] = {}
    while _join_and_work(name, stop, parent_id, kept).is_deaf and not stop.is_set():
        log.warning("heard nothing for %g s, so joining ROS afresh", DEAF_AFTER_S)


def _join_and_work(name: str, stop: threading.Event, parent_id: int, kept: dict[str, Any]) -> Link:
    with ExitStack() as stack:
        link = stack.enter_context(closing(Link(name, sys.argv, stop)))
        parameters = _parameters(link, name)
        config = config_of(parameters["run_dir"], parameters["config"], parameters["set"])
        if parameters.get("own_domain"):
            # Only a node can read its parameters, and they name the config that names the domain.
            stack.close()
            enter_mock_domain(config.sim.ros_domain)
            link = stack.enter_context(closing(Link(name, sys.argv, stop)))
            parameters = _parameters(link, name)
            if name == MOCK:
                log.info("the mock is in ROS domain %d", link.domain)
        link.use_car(config.car)
        if parameters["stop_with_parent"]:
            link.stop_with_parent(parent_id)
        guard = None
        if "mock" in parameters and (parameters["mock"] or parameters["use_sim_time"]):
            if parameters["run_dir"]:
                RunDir(parameters["run_dir"]).refuse_real_drives()
            guard = MockGuard(link, own_domain=parameters["own_domain"])
        elif name == MOCK:
            guard = MockGuard(link, own_domain=parameters["own_domain"], sensors_only=True)
        if name in (GATE, MOCK):
            run, apart = parameters["run_dir"], parameters["own_domain"]
            stack.enter_context(announced(name, link.domain, link.namespace, run, own_domain=apart))
        # The node is imported only now, so that it loads while the guard listens.
        work = import_module(f"rc_car_rl.ros.{name}").work
        gc.enable()
        cv2.setNumThreads(1)  # On small frames, its threads take more CPU than its work does.
        if guard:
            guard.admit(is_mock=name == MOCK)
        if not stop.is_set():
            work(NodeSetup(link, config, parameters, guard, kept))
        if guard and guard.refusal:
            raise guard.refusal
    return link


def _parameters(link: Link, name: str) -> dict[str, Any]:
    parameters = {key: _parameter(link, key, value) for key, value in PARAMETERS[name].items()}
    return parameters | {"use_sim_time": link.node.get_parameter("use_sim_time").value}


def _parameter(link: Link, name: str, default: str | float | bool) -> Any:
    """Return a parameter in its default's type. To ROS, ``run_dir:=7`` is an int."""
    descriptor = ParameterDescriptor(dynamic_typing=True, read_only=True)
    value = link.node.declare_parameter(name, default, descriptor).value
    if isinstance(default, str):
        return str(value)
    if isinstance(default, bool):
        if not isinstance(value, bool):
            raise ConfigError(f"the parameter {name} must be true or false, not {value!r}")
        return value
    if isinstance(default, int):
        if type(value) is not int:
            raise ConfigError(f"the parameter {name} must be a whole number, not {value!r}")
        return value
    if type(value) not in (int, float) or not (0 < value < math.inf or value == default):
        wanted = "a number above 0" if default else "0 or a number above it"
        raise ConfigError(f"the parameter {name} must be {wanted}, not {value!r}")
    return float(value)

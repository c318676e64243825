"""The four nodes of ``mock.launch.xml``, as child processes."""

import logging
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack
from typing import IO

import yaml

from rc_car_rl.core.errors import RcCarError
from rc_car_rl.ros.executables import ERROR_PREFIX, PARAMETERS
from rc_car_rl.run.directory import RunDir

log = logging.getLogger(__name__)

_EXIT_WITHIN_S = 20


def node_parameters(name: str, run_dir: str, speed: float) -> dict[str, str | float | bool]:
    """Return a node's parameters. ``config`` and ``set`` stay empty: the run has the config."""
    parameters = {**PARAMETERS[name], "run_dir": run_dir}
    parameters |= dict.fromkeys(("mock", "own_domain", "stop_with_parent"), True)
    if name == "mock_car":
        parameters["speed"] = speed
    elif name != "trainer":
        parameters["use_sim_time"] = speed != 1
    return parameters


def node_command(name: str, parameters: dict[str, str | float | bool]) -> list[str]:
    command = [sys.executable, "-m", "rc_car_rl.ros.executables", name, str(os.getpid())]
    command.append("--ros-args")
    for key, value in parameters.items():
        style = '"' if isinstance(value, str) else None
        text = yaml.safe_dump(value, default_style=style, width=sys.maxsize).splitlines()[0]
        command += ["-p", f"{key}:={text}"]
    return command


def run_nodes(run: RunDir, speed: float, stop: threading.Event, watch: Callable[[], None]) -> None:
    """Run until the sampler has driven its steps, or ``stop`` is set. No process is left."""
    nodes: dict[str, _Node] = {}
    with ExitStack() as stack:
        # They end in the opposite order, so the mock's clock runs until the sampler has stopped.
        for name in ("trainer", "mock_car", "safety_gate", "sampler"):
            parameters = node_parameters(name, str(run.path.absolute()), speed)
            nodes[name] = _Node(name, node_command(name, parameters))
            stack.callback(nodes[name].end)
        ended: list[str] = []
        while not ended and not stop.wait(0.2):
            watch()
            ended = [name for name, node in nodes.items() if node.process.poll() is not None]
    for name, node in nodes.items():
        if node.error:
            raise RcCarError(f"{name}: {node.error}")
    for name in ended:
        code = nodes[name].process.returncode
        if code or name != "sampler":
            raise RcCarError(f"{name} ended early, with exit code {code}")


class _Node:
    def __init__(self, name: str, command: list[str]) -> None:
        self.name, self.error = name, ""
        # Each has a session of its own, so that Ctrl-C reaches it through this process, in order.
        self.process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            start_new_session=True,
        )
        self._relay = threading.Thread(target=self._log, args=(self.process.stdout,))
        self._relay.start()

    def end(self) -> None:
        self.process.send_signal(signal.SIGTERM)
        try:
            self.process.wait(_EXIT_WITHIN_S)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        self._relay.join()

    def _log(self, output: IO[str]) -> None:
        with output:
            for line in output:
                if line.startswith(ERROR_PREFIX):
                    self.error = line.removeprefix(ERROR_PREFIX).strip()
                else:
                    log.info("[%s] %s", self.name, line.rstrip())

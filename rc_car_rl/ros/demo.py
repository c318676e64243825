"""The four nodes of ``mock.launch.xml``, as child processes."""

import threading
from collections.abc import Callable
from contextlib import ExitStack

from rc_car_rl.core.errors import RcCarError
from rc_car_rl.ros.child_node import ChildNode
from rc_car_rl.ros.executables import PARAMETERS
from rc_car_rl.run.directory import RunDir


def node_parameters(name: str, run_dir: str, speed: float) -> dict[str, str | float | bool]:
    """Return a node's parameters. ``config`` and ``set`` stay empty: the run has the config."""
    parameters = {**PARAMETERS[name], "run_dir": run_dir}
    parameters |= dict.fromkeys(("mock", "own_domain", "stop_with_parent"), True)
    if name == "mock_car":
        parameters["speed"] = speed
    elif name != "trainer":
        parameters["use_sim_time"] = speed != 1
    return parameters


def run_nodes(run: RunDir, speed: float, stop: threading.Event, watch: Callable[[], None]) -> None:
    """Run until the sampler has driven its steps, or ``stop`` is set. No process is left."""
    nodes: dict[str, ChildNode] = {}
    with ExitStack() as stack:
        # They end in the opposite order, so the mock's clock runs until the sampler has stopped.
        for name in ("trainer", "mock_car", "safety_gate", "sampler"):
            parameters = node_parameters(name, str(run.path.absolute()), speed)
            nodes[name] = ChildNode(name, parameters)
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

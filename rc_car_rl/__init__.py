"""An RC car that teaches itself to drive. The names in ``__all__`` are the whole Python API."""

from importlib import import_module
from typing import Any

import gymnasium

__version__ = "0.1.0"

# Imported on first use, so that nobody needs ROS or torch for the parts that do without them.
_HOMES = {
    "CarEnv": "env.car_env",
    "Dataset": "training.dataset",
    "RcCarError": "core.errors",
    "RosCar": "ros.ros_car",
    "SimCar": "sim.sim_car",
    "collect": "training.collection",
    "evaluate": "rollouts.evaluate",
    "evaluate_predictions": "training.predictions",
    "imitate": "training.imitation",
    "playback": "training.playback",
    "plot_paths": "report.paths",
    "rollout": "rollouts.any_env",
    "rollout_many": "rollouts.many",
    "score": "training.likelihood",
    "write_report": "report.page.write",
    "load_config": "core.config_file",
    "read_episode": "bags.reader",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


gymnasium.register("RcCarSim-v0", entry_point="rc_car_rl.env.sim_env:SimEnv")

"""An RC car that teaches itself to drive. The names in ``__all__`` are the whole Python API."""

from importlib import import_module
from typing import Any

from rc_car_rl.core.registration import register_with_gymnasium

__version__ = "0.1.0"

# Imported on first use, so that nobody needs ROS or torch for the parts that do without them.
_HOMES = {
    "CarEnv": "env.car_env",
    "Dataset": "replay.dataset",
    "RcCarError": "core.errors",
    "RosCar": "ros.ros_car",
    "SimCar": "sim.sim_car",
    "collect": "toolkit.collect",
    "evaluate": "toolkit.evaluate",
    "evaluate_predictions": "toolkit.predictions",
    "imitate": "toolkit.imitation",
    "playback": "toolkit.playback",
    "plot_paths": "report.paths",
    "rollout": "toolkit.any_env",
    "rollout_many": "toolkit.many",
    "score": "toolkit.likelihood",
    "write_report": "report.write",
    "load_config": "core.config.load",
    "read_episode": "bags.reader",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


register_with_gymnasium()

"""Registering the simulator with Gymnasium, whichever of the two packages is imported first.

The gate, its watchdog and the dashboard never load Gymnasium, which would cost each 10 MB.
"""

import sys
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any


def register_with_gymnasium() -> None:
    if gymnasium := sys.modules.get("gymnasium"):
        _register(gymnasium)
    else:
        sys.meta_path.insert(0, _Finder())


class _Finder:
    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name) if name == "gymnasium" else None
        if spec and spec.origin:
            spec.loader = _Loader(name, spec.origin)
        return spec


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _register(module)


def _register(gymnasium: ModuleType) -> None:
    gymnasium.register("RcCarSim-v0", entry_point="rc_car_rl.env.sim_env:SimEnv")

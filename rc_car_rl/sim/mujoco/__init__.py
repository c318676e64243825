"""The ``mujoco`` back end: a 1:10 car with rigid-body physics, and a camera drawn by OpenGL."""

import os
from importlib import import_module
from importlib.util import find_spec

from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import ConfigError
from rc_car_rl.sim.simulator import Simulator


def open_mujoco(config: Config) -> Simulator:
    load_mujoco()
    from rc_car_rl.sim.mujoco.simulator import MujocoCar

    return MujocoCar(config)


def load_mujoco() -> None:
    """Import MuJoCo so that it can draw with no display, or raise ConfigError."""
    if not find_spec("mujoco"):
        raise ConfigError("sim.backend=mujoco needs its extra: pip install 'rc_car_rl[mujoco]'")
    # MuJoCo and Mesa read these as they load. They ask for no display, and for one core.
    os.environ.setdefault("MUJOCO_GL", "egl")
    os.environ.setdefault("LP_NUM_THREADS", "0")
    try:
        import_module("mujoco")
    except Exception as error:  # each missing OpenGL library fails in its own way
        raise cannot_draw(error) from None


def cannot_draw(error: Exception) -> ConfigError:
    return ConfigError(
        f"MuJoCo can't draw with MUJOCO_GL={os.environ.get('MUJOCO_GL')} ({error}). On Debian or "
        "Ubuntu, use egl and: sudo apt install libegl1 libgl1 libgl1-mesa-dri"
    )

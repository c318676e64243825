"""From ``sim.backend`` to a simulator."""

from rc_car_rl.core.config.sections import Config
from rc_car_rl.sim.maps import load_world
from rc_car_rl.sim.mujoco import open_mujoco
from rc_car_rl.sim.plugins import open_plugin
from rc_car_rl.sim.simulator import Simulator
from rc_car_rl.sim.world import World


def open_simulator(config: Config) -> Simulator:
    """Return the config's simulator, in the config's world."""
    if config.sim.backend == "raycast":
        from rc_car_rl.sim.raycast import raycast  # A car has no Numba.

        return raycast(config)
    if config.sim.backend == "mujoco":
        return open_mujoco(config)
    return open_plugin(config)


def floor_map_of(config: Config) -> World | None:
    """Return the walls of the config's world, or None where its simulator has no map."""
    return load_world(config) if config.sim.world_name else None

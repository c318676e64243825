"""Where the car drove, and in which world."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rc_car_rl.core.config.sections import Config, SimConfig
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.report.history import Driven, History
from rc_car_rl.sim.backends import floor_map_of
from rc_car_rl.sim.maps import load_map
from rc_car_rl.sim.world import World

# A world is a seed, which a map does not heed, and its settings. A real place with no map is None.
Where = tuple[int, SimConfig] | None


@dataclass(frozen=True)
class Place:
    world: World | None
    rollouts: list[Driven]
    note: str


def place_of(history: History, config: Config) -> Place | None:
    """Return where the run itself drove most with known poses, or else where its imports did."""
    places: dict[Where, list[Driven]] = defaultdict(list)
    for driven in history.alike:
        if np.isfinite(driven.trace.poses).all(axis=1).any():
            places[_where(driven, config)].append(driven)
    if not places:
        return None

    def steps_in(where: Where) -> tuple[int, int]:
        return sum(d.steps for d in places[where] if d.is_own), sum(d.steps for d in places[where])

    rollouts = places[where := max(places, key=steps_in)]
    notes = []
    if others := len(history.rollouts) - len(rollouts):
        notes.append(
            "Episodes that have no poses, are odd or are from another world are left out: "
            f"{others}."
        )
    try:
        if not (world := _walls(where, config)):
            notes.append("For the walls, give the report your map with --map.")
    except RcCarError as error:
        world = None
        notes.append(f"The walls are missing: {error}.")
    return Place(world, rollouts, " ".join(notes))


def in_world_of(driven: Driven, config: Config) -> Config:
    """Return the config with the world of one of the run's own simulated rollouts."""
    return _in(_where(driven, config), config)


def _walls(where: Where, config: Config) -> World | None:
    """Return a world's walls. Those of a user's simulator are the config's map, if it has one."""
    if not where:
        return None
    _, sim = where
    if not sim.world_name and sim.backend == config.sim.backend and config.sim.map:
        return load_map(Path(config.sim.map))
    return floor_map_of(_in(where, config))


def _where(driven: Driven, config: Config) -> Where:
    """Return a rollout's world. The config's map stands in for its own, if that has moved."""
    if origin := driven.trace.origin:
        is_gone = origin.sim.map and not Path(origin.sim.map).is_file()
        moved = {"map": config.sim.map} if is_gone and config.sim.map else {}
        seed, sim = origin.seed, origin.sim.model_copy(update=moved if driven.is_own else {})
    elif config.sim.map or (driven.entry.summary.simulated and driven.is_own):
        seed, sim = config.seed, config.sim
    else:
        return None
    if not sim.world_name:  # A user's simulator never drove the map, which only gives its walls.
        return seed, sim.model_copy(update={"map": None})
    return 0 if sim.map else seed, sim


def _in(where: Where, config: Config) -> Config:
    assert where
    seed, sim = where
    return config.model_copy(update={"seed": seed, "sim": sim})

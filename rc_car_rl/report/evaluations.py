"""The evaluations that a run keeps of its policies, for later reports."""

import hashlib
import json
import re
import shlex
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from rc_car_rl.core.config.load import by_key
from rc_car_rl.core.config.sections import Config, SimConfig
from rc_car_rl.run.directory import RunDir
from rc_car_rl.sim.maps import load_world
from rc_car_rl.toolkit.evaluate import EPISODES

EVALUATION_VERSION = 2
# This file in metrics/ is a copy of the evaluation that `demo` or `learn` ended with.
FINAL_NAME = "evaluation.json"
# The folders of bags there are hidden, so that `ingest` doesn't take them for drives.
CRASHES_PREFIX = ".evaluation-"
_USUAL = SimConfig()
_DRIVING = "planner.", "goal.", "action."


class Course(BaseModel):
    """Where a policy was scored. On the simulator, it decides the world and every start."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    world: Literal["hallway", "lane", "map", "car", "mock"]
    seed: int = 0
    map: str = ""  # the path of its YAML file
    map_sha256: str = ""  # of its walls, so that a map is the same wherever it lies
    wheelspin: bool = _USUAL.wheelspin
    flip_speed_mps: float = _USUAL.flip_speed_mps

    @classmethod
    def of(cls, config: Config) -> "Course":
        """Return the simulator's course under that config."""
        sim, walls = config.sim, ""
        if sim.map:
            world = load_world(config)
            scale = world.heights_cm.shape, world.resolution_m, tuple(world.origin)
            cells = np.ascontiguousarray(world.heights_cm).tobytes()
            walls = hashlib.sha256(repr(scale).encode() + cells).hexdigest()
        return cls(
            world="map" if sim.map else "lane" if sim.lane else "hallway",
            seed=config.seed,
            map=sim.map or "",
            map_sha256=walls,
            wheelspin=sim.wheelspin,
            flip_speed_mps=sim.flip_speed_mps,
        )

    @property
    def identity(self) -> "Course":
        """Return the course without its map's path. Scores can be compared where this is equal."""
        return self.model_copy(update={"map": ""})

    @property
    def is_simulator(self) -> bool:
        """Return False for a course driven over ROS, from starts that can't be repeated."""
        return self.world not in ("car", "mock")

    @property
    def words(self) -> str:
        if not self.is_simulator:
            return f"the {self.world}"
        name = f"map {Path(self.map).name}" if self.map else self.world
        physics = f", with {' and '.join(self._physics)}" if self._physics else ""
        return f"the simulator's {name}, seed {self.seed}{physics}"

    @property
    def flags(self) -> list[str]:
        """Return the flags that make `eval` drive this course."""
        if not self.is_simulator:
            return ["--car"]
        flags = ["--map", self.map] if self.map else []
        flags += ["--seed", str(self.seed)] if self.seed else []
        keys = ["sim.lane=true", *self._physics] if self.world == "lane" else self._physics
        return flags + [word for key in keys for word in ("--set", key)]

    @property
    def _physics(self) -> list[str]:
        keys = ["sim.wheelspin=true"] if self.wheelspin else []
        if self.flip_speed_mps != _USUAL.flip_speed_mps:
            keys.append(f"sim.flip_speed_mps={self.flip_speed_mps}")
        return keys


class SavedEvaluation(BaseModel):
    """An evaluation as its file has it. A field that format 1 lacks is None or empty there."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    version: int = Field(default=EVALUATION_VERSION, le=EVALUATION_VERSION)
    policy: str  # the name of its file
    minutes: float = Field(ge=0)  # that the run had driven by then
    metres_per_crash: float = Field(ge=0)  # with no crash, all the metres
    crashes: int | None = Field(default=None, ge=0, le=100_000)
    random_metres_per_crash: float | None = Field(ge=0)  # None on the car
    progress: float
    key: str = Field(default="", pattern=r"^[0-9a-f]{0,64}$")  # in the names of its files
    policy_sha256: str = ""
    course: Course | None = None
    episodes: int | None = Field(default=None, ge=1)
    mean_speed_mps: float | None = None
    in_lane: float | None = None
    settings: tuple[str, ...] = ()  # KEY=VALUE, where the planner, goal or limits were changed
    bags_in: str = ""  # on the car, the run that has its rollouts

    @property
    def policy_version(self) -> int:
        """Return the version in the policy's name, or 0 for a file that the trainer didn't name."""
        name = re.fullmatch(r"v(\d{1,9})\.safetensors", self.policy)
        return int(name[1]) if name else 0

    @property
    def whose(self) -> str:
        return f"policy {self.policy_version}" if self.policy_version else self.policy

    @property
    def metres(self) -> float:
        return self.metres_per_crash * max(self.crashes or 0, 1)

    @property
    def flags(self) -> list[str]:
        """Return the flags that make `eval` score a policy as it did this one."""
        flags = self.course.flags if self.course else []
        return flags + [word for setting in self.settings for word in ("--set", setting)]

    def command_for(self, policy: str) -> str:
        """Return the command that scores ``policy`` as this one was, with as many rollouts."""
        episodes = [] if self.episodes in (None, EPISODES) else ["--episodes", str(self.episodes)]
        return shlex.join(["rc-car-rl", "eval", policy, *self.flags, *episodes])

    def file_in(self, run: RunDir) -> Path:
        return run.metrics / f"evaluation-{self.key}.json"

    def crashes_in(self, run: RunDir) -> Path:
        return run.metrics / f"{CRASHES_PREFIX}{self.key}"


def settings_of(config: Config, own: Config) -> tuple[str, ...]:
    """Return KEY=VALUE for what ``config`` sets of a policy's driving, unlike its ``own``."""
    given, usual, default = by_key(config), by_key(own), by_key(Config())
    keys = {key for key in given if key.startswith(_DRIVING) and given[key] != usual[key]}
    # One key of `action` takes the defaults for the rest, in place of the policy's own.
    if config.action != own.action:
        keys |= {key for key in given if key.startswith("action.") and given[key] != default[key]}
    return tuple(f"{key}={json.dumps(value)}" for key, value in given.items() if key in keys)


def evaluations_in(run: RunDir) -> tuple[list[SavedEvaluation], list[Path]]:
    """Return the run's evaluations, the newest first, and the files that can't be read."""
    found, unreadable = [], []
    for file in sorted([*run.metrics.glob(FINAL_NAME), *run.metrics.glob("evaluation-*.json")]):
        try:
            saved = SavedEvaluation.model_validate_json(file.read_bytes())
            found.append((file.stat().st_mtime_ns, saved))
        except (OSError, ValueError):
            unreadable.append(file)
    found.sort(key=lambda dated: -dated[0])
    return list(dict.fromkeys(saved for _, saved in found)), unreadable

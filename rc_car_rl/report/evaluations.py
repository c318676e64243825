"""The evaluations that a run keeps of its policies, for later reports."""

import hashlib
import json
import re
import shlex
from pathlib import Path
from typing import Any, Literal, cast

import numpy as np
import yaml
from pydantic import BaseModel, ConfigDict, Field

from rc_car_rl.core.config.load import by_key
from rc_car_rl.core.config.sections import Config, SimConfig
from rc_car_rl.run.directory import RunDir
from rc_car_rl.sim.maps import load_map
from rc_car_rl.toolkit.evaluate import EPISODES

EVALUATION_VERSION = 2
# This file in metrics/ is a copy of the evaluation that `demo` or `learn` ended with.
FINAL_NAME = "evaluation.json"
# The folders of bags there are hidden, so that `ingest` doesn't take them for drives.
CRASHES_PREFIX = ".evaluation-"
_USUAL = SimConfig()
_DRIVING = "planner.", "goal.", "action.", "observation.inputs"


class Course(BaseModel):
    """Where a policy was scored. On the simulator, it decides the world and every start."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    # A user's simulator has a world of its "own".
    world: Literal["hallway", "office", "room", "lane", "map", "own", "car", "mock"]
    seed: int = 0
    backend: str = _USUAL.backend
    map: str = ""  # the path of its YAML file
    map_sha256: str = ""  # of its walls, so that a map is the same wherever it lies
    camera: str = ""  # where the back end has a choice
    photos: str = ""  # the path of their folder
    photos_sha256: str = ""  # of their names and sizes
    wheelspin: bool = _USUAL.wheelspin
    flip_speed_mps: float = _USUAL.flip_speed_mps

    @classmethod
    def of(cls, config: Config) -> "Course":
        """Return the simulator's course under that config."""
        sim = config.sim
        file = sim.map if sim.world_name == "map" else None
        return cls(
            world=cast(Any, sim.world_name or "own"),
            seed=config.seed,
            backend=sim.backend,
            map=file or "",
            map_sha256=_digest_of_walls(Path(file)) if file else "",
            camera=sim.camera_name,
            photos=sim.photos or "",
            photos_sha256=_digest_of_photos(Path(sim.photos)) if sim.photos else "",
            wheelspin=sim.wheelspin,
            flip_speed_mps=sim.flip_speed_mps,
        )

    @property
    def identity(self) -> "Course":
        """Return the course without its paths. Scores can be compared where this is equal."""
        return self.model_copy(update={"map": "", "photos": ""})

    @property
    def scenery(self) -> tuple[object, ...]:
        """Return what decides all that the car sees, wherever it starts and however it skids."""
        layout = self.map_sha256 or self.seed
        return self.backend, self.world, layout, self.camera, self.photos_sha256

    @property
    def is_simulator(self) -> bool:
        """Return False for a course driven over ROS, from starts that can't be repeated."""
        return self.world not in ("car", "mock")

    @property
    def words(self) -> str:
        if not self.is_simulator:
            return f"the {self.world}"
        whose = "the simulator" if self.backend == _USUAL.backend else self.backend
        name = f"map {Path(self.map).name}" if self.map else self.world
        extras = [f"the {self.camera} camera"] if self.camera else []
        extras += [f"the photos in {Path(self.photos).name}"] if self.photos else []
        extras += self._physics
        place = f"the simulator {whose}" if self.world == "own" else f"{whose}'s {name}"
        return f"{place}, seed {self.seed}" + (f", with {' and '.join(extras)}" if extras else "")

    @property
    def flags(self) -> list[str]:
        """Return the flags that make `eval` drive this course."""
        if not self.is_simulator:
            return ["--car"]
        flags = ["--map", self.map] if self.map else []
        flags += ["--seed", str(self.seed)] if self.seed else []
        keys = ["sim.lane=true"] if self.world == "lane" else []
        if self.backend != _USUAL.backend:
            # YAML would read a name such as 3 or "on" as something else.
            is_plain = self.backend.isidentifier() and yaml.safe_load(self.backend) == self.backend
            keys.append(f"sim.backend={self.backend if is_plain else json.dumps(self.backend)}")
            if self.world not in ("map", "own"):
                keys.append(f"sim.world={self.world}")
        if self.camera:
            keys.append(f"sim.camera={self.camera}")
        if self.photos:
            keys.append(f"sim.photos={self.photos}")
        return flags + [word for key in (*keys, *self._physics) for word in ("--set", key)]

    @property
    def _physics(self) -> list[str]:
        keys = ["sim.wheelspin=true"] if self.wheelspin else []
        if self.flip_speed_mps != _USUAL.flip_speed_mps:
            keys.append(f"sim.flip_speed_mps={self.flip_speed_mps}")
        return keys


def _digest_of_walls(file: Path) -> str:
    world = load_map(file)
    scale = world.heights_cm.shape, world.resolution_m, tuple(world.origin)
    cells = np.ascontiguousarray(world.heights_cm).tobytes()
    return hashlib.sha256(repr(scale).encode() + cells).hexdigest()


def _digest_of_photos(folder: Path) -> str:
    files = sorted(file for file in folder.rglob("[!.]*") if file.is_file())
    listing = [(str(file.relative_to(folder)), file.stat().st_size) for file in files]
    return hashlib.sha256(repr(listing).encode()).hexdigest()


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
    goal_mps: float | None = None
    stops: int | None = Field(default=None, ge=0)
    frames: str | None = None  # in words, where the policy saw the mock's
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

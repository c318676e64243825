"""Suggesting a profile from a bag: each search in turn, from the picture to the crashes."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rc_car_rl.bags.files.storage import Topic
from rc_car_rl.bags.names import live_name
from rc_car_rl.car import topics
from rc_car_rl.core.config.profile import PROFILE_VERSION, Profile, Sensors
from rc_car_rl.core.config.profile_file import SHIPPED, shipped
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import BagError
from rc_car_rl.core.progress import OnProgress, no_progress
from rc_car_rl.importing.bag import open_bag
from rc_car_rl.importing.clocks import is_clock
from rc_car_rl.importing.recordings import as_recording
from rc_car_rl.importing.video import RECORD_PICTURES, is_video
from rc_car_rl.suggest import crashes
from rc_car_rl.suggest.accelerometer import find_accelerometer, scale_from_turns
from rc_car_rl.suggest.battery import find_battery
from rc_car_rl.suggest.camera import find_camera
from rc_car_rl.suggest.control import find_control
from rc_car_rl.suggest.flags import find_flags
from rc_car_rl.suggest.flow import Flow
from rc_car_rl.suggest.gridded_bag import GriddedBag
from rc_car_rl.suggest.lidar import find_lidar
from rc_car_rl.suggest.motion import SensedMotion
from rc_car_rl.suggest.series import peak
from rc_car_rl.suggest.signals import is_readable
from rc_car_rl.suggest.speed import find_speed, scale_speed
from rc_car_rl.suggest.suggestions import Suggestions, listed, rounded
from rc_car_rl.suggest.text import as_yaml
from rc_car_rl.suggest.turning import find_turning
from rc_car_rl.suggest.upright import upright_flow

_NEEDED = ("commands.steer", "commands.drive", "sensors.camera", "sensors.speed")
_RESERVED = ("gate/", "rollout/", "operator/", "mock/")
_TOP_MPS = 20.0
_MISSED_MESSAGES = 3
_LONGEST_STALE_S = 60.0


@dataclass(frozen=True)
class SuggestedProfile:
    """The suggestions and their YAML, which loads only where no key is ``missing``."""

    found: Suggestions
    missing: list[str]
    yaml: str


def suggest_profile(
    path: Path, config: Config, on_progress: OnProgress = no_progress
) -> SuggestedProfile:
    """Suggest a profile, or raise BagError where ``path`` is no bag or holds nothing of a car."""
    found = Suggestions()
    definitions = config.car.profile.definitions
    with gridded(path, config, found) as bag:
        find_all(bag, config, found, on_progress)
        if not found.topics and bag.camera_faults:
            raise BagError(
                f"it has no camera that can be read ({listed(bag.camera_faults, 3)}), and no "
                f"command, speed or IMU that could be told; {RECORD_PICTURES}"
            )
        if not found.topics:
            names = listed([topic.name for topic in bag.topics])
            raise BagError(
                f"it has no camera, command, speed or IMU that could be told, only {names}; "
                "record a drive with `ros2 bag record -a`"
            )
    used = {topic.type for topic in bag.topics if topic.name in found.topics.values()}
    if used & definitions.keys():
        found.values |= {f"definitions.{name}": text for name, text in definitions.items()}
    _add_namespace(found)
    missing = [key for key in _NEEDED if f"{key}.topic" not in found.values]
    if missing or any(f"{key}.topic" in found.unknown for key in _NEEDED):
        _add_known_names(bag, found)
    _put_in_order(found)
    return SuggestedProfile(found, missing, as_yaml(found, path.name or str(path), missing))


@contextmanager
def gridded(path: Path, config: Config, found: Suggestions) -> Iterator[GriddedBag]:
    """Open a bag. A BagError in the block is given the bag's name."""
    definitions = config.car.profile.definitions
    try:
        with open_bag(
            _files_of(path),
            lambda topic: _is_needed(topic) or is_readable(topic.type, definitions),
            definitions,
        ) as opened:
            yield GriddedBag(opened, found)
    except BagError as error:
        raise BagError(f"{path}: {error}") from None


def _is_needed(topic: Topic) -> bool:
    return topic.type == topics.SCAN or is_clock(topic) or is_video(topic)


def _files_of(path: Path) -> tuple[Path, ...]:
    if not (recording := as_recording(path)):
        raise BagError("this folder is not a bag; name one bag")
    if recording.is_tub:
        raise BagError(
            "it is a Donkeycar tub, which has no topics; `ingest` needs no profile for it"
        )
    if recording.problem:
        raise BagError(recording.problem)
    return recording.files


def find_all(bag: GriddedBag, config: Config, found: Suggestions, on_progress: OnProgress) -> Flow:
    """Make every search, and return the picture's flow as an upright camera would see it."""
    grid_s, detect = bag.grid_s, config.detect
    camera = config.car.profile.sensors.camera
    wanted = topics.full_name(config.car.namespace, camera.topic) if camera else ""
    flow = find_camera(bag, wanted, found, on_progress)
    flow = upright_flow(bag, flow, found)
    turn, speed = find_turning(bag, flow, found), find_speed(bag, flow, found)
    acceleration = find_accelerometer(bag, found)
    scale = find_lidar(bag, speed, turn, found)
    scale = scale or (scale_from_turns(acceleration, speed, turn, grid_s) if acceleration else None)
    speed = scale_speed(speed, scale, found)
    still = crashes.picture_is_still(flow)
    commanded_mps = find_control(bag, speed, turn, still, config.car.profile, found)
    _add_top_speed(speed, config, found)
    incidents = crashes.find_incidents(commanded_mps, speed, acceleration, still, grid_s)
    taken = set(found.topics.values())
    spare = [s for s in bag.signals("number") if s.topic.name not in taken or s.field != "data"]
    find_flags(spare, incidents, found)
    find_battery([*bag.signals("volts"), *spare], found)
    add_stale_times(bag, config.car.stale_s, found)
    if acceleration:
        crashes.add_jolt(acceleration, incidents, grid_s, detect, found)
        crashes.add_flip(acceleration, incidents, grid_s, detect, found)
    if speed.signal:
        crashes.add_stuck(speed, commanded_mps, incidents, detect, found)
    return flow


def _add_top_speed(speed: SensedMotion, config: Config, found: Suggestions) -> None:
    seen_mps = math.ceil(10 * peak(np.where(speed.known, speed.values, 0))) / 10
    if speed.signal and seen_mps >= config.action.max_speed_mps:
        why = "the fastest in this drive"
        found.add("max_speed_mps", min(seen_mps, _TOP_MPS), why, speed.size_doubt)
    else:
        doubt = "The car was not seen to go this fast. Drive it as fast as it may go."
        top_mps = config.action.max_speed_mps or 0.1
        found.add("max_speed_mps", top_mps, "the config's action.max_speed_mps", doubt)


def add_stale_times(bag: GriddedBag, stale_s: float, found: Suggestions) -> None:
    """Suggest a ``stale_s`` for each sensor that is too slow for the config's."""
    signals = bag.signals("number", "speed", "drive", "yaw", "vector", "volts")
    times_s = {signal.topic.name: signal.times_s for signal in signals}
    times_s |= {t.topic.name: at.times_s for t, at in (*bag.cameras.items(), *bag.scans.items())}
    for key, name in found.topics.items():
        part = key.removesuffix(".topic")
        is_watched = part.startswith("sensors") and f"{part}.only_on_change" not in found.values
        if is_watched and len(times_s[name]) > 1:
            period_s = float(np.median(np.diff(times_s[name])))
            if period_s > 0.6 * stale_s:
                longest_s = rounded(min(_MISSED_MESSAGES * period_s, _LONGEST_STALE_S), 2)
                found.add(f"{part}.stale_s", longest_s, f"it speaks every {period_s:.2g} s")


def _add_known_names(bag: GriddedBag, found: Suggestions) -> None:
    """Point to a shipped profile with these topic names, where the motion can't tell enough."""

    def is_recorded(topic: str) -> bool:
        return any(f"/{other.name}".endswith(f"/{topic.lstrip('/')}") for other in bag.topics)

    if is_recorded(topics.ROLLOUT_START):
        found.unknown["base"] = (
            "It is a sampler's rollout, with one frame a step and without the car's commands. Its "
            "run's config.yaml has the profile that it drove with. Use `ros2 bag record -a`."
        )
        return
    for name in SHIPPED:
        streams = shipped(name).streams()
        named = [streams[key] for key in _NEEDED if key != "sensors.camera" and key in streams]
        if all(is_recorded(stream.topic) for stream in named):
            found.unknown["base"] = (
                f"Its commands and its speed are named as in the {name} profile. Trust that over "
                f"the guesses here, and start from `base: {name}`."
            )


def _add_namespace(found: Suggestions) -> None:
    """Suggest the namespace, and take it off the topics, so that another can replace it."""
    names = {key: live_name(f"/{name.lstrip('/')}") for key, name in found.topics.items()}
    namespace = os.path.commonpath([name.rpartition("/")[0] or "/" for name in names.values()])
    if len(set(names.values())) < 2:
        namespace = "/"
    found.values["version"] = PROFILE_VERSION
    found.add("namespace", namespace, "what all its topics start with")
    for key, name in names.items():
        found.values[key] = short_name(name, namespace)


def short_name(name: str, namespace: str) -> str:
    """Return a full name as a profile has it: without its namespace, unless we use that name."""
    short = name.removeprefix(f"{namespace.rstrip('/')}/")
    return name if short.startswith(_RESERVED) or short in topics.TYPES else short


def _put_in_order(found: Suggestions) -> None:
    order = [*Profile.model_fields, *Sensors.model_fields, "drive"]

    def place(key: str) -> list[int]:
        return [order.index(part) if part in order else -1 for part in key.split(".")[:2]]

    for by_key in (found.values, found.evidence, found.unknown):
        for key in sorted(by_key, key=place):
            by_key[key] = by_key.pop(key)

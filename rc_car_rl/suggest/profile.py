"""From a bag to a suggested profile: each finding in turn, from the picture to the crashes."""

import math
import os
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
from rc_car_rl.core.progress import OnProgress
from rc_car_rl.importing.bag import open_bag
from rc_car_rl.importing.clocks import is_clock
from rc_car_rl.importing.recordings import as_recording
from rc_car_rl.importing.video import RECORD_PICTURES, is_video
from rc_car_rl.suggest import crashes
from rc_car_rl.suggest.accelerometer import find_accelerometer, yardstick_of
from rc_car_rl.suggest.camera import find_camera
from rc_car_rl.suggest.control import find_control
from rc_car_rl.suggest.findings import Suggestions, listed
from rc_car_rl.suggest.flags import find_flags
from rc_car_rl.suggest.housekeeping import find_battery, tell_slow_sensors
from rc_car_rl.suggest.lidar import find_lidar
from rc_car_rl.suggest.motion import SensedMotion
from rc_car_rl.suggest.record import Record
from rc_car_rl.suggest.series import peak
from rc_car_rl.suggest.signals import is_readable
from rc_car_rl.suggest.speed import find_speed, size_speed
from rc_car_rl.suggest.text import as_yaml
from rc_car_rl.suggest.turning import find_turning
from rc_car_rl.suggest.upright import upright

_NEEDED = ("commands.steer", "commands.drive", "sensors.camera", "sensors.speed")
_RESERVED = ("gate/", "rollout/", "operator/", "mock/")
_TOP_MPS = 20.0


@dataclass(frozen=True)
class Suggestion:
    """The profile loads only where no key is ``missing``."""

    found: Suggestions
    missing: list[str]
    yaml: str


def suggest_profile(
    path: Path, config: Config, on_progress: OnProgress = lambda done, total: None
) -> Suggestion:
    """Raises BagError where ``path`` is no bag, or holds nothing of a car."""
    found, definitions = Suggestions(), config.car.profile.definitions
    try:
        with open_bag(
            _files_of(path),
            lambda topic: _is_needed(topic) or is_readable(topic, definitions),
            definitions,
        ) as bag:
            record = Record(bag, found)
            _find_all(record, config, found, on_progress)
        if not found.topics and record.camera_faults:
            raise BagError(
                f"it has no camera that can be read ({listed(record.camera_faults, 3)}), and no "
                f"command, speed or IMU that could be told; {RECORD_PICTURES}"
            )
        if not found.topics:
            names = listed([topic.name for topic in record.heard])
            raise BagError(
                f"it has no camera, command, speed or IMU that could be told, only {names}; "
                "record a drive with `ros2 bag record -a`"
            )
    except BagError as error:
        raise BagError(f"{path}: {error}") from None
    used = {topic.type for topic in record.heard if topic.name in found.topics.values()}
    if used & definitions.keys():
        found.values |= {f"definitions.{name}": text for name, text in definitions.items()}
    _tell_namespace(found)
    missing = [key for key in _NEEDED if f"{key}.topic" not in found.values]
    if missing or any(f"{key}.topic" in found.unknown for key in _NEEDED):
        _tell_known_names(record, found)
    _put_in_order(found)
    return Suggestion(found, missing, as_yaml(found, path.name or str(path), missing))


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


def _find_all(record: Record, config: Config, found: Suggestions, on_progress: OnProgress) -> None:
    grid_s, detect = record.grid_s, config.detect
    wanted = topics.full_name(config.car.namespace, config.car.profile.sensors.camera.topic)
    flow = find_camera(record, wanted, found, on_progress)
    flow = upright(record, flow, found)
    turn, speed = find_turning(record, flow, found), find_speed(record, flow, found)
    felt = find_accelerometer(record, found)
    yardstick = find_lidar(record, speed, turn, found)
    yardstick = yardstick or (yardstick_of(felt, speed, turn, grid_s) if felt else None)
    speed = size_speed(speed, yardstick, found)
    still = crashes.picture_is_still(flow)
    told_mps = find_control(record, speed, turn, still, config.car.profile, found)
    _tell_top_speed(speed, config, found)
    mishaps = crashes.find_mishaps(told_mps, speed, felt, still, grid_s)
    taken = set(found.topics.values())
    spare = [s for s in record.signals("number") if s.topic.name not in taken or s.field != "data"]
    find_flags(spare, mishaps, found)
    find_battery([*record.signals("volts"), *spare], found)
    tell_slow_sensors(record, config.car.stale_s, found)
    if felt:
        crashes.tell_jolt(felt, mishaps, grid_s, detect, found)
        crashes.tell_flip(felt, mishaps, grid_s, detect, found)
    if speed.signal:
        crashes.tell_stuck(speed, told_mps, mishaps, detect, found)


def _tell_top_speed(speed: SensedMotion, config: Config, found: Suggestions) -> None:
    seen_mps = math.ceil(10 * peak(np.where(speed.known, speed.values, 0))) / 10
    if speed.signal and seen_mps >= config.action.max_speed_mps:
        why = "the fastest in this drive"
        found.tell("max_speed_mps", min(seen_mps, _TOP_MPS), why, speed.size_doubt)
    else:
        doubt = "The car was not seen to go this fast. Drive it as fast as it may go."
        top_mps = config.action.max_speed_mps or 0.1
        found.tell("max_speed_mps", top_mps, "the config's action.max_speed_mps", doubt)


def _tell_known_names(record: Record, found: Suggestions) -> None:
    """Where the motion can't tell the topics apart, their names may."""

    def is_heard(topic: str) -> bool:
        return any(f"/{heard.name}".endswith(f"/{topic.lstrip('/')}") for heard in record.heard)

    if is_heard(topics.ROLLOUT_START):
        found.unknown["base"] = (
            "It is a sampler's rollout, with one frame a step and without the car's commands. Its "
            "run's config.yaml has the profile that it drove with. Use `ros2 bag record -a`."
        )
        return
    for name in SHIPPED:
        streams = shipped(name).streams()
        if all(is_heard(streams[key].topic) for key in _NEEDED if key != "sensors.camera"):
            found.unknown["base"] = (
                f"Its commands and its speed are named as in the {name} profile. Trust that over "
                f"the guesses here, and start from `base: {name}`."
            )


def _tell_namespace(found: Suggestions) -> None:
    """Topics are given without it, so that the profile fits the same car under another."""
    names = {key: live_name(f"/{name.lstrip('/')}") for key, name in found.topics.items()}
    namespace = os.path.commonpath([name.rpartition("/")[0] or "/" for name in names.values()])
    if len(set(names.values())) < 2:
        namespace = "/"
    found.values["version"] = PROFILE_VERSION
    found.tell("namespace", namespace, "what all its topics start with")
    for key, name in names.items():
        short = name.removeprefix(namespace).lstrip("/")
        found.values[key] = name if short.startswith(_RESERVED) or short in topics.TYPES else short


def _put_in_order(found: Suggestions) -> None:
    order = [*Profile.model_fields, *Sensors.model_fields, "drive"]

    def place(key: str) -> list[int]:
        return [order.index(part) if part in order else -1 for part in key.split(".")[:2]]

    for findings in (found.values, found.evidence, found.unknown):
        for key in sorted(findings, key=place):
            findings[key] = findings.pop(key)

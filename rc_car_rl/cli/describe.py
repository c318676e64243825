"""What a bag, tub, map, policy or run holds. Nothing is written to."""

import math
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rc_car_rl.bags.format import METADATA_FILE, read_summary
from rc_car_rl.core.calibration import Calibration, in_words, trim_in_words
from rc_car_rl.core.car import SECOND_NS
from rc_car_rl.core.config.sections import BEST, Config
from rc_car_rl.core.errors import BagError, ConfigError, RcCarError
from rc_car_rl.core.odometry import Steering
from rc_car_rl.driving.open_policy import opened
from rc_car_rl.importing.bag import Bag, open_bag
from rc_car_rl.importing.binding import bind, may_be_needed, profiles_for
from rc_car_rl.importing.drive import ReadOptions
from rc_car_rl.importing.from_tub import drive_in_tub, has_image
from rc_car_rl.importing.recordings import Recording, as_recording, find_recordings
from rc_car_rl.importing.tub import read_tub
from rc_car_rl.inference.network import Model
from rc_car_rl.inference.ranges import RangeEncoder
from rc_car_rl.inference.scan import ScanEncoder
from rc_car_rl.policy.file_info import read_policy
from rc_car_rl.policy.start import is_start
from rc_car_rl.report.words import holdings_in_words, table
from rc_car_rl.run.catalog import Catalog
from rc_car_rl.run.directory import RunDir, bags_in
from rc_car_rl.sim.maps import load_map

_MAP_SUFFIXES = (".yaml", ".yml", ".pgm", ".png")


class Description(NamedTuple):
    facts: dict[str, Any]
    lines: list[str]


def is_run(path: Path) -> bool:
    run = RunDir(path)
    return run.config_file.is_file() and (run.has_bags or not find_recordings([path]))


def describe(path: Path, config: Config) -> Description:
    if is_run(path):
        return _run(RunDir(path), config)
    is_best = path.name == BEST and not path.exists()
    if is_best or is_start(path) or (path.is_file() and path.suffix.lower() == ".safetensors"):
        return _policy(path)
    if path.is_file() and path.suffix.lower() in _MAP_SUFFIXES and path.name != METADATA_FILE:
        return _map(path)
    if not (recording := as_recording(path)):
        return _folder(path)
    try:
        if recording.problem:
            raise BagError(recording.problem)
        return (_tub if recording.is_tub else _bag)(recording, ReadOptions(config))
    except BagError as error:
        raise BagError(f"{path}: {error}") from None


def _bag(recording: Recording, options: ReadOptions) -> Description:
    profiles = profiles_for(options)
    with open_bag(
        recording.files, lambda topic: may_be_needed(topic, profiles), profiles[0].definitions
    ) as bag:
        found: dict[str, dict[str, Any]] = {}
        for track in sorted(bag.tracks, key=lambda track: (track.topic.name, -track.count)):
            topic = found.setdefault(track.topic.name, {"type": track.topic.type, "count": 0})
            topic["count"] += track.count
        first_ns = min((track.first_ns for track in bag.tracks), default=0)
        last_ns = max((track.last_ns for track in bag.tracks), default=0)
        seconds = max(0, last_ns - first_ns) / SECOND_NS
        verdict = _verdict(recording, bag, options)
    messages = sum(topic["count"] for topic in found.values())
    facts = {"kind": "bag", "storage": bag.storage, "files": len(recording.files)}
    facts |= {"messages": messages, "seconds": seconds, "damage": bag.damage, "topics": found}
    rows = [
        (name, t["type"], t["count"], f"{t['count'] / seconds:.1f}" if seconds else "")
        for name, t in found.items()
    ]
    lines = [
        f"A bag ({bag.storage}) of {messages} messages over {seconds:.1f} s.",
        *(table([("topic", "type", "count", "Hz"), *rows]) if rows else ()),
        *([f"Damage: {bag.damage}."] if bag.damage else ()),
        verdict,
    ]
    return Description(facts | {"verdict": verdict}, lines)


def _verdict(recording: Recording, bag: Bag, options: ReadOptions) -> str:
    with suppress(BagError):
        ours = read_summary(recording.path)
        return f"It is an rc_car_rl rollout of {ours.steps} steps that ends as {ours.end}."
    try:
        cars = bind(bag, profiles_for(options), options.config.observation)
    except BagError as error:
        return f"`ingest` would skip it: {error}."
    sensor = "a camera" if options.config.observation.has_camera else "a lidar"
    return " ".join(
        f"It has {sensor} and steering for the car {car.namespace}"
        + "".join(f"; {note}" for note in car.notes)
        + "."
        for car in cars
    )


def _tub(recording: Recording, options: ReadOptions) -> Description:
    tub = read_tub(recording.path)
    kept = [record for record in tub.records if record.number not in tub.deleted]
    apart_ns = np.diff([record.time_ns for record in tub.records])
    usual_ns = float(np.median(apart_ns)) if len(apart_ns) else 0.0
    facts = {
        "kind": "tub",
        "version": tub.version,
        "records": len(tub.records),
        "deleted": len(tub.records) - len(kept),
        "unreadable": tub.unreadable,
        "empty_images": sum(not has_image(tub, record) for record in kept),
        "rate_hz": SECOND_NS / usual_ns if usual_ns > 0 else None,
        "keys": tub.keys,
        "verdict": "It has no collision signal, so its labels are unknown unless you vouch for it.",
    }
    try:
        drive_in_tub(tub, options)
    except BagError as error:
        facts["verdict"] = f"`ingest` would skip it: {error}."
    text = (
        "A Donkeycar tub (version {version}) of {records} records: {deleted} deleted, and "
        "{empty_images} with no image."
    )
    if tub.unreadable:
        text += " {unreadable} more can't be read."
    rate = [f"Its timestamps say {facts['rate_hz']:.3g} Hz."] if facts["rate_hz"] else []
    keys = f"Keys: {', '.join(tub.keys)}"
    return Description(facts, [text.format(**facts), keys, *rate, str(facts["verdict"])])


def _map(path: Path) -> Description:
    try:
        world = load_map(path)
    except ConfigError as error:
        raise ConfigError(f"can't read it as a map: {error}") from None
    cells = world.heights_cm[1:-1, 1:-1]
    height, width = cells.shape
    cell_m = world.resolution_m
    free = int((cells == 0).sum())
    facts = {"kind": "map", "width": width, "height": height, "resolution": cell_m}
    line = (
        f"A map of {width} x {height} cells of {cell_m:g} m. "
        f"{free} are free, which is {free * cell_m**2:.0f} m²."
    )
    return Description(facts | {"free_cells": free, "origin": world.origin}, [line])


def _policy(path: Path) -> Description:
    source = opened(path)
    predictor = source.predictor()
    info, weights = read_policy(source.data)
    facts = info.model_dump(mode="json")
    facts["parameters"] = sum(w.size for key, w in weights.items() if not key.endswith(".measured"))
    if isinstance(predictor, Model):
        facts["motion"] = predictor.motion.learned()
    text = (
        "Policy {version}, of {parameters} parameters, after {updates} updates on {steps} steps "
        "of {step_s} s."
    )
    rows = [
        (section, ", ".join(f"{key} {_short(v)}" for key, v in facts[section].items()) or "none")
        for section in ("holdout", "observation", "model", "motion", "student", "action")
        if section in facts
    ]
    lines = [text.format(**facts), *table(rows)]
    encoder = predictor.members[0].encoder if isinstance(predictor, Model) else None
    if isinstance(encoder, RangeEncoder):
        facts["calibration"], line = _calibration(encoder.calibration)
        lines.append(line)
    elif isinstance(encoder, ScanEncoder):
        facts["calibration"], line = _steering(encoder.steering, encoder.measured_steps)
        lines.append(line)
    return Description({"kind": "policy", **facts}, lines)


def _calibration(calibration: Calibration) -> tuple[dict[str, Any], str]:
    view, steering, steps = calibration
    camera = view._asdict() | {
        "view_deg": 2 * math.degrees(view.half_view_rad),
        "upside_down": view.down_sign < 0,
        "mirrored": view.right_sign != view.down_sign,
    }
    facts = {"steps": steps, "camera": camera, "steering": steering._asdict()}
    return facts, f"{_source(steps)}, {in_words(view, steering)}."


def _steering(steering: Steering, steps: int) -> tuple[dict[str, Any], str]:
    facts = {"steps": steps, "camera": None, "steering": steering._asdict()}
    return facts, f"{_source(steps)}, {trim_in_words(steering)}."


def _source(steps: int) -> str:
    return f"As measured on {steps} steps" if steps else "As a guess, until it is measured"


def _short(value: Any) -> str:
    if isinstance(value, dict | list):
        return " ".join(value) or "none"
    return f"{value:.4g}" if isinstance(value, float) else str(value).lower()


def _run(run: RunDir, config: Config) -> Description:
    catalog = Catalog(run, config, "reader")
    catalog.refresh()
    pooled = [entry for entry in catalog.entries if entry.status == "pooled"]
    ends = Counter(entry.end for entry in pooled)
    policy = run.promoted_policy()
    facts = {
        "kind": "run",
        **catalog.totals,
        **catalog.aside,
        "minutes": catalog.totals["steps"] * config.step_s / 60,
        "ends": dict(ends),
        "policy": str(policy) if policy else None,
        "quarantined": len(bags_in(run.quarantine)),
        "skipped": [{"path": str(path), "reason": reason} for path, reason in catalog.skipped],
    }
    # Where nothing could have told of a crash, an ending says only why the episode was cut.
    known = Counter(e.end if e.labelled or e.end == "collision" else "unknown" for e in pooled)
    endings = ", ".join(f"{count} {end}" for end, count in known.most_common()) or "none"
    lines = [
        *holdings_in_words(run.path, catalog),
        f"That is {facts['minutes']:.1f} minutes of driving. Endings: {endings}.",
        f"Newest policy: {facts['policy'] or 'none yet'}",
    ]
    if facts["quarantined"]:
        lines.append(f"{facts['quarantined']} bags are in {run.quarantine}.")
    lines += [f"skipped {path}: {reason}" for path, reason in catalog.skipped]
    return Description(facts, lines)


def _folder(path: Path) -> Description:
    if recordings := [str(recording.path) for recording in find_recordings([path])]:
        lines = [f"A folder of {len(recordings)} recordings:", *recordings]
        return Description({"kind": "folder", "recordings": recordings}, lines)
    maps = [file for file in path.iterdir() if file.suffix.lower() in _MAP_SUFFIXES[:2]]
    if len(maps) != 1:
        raise RcCarError(f"{path} is no bag, tub, map, policy or run, and holds no recording")
    return _map(maps[0])

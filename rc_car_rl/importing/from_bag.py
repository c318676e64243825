"""The drives in another tool's bag."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from rc_car_rl.bags.setup import Setup
from rc_car_rl.car.decode import MAX_SPEED_MPS
from rc_car_rl.car.detect import DRIVING_MPS, STANDING_MPS
from rc_car_rl.car.messages import stamp_ns
from rc_car_rl.car.watch import motor_per_mps
from rc_car_rl.core.car import to_ns
from rc_car_rl.core.config import Config, DetectConfig
from rc_car_rl.core.errors import BagError
from rc_car_rl.core.profile import Profile
from rc_car_rl.importing.actions import Actions
from rc_car_rl.importing.bag import FrameTrack, open_bag
from rc_car_rl.importing.binding import Binding, bind, may_be_needed, profiles_for
from rc_car_rl.importing.drive import Drive, Frames, Reading, Series
from rc_car_rl.importing.hits import Hits
from rc_car_rl.importing.recordings import Recording
from rc_car_rl.importing.timeline import Timeline
from rc_car_rl.importing.tracks import Tracks


@contextmanager
def drives_in_bag(recording: Recording, reading: Reading, scratch: Path) -> Iterator[list[Drive]]:
    """One for each car. Their frames can be read until the block ends."""
    profiles = profiles_for(reading)
    with open_bag(
        recording.files,
        lambda topic: may_be_needed(topic, profiles),
        profiles[0].definitions,
        scratch,
    ) as bag:
        drives, failures = [], []
        for car in bind(bag, profiles):
            try:
                drives.append(replace(_drive(car, reading), is_damaged=bool(bag.damage)))
            except BagError as error:
                failures.append((car.namespace, error))
        if not drives:
            raise BagError(f"{failures[0][1]}{f' ({bag.damage})' * bool(bag.damage)}")
        notes = [f"left out the car {namespace}: {error}" for namespace, error in failures]
        if bag.damage:
            notes.append(f"{bag.damage}, so what could be read was taken")
        drives[0] = replace(drives[0], notes=(*notes, *drives[0].notes))
        yield drives


def _drive(car: Binding, reading: Reading) -> Drive:
    config, profile, camera = reading.config, car.profile, car.camera
    assert camera
    gap_ns = to_ns(profile.sensors.camera.stale_s or config.car.stale_s)
    timeline = _timeline(camera, reading.rate_hz, gap_ns)
    tracks = Tracks(car, timeline, config.car.stale_s)
    lock_rad = config.car.max_steer_rad if profile == config.car.profile else profile.max_steer_rad
    measured = tracks.series("sensors.speed", MAX_SPEED_MPS) if "sensors.speed" in tracks else None
    actions = Actions(tracks, lock_rad, motor_per_mps(config), measured)
    if measured:
        _check_sign(tracks.name("sensors.speed"), measured, actions.speed_mps)
    hits = Hits(tracks, _thresholds(config, profile), actions.speed_mps, measured)
    human, obeys = _who_drives(tracks)
    numbers, times_ns = timeline.frames
    return Drive(
        car.namespace,
        lock_rad,
        Frames(camera.topic.name, times_ns, numbers, camera.frames, gap_ns),
        actions.steer_rad,
        actions.speed_mps,
        measured,
        tracks.series("sensors.heading") if "sensors.heading" in tracks else None,
        human,
        None if actions.are_reported else obeys,
        hits.spans_ns,
        tuple(hits.lookouts),
        (*car.notes, *actions.notes, *hits.notes),
        setup=Setup.of(profile, car.namespace, lock_rad),
    )


def _timeline(camera: FrameTrack, rate_hz: float | None, gap_ns: int) -> Timeline:
    if camera.count < 2:
        raise BagError(f"its camera, {camera.topic.name}, has only one frame")
    times_ns, ranks = np.asarray(camera.times_ns), np.asarray(camera.ranks)
    try:
        return Timeline(times_ns, ranks, rate_hz, gap_ns)
    except BagError:
        # A bag that was converted may have lost its own times, and kept the camera's.
        frames = camera.frames(range(camera.count))
        stamps = [0 if isinstance(f, ValueError) else stamp_ns(f.header.stamp) for f in frames]
        with suppress(BagError):
            return Timeline.by_rank(np.array(stamps, np.int64), ranks, gap_ns)
        raise


def _check_sign(name: str, measured: Series, told: Series) -> None:
    speeds = measured.values[told.at(measured.times_ns) >= DRIVING_MPS]
    if len(speeds) and (speeds < -STANDING_MPS).mean() > 0.5:
        raise BagError(
            f"{name} says that the car goes backwards while it is told to go forwards; "
            "turn the sign of sensors.speed, or of the drive, in a --profile"
        )


def _thresholds(config: Config, profile: Profile) -> DetectConfig:
    """The config's, but this profile's in place of those that the config has from its own."""
    inherited = [key for key, v in config.car.profile.detect if getattr(config.detect, key) == v]
    return config.detect.model_copy(update={key: getattr(profile.detect, key) for key in inherited})


def _who_drives(tracks: Tracks) -> tuple[Series | None, Series | None]:
    """As ``Drive.human`` and ``Drive.obeys``."""
    teleop = tracks.car.profile.teleop
    if "sensors.mode" in tracks:
        mode, modes = tracks.stream("sensors.mode"), tracks.series("sensors.mode")
        human = replace(modes, values=(modes.values == mode.radio).astype(float))
        return human, replace(modes, values=np.where(modes.values == mode.autonomous, 0, np.nan))
    if teleop and "teleop.steer" in tracks:
        times_ns = tracks.series("teleop.steer").times_ns
        lasts_ns = to_ns(teleop.timeout_s) if "commands.steer" in tracks else math.inf
        return Series(times_ns, np.ones(len(times_ns)), lasts_ns), None
    return None, None

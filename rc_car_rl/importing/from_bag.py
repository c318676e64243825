"""The drives in another tool's bag."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from rc_car_rl.bags.names import live_name
from rc_car_rl.bags.setup import Setup
from rc_car_rl.car.watch import motor_per_mps
from rc_car_rl.core.car import SECOND_NS, to_ns
from rc_car_rl.core.config.profile import Profile
from rc_car_rl.core.config.sections import Config, DetectConfig
from rc_car_rl.core.errors import BagError
from rc_car_rl.importing.actions import Actions
from rc_car_rl.importing.advice import Advice
from rc_car_rl.importing.bag import Bag, FrameTrack, open_bag
from rc_car_rl.importing.binding import Binding, bind, may_be_needed, profiles_for
from rc_car_rl.importing.clocks import Clock, clock_of, frame_stamps_ns, stamped_frames
from rc_car_rl.importing.drive import AlignedDrive, Frames, ReadOptions, Series, Times
from rc_car_rl.importing.hits import Hits
from rc_car_rl.importing.lateness import Lateness
from rc_car_rl.importing.odometry import Odometry
from rc_car_rl.importing.recordings import Recording
from rc_car_rl.importing.signs import by_heading, by_steering, check_forward, checked_heading
from rc_car_rl.importing.timeline import MAX_RATE_HZ, Timeline
from rc_car_rl.importing.tracks import Tracks


@contextmanager
def drives_in_bag(
    recording: Recording, reading: ReadOptions, scratch: Path
) -> Iterator[list[AlignedDrive]]:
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
                drive = _drive(car, bag, reading, is_joined=bool(recording.parts))
                drives.append(replace(drive, is_damaged=bool(bag.damage)))
            except BagError as error:
                failures.append((car.namespace, error))
        if not drives:
            raise BagError(f"{failures[0][1]}{f' ({bag.damage})' * bool(bag.damage)}")
        notes = [f"left out the car {namespace}: {error}" for namespace, error in failures]
        if bag.damage:
            notes.append(f"{bag.damage}, so what could be read was taken")
        drives[0] = replace(drives[0], notes=(*notes, *drives[0].notes))
        yield drives


def _drive(car: Binding, bag: Bag, reading: ReadOptions, *, is_joined: bool) -> AlignedDrive:
    config, profile, camera = reading.config, car.profile, car.camera
    assert camera
    gap_ns = to_ns(profile.sensors.camera.stale_s or config.car.stale_s)
    stamps_ns = frame_stamps_ns(camera)
    stamped = stamped_frames(camera, stamps_ns)
    clock = (
        Clock()
        if reading.rate_hz
        else clock_of(bag.tracks, stamped, trusts_stamps=reading.trusts_stamps)
    )
    timeline = _timeline(camera, clock, stamps_ns, reading.rate_hz, gap_ns)
    tracks = Tracks(car, timeline, clock, config.car.stale_s)
    lock_rad = config.car.max_steer_rad if profile == config.car.profile else profile.max_steer_rad
    advice, thresholds = Advice(profile, lock_rad), _thresholds(config, profile)

    odometry = Odometry(tracks)
    actions = Actions(tracks, lock_rad, motor_per_mps(config), odometry.speed)
    steer, told = actions.steer_rad, actions.speed_mps
    odometry.direct(told)
    heading = tracks.series("sensors.heading") if "sensors.heading" in tracks else None
    numbers, times_ns = timeline.frames
    by_file = camera.numbers_by_file()
    frames = Frames(camera.topic.name, times_ns, numbers, camera.frames, gap_ns, by_file=by_file)
    if reading.rate_hz and is_joined:
        frames = _apart_if_untimed(frames, camera)
    frames_note = heading_note = ""
    if timeline.follows_log:
        turning = (
            by_heading(heading)
            if heading and len(np.unique(heading.values)) > 1
            else by_steering(steer, odometry.speed or told, profile.wheelbase_m)
        )
        lateness = Lateness(tracks, clock, stamps_ns, turning, reading.trusts_stamps)
        frames, frames_note = lateness.undone(frames)

    odometry.drop_dead(told, heading, frames, thresholds.stuck_s, advice)
    measured = odometry.speed
    hits = Hits(tracks, thresholds, told, measured)
    if not reading.trusts_signs:
        name = tracks.name("sensors.speed") if measured else ""
        check_forward(told, measured, hits.spans_ns, name, advice)
        if heading:
            name = f"the heading on {tracks.name('sensors.heading')}"
            heading, heading_note = checked_heading(
                heading, steer, measured or told, frames, name, advice
            )
    human, obeys = _who_drives(tracks)
    notes = (*car.notes, clock.note, frames_note, *odometry.notes, heading_note, *actions.notes)
    return AlignedDrive(
        car.namespace,
        lock_rad,
        frames,
        steer,
        told,
        measured,
        heading,
        human,
        None if actions.are_reported else obeys,
        hits.spans_ns,
        tuple(hits.lookouts),
        (*filter(None, notes), *hits.notes),
        setup=Setup.of(profile, live_name(car.namespace), lock_rad),
    )


def _timeline(
    camera: FrameTrack, clock: Clock, stamps_ns: Times, rate_hz: float | None, gap_ns: int
) -> Timeline:
    if camera.count < 2:
        raise BagError(f"its camera, {camera.topic.name}, has only one frame")
    times_ns, ranks = clock.steady(np.asarray(camera.times_ns)), np.asarray(camera.ranks)
    try:
        return Timeline(times_ns, ranks, rate_hz, gap_ns)
    except BagError:
        # A bag that was converted may have lost its own times, and kept the camera's.
        with suppress(BagError):
            return Timeline.by_rank(stamps_ns, ranks, gap_ns)
        raise


def _apart_if_untimed(frames: Frames, camera: FrameTrack) -> Frames:
    """Bags that were converted one after another only seem to follow each other."""
    if np.median(np.diff(camera.times_ns)) >= SECOND_NS / MAX_RATE_HZ:
        return frames
    firsts = [numbers[0] for numbers in frames.by_file or () if len(numbers)]
    return replace(frames, follows_break=np.isin(frames.numbers, firsts))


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

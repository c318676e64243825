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
from rc_car_rl.importing.clocks import BagClock, clock_of, frame_stamps_ns, stamped_frames
from rc_car_rl.importing.drive import AlignedDrive, Frames, ReadOptions, Series, Times
from rc_car_rl.importing.hits import Hits
from rc_car_rl.importing.lateness import Lateness
from rc_car_rl.importing.lens import is_camera_info, recorded_lens
from rc_car_rl.importing.odometry import Odometry
from rc_car_rl.importing.recordings import Recording
from rc_car_rl.importing.signs import by_heading, by_steering, check_forward, checked_heading
from rc_car_rl.importing.timeline import MAX_RATE_HZ, Timeline
from rc_car_rl.importing.tracks import Tracks
from rc_car_rl.importing.unmirrored import is_unmirrored, unmirrored


@contextmanager
def drives_in_bag(
    recording: Recording, options: ReadOptions, scratch: Path
) -> Iterator[list[AlignedDrive]]:
    """Yield a list with a drive for each car. Their frames can be read until the block ends."""
    profiles = profiles_for(options)
    with open_bag(
        recording.files,
        lambda topic: may_be_needed(topic, profiles) or is_camera_info(topic),
        profiles[0].definitions,
        scratch,
    ) as bag:
        drives, failures = [], []
        for car in bind(bag, profiles, options.config.observation):
            try:
                drive = _drive(car, bag, options, is_joined=bool(recording.parts))
                drives.append(replace(drive, is_damaged=bool(bag.damage)))
            except BagError as error:
                failures.append((car.namespace, error))
        if not drives:
            raise BagError(str(failures[0][1]) + (f" ({bag.damage})" if bag.damage else ""))
        notes = [f"left out the car {namespace}: {error}" for namespace, error in failures]
        if bag.damage:
            notes.append(f"{bag.damage}, so what could be read was taken")
        drives[0] = replace(drives[0], notes=(*notes, *drives[0].notes))
        yield drives


def _drive(car: Binding, bag: Bag, options: ReadOptions, *, is_joined: bool) -> AlignedDrive:
    config, profile, camera = options.config, car.profile, car.camera
    assert camera
    stream = profile.sensors.camera if config.observation.has_camera else profile.sensors.scan
    gap_ns = to_ns((stream and stream.stale_s) or config.car.stale_s)
    stamps_ns = frame_stamps_ns(camera)
    stamped = stamped_frames(camera, stamps_ns)
    # A CameraInfo has the camera's stamps, which say nothing of the other topics' clock.
    others = [track for track in bag.tracks if not is_camera_info(track.topic)]
    clock = (
        BagClock()
        if options.rate_hz
        else clock_of(others, stamped, trusts_stamps=options.trusts_stamps)
    )
    timeline = _timeline(camera, clock, stamps_ns, options.rate_hz, gap_ns)
    tracks = Tracks(car, timeline, clock, config.car.stale_s)
    lock_rad = config.car.max_steer_rad if profile == config.car.profile else profile.max_steer_rad
    advice = Advice(profile, lock_rad)
    thresholds = _thresholds(config, profile)

    odometry = Odometry(tracks)
    actions = Actions(tracks, lock_rad, motor_per_mps(config), odometry.speed)
    steer, commanded = actions.steer_rad, actions.speed_mps
    if is_unmirrored(car, commanded, odometry.speed):
        car, options = unmirrored(car, options)
        return _drive(car, bag, options, is_joined=is_joined)
    odometry.take_sign_from(commanded)
    heading = tracks.series("sensors.heading") if "sensors.heading" in tracks else None
    numbers, times_ns = timeline.frames
    by_file = camera.numbers_by_file()
    frames = Frames(camera.topic.name, times_ns, numbers, camera.frames, gap_ns, by_file=by_file)
    if options.rate_hz and is_joined:
        frames = _apart_if_untimed(frames, camera)
    frames_note = heading_note = ""
    # A scan's stamp is the start of its sweep, so it is always early.
    if timeline.follows_log and config.observation.has_camera:
        turning = (
            by_heading(heading)
            if heading and len(np.unique(heading.values)) > 1
            else by_steering(steer, odometry.speed or commanded, profile.wheelbase_m)
        )
        lateness = Lateness(tracks, clock, stamps_ns, turning, options.trusts_stamps)
        frames, frames_note = lateness.corrected(frames)

    odometry.drop_failures(commanded, heading, frames, thresholds.stuck_s, advice)
    measured = odometry.speed
    hits = Hits(tracks, thresholds, commanded, measured)
    if not options.trusts_signs:
        name = tracks.name("sensors.speed") if measured else ""
        check_forward(commanded, measured, hits.spans_ns, name, advice)
        if heading:
            name = f"the heading on {tracks.name('sensors.heading')}"
            heading, heading_note = checked_heading(
                heading, steer, measured or commanded, frames, name, advice
            )
    human, obeys = _who_drives(tracks)
    notes = (*car.notes, clock.note, frames_note, *odometry.notes, heading_note, *actions.notes)
    scans = None
    if config.observation.has_scan and "sensors.scan" in tracks:
        scans = tracks.scans() if config.observation.has_camera else frames
    return AlignedDrive(
        car.namespace,
        lock_rad,
        frames,
        steer,
        commanded,
        measured,
        heading,
        human,
        None if actions.are_reported else obeys,
        hits.spans_ns,
        tuple(hits.crash_signals),
        (*filter(None, notes), *hits.notes),
        setup=Setup.of(profile, live_name(car.namespace), lock_rad),
        lens=recorded_lens(bag, camera),
        scans=scans,
        lidar=profile.sensors.scan,
    )


def _timeline(
    camera: FrameTrack, clock: BagClock, stamps_ns: Times, rate_hz: float | None, gap_ns: int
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
    """Break the frames at each file where log times are from a conversion, and not a drive."""
    if np.median(np.diff(camera.times_ns)) >= SECOND_NS / MAX_RATE_HZ:
        return frames
    firsts = [numbers[0] for numbers in frames.by_file or () if len(numbers)]
    return replace(frames, follows_break=np.isin(frames.numbers, firsts))


def _thresholds(config: Config, profile: Profile) -> DetectConfig:
    """Return the config's thresholds, with this profile's in place of the inherited ones."""
    inherited = [key for key, v in config.car.profile.detect if getattr(config.detect, key) == v]
    return config.detect.model_copy(update={key: getattr(profile.detect, key) for key in inherited})


def _who_drives(tracks: Tracks) -> tuple[Series | None, Series | None]:
    """Return the series for ``AlignedDrive.human`` and ``AlignedDrive.obeys``."""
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

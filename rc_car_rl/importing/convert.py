"""A cut of a drive as a bag of our own, which holds the frames that it used, as they came."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import cache
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rc_car_rl.bags.format import FRAME_NUMBER, IMPORT_STATE, Source, Start, Summary
from rc_car_rl.bags.steps import step_message
from rc_car_rl.bags.writer import BagWriter
from rc_car_rl.car import topics
from rc_car_rl.car.codec import MessageCodec, codec_of
from rc_car_rl.car.decode import reading_of, scan_age_message
from rc_car_rl.car.lens_file import chosen_lens
from rc_car_rl.car.messages import Header, applied_message, message_class, named, stamp
from rc_car_rl.car.watch import motor_per_mps
from rc_car_rl.core.car import SECOND_NS, Command, Message
from rc_car_rl.core.config.profile import Lidar, Profile, Stream
from rc_car_rl.core.config.profile_file import load_profile
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.episode import Episode, Step, build_episode
from rc_car_rl.core.errors import BagError
from rc_car_rl.importing.cuts import Cut
from rc_car_rl.importing.drive import AlignedDrive, Mask, data_of, picture_of, true_runs
from rc_car_rl.importing.numbering import Numbering
from rc_car_rl.importing.scans import newest_at

_STATE_UNITS = {"heading": "rad", "speed": "m/s", "steer": "rad", "collision": None}
_STAMPS_END_NS = 2**31 * SECOND_NS
_BURST_FRAMES, _BURST_BYTES = 32, 1 << 22


class Converted(NamedTuple):
    bag: Path
    summary: Summary
    episode: Episode


class _TickFrame(NamedTuple):
    tick: int
    frame: Any
    image: Any  # None where the frame can't be used


class Converter:
    """A writer of cuts as bags, each in a new folder under ``folder``. Nothing is synced."""

    def __init__(
        self,
        drive: AlignedDrive,
        config: Config,
        source: Source,
        numbering: Numbering,
        folder: Path,
    ) -> None:
        if not (config.observation.has_camera or drive.scans):
            raise BagError("it has no lidar scans, and observation.inputs is [scan]")
        self._drive, self._config, self._source, self._folder = drive, config, source, folder
        self._numbering = numbering
        self._lens = chosen_lens(config, drive.lens)
        self.bad_frames, self.why_bad = 0, ""

    def convert(self, cut: Cut, wanted: Mask) -> Iterator[Converted]:
        """Write a cut's ``wanted`` steps, as several bags where they or its frames have holes."""
        for first, last in true_runs(wanted):
            tick_frames = _in_bursts(self._tick_frames(cut, range(first, last + 1)))
            for has_picture, stretch in groupby(tick_frames, lambda shown: shown.image is not None):
                if has_picture and len(start := list(islice(stretch, 2))) == 2:
                    yield self._write(cut, chain(start, stretch), last)  # noqa: B031

    def _tick_frames(self, cut: Cut, ticks: range) -> Iterator[_TickFrame]:
        """Yield for each tick the newest frame that is a picture, as long as that is fresh."""
        frames = self._drive.frames
        newest = frames.read(frames.numbers[cut.frames[ticks.start : ticks.stop]].tolist())
        for tick, frame in zip(ticks, newest, strict=True):
            index, oldest_ns = cut.frames[tick], cut.ticks_ns[tick] - frames.max_age_ns
            while (image := self._picture(frame)) is None:
                index -= 1
                if index < cut.frames[0] or frames.times_ns[index] < oldest_ns:
                    break
                (frame,) = frames.read([int(frames.numbers[index])])
            yield _TickFrame(tick, frame, image)

    def _picture(self, frame: Any) -> Any:
        try:
            if not (self._config.observation.has_camera or isinstance(frame, ValueError)):
                return data_of(frame)
            return picture_of(frame, self._config.observation)
        except ValueError as error:
            self.bad_frames += 1
            self.why_bad = str(error)
            return None

    def _write(self, cut: Cut, tick_frames: Iterable[_TickFrame], last_wanted: int) -> Converted:
        tick_frames = iter(tick_frames)
        first = next(tick_frames)
        start, frames = self._start(cut, first.frame), self._drive.frames
        numbers = frames.numbers[cut.frames]
        bag = self._folder / f"{start.id}-{numbers[first.tick]}-{first.tick}"
        steps: list[Step] = []
        codec = codec_of(start.profile)
        with closing(
            BagWriter(bag / f"{start.id}_0.mcap", start, int(cut.ticks_ns[first.tick]), staged=True)
        ) as writer:
            for shown in chain([first], tick_frames):
                step, messages = self._step(cut, shown, start, codec, is_first=not steps)
                writer.write(messages)
                steps.append(step)
            end, reason = cut.end, cut.reason
            if shown.tick < len(cut):
                is_chosen = shown.tick == last_wanted
                end, reason = (
                    ("timeout", "taken in parts") if is_chosen else ("fault", self.why_bad)
                )
            episode = replace(build_episode(steps, end), labelled=cut.labelled)
            used = numbers[first.tick : shown.tick + 1]
            span = int(used.min()), int(used.max())
            place: dict[str, Any] = {"camera": frames.name, "frames": span}
            place["last_frame"] = frames.digest(span[1])
            place |= {"stored": self._numbering.stored(*span), "setup": self._drive.setup}
            source = self._source.model_copy(update=place)
            summary = Summary.of(start, episode, reason).model_copy(update={"source": source})
            return Converted(bag, writer.finish(summary), episode)

    def _start(self, cut: Cut, frame: Any) -> Start:
        drive, camera_type = self._drive, None
        if self._config.observation.has_camera:
            camera_type = topics.IMAGE if hasattr(frame, "step") else topics.COMPRESSED_IMAGE
        profile = _profile(camera_type, drive.lidar if drive.scans else None)
        if drive.scans and drive.setup:  # It says how far the car has turned since a scan.
            profile = profile.model_copy(update={"wheelbase_m": drive.setup.wheelbase_m})
        return Start(
            id=id_of(self._drive, cut),
            kind="train",
            simulated=False,
            namespace="/",
            step_s=self._config.step_s,
            max_steer_rad=self._drive.lock_rad,
            steps_before=0,
            rescues=0,
            human=cut.human,
            labelled=cut.labelled,
            lens=self._lens,
            profile=profile,
        )

    def _step(
        self, cut: Cut, shown: _TickFrame, start: Start, codec: MessageCodec, *, is_first: bool
    ) -> tuple[Step, list[Message]]:
        config, time_ns = self._config, int(cut.ticks_ns[shown.tick])
        stamp_ns, sensors = time_ns % _STAMPS_END_NS, start.profile.sensors
        heading, speed, steer, commanded_mps = cut.motion[shown.tick].tolist()
        crashed = cut.end == "collision" and shown.tick == len(cut)
        state = dict(zip(_STATE_UNITS, (heading, speed, steer, float(crashed)), strict=True))
        state[FRAME_NUMBER] = float(self._drive.frames.numbers[cut.frames[shown.tick]])
        steer_rad, speed_mps = (0.0, 0.0) if is_first else cut.actions[shown.tick - 1].tolist()
        applied = Command(steer_rad, speed_mps, commanded_mps * motor_per_mps(config))
        messages = [
            Message(topics.GATE_APPLIED, time_ns, applied_message(stamp_ns, applied)),
            Message(IMPORT_STATE, time_ns, named(stamp_ns, state)),
        ]
        if sensors.scan:
            messages += self._scan_at(time_ns, sensors.scan)
        if sensors.camera:
            messages.append(_restamped(shown.frame, sensors.camera, time_ns, "camera"))
        reading = reading_of(
            messages, shown.image, time_ns, codec, config.observation, start.max_steer_rad
        )
        goal = np.array((config.goal.speed_mps, config.goal.heading_rad), np.float32)
        done = None if is_first else reading.applied
        step = Step(reading.inputs | {"goal": goal}, done, done)
        return step, [*messages, step_message(stamp_ns, step)._replace(time_ns=time_ns)]

    def _scan_at(self, time_ns: int, lidar: Lidar) -> list[Message]:
        """Return the newest scan and its age, or nothing where that is stale or damaged."""
        scans = self._drive.scans
        assert scans
        if (index := newest_at(scans.times_ns, time_ns, scans.max_age_ns)) is None:
            return []
        (scan,) = scans.read([int(scans.numbers[index])])
        if isinstance(scan, ValueError):
            return []
        age_s = (time_ns - int(scans.times_ns[index])) / SECOND_NS
        return [_restamped(scan, lidar, time_ns, "laser"), scan_age_message(time_ns, age_s)]


def _restamped(message: Any, stream: Stream, time_ns: int, frame_id: str) -> Message:
    """Return a message of ROS 1 or ROS 2 as one of ours, under a new header."""
    kind = message_class(stream.type)
    fields = [name for name in kind.__dataclass_fields__ if name[0] != "_" and name != "header"]
    header = Header(stamp(time_ns % _STAMPS_END_NS), frame_id)
    return Message(stream.topic, time_ns, kind(header, *(getattr(message, f) for f in fields)))


def id_of(drive: AlignedDrive, cut: Cut) -> str:
    """Return a cut's id, which decides its side. A converted copy of the drive gets the same."""
    content = hashlib.sha256(drive.frames.content(int(drive.frames.numbers[cut.frames[0]])))
    steering = [round(abs(steer_rad), 2) for steer_rad in cut.actions[:8, 0].tolist()]
    content.update(repr((int(cut.ticks_ns[0]), steering)).encode())
    return f"import-{content.hexdigest()[:16]}"


def _in_bursts(tick_frames: Iterable[_TickFrame]) -> Iterator[_TickFrame]:
    """Yield the frames in bursts, since decoding and writing evict each other from CPU caches."""
    burst, size = [], 0
    for shown in tick_frames:
        burst.append(shown)
        size += 0 if shown.image is None else data_of(shown.frame).nbytes + shown.image.nbytes
        if size > _BURST_BYTES or len(burst) == _BURST_FRAMES:
            yield from burst
            burst, size = [], 0
    yield from burst


@cache
def _profile(camera_type: str | None, lidar: Lidar | None) -> Profile:
    """Return the profile of the bags written here, so that they are read like any other."""
    sensors: dict[str, Any] = {
        name: {
            "topic": IMPORT_STATE,
            "type": topics.NAMED,
            "field": f"position[{index}]",
            "unit": unit,
        }
        for index, (name, unit) in enumerate(_STATE_UNITS.items())
    }
    sensors["camera"] = camera_type and {
        "topic": topics.SIM_CAMERA + ("" if camera_type == topics.IMAGE else "/compressed"),
        "type": camera_type,
    }
    sensors["scan"] = lidar and lidar.model_dump() | {"topic": "scan"}
    return load_profile({"base": "cmd_vel", "sensors": {**sensors, "acceleration": None}})

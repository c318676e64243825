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
from rc_car_rl.car.decode import reading_of
from rc_car_rl.car.frames import decode_frame
from rc_car_rl.car.messages import Header, applied_message, message_class, named, stamp
from rc_car_rl.car.watch import motor_per_mps
from rc_car_rl.core.car import SECOND_NS, Command, Message
from rc_car_rl.core.config.profile import Profile
from rc_car_rl.core.config.profile_file import load_profile
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.episode import Episode, Step, build_episode
from rc_car_rl.importing.cuts import Cut
from rc_car_rl.importing.drive import AlignedDrive, Mask
from rc_car_rl.importing.numbering import Numbering

_STATE_UNITS = {"heading": "rad", "speed": "m/s", "steer": "rad", "collision": None}
_STAMPS_END_NS = 2**31 * SECOND_NS
_BURST_SHOTS, _BURST_BYTES = 32, 1 << 22


class Converted(NamedTuple):
    bag: Path
    summary: Summary
    episode: Episode


class _Shot(NamedTuple):
    tick: int
    frame: Any
    image: Any


class Converter:
    """Writes each bag into a new folder under ``folder``. Nothing is synced."""

    def __init__(
        self,
        drive: AlignedDrive,
        config: Config,
        source: Source,
        numbering: Numbering,
        folder: Path,
    ) -> None:
        self._drive, self._config, self._source, self._folder = drive, config, source, folder
        self._numbering = numbering
        self.bad_frames, self.why_bad = 0, ""

    def convert(self, cut: Cut, wanted: Mask) -> Iterator[Converted]:
        """Its ``wanted`` steps. That is several bags where they, or its frames, have holes."""
        edges = np.flatnonzero(np.diff(wanted, prepend=False, append=False)).tolist()
        for first, last in zip(edges[::2], edges[1::2], strict=True):
            shots = _in_bursts(self._shots(cut, range(first, last + 1)))
            for has_picture, stretch in groupby(shots, lambda shot: shot.image is not None):
                if has_picture and len(start := list(islice(stretch, 2))) == 2:
                    yield self._write(cut, chain(start, stretch), last)  # noqa: B031

    def _shots(self, cut: Cut, ticks: range) -> Iterator[_Shot]:
        """The newest frame that is a picture, as long as it is fresh."""
        frames = self._drive.frames
        newest = frames.read(frames.numbers[cut.frames[ticks.start : ticks.stop]].tolist())
        for tick, frame in zip(ticks, newest, strict=True):
            index, oldest_ns = cut.frames[tick], cut.ticks_ns[tick] - frames.max_age_ns
            while (image := self._picture(frame)) is None:
                index -= 1
                if index < cut.frames[0] or frames.times_ns[index] < oldest_ns:
                    break
                (frame,) = frames.read([int(frames.numbers[index])])
            yield _Shot(tick, frame, image)

    def _picture(self, frame: Any) -> Any:
        try:
            if isinstance(frame, ValueError):
                raise frame
            return decode_frame(frame, self._config.observation)
        except ValueError as error:
            self.bad_frames, self.why_bad = self.bad_frames + 1, str(error)
            return None

    def _write(self, cut: Cut, shots: Iterable[_Shot], last_wanted: int) -> Converted:
        shots = iter(shots)
        first = next(shots)
        start, frames = self._start(cut, first.frame), self._drive.frames
        numbers = frames.numbers[cut.frames]
        bag = self._folder / f"{start.id}-{numbers[first.tick]}-{first.tick}"
        steps: list[Step] = []
        codec = codec_of(start.profile)
        with closing(
            BagWriter(bag / f"{start.id}_0.mcap", start, int(cut.ticks_ns[first.tick]), staged=True)
        ) as writer:
            for shot in chain([first], shots):
                step, messages = self._step(cut, shot, start, codec, is_first=not steps)
                writer.write(messages)
                steps.append(step)
            end, reason = cut.end, cut.reason
            if shot.tick < len(cut):
                is_chosen = shot.tick == last_wanted
                end, reason = (
                    ("timeout", "taken in parts") if is_chosen else ("fault", self.why_bad)
                )
            episode = replace(build_episode(steps, end), labelled=cut.labelled)
            used = numbers[first.tick : shot.tick + 1]
            span = int(used.min()), int(used.max())
            place: dict[str, Any] = {"camera": frames.name, "frames": span}
            place["last_frame"] = frames.mark(span[1])
            place |= {"stored": self._numbering.stored(*span), "setup": self._drive.setup}
            source = self._source.model_copy(update=place)
            summary = Summary.of(start, episode, reason).model_copy(update={"source": source})
            return Converted(bag, writer.finish(summary), episode)

    def _start(self, cut: Cut, frame: Any) -> Start:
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
            profile=_profile(is_raw=hasattr(frame, "step")),
        )

    def _step(
        self, cut: Cut, shot: _Shot, start: Start, codec: MessageCodec, *, is_first: bool
    ) -> tuple[Step, list[Message]]:
        config, time_ns = self._config, int(cut.ticks_ns[shot.tick])
        stamp_ns, camera = time_ns % _STAMPS_END_NS, start.profile.sensors.camera
        heading, speed, steer, told_mps = cut.motion[shot.tick].tolist()
        crashed = cut.end == "collision" and shot.tick == len(cut)
        state = dict(zip(_STATE_UNITS, (heading, speed, steer, float(crashed)), strict=True))
        state[FRAME_NUMBER] = float(self._drive.frames.numbers[cut.frames[shot.tick]])
        steer_rad, speed_mps = (0.0, 0.0) if is_first else cut.actions[shot.tick - 1].tolist()
        applied = Command(steer_rad, speed_mps, told_mps * motor_per_mps(config))
        kind = message_class(camera.type)
        content = [
            getattr(shot.frame, f)
            for f in kind.__dataclass_fields__
            if f[0] != "_" and f != "header"
        ]
        messages = [
            Message(topics.GATE_APPLIED, time_ns, applied_message(stamp_ns, applied)),
            Message(IMPORT_STATE, time_ns, named(stamp_ns, state)),
            Message(camera.topic, time_ns, kind(Header(stamp(stamp_ns), "camera"), *content)),
        ]
        reading = reading_of(messages, shot.image, time_ns, codec, start.max_steer_rad)
        goal = np.array((config.goal.speed_mps, config.goal.heading_rad), np.float32)
        done = None if is_first else reading.applied
        step = Step(reading.image, reading.state, goal, done, done)
        return step, [*messages, step_message(stamp_ns, step)._replace(time_ns=time_ns)]


def id_of(drive: AlignedDrive, cut: Cut) -> str:
    """It, and so the side, is from the drive alone: a converted copy gets the same."""
    content = hashlib.sha256(drive.frames.content(int(drive.frames.numbers[cut.frames[0]])))
    steering = [round(abs(steer_rad), 2) for steer_rad in cut.actions[:8, 0].tolist()]
    content.update(repr((int(cut.ticks_ns[0]), steering)).encode())
    return f"import-{content.hexdigest()[:16]}"


def _in_bursts(shots: Iterable[_Shot]) -> Iterator[_Shot]:
    """Decoding and writing each evict the other from the CPU's caches, so they take long turns."""
    burst, size = [], 0
    for shot in shots:
        burst.append(shot)
        size += 0 if shot.image is None else shot.frame.data.nbytes + shot.image.nbytes
        if size > _BURST_BYTES or len(burst) == _BURST_SHOTS:
            yield from burst
            burst, size = [], 0
    yield from burst


@cache
def _profile(*, is_raw: bool) -> Profile:
    """Of the bags that are written here, so that the one reader reads them as any other."""
    sensors: dict[str, Any] = {
        name: {
            "topic": IMPORT_STATE,
            "type": topics.NAMED,
            "field": f"position[{index}]",
            "unit": unit,
        }
        for index, (name, unit) in enumerate(_STATE_UNITS.items())
    }
    sensors["camera"] = {
        "topic": topics.SIM_CAMERA + "/compressed" * (not is_raw),
        "type": topics.IMAGE if is_raw else topics.COMPRESSED_IMAGE,
    }
    return load_profile({"base": "cmd_vel", "sensors": {**sensors, "acceleration": None}})

"""The messages of `setup`'s moves, as one bag that `profile suggest` can read."""

import io
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from mcap.writer import Writer

from rc_car_rl.car import topics
from rc_car_rl.car.codec import codec_of
from rc_car_rl.car.frames import decode_frame, size_of
from rc_car_rl.core.car import SECOND_NS, Message, to_ns
from rc_car_rl.core.config.observation import ObservationConfig
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.files import write_whole
from rc_car_rl.sim.instruments import frame_message

_FRAME_WIDTH = 160
_GAP_NS = to_ns(0.05)


class Recording:
    """The waits between moves are left out, and frames are made small as they come."""

    def __init__(self, config: Config, types: Mapping[str, str]) -> None:
        self._codec, self._types = codec_of(config.car.profile), dict(types)
        self._camera = camera = self._codec.sensors.camera
        self._camera_name = topics.full_name(config.car.namespace, camera.topic) if camera else ""
        self._types[self._camera_name] = topics.IMAGE
        self._messages: list[Message] = []

    def shrunk(self, messages: list[Message]) -> list[Message]:
        """Return one tick's messages with its newest frame alone, as pixels."""
        frames = [message for message in messages if message.topic == self._camera_name]
        kept = [m for m in messages if m.topic != self._camera_name and m.topic in self._types]
        with suppress(ValueError):
            if frames and self._camera:
                frame = self._codec.unpack(self._camera.topic, frames[-1].body)
                width, height = size_of(frame)
                height = min(max(round(_FRAME_WIDTH * height / width), 16), 480)
                pixels = decode_frame(frame, ObservationConfig(width=_FRAME_WIDTH, height=height))
                kept.append(frames[-1]._replace(body=pixels))
        return kept

    def add(self, shrunk: Iterable[Message]) -> None:
        """Add a move, right after the last."""
        if move := sorted(shrunk, key=lambda message: message.time_ns):
            start_ns = self._messages[-1].time_ns + _GAP_NS if self._messages else SECOND_NS
            shift_ns = start_ns - move[0].time_ns
            self._messages += [m._replace(time_ns=m.time_ns + shift_ns) for m in move]

    def write(self, file: Path) -> None:
        store, stream = self._codec.store, io.BytesIO()
        writer = Writer(stream)
        writer.start(profile="ros2")
        channels: dict[str, int] = {}
        for topic, time_ns, body in self._messages:
            kind = self._types[topic]
            if topic not in channels:
                definition = store.generate_msgdef(kind, ros_version=2)[0].encode()
                schema = writer.register_schema(kind, "ros2msg", definition)
                channels[topic] = writer.register_channel(topic, "cdr", schema)
            if not isinstance(body, bytes):
                body = bytes(store.serialize_cdr(frame_message(body, kind, time_ns), kind))
            writer.add_message(channels[topic], time_ns, body, time_ns)
        writer.finish()  # type: ignore[no-untyped-call]
        write_whole(file, stream.getvalue())

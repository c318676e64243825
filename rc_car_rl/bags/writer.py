"""One rollout as a rosbag2 folder with an MCAP file."""

import os
from collections import Counter
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import yaml
from mcap.writer import CompressionType, Writer

from rc_car_rl.bags.format import (
    LIBRARY,
    METADATA_FILE,
    METADATA_ROOT,
    SUMMARY_KEY,
    TOPIC_KEY,
    Ending,
    Start,
    Summary,
    digest,
)
from rc_car_rl.bags.names import name_in_bag
from rc_car_rl.car import topics
from rc_car_rl.car.codec import MessageCodec, codec_of
from rc_car_rl.car.messages import String
from rc_car_rl.core.car import Message
from rc_car_rl.core.files import sync, try_lock, write_whole

# Humble and Jazzy both read version 8; Humble can't read 9.
_ROSBAG2_VERSION = 8


class BagWriter:
    """Holds a lock on the MCAP file while it writes, and adds ``metadata.yaml`` last.

    A ``staged`` bag lies where nothing reads it, so its owner syncs it once, before moving it.
    """

    def __init__(self, file: Path, start: Start, time_ns: int, *, staged: bool = False) -> None:
        self._staged = staged
        self._path, self._start, self.codec = file, start, codec_of(start.profile)
        # A new folder appears with its file locked, or recovery could take it for a dead one.
        bag = file.parent
        folder = bag if bag.exists() else bag.with_name(f".{bag.name}")
        folder.mkdir(parents=True, exist_ok=True)
        self._file = (folder / file.name).open("xb" if folder == bag else "wb")
        try_lock(self._file)
        if folder != bag:
            folder.rename(bag)
        # Nearly all of a staged bag is frames, and JPEGs don't shrink.
        camera = start.profile.sensors.camera
        is_jpeg = staged and camera and camera.type == topics.COMPRESSED_IMAGE
        compression = CompressionType.NONE if is_jpeg else CompressionType.ZSTD
        self._writer = Writer(self._file, chunk_size=256 * 1024, compression=compression)
        self._writer.start(profile="ros2", library=LIBRARY)
        self._schemas: dict[str, int] = {}
        self._channels: dict[str, int] = {}
        self._counts: Counter[str] = Counter()
        self._first_ns = time_ns
        self._last_ns = time_ns - 1
        self.write([Message(topics.ROLLOUT_START, time_ns, String(start.model_dump_json()))])
        if not staged:
            sync(file.parent)
            sync(file.parent.parent)

    def write(self, messages: Iterable[Message]) -> None:
        for topic, time_ns, body in messages:
            # Times never tie, so every reader replays the messages in this order.
            self._last_ns = time_ns = max(time_ns, self._last_ns + 1)
            channel = self._channels.get(topic) or self._add_channel(topic)
            self._writer.add_message(channel, time_ns, self.codec.pack(topic, body), time_ns)
            self._counts[topic] += 1

    def sync(self) -> None:
        self._writer.flush()  # type: ignore[no-untyped-call]
        self._file.flush()
        os.fsync(self._file.fileno())

    def finish(self, summary: Summary, final_name: str | None = None) -> Summary:
        """End the bag, and return its summary with the digest.

        The file takes the place of another in its folder, if ``final_name`` names one.
        """
        ending = Ending(end=summary.end, reason=summary.reason)
        self.write([Message(topics.ROLLOUT_END, 0, String(ending.model_dump_json()))])
        self._writer.finish()  # type: ignore[no-untyped-call]
        self._file.flush()
        if not self._staged:
            os.fsync(self._file.fileno())
        if final_name:
            self._path = self._path.replace(self._path.with_name(final_name))
        summary = summary.model_copy(update={"sha256": digest(self._path)})
        write = Path.write_bytes if self._staged else write_whole
        write(self._path.with_name(METADATA_FILE), self._metadata(summary))
        self.close()
        return summary

    def close(self) -> None:
        self._file.close()

    def _add_channel(self, topic: str) -> int:
        type_name = self.codec.types[topic]
        if type_name not in self._schemas:
            definition = _describe(self.codec, type_name)[0].encode()
            self._schemas[type_name] = self._writer.register_schema(
                type_name, "ros2msg", definition
            )
        self._channels[topic] = channel = self._writer.register_channel(
            name_in_bag(self._start.namespace, topic),
            "cdr",
            self._schemas[type_name],
            {"offered_qos_profiles": "", TOPIC_KEY: topic},
        )
        return channel

    def _metadata(self, summary: Summary) -> bytes:
        def span() -> dict[str, object]:  # fresh objects, or YAML would write aliases
            return {
                "starting_time": {"nanoseconds_since_epoch": self._first_ns},
                "duration": {"nanoseconds": self._last_ns - self._first_ns},
                "message_count": self._counts.total(),
            }

        codec = self.codec
        counts = [
            {
                "topic_metadata": {
                    "name": name_in_bag(self._start.namespace, topic),
                    "type": codec.types[topic],
                    "serialization_format": "cdr",
                    "offered_qos_profiles": "",
                    "type_description_hash": _describe(codec, codec.types[topic])[1],
                },
                "message_count": count,
            }
            for topic, count in self._counts.items()
        ]
        metadata = {
            "version": _ROSBAG2_VERSION,
            "storage_identifier": "mcap",
            **span(),
            "topics_with_message_count": counts,
            "compression_format": "",
            "compression_mode": "",
            "relative_file_paths": [self._path.name],
            "files": [{"path": self._path.name, **span()}],
            "custom_data": {SUMMARY_KEY: summary.model_dump_json()},
            "ros_distro": "",
        }
        return yaml.dump(
            {METADATA_ROOT: metadata}, Dumper=yaml.CSafeDumper, sort_keys=False
        ).encode()


@cache
def _describe(codec: MessageCodec, type_name: str) -> tuple[str, str]:
    """Return a type's definition and its hash."""
    store = codec.store
    return store.generate_msgdef(type_name, ros_version=2)[0], store.hash_rihs01(type_name)

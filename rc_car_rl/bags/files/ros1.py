"""ROS 1 bags, format 2.0."""

import struct
from collections.abc import Generator, Iterator
from contextlib import suppress
from typing import BinaryIO

from rc_car_rl.bags.files.chunked import BAD_CHUNK, SMALL_BYTES, Block, Chunk, ChunkedFile
from rc_car_rl.bags.files.compression import MAX_RECORD_BYTES
from rc_car_rl.bags.files.storage import Outline, Topic, ros2_type, text
from rc_car_rl.core.car import SECOND_NS

ROS1_MAGIC = b"#ROSBAG V2.0\n"

_BAG_HEADER, _CHUNK, _CHUNK_INFO, _CONNECTION = b"\x03", b"\x05", b"\x06", b"\x07"
_LENGTH, _TIME = struct.Struct("<I"), struct.Struct("<II")
# A message's header has the fields op, conn and time, in an order that differs between writers.
_MESSAGE_HEADER_BYTES = 38
_MAX_HEADER_BYTES = 1 << 16


class Ros1File(ChunkedFile):
    def outline(self) -> Outline | None:
        size, topics, times_ns = self.path.stat().st_size, set(), []
        with self.path.open("rb") as stream, suppress(struct.error, KeyError):
            index = _index_offset(next(_records(stream, len(ROS1_MAGIC), size), ({}, 0, 0))[0])
            for fields, _, length in _records(stream, index, size) if index else ():
                if fields[b"op"] == _CONNECTION:
                    topics.add(_topic(fields, stream.read(min(length, size, MAX_RECORD_BYTES))))
                elif fields[b"op"] == _CHUNK_INFO:
                    for name in (b"start_time", b"end_time"):
                        seconds, rest_ns = _TIME.unpack(fields[name])
                        times_ns.append(seconds * SECOND_NS + rest_ns)
            if times_ns:
                return Outline(min(times_ns), max(times_ns), frozenset(topics))
        return None

    def _blocks(self, stream: BinaryIO, size: int, written: int) -> Generator[Block, None, bool]:
        end, index = 0, 0
        try:
            for fields, start, length in _records(stream, len(ROS1_MAGIC), size):
                end = start + length
                if fields[b"op"] == _BAG_HEADER:
                    index = _index_offset(fields)
                elif fields[b"op"] == _CHUNK:
                    compression = text(fields[b"compression"]).replace("none", "")
                    (expanded,) = _LENGTH.unpack(fields[b"size"])
                    if is_open := not length:  # a chunk gets its sizes when it is closed
                        length = expanded = MAX_RECORD_BYTES
                    length = max(0, min(length, written - start))
                    chunk = Chunk(start, length, compression, expanded)
                    data = self._load(stream, chunk)
                    if len(data) != expanded:
                        self.damage = BAD_CHUNK
                    yield data, chunk
                    if is_open:
                        return False
        except (struct.error, KeyError):
            return False
        return end == size and 0 < index <= size

    def _scan_block(self, data: bytes, chunk: Chunk) -> bool:
        view, size, sinks, offset = memoryview(data), len(data), self._sinks, 0
        number, find = _LENGTH.unpack_from, data.find
        try:
            while offset < size:
                header = offset + 4
                header_end = header + number(data, offset)[0]
                start = header_end + 4
                offset = start + number(data, header_end)[0]
                if offset > size or header == header_end:
                    return False
                is_message = header_end - header == _MESSAGE_HEADER_BYTES
                if is_message and (time_at := find(b"\r\0\0\0time=", header, header_end)) > 0:
                    sink = sinks[number(data, find(b"conn=", header, header_end) + 5)[0]]
                    seconds, rest_ns = _TIME.unpack_from(data, time_at + 9)
                    body = (data if offset - start <= SMALL_BYTES else view)[start:offset]
                    sink.add(seconds * SECOND_NS + rest_ns, body, (self, chunk, start, offset))
                elif (fields := _fields(data[header:header_end]))[b"op"] == _CONNECTION:
                    topic = _topic(fields, data[start:offset])
                    sinks[number(fields[b"conn"])[0]] = self._sink_for(topic)
        except (struct.error, KeyError):
            return False
        return True


def _records(
    stream: BinaryIO, offset: int, size: int
) -> Iterator[tuple[dict[bytes, bytes], int, int]]:
    """Yield each record's header, and its data's offset and length. The stream is at the data."""
    while offset < size:
        stream.seek(offset)
        (length,) = _LENGTH.unpack(stream.read(4))
        if not 0 < length <= _MAX_HEADER_BYTES:
            raise struct.error("no record starts here")
        fields = _fields(stream.read(length))
        (length,) = _LENGTH.unpack(stream.read(4))
        offset = stream.tell() + length
        yield fields, offset - length, length


def _index_offset(bag_header: dict[bytes, bytes]) -> int:
    return int.from_bytes(bag_header[b"index_pos"], "little")


def _topic(header: dict[bytes, bytes], connection: bytes) -> Topic:
    return Topic(text(header[b"topic"]), ros2_type(text(_fields(connection)[b"type"])), "ros1")


def _fields(header: bytes) -> dict[bytes, bytes]:
    fields, offset = {}, 0
    while offset < len(header):
        end = offset + 4 + _LENGTH.unpack_from(header, offset)[0]
        name, equals, value = header[offset + 4 : end].partition(b"=")
        if not equals:
            raise KeyError(name)
        fields[name], offset = value, end
    return fields

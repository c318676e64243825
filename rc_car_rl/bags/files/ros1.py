"""ROS 1 bags, format 2.0."""

import struct
from typing import BinaryIO

from rc_car_rl.bags.files.chunked import BAD_CHUNK, Chunk, ChunkedFile
from rc_car_rl.bags.files.storage import Topic, text
from rc_car_rl.bags.reader import MAX_RECORD_BYTES
from rc_car_rl.core.car import SECOND_NS

MAGIC = b"#ROSBAG V2.0\n"

_BAG_HEADER, _CHUNK, _CONNECTION = b"\x03", b"\x05", b"\x07"
_LENGTH, _TIME = struct.Struct("<I"), struct.Struct("<II")
# A message's header has the fields op, conn and time, in an order that differs between writers.
_MESSAGE_HEADER_BYTES = 38
_MAX_HEADER_BYTES = 1 << 16


class Ros1File(ChunkedFile):
    def _scan_records(self, stream: BinaryIO, file_size: int) -> bool:
        offset, index_offset = len(MAGIC), 0
        try:
            while offset < file_size:
                stream.seek(offset)
                (length,) = _LENGTH.unpack(stream.read(4))
                if not 0 < length <= _MAX_HEADER_BYTES:
                    return False
                fields = _fields(stream.read(length))
                (length,) = _LENGTH.unpack(stream.read(4))
                start, op = stream.tell(), fields[b"op"]
                offset = start + length
                if op == _BAG_HEADER:
                    index_offset = int.from_bytes(fields[b"index_pos"], "little")
                elif op == _CHUNK:
                    compression = text(fields[b"compression"]).replace("none", "")
                    (size,) = _LENGTH.unpack(fields[b"size"])
                    if is_open := not length:  # a chunk gets its sizes when it is closed
                        length = size = MAX_RECORD_BYTES
                    chunk = Chunk(start, min(length, file_size - start), compression, size)
                    data = self._load(stream, chunk)
                    if not self._scan_block(data, chunk) or len(data) != size:
                        self.damage = BAD_CHUNK
                    if is_open:
                        return False
        except (struct.error, KeyError):
            return False
        return offset == file_size and 0 < index_offset <= file_size

    def _scan_block(self, data: bytes, chunk: Chunk) -> bool:
        """Whether it could be read to its end."""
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
                    place = self, chunk, start, offset
                    sink.add(seconds * SECOND_NS + rest_ns, view[start:offset], place)
                elif (fields := _fields(data[header:header_end]))[b"op"] == _CONNECTION:
                    name = text(_fields(data[start:offset])[b"type"]).replace("/", "/msg/", 1)
                    topic = Topic(text(fields[b"topic"]), name, "ros1")
                    sinks[number(fields[b"conn"])[0]] = self._sink_for(topic)
        except (struct.error, KeyError):
            return False
        return True


def _fields(header: bytes) -> dict[bytes, bytes]:
    fields, offset = {}, 0
    while offset < len(header):
        end = offset + 4 + _LENGTH.unpack_from(header, offset)[0]
        name, equals, value = header[offset + 4 : end].partition(b"=")
        if not equals:
            raise KeyError(name)
        fields[name], offset = value, end
    return fields

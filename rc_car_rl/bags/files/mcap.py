"""MCAP files, by https://mcap.dev/spec."""

import struct
import zlib
from contextlib import suppress
from typing import BinaryIO

from rc_car_rl.bags.files.chunked import BAD_CHUNK, Chunk, ChunkedFile
from rc_car_rl.bags.files.storage import Topic, text

MAGIC = b"\x89MCAP0\r\n"

_FOOTER, _SCHEMA, _CHANNEL, _MESSAGE, _CHUNK = 2, 3, 4, 5, 6
_RECORD = struct.Struct("<BQ")  # its kind and length
_MESSAGE_RECORD = struct.Struct("<BQH4xq8x")  # and then a message's channel and log time
_CHUNK_HEAD = struct.Struct("<16xQII")  # expanded size, CRC, length of the compression's name
_LONGEST_NAME = 16


class McapFile(ChunkedFile):
    def _scan_records(self, stream: BinaryIO, file_size: int) -> bool:
        self._types: dict[int, str] = {}
        offset = len(MAGIC)
        while offset + _RECORD.size <= file_size:
            stream.seek(offset)
            kind, length = _RECORD.unpack(stream.read(_RECORD.size))
            end = offset + _RECORD.size + length
            if kind in (0, _FOOTER):  # a power cut can leave zeros
                return bool(kind)
            if kind == _CHUNK:
                with suppress(struct.error):
                    self._scan_chunk(stream, min(end, file_size), is_whole=end <= file_size)
            elif kind in (_SCHEMA, _CHANNEL, _MESSAGE) and end <= file_size:
                record = Chunk(offset, end - offset)
                self._scan_block(self._load(stream, record), record)
            offset = end
        return False

    def _scan_chunk(self, stream: BinaryIO, end: int, *, is_whole: bool) -> None:
        size, crc, name_length = _CHUNK_HEAD.unpack(stream.read(_CHUNK_HEAD.size))
        compression = text(stream.read(min(name_length, _LONGEST_NAME)))
        (length,) = struct.unpack("<Q", stream.read(8))
        start = stream.tell()
        chunk = Chunk(start, max(0, min(length, end - start)), compression, size)
        data = self._load(stream, chunk)
        if is_whole and (len(data) != size or (crc and crc != zlib.crc32(data))):
            self.damage = BAD_CHUNK
        else:
            self._scan_block(data, chunk)

    def _scan_block(self, data: bytes, chunk: Chunk) -> None:
        view, size, sinks, offset = memoryview(data), len(data), self._sinks, 0
        unpack, head = _MESSAGE_RECORD.unpack_from, _MESSAGE_RECORD.size
        try:
            while offset < size:
                if data[offset] == _MESSAGE:
                    _, length, channel, time_ns = unpack(data, offset)
                    start, offset = offset + head, offset + 9 + length
                    if not start <= offset <= size:
                        break
                    if sink := sinks.get(channel):
                        sink.add(time_ns, view[start:offset], (self, chunk, start, offset))
                    else:  # the chunk that introduced its channel is lost
                        self.damage = BAD_CHUNK
                    continue
                kind, length = _RECORD.unpack_from(data, offset)
                start, offset = offset + 9, offset + 9 + length
                if not kind or offset > size:
                    break
                self._define(kind, view[start:offset])
            else:
                return
        except struct.error:
            pass
        self.damage = BAD_CHUNK

    def _define(self, kind: int, record: memoryview) -> None:
        if kind == _SCHEMA:
            self._types[struct.unpack_from("<H", record)[0]] = _string(record, 2)[0]
        elif kind == _CHANNEL:
            channel, schema = struct.unpack_from("<HH", record)
            name, after = _string(record, 4)
            topic = Topic(name, self._types.get(schema, ""), _string(record, after)[0])
            if channel not in self._sinks:
                self._sinks[channel] = self._sink_for(topic)


def _string(record: memoryview, offset: int) -> tuple[str, int]:
    end = offset + 4 + struct.unpack_from("<I", record, offset)[0]
    return text(record[offset + 4 : end]), end

"""The parser of MCAP files, by https://mcap.dev/spec.

Other tools' files are read as far as they can be. Our own are read strictly, and never past
damage, since that would join steps that didn't follow each other.
"""

import os
import struct
import zlib
from collections.abc import Callable, Container, Generator, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from rc_car_rl.bags.files.chunked import BAD_CHUNK, SMALL_BYTES, Block, Chunk, ChunkedFile
from rc_car_rl.bags.files.compression import MAX_RECORD_BYTES, OverLimit
from rc_car_rl.bags.files.storage import Data, Outline, Place, Sink, Topic, ros2_type, text
from rc_car_rl.core.car import Message
from rc_car_rl.core.errors import DamagedBag

MCAP_MAGIC = b"\x89MCAP0\r\n"

_FOOTER, _SCHEMA, _CHANNEL, _MESSAGE, _CHUNK, _MESSAGE_INDEX, _STATISTICS = 2, 3, 4, 5, 6, 7, 11
_RECORD = struct.Struct("<BQ")  # its kind and length
_MESSAGE_RECORD = struct.Struct("<BQH4xq8x")  # and then a message's channel and log time
_CHUNK_HEAD = struct.Struct("<16xQII")  # expanded size, CRC, length of the compression's name
_INDEX_HEAD = struct.Struct("<2xI")  # the length of its entries
_STATISTICS_HEAD = struct.Struct("<26xqqI")  # first and last log time, length of the counts
_END = struct.Struct("<B8xQ12x8s")  # the footer's kind, where the summary starts, and the magic
_LONGEST_NAME = 16


class BadChunk(DamagedBag):
    """A chunk is over the limits on sizes, or doesn't hold what it says."""


def read_strictly(
    path: Path, name_key: str, only_types: Container[str] | None = None
) -> Iterator[Message]:
    """Yield the messages in the order of the file, up to a cut, and raise BadChunk at damage."""
    block: list[Message] = []

    def sink_for(topic: Topic) -> Sink:
        is_wanted = only_types is None or topic.type in only_types
        return _Collect(topic.name, block.append) if is_wanted else _Ignore()

    with _strictly(path, name_key) as file:
        for _ in file.scan_by_blocks(sink_for):
            yield from block
            block.clear()


def check_chunks(path: Path) -> None:
    """Raise BadChunk unless every chunk of a finished file is sound. No message is looked at."""
    with _strictly(path) as file:
        for _ in file.blocks():
            pass
    if file.damage:
        raise BadChunk("it is damaged: it was recorded without its end")


class McapFile(ChunkedFile):
    """An MCAP file. If it ``is_strict``, it is read up to the first thing that may hide a message.

    A channel that has ``name_key`` in its metadata takes its topic's name from there.
    """

    def __init__(self, path: Path, *, is_strict: bool = False, name_key: str = "") -> None:
        super().__init__(path)
        self._is_strict, self._name_key = is_strict, name_key
        self._types: dict[int, str] = {}
        self._topics: dict[int, Topic] = {}

    def outline(self) -> Outline | None:
        with self.path.open("rb") as stream, suppress(struct.error, KeyError):
            end = max(0, os.fstat(stream.fileno()).st_size - _END.size)
            kind, start, magic = _END.unpack(os.pread(stream.fileno(), _END.size, end))
            if (kind, magic) == (_FOOTER, MCAP_MAGIC) and max(
                0, end - MAX_RECORD_BYTES
            ) < start < end:
                return self._outline_in(memoryview(os.pread(stream.fileno(), end - start, start)))
        return None

    def _outline_in(self, summary: memoryview) -> Outline | None:
        offset, statistics = 0, memoryview(b"")
        while offset < len(summary):
            kind, length = _RECORD.unpack_from(summary, offset)
            start, offset = offset + _RECORD.size, offset + _RECORD.size + length
            self._define(kind, summary[start:offset])
            if kind == _STATISTICS:
                statistics = summary[start:offset]
        first_ns, last_ns, length = _STATISTICS_HEAD.unpack_from(statistics)
        counts = struct.iter_unpack("<HQ", statistics[_STATISTICS_HEAD.size :][:length])
        topics = frozenset(self._topics[channel] for channel, count in counts if count)
        return Outline(first_ns, last_ns, topics) if topics else None

    def _blocks(self, stream: BinaryIO, size: int, written: int) -> Generator[Block, None, bool]:
        offset, is_chunked = len(MCAP_MAGIC), False
        while offset + _RECORD.size <= size and not (self._is_strict and self.damage):
            stream.seek(offset)
            kind, length = _RECORD.unpack(stream.read(_RECORD.size))
            end = offset + _RECORD.size + length
            if kind in (0, _FOOTER):
                return bool(kind)
            if kind == _CHUNK:
                is_chunked = True
                if block := self._chunk(stream, end, size, written):
                    yield block
            elif is_chunked and self._is_strict:
                # Only their indexes lie between chunks. Anything else is the end of the data, or
                # damage that may hide a chunk.
                if kind != _MESSAGE_INDEX or not _is_index(stream, length):
                    return True
            elif kind in (_SCHEMA, _CHANNEL, _MESSAGE) and end <= written:
                record = Chunk(offset, end - offset)
                yield self._load(stream, record), record
            offset = end
        return self._is_strict and bool(self.damage)

    def _chunk(self, stream: BinaryIO, end: int, size: int, written: int) -> Block | None:
        """Return a chunk that is sound, or what lies before the cut of one that is cut short."""
        try:
            expanded, crc, name_length = _CHUNK_HEAD.unpack(stream.read(_CHUNK_HEAD.size))
            compression = text(stream.read(min(name_length, _LONGEST_NAME)))
            (length,) = struct.unpack("<Q", stream.read(8))
        except struct.error:
            return None
        start = stream.tell()
        if end > size:  # its writer may have died before it went back to fill in the sizes
            expanded = min(expanded, MAX_RECORD_BYTES)
        chunk = Chunk(start, max(0, min(length, end - start)), compression, expanded)
        # Only a checksum can show that zeros at the end of the file are the chunk's own.
        if start + chunk.length <= (size if crc else written):
            data = self._load(stream, chunk)
            if len(data) == expanded and (not crc or crc == zlib.crc32(data)):
                return data, chunk
            if start + chunk.length <= written:
                self.damage = BAD_CHUNK
                return None
        chunk = chunk._replace(length=max(0, written - start))
        return self._load(stream, chunk), chunk

    def _scan_block(self, data: bytes, chunk: Chunk) -> bool:
        view, size, sinks, offset = memoryview(data), len(data), self._sinks, 0
        unpack, head = _MESSAGE_RECORD.unpack_from, _MESSAGE_RECORD.size
        try:
            while offset < size:
                if data[offset] == _MESSAGE:
                    _, length, channel, time_ns = unpack(data, offset)
                    start, offset = offset + head, offset + 9 + length
                    if not start <= offset <= size:
                        return False
                    if channel in sinks:
                        body = (data if length <= SMALL_BYTES else view)[start:offset]
                        sinks[channel].add(time_ns, body, (self, chunk, start, offset))
                    elif self._is_strict:
                        return False
                    else:  # the chunk that introduced its channel is lost
                        self.damage = BAD_CHUNK
                    continue
                kind, length = _RECORD.unpack_from(data, offset)
                start, offset = offset + 9, offset + 9 + length
                if not kind or offset > size:
                    return False
                if (channel := self._define(kind, view[start:offset])) is not None:
                    sinks[channel] = self._sink_for(self._topics[channel])
        except struct.error:
            return False
        return True

    def _define(self, kind: int, record: memoryview) -> int | None:
        """Take in a schema or a channel, and return the number of a channel that is new."""
        if kind == _SCHEMA:
            self._types[struct.unpack_from("<H", record)[0]] = _string(record, 2)[0]
        elif kind == _CHANNEL:
            channel, schema = struct.unpack_from("<HH", record)
            if channel not in self._topics:
                self._topics[channel] = self._topic(record, self._types.get(schema, ""))
                return int(channel)
        return None

    def _topic(self, record: memoryview, type_name: str) -> Topic:
        name, offset = _string(record, 4)
        encoding, offset = _string(record, offset)
        if self._name_key:
            name = _metadata(record, offset).get(self._name_key, name)
        return Topic(name, ros2_type(type_name) if encoding == "ros1" else type_name, encoding)


class _Collect:
    needs_bytes = MAX_RECORD_BYTES

    def __init__(self, topic: str, keep: Callable[[Message], None]) -> None:
        self._topic, self._keep = topic, keep

    def add(self, time_ns: int, data: Data, place: Place) -> None:
        # A car's bag has thousands of messages a second, and Message() takes twice as long.
        self._keep(tuple.__new__(Message, (self._topic, time_ns, bytes(data))))


class _Ignore:
    needs_bytes = 0

    def add(self, time_ns: int, data: Data, place: Place) -> None:
        pass


@contextmanager
def _strictly(path: Path, name_key: str = "") -> Iterator[McapFile]:
    file = McapFile(path, is_strict=True, name_key=name_key)
    try:
        yield file
    except OverLimit as error:
        raise BadChunk(f"it is damaged: {error.cause}") from None
    if file.damage == BAD_CHUNK:
        raise BadChunk("it is damaged: a chunk doesn't hold what its size and checksum say")


def _is_index(stream: BinaryIO, length: int) -> bool:
    head = stream.read(_INDEX_HEAD.size).ljust(_INDEX_HEAD.size, b"\0")
    return bool(_INDEX_HEAD.unpack(head)[0] + _INDEX_HEAD.size == length)


def _metadata(record: memoryview, offset: int) -> dict[str, str]:
    end, pairs = offset + 4 + struct.unpack_from("<I", record, offset)[0], {}
    offset += 4
    while offset < end:
        key, offset = _string(record, offset)
        pairs[key], offset = _string(record, offset)
    return pairs


def _string(record: memoryview, offset: int) -> tuple[str, int]:
    end = offset + 4 + struct.unpack_from("<I", record, offset)[0]
    return text(record[offset + 4 : end]), end

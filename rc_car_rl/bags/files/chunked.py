"""What MCAP files and ROS 1 bags share: messages lie in chunks, which may be compressed."""

import os
from collections.abc import Generator, Iterable, Iterator
from typing import BinaryIO, NamedTuple

from rc_car_rl.bags.files.compression import ExpansionLimit, check_size, expand_chunk
from rc_car_rl.bags.files.storage import BagFile, Data, Place, Sink, SinkFor, written_size

CUT_SHORT = "it is cut short"
BAD_CHUNK = "part of it is damaged"
SMALL_BYTES = 2048  # a message up to this size is quicker to copy than to view


class Chunk(NamedTuple):
    offset: int
    length: int
    compression: str = ""
    size: int = 0  # once expanded


# A block is some records, and where they lie. The last of them may be cut short.
Block = tuple[bytes, Chunk]


class ChunkedFile(BagFile):
    """A file of chunks. A message's place is (file, chunk, start, end) in the expanded chunk."""

    def scan(self, sink_for: SinkFor) -> None:
        for _ in self.scan_by_blocks(sink_for):
            pass

    def scan_by_blocks(self, sink_for: SinkFor) -> Iterator[None]:
        """Scan, and pause whenever the sinks have been given a block's messages."""
        self._sink_for = sink_for
        self._sinks: dict[int, Sink] = {}
        for data, chunk in self.blocks():
            if not self._scan_block(data, chunk):
                self.damage = BAD_CHUNK
            yield

    def blocks(self) -> Iterator[Block]:
        """Expand each chunk within the limits. Zeros at the file's end are in no block."""
        self._limit = ExpansionLimit(self.path)
        with self.path.open("rb") as stream:
            size = os.fstat(stream.fileno()).st_size
            if not (yield from self._blocks(stream, size, written_size(stream))):
                self.damage = CUT_SHORT

    def read(self, places: Iterable[Place]) -> Iterator[Data]:
        held, expanded = None, memoryview(b"")
        with self.path.open("rb") as stream:
            for _, chunk, start, end in places:
                if not chunk.compression:
                    yield os.pread(stream.fileno(), end - start, chunk.offset + start)
                    continue
                if chunk is not held:
                    held, expanded = chunk, memoryview(_bytes_of(stream, chunk))
                yield expanded[start:end]

    def _blocks(self, stream: BinaryIO, size: int, written: int) -> Generator[Block, None, bool]:
        """Yield the blocks, and return whether the file has its proper end."""
        raise NotImplementedError

    def _scan_block(self, data: bytes, chunk: Chunk) -> bool:
        """Return whether it could be read to its end."""
        raise NotImplementedError

    def _load(self, stream: BinaryIO, chunk: Chunk) -> bytes:
        check_size(max(chunk.length, chunk.size))
        data = _bytes_of(stream, chunk)
        self._limit.count(len(data))
        return data


def _bytes_of(stream: BinaryIO, chunk: Chunk) -> bytes:
    """Return a byte more than the chunk's size where it holds more, so that this shows."""
    data = os.pread(stream.fileno(), chunk.length, chunk.offset)
    return expand_chunk(data, chunk.compression, chunk.size + 1) if chunk.compression else data

"""What MCAP files and ROS 1 bags share: messages lie in chunks, which may be compressed."""

import os
from collections.abc import Iterable, Iterator
from typing import BinaryIO, NamedTuple

from rc_car_rl.bags.files.compression import Allowance, check_size, expand_chunk
from rc_car_rl.bags.files.storage import BagFile, Data, Place, Sink, SinkFor

CUT_SHORT = "it is cut short"
BAD_CHUNK = "part of it is damaged"


class Chunk(NamedTuple):
    offset: int
    length: int
    compression: str = ""
    size: int = 0  # once expanded


class ChunkedFile(BagFile):
    """A message's place is (file, chunk, start, end), the last two within the expanded chunk."""

    def scan(self, sink_for: SinkFor) -> None:
        self._sink_for, self._allowance = sink_for, Allowance(self.path)
        self._sinks: dict[int, Sink] = {}
        with self.path.open("rb") as stream:
            if not self._scan_records(stream, self.path.stat().st_size):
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

    def _scan_records(self, stream: BinaryIO, file_size: int) -> bool:
        """Whether the file has its proper end."""
        raise NotImplementedError

    def _load(self, stream: BinaryIO, chunk: Chunk) -> bytes:
        check_size(max(chunk.length, chunk.size))
        data = _bytes_of(stream, chunk)
        self._allowance.spend(len(data))
        return data


def _bytes_of(stream: BinaryIO, chunk: Chunk) -> bytes:
    data = os.pread(stream.fileno(), chunk.length, chunk.offset)
    return expand_chunk(data, chunk.compression, chunk.size) if chunk.compression else data

"""The MCAP files of our own bags, which are never read past damage.

Reading on would join steps that didn't follow each other.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rc_car_rl.bags.files.chunked import BAD_CHUNK
from rc_car_rl.bags.files.compression import MAX_RECORD_BYTES, OverLimit
from rc_car_rl.bags.files.mcap import McapFile
from rc_car_rl.bags.files.storage import Data, Place
from rc_car_rl.core.car import Message
from rc_car_rl.core.errors import DamagedBag


class BadChunk(DamagedBag):
    """A chunk is over the limits on sizes, or doesn't hold what it says."""


class _Sink:
    needs_bytes = MAX_RECORD_BYTES

    def __init__(self, topic: str, keep: Callable[[Message], None]) -> None:
        self._topic, self._keep = topic, keep

    def add(self, time_ns: int, data: Data, place: Place) -> None:
        # A car's bag has thousands of messages a second, and Message() takes twice as long.
        self._keep(tuple.__new__(Message, (self._topic, time_ns, bytes(data))))


def messages_in(path: Path, name_key: str) -> Iterator[Message]:
    """Yield the messages in the order of the file, up to a cut, and raise BadChunk at damage."""
    block: list[Message] = []
    with _strictly(path, name_key) as file:
        for _ in file.scan_by_blocks(lambda topic: _Sink(topic.name, block.append)):
            yield from block
            block.clear()


def check_chunks(path: Path) -> None:
    """Raise BadChunk unless every chunk of a finished file is sound. No message is looked at."""
    with _strictly(path) as file:
        for _ in file.blocks():
            pass
    if file.damage:
        raise BadChunk("it is damaged: it was recorded without its end")


@contextmanager
def _strictly(path: Path, name_key: str = "") -> Iterator[McapFile]:
    file = McapFile(path, is_strict=True, name_key=name_key)
    try:
        yield file
    except OverLimit as error:
        raise BadChunk(f"it is damaged: {error.cause}") from None
    if file.damage == BAD_CHUNK:
        raise BadChunk("it is damaged: a chunk doesn't hold what its size and checksum say")

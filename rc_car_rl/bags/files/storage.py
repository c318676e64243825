"""What every kind of bag file gives: topics, and each message's time, bytes and place."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Protocol

Data = bytes | memoryview
# A place starts with the BagFile that can find a message again. The rest is that file's own.
Place = tuple[Any, ...]

_ZEROS = bytes(1 << 14)


class Topic(NamedTuple):
    name: str
    type: str
    encoding: str  # cdr, ros1, or one that ROS doesn't use


class Outline(NamedTuple):
    """The log times of the first and the last message, and the topics that have any."""

    first_ns: int
    last_ns: int
    topics: frozenset[Topic]


class Sink(Protocol):
    """Takes one topic's messages. It may be given only the first ``needs_bytes`` of each."""

    needs_bytes: int

    def add(self, time_ns: int, data: Data, place: Place) -> None: ...


SinkFor = Callable[[Topic], Sink]


class BagFile:
    """One file of a bag. After a scan, ``damage`` says in words what could not be read."""

    def __init__(self, path: Path) -> None:
        self.path, self.damage = path, ""

    def scan(self, sink_for: SinkFor) -> None:
        """Give every message that can be read to its topic's sink, in the order of the file."""
        raise NotImplementedError

    def outline(self) -> Outline | None:
        """Return what the file's index says, or None where it has no sound index."""
        raise NotImplementedError

    def read(self, places: Iterable[Place]) -> Iterator[Data]:
        """Yield the bytes of the messages at places that a scan gave."""
        raise NotImplementedError


def text(data: Data) -> str:
    return bytes(data).decode(errors="replace")


def ros2_type(name: str) -> str:
    """Return a message type as ROS 2 spells it. ROS 1 has no ``/msg/`` after the package."""
    return name.replace("/", "/msg/") if name.count("/") == 1 else name


def written_size(stream: BinaryIO) -> int:
    """Return a file's size without the zeros at its end, which a power cut may have left."""
    end = os.fstat(stream.fileno()).st_size
    while end:
        start = max(0, end - len(_ZEROS))
        block = os.pread(stream.fileno(), end - start, start)
        if not _ZEROS.startswith(block):
            return start + len(block.rstrip(b"\0"))
        end = start
    return 0

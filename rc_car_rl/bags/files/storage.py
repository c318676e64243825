"""What every kind of bag file gives: topics, and each message's time, bytes and place."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, Protocol

Data = bytes | memoryview
# Starts with the BagFile that can find a message's bytes again; the rest is that file's own.
Place = tuple[Any, ...]


class Topic(NamedTuple):
    name: str
    type: str
    encoding: str  # cdr, ros1, or one that ROS doesn't use


class Sink(Protocol):
    """Takes one topic's messages. It may be given only the first ``needs_bytes`` of each."""

    needs_bytes: int

    def add(self, time_ns: int, data: Data, place: Place) -> None: ...


SinkFor = Callable[[Topic], Sink]


class BagFile:
    """``damage`` says in words what a scan could not read."""

    def __init__(self, path: Path) -> None:
        self.path, self.damage = path, ""

    def scan(self, sink_for: SinkFor) -> None:
        """Every message that can be read, in the order of the file."""
        raise NotImplementedError

    def read(self, places: Iterable[Place]) -> Iterator[Data]:
        raise NotImplementedError


def text(data: Data) -> str:
    return bytes(data).decode(errors="replace")

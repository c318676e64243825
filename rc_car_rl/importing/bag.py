"""Any ROS 1 or ROS 2 bag as tracks of messages. Its metadata is never read: it may be wrong."""

import math
import os
import struct
import tempfile
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import accumulate, count, groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from rosbags.serde import SerdeError

from rc_car_rl.bags.files import mcap, ros1, sqlite
from rc_car_rl.bags.files.chunked import SMALL_BYTES
from rc_car_rl.bags.files.compression import (
    MAX_RECORD_BYTES,
    ZSTD_MAGIC,
    expand_file,
    expand_message,
)
from rc_car_rl.bags.files.storage import BagFile, Data, Outline, Place, Topic
from rc_car_rl.car import layout, topics
from rc_car_rl.core.car import SECOND_NS
from rc_car_rl.core.errors import BagError
from rc_car_rl.importing.disorder import is_out_of_order
from rc_car_rl.importing.drive import Times

ROS_ENCODINGS = ("cdr", "ros1")
# A stamp's seconds and nanoseconds follow four bytes: ROS 1's seq, or the kind of CDR.
_STAMP_END = 12
_MESSAGES_PER_WRITE = 512
_LATCHED = ("tf_static", "map", "map_metadata", "robot_description")


class TopicTrack:
    """One topic of a bag. This base class only counts its messages."""

    needs_bytes = 0

    def __init__(self, topic: Topic) -> None:
        self.topic, self.count = topic, 0
        self.first_ns: float = math.inf
        self.last_ns: float = -math.inf

    def add(self, time_ns: int, data: Data, place: Place) -> None:
        self.count += 1
        if time_ns > self.last_ns:
            self.last_ns = time_ns
        if 0 < time_ns < self.first_ns:
            self.first_ns = time_ns


class TimedTrack(TopicTrack):
    """A topic with each message's time, and its rank among all the messages that are kept."""

    def __init__(self, topic: Topic, ranks: Iterator[int], definitions: dict[str, str]) -> None:
        super().__init__(topic)
        self.times_ns, self.ranks = array("q"), array("q")
        self._next_rank = ranks.__next__
        self._definitions = definitions
        self._order: list[int] | None = None  # where each message is stored, once it is sorted
        # These are set for cameras and lidars: each message's file, in stored order.
        self.files: Times = np.empty(0, np.int64)
        self.file_count = 1

    def sort(self, order: Times, ranks: Times) -> None:
        """Put the messages in this order, and give them these ranks."""
        self.times_ns = array("q", np.asarray(self.times_ns)[order].tobytes())
        self.ranks, self._order = array("q", ranks.tobytes()), order.tolist()

    def numbers_by_file(self) -> list[Times] | None:
        """Return the indexes of each file's messages, or None for one file in its own order."""
        if self._order is None and self.file_count == 1:
            return None
        numbers = np.arange(self.count) if self._order is None else np.argsort(self._order)
        return np.split(numbers, np.searchsorted(self.files, range(1, self.file_count)))

    def unpacker(self) -> Callable[[Data], Any]:
        """Return a function that turns bytes into a message, or raises ValueError.

        It uses the standard definition or the profile's. The bag's own would have to run as code.
        """
        name, type_name, encoding = self.topic
        store = layout.typestore(self._definitions, ros1=encoding == "ros1")
        deserialise = store.deserialize_ros1 if encoding == "ros1" else store.deserialize_cdr

        def unpack(data: Data) -> Any:
            if data[:4] == ZSTD_MAGIC and encoding == "cdr":
                data = expand_message(data)
            try:
                return deserialise(data, type_name)
            except (SerdeError, struct.error, KeyError, IndexError, AssertionError):
                raise ValueError(f"the messages on {name} are not {type_name}") from None

        return unpack


class FrameTrack(TimedTrack):
    """A camera's topic, whose messages stay in the bag until they are asked for."""

    needs_bytes = _STAMP_END

    def __init__(self, topic: Topic, ranks: Iterator[int]) -> None:
        super().__init__(topic, ranks, {})
        self._places: list[Place] = []
        self._heads = bytearray()

    def add(self, time_ns: int, data: Data, place: Place) -> None:
        TopicTrack.add(self, time_ns, data, place)
        self.times_ns.append(time_ns)
        self.ranks.append(self._next_rank())
        self._places.append(place)
        self._keep_stamp(data)

    def _keep_stamp(self, data: Data) -> None:
        self._heads += data[:_STAMP_END] if len(data) >= _STAMP_END else bytes(_STAMP_END)

    def sort(self, order: Times, ranks: Times) -> None:
        super().sort(order, ranks)
        self._places = [self._places[index] for index in order]
        self._heads = bytearray(np.frombuffer(self._heads, f"V{_STAMP_END}")[order].tobytes())

    @property
    def stamps_ns(self) -> NDArray[np.int64]:
        """Return each frame's header stamp, or 0 where it has none or is a compressed message."""
        heads = np.frombuffer(self._heads, np.uint8).reshape(-1, _STAMP_END)
        words = heads.view("<u4")[:, 1:]
        is_stamp = np.ones(len(heads), bool)
        if self.topic.encoding == "cdr":
            is_stamp = (heads[:, 0] == 0) & (heads[:, 1] <= 1)
            words = np.where(heads[:, 1:2] == 1, words, words.byteswap()).astype(np.int32)
        seconds, rest_ns = words.astype(np.int64).T
        is_stamp &= (seconds >= 0) & (rest_ns >= 0) & (rest_ns < SECOND_NS)
        return np.where(is_stamp, seconds * SECOND_NS + rest_ns, 0)

    def frames(self, indexes: Iterable[int]) -> Iterator[Any]:
        """Yield each frame's message, or the ValueError that says why it can't be read."""
        unpack = self.unpacker()
        for file, places in groupby((self._places[index] for index in indexes), itemgetter(0)):
            for data in file.read(places):
                try:
                    yield unpack(data)
                except ValueError as error:
                    yield error


class SmallTrack(TimedTrack):
    """A topic whose messages are copied to a spool file, so that the bag is read only once."""

    needs_bytes = MAX_RECORD_BYTES

    def __init__(
        self, topic: Topic, ranks: Iterator[int], definitions: dict[str, str], spool: Any
    ) -> None:
        super().__init__(topic, ranks, definitions)
        self._spool, self._sizes = spool, array("I")
        self._new_times_ns: list[int] = []
        self._new_ranks: list[int] = []
        self._new_data: list[Data] = []
        self._starts = array("q")  # in the spool, once a message has been asked for by its index

    def add(self, time_ns: int, data: Data, place: Place) -> None:
        """Queue a message. A bag has thousands a second, so they are stored in batches."""
        self._new_times_ns.append(time_ns)
        self._new_ranks.append(self._next_rank())
        self._new_data.append(data)
        if len(data) > SMALL_BYTES or len(self._new_data) == _MESSAGES_PER_WRITE:
            self.store()

    def store(self) -> None:
        """Write the queued messages to the spool. Call this after the last message too."""
        self.count += len(self._new_data)
        self._spool.write(b"".join(self._new_data))
        self.times_ns.frombytes(np.array(self._new_times_ns, np.int64).tobytes())
        self.ranks.frombytes(np.array(self._new_ranks, np.int64).tobytes())
        self._sizes.extend(map(len, self._new_data))
        self._new_times_ns, self._new_ranks, self._new_data = [], [], []

    def data(self) -> Iterator[bytes]:
        """Return the messages' bytes in the bag's order. Use only one such iterator at a time."""
        if self._order is not None:
            return self.data_at(range(self.count))
        self._spool.seek(0)
        return map(self._spool.read, self._sizes)

    def data_at(self, indexes: Iterable[int]) -> Iterator[bytes]:
        self._starts = starts = self._starts or array("q", accumulate(self._sizes, initial=0))
        self._spool.flush()
        stored = indexes if self._order is None else map(self._order.__getitem__, indexes)
        return (os.pread(self._spool.fileno(), self._sizes[n], starts[n]) for n in stored)

    def messages(self, indexes: Times, times: NDArray[Any]) -> Iterator[tuple[Any, Any]]:
        """Yield the time and the message for each of ``indexes`` that can be read."""
        time_of = dict(zip(indexes.tolist(), times.tolist(), strict=True))
        unpack = self.unpacker()
        for index, data in enumerate(self.data()):
            with suppress(KeyError, ValueError):
                yield time_of[index], unpack(data)


class Bag(NamedTuple):
    tracks: Sequence[TopicTrack]
    storage: str  # the kind of its files
    damage: str  # what could not be read

    def nonempty_tracks(self) -> list[TopicTrack]:
        """Return the tracks that have messages, or raise BagError where none has."""
        if tracks := [track for track in self.tracks if track.count]:
            return tracks
        raise BagError("it holds no messages" + (f": {self.damage}" if self.damage else ""))


@contextmanager
def open_bag(
    files: Sequence[Path],
    keeps: Callable[[Topic], bool] = lambda topic: False,
    definitions: dict[str, str] | None = None,
    scratch: Path | None = None,
) -> Iterator[Bag]:
    """Open a bag, with a FrameTrack for each camera and a SmallTrack where ``keeps`` says so.

    Their messages come in the order of their times, unless the clock has jumped back.
    """
    tracks: dict[Topic, TopicTrack] = {}
    ranks = count()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=scratch)))

        def track_for(topic: Topic) -> TopicTrack:
            if topic in tracks:
                return tracks[topic]
            track = TopicTrack(topic)
            if topic.encoding in ROS_ENCODINGS:
                if topic.type in (topics.IMAGE, topics.COMPRESSED_IMAGE):
                    track = FrameTrack(topic, ranks)
                elif keeps(topic):
                    spool = stack.enter_context(tempfile.TemporaryFile(dir=folder))
                    track = SmallTrack(topic, ranks, definitions or {}, spool)
            return tracks.setdefault(topic, track)

        storage = ""
        damage, first_ranks = {}, []
        for number, file in enumerate(files):
            first_ranks.append(next(ranks))
            try:
                storage, opened = _open(file, folder / str(number))
                opened.scan(track_for)
                damage[file.name] = opened.damage
            except BagError as error:
                if len(files) == 1:
                    raise
                damage[file.name] = str(error)
        for track in tracks.values():
            if isinstance(track, SmallTrack):
                track.store()
        _put_in_order([t for t in tracks.values() if isinstance(t, TimedTrack)], first_ranks)
        notes = [
            f"{name}: {note}" if len(files) > 1 else note for name, note in damage.items() if note
        ]
        yield Bag(list(tracks.values()), storage, "; ".join(notes))


def outline_of(files: Sequence[Path], *, trusts_index: bool = True) -> Outline | None:
    """Return when a bag was recorded, and its topics. A file with no index is read through.

    An index counts latched messages, which may be far older than the rest. Reading doesn't.
    """
    outlines = []
    for file in files:
        with suppress(BagError, OSError), tempfile.TemporaryDirectory() as folder:
            opened = _open(file, Path(folder, "copy"))[1]
            outlines.append((trusts_index and opened.outline()) or _outline_by_scan(opened))
    if not (found := [outline for outline in outlines if outline and outline.last_ns > 0]):
        return None
    firsts_ns, lasts_ns, topic_sets = zip(*found, strict=True)
    return Outline(min(firsts_ns), max(lasts_ns), frozenset().union(*topic_sets))


def is_latched(topic: Topic) -> bool:
    return topic.name.rpartition("/")[2] in _LATCHED


def _outline_by_scan(file: BagFile) -> Outline | None:
    tracks: dict[Topic, TopicTrack] = {}
    file.scan(lambda topic: tracks.setdefault(topic, TopicTrack(topic)))
    if not (timed := [track for track in tracks.values() if track.last_ns > 0]):
        return None
    live = [track for track in timed if not is_latched(track.topic)] or timed
    first_ns, last_ns = min(t.first_ns for t in live), max(t.last_ns for t in live)
    return Outline(int(first_ns), int(last_ns), frozenset(track.topic for track in timed))


def _put_in_order(tracks: list[TimedTrack], first_ranks: list[int]) -> None:
    """Sort the tracks by time if the cameras, or else the busiest topic, are out of order."""
    if not (tracks := [track for track in tracks if track.count]):
        return

    def logged(track: TimedTrack) -> tuple[Times, Times]:
        return np.asarray(track.times_ns), np.searchsorted(first_ranks, track.ranks) - 1

    cameras = [track for track in tracks if isinstance(track, FrameTrack)]
    for track in (*cameras, *(track for track in tracks if track.topic.type == topics.SCAN)):
        track.files, track.file_count = logged(track)[1], len(first_ranks)
    busiest = max(tracks, key=lambda track: track.count)
    leads: Sequence[TimedTrack] = cameras or [busiest]
    others = tracks if len(first_ranks) > 1 else []
    if not is_out_of_order(map(logged, leads), map(logged, others)):
        return
    times_ns = np.concatenate([track.times_ns for track in tracks])
    order = np.lexsort((np.concatenate([track.ranks for track in tracks]), times_ns))
    ends = np.cumsum([track.count for track in tracks])
    for track, ranks in zip(tracks, np.split(np.argsort(order), ends[:-1]), strict=True):
        track.sort(np.argsort(ranks), np.sort(ranks))


def _open(file: Path, copy: Path) -> tuple[str, BagFile]:
    start = _start_of(file)
    if start.startswith(ZSTD_MAGIC):
        expand_file(file, copy)
        file, start = copy, _start_of(copy)
    if start.startswith(mcap.MCAP_MAGIC):
        return "mcap", mcap.McapFile(file)
    if start.startswith(sqlite.SQLITE_MAGIC):
        return "sqlite3", sqlite.SqliteFile(file, copy.parent)
    if start.startswith(ros1.ROS1_MAGIC):
        return "ros1", ros1.Ros1File(file)
    if not start.strip(b"\0"):
        raise BagError("it is empty: none of it reached the disk")
    if start.startswith((b"version https://git-lfs", b"/annex/")):
        raise BagError("it is a Git pointer to a bag; fetch the bag, such as with `git lfs pull`")
    raise BagError("it is damaged, or is no bag: it starts like no ROS 1, SQLite or MCAP file")


def _start_of(file: Path) -> bytes:
    with file.open("rb") as stream:
        return stream.read(32)

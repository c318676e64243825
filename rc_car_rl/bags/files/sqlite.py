"""rosbag2's SQLite files."""

import shutil
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from rc_car_rl.bags.files.chunked import BAD_CHUNK, CUT_SHORT
from rc_car_rl.bags.files.compression import MAX_RECORD_BYTES, check_size
from rc_car_rl.bags.files.sqlite_pages import HEAD_BYTES, Pages
from rc_car_rl.bags.files.storage import BagFile, Data, Outline, Place, Sink, SinkFor, Topic, text
from rc_car_rl.core.errors import BagError

SQLITE_MAGIC = b"SQLite format 3\0"
_ROOT = "SELECT rootpage FROM sqlite_master WHERE name = 'messages' COLLATE NOCASE"


def log_of(file: Path) -> Path | None:
    """Return the write-ahead log, which holds the newest messages of a writer that died."""
    log = file.with_name(f"{file.name}-wal")
    return log if log.is_file() and log.stat().st_size else None


class SqliteFile(BagFile):
    """A .db3 file. A place is (file, row id), or (file, page, offset) beyond SQLite's reach."""

    def __init__(self, path: Path, scratch: Path) -> None:
        super().__init__(path)
        if log := log_of(path):  # applying it writes, so that is done to a copy
            self.path = Path(shutil.copyfile(path, Path(tempfile.mkdtemp(dir=scratch), "bag")))
            shutil.copyfile(log, self.path.with_name("bag-wal"))
            try:
                with closing(sqlite3.connect(self.path)) as database:
                    database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            except sqlite3.Error:
                self.damage = BAD_CHUNK

    def scan(self, sink_for: SinkFor) -> None:
        sinks: dict[int, Sink] = {}
        last_row = 0
        with closing(Pages(self.path)) as pages:
            try:
                with closing(self._connect()) as database:
                    for number, topic in _topics(database):
                        sinks[number] = sink_for(topic)
                    rows = database.execute(_query(sinks)) if pages.is_whole else ()
                    (root,) = database.execute(_ROOT).fetchone()
                    for row, number, time_ns, data in rows:
                        if data is None:
                            data = pages.head(root, row) or _message(database, row)
                        elif type(data) is not bytes:
                            check_size(data)
                        sinks[number].add(int(time_ns), data, (self, row))
                        last_row = row
            except (sqlite3.Error, KeyError, TypeError, ValueError, MemoryError):
                if not sinks:
                    raise BagError(
                        "it is damaged, or is no bag: it has no list of topics"
                    ) from None
                self.damage = BAD_CHUNK
            if not pages.is_whole:
                self.damage = CUT_SHORT
            if self.damage:
                for _, number, time_ns, page, offset in pages.messages(last_row):
                    if sink := sinks.get(number):
                        data = pages.read(page, offset) if sink.needs_bytes else b""
                        sink.add(time_ns, data, (self, page, offset))

    def outline(self) -> Outline | None:
        with closing(Pages(self.path)) as pages:
            if not pages.is_whole:
                return None
        with (
            suppress(sqlite3.Error, KeyError, TypeError, ValueError),
            closing(self._connect()) as database,
        ):
            query = "SELECT {}(timestamp) FROM messages WHERE timestamp > 0"
            first_ns, last_ns = (
                int(database.execute(query.format(end)).fetchone()[0]) for end in ("min", "max")
            )
            topics = dict(_topics(database))
            heard = frozenset(topics[number] for number in _heard(database, set(topics)))
            return Outline(first_ns, last_ns, heard)
        return None

    def read(self, places: Iterable[Place]) -> Iterator[Data]:
        with closing(self._connect()) as database, closing(Pages(self.path)) as pages:
            for _, *place in places:
                if len(place) == 2:
                    yield pages.read(*place)
                    continue
                try:
                    yield _message(database, *place)
                except sqlite3.Error:
                    yield b""

    def _connect(self) -> Any:
        # SQLite takes no lock on an immutable file, and writes nothing beside it.
        database = sqlite3.connect(f"{self.path.absolute().as_uri()}?immutable=1", uri=True)
        database.text_factory = bytes
        # Without this, SQLite reads nothing of a file that is shorter than its header says.
        database.execute("PRAGMA writable_schema = ON")
        return database


def _message(database: Any, row: int) -> bytes:
    query = "SELECT CAST(data AS BLOB) FROM messages WHERE rowid = ?"
    return bytes((database.execute(query, [row]).fetchone() or (b"",))[0] or b"")


def _topics(database: Any) -> Iterator[tuple[int, Topic]]:
    query = "SELECT id, name, type, serialization_format FROM topics"
    for number, *words in database.execute(query):
        yield int(number), Topic(*(text(memoryview(word)) for word in words))


def _heard(database: Any, topics: set[int]) -> Iterator[int]:
    """Yield the topics that have a message, and read no further than the last of those."""
    query = "SELECT rowid, topic_id FROM messages WHERE rowid > ? AND topic_id IN ({}) LIMIT 1"
    row = 0
    while topics:
        if not (
            found := database.execute(query.format(",".join(map(str, topics))), [row]).fetchone()
        ):
            return
        row, topic = found
        topics.remove(topic)
        yield topic


def _query(sinks: dict[int, Sink]) -> str:
    """Return a query that reads only the bytes that a sink needs.

    It gives NULL for a message of which only the head is needed, and the size of one that is over
    the limit.
    """
    whole = ",".join(str(n) for n, sink in sinks.items() if sink.needs_bytes > HEAD_BYTES)
    heads = ",".join(str(n) for n, sink in sinks.items() if 0 < sink.needs_bytes <= HEAD_BYTES)
    return (
        "SELECT rowid, topic_id, CAST(timestamp AS INTEGER), "
        f"CASE WHEN length(data) > {MAX_RECORD_BYTES} THEN length(data) "
        f"WHEN topic_id IN ({whole}) THEN CAST(data AS BLOB) "
        f"WHEN topic_id IN ({heads}) THEN NULL ELSE x'' END "
        "FROM messages ORDER BY rowid"
    )

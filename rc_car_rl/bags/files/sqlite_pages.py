"""Messages from the bare pages of an SQLite file, by https://sqlite.org/fileformat.html.

The pages that lead to the newest rows are written last, so SQLite itself can lose sight of
hundreds of frames before a cut. And it reads all of a frame to give its first bytes.
"""

import os
import struct
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from rc_car_rl.bags.files.compression import MAX_RECORD_BYTES
from rc_car_rl.bags.files.storage import written_size

_HEADER = struct.Struct(">16xH2xB7xI4xI")  # page size, spare bytes, pages, free pages
_TABLE_BRANCH, _TABLE_LEAF = 5, 13
_DEEPEST = 20
# With the smallest pages, this much of a message is still in its row's own page.
HEAD_BYTES = 12
# These are the sizes of whole numbers, by their type's code. 8 and 9 are the numbers 0 and 1.
_NUMBER_BYTES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8, 8: 0, 9: 0}
_FIRST_BLOB_CODE = 12


class Pages:
    def __init__(self, path: Path) -> None:
        self._file, file_size = path.open("rb"), path.stat().st_size
        header = self._file.read(_HEADER.size).ljust(_HEADER.size, b"\0")
        size, spare, declared, free = _HEADER.unpack(header)
        self._size = max(512, 65536 if size == 1 else size)
        self._written = written_size(self._file)
        self._usable, self._count = self._size - spare, -(-self._written // self._size)
        # Pages that were freed may be zeros. Any others at the end never reached the disk.
        self.is_whole = file_size == declared * self._size and declared - self._count <= free
        self._branches: dict[int, tuple[list[int], list[int]]] = {}

    def messages(self, after_row: int) -> Iterator[tuple[int, int, int, int, int]]:
        """Yield (row id, topic id, time, page, offset) for each later row, in order."""
        leaves = []
        for number in range(2, self._count + 1):
            if rows := list(self._rows(number)):
                leaves.append((rows[0][0], number))
        for _, number in sorted(leaves):
            for row in self._rows(number):
                if row[0] > after_row:  # a page that was freed may still hold copies
                    after_row = row[0]
                    yield row

    def read(self, number: int, offset: int) -> bytes:
        """Return a message's bytes, or none where some lie beyond the cut."""
        page = self._page(number)
        size, offset = _varint(page, offset)
        offset = _varint(page, offset)[1]
        data_start, _, _ = _columns(page, offset)
        local = self._local(size)
        row, link = bytearray(page[offset : offset + local]), page[offset + local :][:4]
        while len(row) < size:
            if not 1 < (number := int.from_bytes(link, "big")) <= self._count:
                return b""
            page = self._page(number)
            if len(page) < min(self._usable, 4 + size - len(row)):
                return b""
            link = page[:4]
            row += page[4 : self._usable]
        return bytes(row[data_start - offset : size])

    def head(self, root: int, row: int) -> bytes | None:
        """Return a message's first bytes, or None where its row isn't as rosbag2 writes it."""
        try:
            page = self._leaf_of(root, row)
            first = _varint(page, _varint(page, page[8] << 8 | page[9])[1])[0]
            (cell,) = struct.unpack_from(">H", page, 8 + 2 * (row - first))
            size, offset = _varint(page, cell)
            found, offset = _varint(page, offset)
            start = _fields(page, offset)[-1]
        except (IndexError, KeyError, ValueError, struct.error):
            return None
        head = page[start : offset + self._local(size)][:HEAD_BYTES]
        return head if found == row and len(head) == HEAD_BYTES else None

    def close(self) -> None:
        self._file.close()

    def _page(self, number: int) -> bytes:
        """Return a page, or as much of it as was written."""
        start = (number - 1) * self._size
        return os.pread(self._file.fileno(), min(self._size, self._written - start), start)

    def _leaf_of(self, number: int, row: int) -> bytes:
        for _ in range(_DEEPEST):
            if number not in self._branches:
                if not 1 < number <= self._count:
                    break
                if (page := self._page(number))[0] != _TABLE_BRANCH:
                    return page
                cells = struct.unpack_from(f">{page[3] << 8 | page[4]}H", page, 12)
                children = [int.from_bytes(page[at : at + 4], "big") for at in (*cells, 8)]
                self._branches[number] = [_varint(page, cell + 4)[0] for cell in cells], children
            last_rows, children = self._branches[number]
            number = children[bisect_left(last_rows, row)]
        raise ValueError("no leaf holds it")

    def _local(self, size: int) -> int:
        """Return how much of a row is in its own page. The rest fills overflow pages exactly."""
        most, least = self._usable - 35, (self._usable - 12) * 32 // 255 - 23
        local = size if size <= most else least + (size - least) % (self._usable - 4)
        return local if local <= most else least

    def _rows(self, number: int) -> Iterator[tuple[int, int, int, int, int]]:
        page = self._page(number)
        if page[0] != _TABLE_LEAF:
            return
        with suppress(IndexError, KeyError, ValueError, struct.error):  # another table's page
            for cell in struct.unpack_from(f">{int.from_bytes(page[3:5], 'big')}H", page, 8):
                size, offset = _varint(page, cell)
                row, offset = _varint(page, offset)
                _, topic, time_ns = _columns(page, offset)
                if size <= MAX_RECORD_BYTES and offset + self._local(size) <= len(page):
                    yield row, topic, time_ns, number, cell


def _columns(page: bytes, start: int) -> tuple[int, int, int]:
    """Return where a message's row has its data, and its topic's id and its time."""
    topic_at, time_at, data_at = _fields(page, start)
    topic = int.from_bytes(page[topic_at:time_at], "big", signed=True) + (page[start + 2] == 9)
    time_ns = int.from_bytes(page[time_at:data_at], "big", signed=True) + (page[start + 3] == 9)
    return data_at, topic, time_ns


def _fields(page: bytes, start: int) -> tuple[int, int, int]:
    """Return where a row's topic, time and data start. All codes but the data's are one byte."""
    header_size, id_code, topic_code, time_code = page[start : start + 4]
    data_code, topic_at = _varint(page, start + 4)
    if topic_at != start + header_size or id_code or data_code < _FIRST_BLOB_CODE or data_code % 2:
        raise ValueError("not a message")
    time_at = topic_at + _NUMBER_BYTES[topic_code]
    return topic_at, time_at, time_at + _NUMBER_BYTES[time_code]


def _varint(page: bytes, offset: int) -> tuple[int, int]:
    if page[offset] < 128:
        return page[offset], offset + 1
    value = 0
    for end in range(offset + 1, offset + 9):
        value = value << 7 | page[end - 1] & 127
        if page[end - 1] < 128:
            return value, end
    return value << 8 | page[offset + 8], offset + 9

"""Lines that several processes add to a file of the cache. A damaged line is as good as none."""

import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


class CacheLog:
    def __init__(self, file: Path) -> None:
        self._file, self._offset = file, 0

    def new_lines(self) -> Iterator[bytes]:
        """Yield the lines that were added since the last call."""
        with suppress(OSError), self._file.open("rb") as stream:
            stream.seek(self._offset)
            for line in stream:
                if line.endswith(b"\n"):
                    self._offset += len(line)
                if line[:8] == _checksum(content := line[8:-1]):
                    yield content

    def add(self, content: bytes) -> None:
        """Append a line. A failure is ignored, since it only makes the run slower to open."""
        with suppress(OSError):
            self._file.parent.mkdir(exist_ok=True)
            with self._file.open("ab", buffering=0) as stream:
                # The first line end closes whatever a kill cut short.
                stream.write(b"\n" + _checksum(content) + content + b"\n")


def _checksum(content: bytes) -> bytes:
    return b"%08x" % zlib.crc32(content)

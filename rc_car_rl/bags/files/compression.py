"""Decompression, within the limits on sizes."""

import bz2
from pathlib import Path

import lz4.frame
import zstandard

from rc_car_rl.bags.files.storage import Data
from rc_car_rl.core.errors import BagError

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
MAX_RECORD_BYTES = 256 * 1024 * 1024
# A file may expand to this size, or to this many times its own if that is more.
MAX_EXPANDED_BYTES, MAX_EXPANSION = 1024**3, 100


class OverLimit(BagError):
    """A file is over a limit on sizes. ``cause`` says so without the advice."""

    def __init__(self, cause: str, advice: str = "") -> None:
        super().__init__(f"{cause}; {advice}" if advice else cause)
        self.cause = cause


class ExpansionLimit:
    """Counts what one file expands to, and raises OverLimit when that is too much."""

    def __init__(self, file: Path) -> None:
        self._left = max(MAX_EXPANDED_BYTES, MAX_EXPANSION * file.stat().st_size)

    def count(self, size: int) -> None:
        self._left -= size
        if self._left < 0:
            raise OverLimit(
                f"it decompresses to over {MAX_EXPANDED_BYTES >> 30} GiB and {MAX_EXPANSION} "
                "times its size, which is the limit",
                "decompress it first if it is sound",
            )


def check_size(size: int) -> None:
    if size > MAX_RECORD_BYTES:
        raise OverLimit(
            f"it has a message or chunk of {size >> 20} MiB, and the limit is "
            f"{MAX_RECORD_BYTES >> 20} MiB",
            "filter that topic out first",
        )


def expand_chunk(data: bytes, compression: str, size: int) -> bytes:
    """Return at most ``size`` bytes: fewer if the data is cut short, and none if it is damaged."""
    try:
        if compression == "zstd":
            return (
                zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True).read(size)
            )
        if compression == "lz4":
            return bytes(lz4.frame.LZ4FrameDecompressor().decompress(data, size))
        if compression == "bz2":
            return bz2.BZ2Decompressor().decompress(data, size)
    except (zstandard.ZstdError, RuntimeError, OSError):
        pass
    return b""


def expand_message(data: Data) -> bytes:
    """Return a zstd message's bytes. Raise ValueError where it is damaged."""
    try:
        check_size(zstandard.frame_content_size(data))
        return zstandard.decompress(data, MAX_RECORD_BYTES)
    except zstandard.ZstdError:
        raise ValueError("a compressed message is damaged") from None


def expand_file(file: Path, copy: Path) -> None:
    """Expand a zstd file as far as it can be read. The copy's reader finds where it was cut."""
    limit = ExpansionLimit(file)
    with file.open("rb") as source, copy.open("wb") as target:
        try:
            declared = zstandard.frame_content_size(source.read(18))
            ExpansionLimit(file).count(declared)
            source.seek(0)
            stream = zstandard.ZstdDecompressor().stream_reader(source, read_across_frames=True)
            while block := stream.read(1 << 17):
                limit.count(len(block))
                target.write(block)
        except zstandard.ZstdError:
            pass

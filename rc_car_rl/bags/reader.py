"""Our own bags, back into episodes."""

import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import Any

from mcap.data_stream import ReadDataStream
from mcap.opcode import Opcode
from mcap.records import Channel, Chunk
from mcap.stream_reader import get_chunk_data_stream, read_magic

from rc_car_rl.bags.format import (
    TOPIC_KEY,
    Ending,
    Start,
    Summary,
    check_version,
    digest,
    is_finished,
    mcap_of,
    read_summary,
    step_from,
)
from rc_car_rl.car import topics
from rc_car_rl.car.decode import decode_step, newest_frame
from rc_car_rl.car.dialect import dialect_of
from rc_car_rl.car.messages import unpack
from rc_car_rl.core.car import Message
from rc_car_rl.core.config import Config, ObservationConfig
from rc_car_rl.core.episode import Episode, Step, build_episode
from rc_car_rl.core.errors import BagError, DamagedBag
from rc_car_rl.core.files import try_lock

MAX_RECORD_BYTES = 256 * 1024 * 1024

_RECORD = struct.Struct("<BQ")  # its kind and length
_MESSAGE = struct.Struct("<H4xQ8x")  # its channel and log time
_INDEX = struct.Struct("<2xI")  # the length of its entries


def read_episode(bag: str | Path, config: Config | None = None) -> Episode:
    """The episode in a finished bag, with images as ``config.observation`` asks."""
    with naming(bag := Path(bag)):
        verify(bag)
        return decode_bag(bag, (config or Config()).observation)


@contextmanager
def naming(bag: Path) -> Iterator[None]:
    """Says which bag an error is about."""
    try:
        yield
    except BagError as error:
        raise BagError(f"{bag}: {error}") from None


def verify(bag: Path) -> Summary:
    """The summary of a bag that is finished and has not changed since."""
    try:
        if not bag.is_dir():
            raise BagError("it is not a bag folder")
        if not is_finished(bag):
            with mcap_of(bag).open("rb") as file:
                if not try_lock(file):
                    raise BagError("it is still being written")
            raise BagError(
                "it is unfinished; `rc-car-rl ingest RUN --out RUN` on its run recovers it"
            )
        summary = read_summary(bag)
        if digest(mcap_of(bag)) != summary.sha256:
            raise DamagedBag("it is damaged: its MCAP file has changed since it was recorded")
    except OSError as error:
        raise BagError(f"can't read it: {error.strerror}") from None
    return summary


def decode_bag(bag: Path, observation: ObservationConfig) -> Episode:
    try:
        start, messages = open_mcap(mcap_of(bag))
        steps, ending = decode_messages(messages, start, observation)
    except (BagError, MemoryError):
        raise
    except OSError as error:
        raise BagError(f"can't read it: {error.strerror}") from None
    except Exception as error:  # mcap, zstd, CDR and OpenCV each have errors of their own
        raise DamagedBag(f"it is damaged: {error}") from error
    if ending is None or len(steps) < 2:
        raise DamagedBag("it is damaged: it has no ending or no step")
    return replace(build_episode(steps, ending.end), labelled=start.labelled)


def decode_messages(
    messages: Iterable[Message], start: Start, observation: ObservationConfig
) -> tuple[list[Step], Ending | None]:
    steps: list[Step] = []
    consumed: list[Message] = []
    ending, dialect = None, dialect_of(start.profile)
    for message in messages:
        if message.topic == topics.ROLLOUT_STEP:
            reading = decode_step(consumed, dialect, observation, start.max_steer_rad)
            steps.append(step_from(message, reading))
            consumed = []
        elif message.topic == topics.ROLLOUT_END:
            ending = Ending.model_validate_json(unpack(message.topic, message.body).data)
        else:
            consumed.append(message)
    return steps, ending


def frames_in(bag: Path) -> Iterator[Any]:
    """The camera message of each observation, in a bag that is known to decode."""
    start, messages = open_mcap(mcap_of(bag))
    dialect, consumed = dialect_of(start.profile), []
    for message in messages:
        consumed.append(message)
        if message.topic == topics.ROLLOUT_STEP:
            frame, consumed = newest_frame(consumed, dialect), []
            yield dialect.unpack(frame.topic, frame.body)


def open_mcap(file: Path) -> tuple[Start, Iterator[Message]]:
    """The start record, and the messages after it in the order that they were written."""
    messages = _messages(file)
    first = next(messages, None)
    if first is None:
        raise DamagedBag("none of it reached the disk")
    if not first.topic.endswith(topics.ROLLOUT_START):
        raise BagError("it was not recorded by rc_car_rl")
    record = unpack(topics.ROLLOUT_START, first.body).data
    check_version(record)
    start = Start.model_validate_json(record)
    if start.version > 1:
        return start, messages
    prefix = f"{start.namespace}/"
    return start, (Message(m.topic.removeprefix(prefix), m.time_ns, m.body) for m in messages)


def _messages(file: Path) -> Iterator[Message]:
    """Reads front to back with no index, so a file that was cut short is read up to the cut.

    A car's bag has thousands of messages a second, and mcap's own reader takes thrice as long.
    """
    names: dict[int, str] = {}
    for block in _blocks(file):
        end = 0
        while end < len(block):
            kind, length = _RECORD.unpack_from(block, end)
            start, end = end + _RECORD.size, end + _RECORD.size + length
            if kind == Opcode.MESSAGE:
                channel, time_ns = _MESSAGE.unpack_from(block, start)
                yield Message(names[channel], time_ns, block[start + _MESSAGE.size : end])
            elif kind == Opcode.CHANNEL:
                record = Channel.read(ReadDataStream(BytesIO(block[start:end])))
                names[record.id] = record.metadata.get(TOPIC_KEY, record.topic)


def _blocks(file: Path) -> Iterator[bytes]:
    """Each holds whole records: those of a chunk whose checksum is right, or one before any.

    Only their indexes lie between chunks. Anything else there is the end of the data, or damage
    that may hide a chunk, and reading on would join steps that didn't follow each other.
    """
    is_chunked = False
    with file.open("rb") as stream:
        read_magic(ReadDataStream(stream))
        while True:
            kind, length = _RECORD.unpack(head := stream.read(_RECORD.size))
            if kind == Opcode.FOOTER:
                return
            if length > MAX_RECORD_BYTES or len(record := stream.read(length)) < length:
                raise ValueError(f"a record of {length} bytes is too long, or cut short")
            if kind == Opcode.CHUNK:
                chunk = Chunk.read(ReadDataStream(BytesIO(record)))
                content, size = get_chunk_data_stream(chunk, validate_crc=True)
                is_chunked = True
                yield content.read(size)
            elif not is_chunked:
                yield head + record
            elif (
                kind != Opcode.MESSAGE_INDEX
                or _INDEX.unpack_from(record)[0] + _INDEX.size != length
            ):
                return

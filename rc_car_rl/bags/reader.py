"""Our own bags, back into episodes."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from rc_car_rl.bags.files.own import check_chunks, messages_in
from rc_car_rl.bags.format import (
    REASON_FILE,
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
from rc_car_rl.car.codec import codec_of
from rc_car_rl.car.decode import decode_step, newest_frame
from rc_car_rl.car.messages import unpack
from rc_car_rl.core.car import Message
from rc_car_rl.core.config.sections import Config, ObservationConfig
from rc_car_rl.core.episode import Episode, Step, build_episode
from rc_car_rl.core.errors import BagError, DamagedBag
from rc_car_rl.core.files import try_lock


def read_episode(bag: str | Path, config: Config | None = None) -> Episode:
    """The episode in a finished bag, with images as ``config.observation`` asks."""
    with naming(bag := Path(bag)):
        _unchanged(bag)  # decoding checks its chunks
        return decode_bag(bag, (config or Config()).observation)


@contextmanager
def naming(bag: Path) -> Iterator[None]:
    """Says which bag an error is about."""
    try:
        yield
    except BagError as error:
        raise BagError(f"{bag}: {error}") from None


def verify(bag: Path) -> Summary:
    """Return the summary of a bag that is finished, unchanged since, and within the limits."""
    summary = _unchanged(bag)
    try:
        check_chunks(mcap_of(bag))
    except OSError as error:
        raise BagError(f"can't read it: {error.strerror}") from None
    return summary


def _unchanged(bag: Path) -> Summary:
    try:
        if not bag.is_dir():
            raise BagError("it is not a bag folder")
        if not is_finished(bag):
            if [file.name for file in bag.iterdir()] == [REASON_FILE]:  # an upload's receipt
                raise DamagedBag(f"it is in quarantine, and its {REASON_FILE} says why")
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
    ending, codec = None, codec_of(start.profile)
    for message in messages:
        if message.topic == topics.ROLLOUT_STEP:
            reading = decode_step(consumed, codec, observation, start.max_steer_rad)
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
    codec, consumed = codec_of(start.profile), []
    for message in messages:
        consumed.append(message)
        if message.topic == topics.ROLLOUT_STEP:
            frame, consumed = newest_frame(consumed, codec), []
            yield codec.unpack(frame.topic, frame.body)


def open_mcap(file: Path) -> tuple[Start, Iterator[Message]]:
    """The start record, and the messages after it in the order that they were written."""
    messages = messages_in(file, TOPIC_KEY)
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

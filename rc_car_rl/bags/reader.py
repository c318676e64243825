"""Reading our own bags back into episodes."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from rc_car_rl.bags.files.mcap import check_chunks
from rc_car_rl.bags.format import REASON_FILE, Summary, digest, is_finished, mcap_of, read_summary
from rc_car_rl.bags.freed import refuse_freed
from rc_car_rl.bags.steps import open_own_bag
from rc_car_rl.core.config.observation import ObservationConfig
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.episode import Episode, build_episode
from rc_car_rl.core.errors import BagError, DamagedBag
from rc_car_rl.core.files import try_lock


def read_episode(bag: str | Path, config: Config | None = None) -> Episode:
    """Return the episode in a finished bag, with the inputs that ``config.observation`` asks for.

    A bag with no camera gives its scans, unless the config names its inputs.
    """
    observation = (config or Config()).observation
    with naming(bag := Path(bag)):
        _check_digest(bag)  # decoding checks the chunks
        is_named = observation.has_scan or "inputs" in observation.model_fields_set
        return decode_bag(bag, observation, or_scans=not is_named)


def decode_bag(bag: Path, observation: ObservationConfig, *, or_scans: bool = False) -> Episode:
    """Return the episode in a bag that the caller has verified.

    With ``or_scans``, one that has no camera gives those in place of frames.
    """
    refuse_freed(bag)
    try:
        opened = open_own_bag(bag)
        if or_scans and not opened.start.profile.sensors.camera:
            observation = opened.start.least_observation
        opened.start.check_gives(observation)
        steps = [step.decode(observation) for step in opened.steps()]
    except (BagError, MemoryError):
        raise
    except OSError as error:
        raise _unreadable(error) from None
    except Exception as error:  # zstd, CDR and OpenCV each have errors of their own
        raise DamagedBag(f"it is damaged: {error}") from error
    if opened.ending is None or len(steps) < 2:
        raise DamagedBag("it is damaged: it has no ending or no step")
    return replace(build_episode(steps, opened.ending.end), labelled=opened.start.labelled)


def verify(bag: Path) -> Summary:
    """Return the summary of a bag that is finished, unchanged since, and within the limits."""
    summary = _check_digest(bag)
    try:
        check_chunks(mcap_of(bag))
    except OSError as error:
        raise _unreadable(error) from None
    return summary


@contextmanager
def naming(bag: Path) -> Iterator[None]:
    """Put the bag's path before the message of any BagError."""
    try:
        yield
    except BagError as error:
        raise BagError(f"{bag}: {error}") from None


def _check_digest(bag: Path) -> Summary:
    """Return the summary of a bag that is finished and unchanged since."""
    try:
        if not bag.is_dir():
            raise BagError("it is not a bag folder")
        if not is_finished(bag):
            refuse_freed(bag)
            raise _why_unfinished(bag)
        summary = read_summary(bag)
        if digest(mcap_of(bag)) != summary.sha256:
            raise DamagedBag("it is damaged: its MCAP file has changed since it was recorded")
    except OSError as error:
        raise _unreadable(error) from None
    return summary


def _why_unfinished(bag: Path) -> BagError:
    if [file.name for file in bag.iterdir()] == [REASON_FILE]:  # an upload's receipt
        return DamagedBag(f"it is in quarantine, and its {REASON_FILE} says why")
    with mcap_of(bag).open("rb") as file:
        if not try_lock(file):
            return BagError("it is still being written")
    return BagError("it is unfinished; `rc-car-rl ingest RUN --out RUN` on its run recovers it")


def _unreadable(error: OSError) -> BagError:
    return BagError(f"can't read it: {error.strerror}")

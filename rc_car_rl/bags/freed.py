"""What stays in a bag's folder once the bag has been freed: a note with its summary."""

from pathlib import Path

from pydantic import BaseModel, Field

from rc_car_rl.bags.format import BAG_VERSION, Summary, Versioned, is_finished, read_summary
from rc_car_rl.core.errors import BagError
from rc_car_rl.core.files import write_whole

FREED_FILE = "freed.json"
FREED_VERSION = 1


class Freed(BaseModel):
    """All that a run still knows of a freed bag."""

    version: int = FREED_VERSION
    to: str  # the run that held its bytes when it was freed, as rsync names it
    size_bytes: int = Field(ge=0)  # of its MCAP file
    has_origin: bool  # the simulator drove it
    summary: Summary


class _Versions(Versioned):
    summary: Versioned


def is_freed(bag: Path) -> bool:
    """Return whether the bag is gone. Its note comes first, and counts once its metadata goes."""
    return not is_finished(bag) and (bag / FREED_FILE).is_file()


def write_freed(bag: Path, freed: Freed) -> None:
    write_whole(bag / FREED_FILE, freed.model_dump_json().encode())


def read_freed(bag: Path) -> Freed:
    try:
        data = (bag / FREED_FILE).read_bytes()
        versions = _Versions.model_validate_json(data)
        if versions.version > FREED_VERSION or versions.summary.version > BAG_VERSION:
            raise BagError(f"its {FREED_FILE} is from a later release; upgrade rc_car_rl")
        return Freed.model_validate_json(data)
    except OSError as error:
        raise BagError(f"can't read its {FREED_FILE}: {error.strerror}") from None
    except ValueError:
        raise BagError(f"its {FREED_FILE} is damaged") from None


def has_summary(bag: Path) -> bool:
    """Return whether the bag is finished, or was before it was freed."""
    return is_finished(bag) or is_freed(bag)


def summary_of(bag: Path) -> Summary:
    """Return the summary of a finished or a freed bag, even one that is being freed just now."""
    try:
        return read_summary(bag)
    except BagError:
        if is_freed(bag):
            return read_freed(bag).summary
        raise


def refuse_freed(bag: Path) -> None:
    """Raise BagError for a freed bag, and say where it went."""
    if is_freed(bag):
        raise BagError(f"it was freed from this disk, and is in {read_freed(bag).to}")

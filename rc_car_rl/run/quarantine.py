"""Setting a damaged bag aside, with the reason, where nothing reads it."""

import logging
import shutil
from itertools import count
from pathlib import Path

from rc_car_rl.bags.format import REASON_FILE
from rc_car_rl.bags.freed import is_freed
from rc_car_rl.core.errors import DamagedBag
from rc_car_rl.core.files import sync

log = logging.getLogger(__name__)


def put_in_quarantine(bag: Path, error: DamagedBag, quarantine: Path) -> None:
    """Move a bag of the quarantine's own run. Any other is input, so it is copied, and once."""
    if is_freed(bag):  # while the caller was reading it
        return
    run = quarantine.parent.resolve()
    is_ours = run in (bag.parent.parent.resolve(), bag.parent.resolve().parent)
    reason = f"{bag.absolute()}: {error}\n".encode(errors="surrogateescape")
    for number in count():
        place = quarantine / (f"{bag.name}.{number}" if number else bag.name)
        if not place.exists():
            break
        note = place / REASON_FILE
        if not is_ours and note.is_file() and note.read_bytes() == reason:
            return
    try:
        quarantine.mkdir(exist_ok=True)
        source = bag
        if not is_ours:
            source = place.with_name(f".{place.name}")
            source.mkdir(exist_ok=True)
            for file in filter(Path.is_file, bag.iterdir()):
                shutil.copyfile(file, source / file.name)
        with (source / REASON_FILE).open("wb") as file_of_reason:
            file_of_reason.write(reason)
        source.rename(place)
        sync(quarantine)
    except OSError as failure:
        log.warning("can't put %s in quarantine (%s): %s", bag, failure.strerror, error)
    else:
        log.warning("%s is in quarantine, as %s: %s", bag.name, place, error)

"""The trainer's end of an upload: a bag is taken only when it is whole and its digest matches."""

import logging
import shutil
from contextlib import suppress
from pathlib import Path

from rc_car_rl.bags.files.mcap import BadChunk
from rc_car_rl.bags.format import REASON_FILE, is_finished, read_summary
from rc_car_rl.bags.reader import verify
from rc_car_rl.core.errors import BagError, DamagedBag
from rc_car_rl.core.files import sync, write_whole
from rc_car_rl.run.directory import RunDir, bags_in
from rc_car_rl.run.quarantine import put_in_quarantine

log = logging.getLogger(__name__)


class Arrivals:
    """Moves the bags that have arrived whole from ``incoming/`` to ``uploads/``."""

    def __init__(self, run: RunDir) -> None:
        self._run = run
        self._unreadable: set[Path] = set()

    def take_whole_bags(self) -> None:
        for bag in filter(is_finished, bags_in(self._run.incoming)):
            try:
                if bag not in self._unreadable:
                    self._take(bag)
            except BadChunk as error:
                self._refuse(bag, error)
            except DamagedBag as error:  # with it gone, the uploader sends it again
                put_in_quarantine(bag, error, self._run.quarantine)
            except BagError as error:
                self._unreadable.add(bag)
                log.warning("leaving %s as it is: %s", bag, error)

    def _refuse(self, bag: Path, error: BadChunk) -> None:
        """Quarantine a bag that was recorded bad, with a receipt so that it isn't sent again."""
        receipt = self._run.uploads / read_summary(bag).copy_name
        put_in_quarantine(bag, error, self._run.quarantine)
        if not bag.exists() and not receipt.exists():
            receipt.mkdir(parents=True)
            write_whole(receipt / REASON_FILE, f"The bag is in quarantine: {error}\n".encode())

    def _take(self, bag: Path) -> None:
        summary = verify(bag)
        place = self._run.uploads / summary.copy_name
        if place.exists():
            try:
                verify(place)
            except DamagedBag as error:
                put_in_quarantine(place, error, self._run.quarantine)
            else:  # sent twice, since the uploader looked just as the first was being moved
                shutil.rmtree(bag)
                return
        # The move is the car's receipt, so all of the bag must be on the disk first.
        for file in bag.iterdir():
            with suppress(FileNotFoundError):
                sync(file)
        sync(bag)
        place.parent.mkdir(exist_ok=True)
        bag.rename(place)
        sync(place.parent)

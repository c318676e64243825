"""The totals of a car that just drives, and so keeps no bag of most of its driving."""

from collections.abc import Iterable
from pathlib import Path

from pydantic import BaseModel, ValidationError

from rc_car_rl.bags.format import Versioned
from rc_car_rl.bags.stints import Stint
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.core.files import write_whole
from rc_car_rl.run.directory import RunDir

TOTALS_VERSION = 1


class Totals(BaseModel):
    """Each list has one sum for each policy, so the file never grows with the driving."""

    version: int = TOTALS_VERSION
    real: list[Stint] = []
    simulated: list[Stint] = []

    def plus(self, stints: Iterable[Stint], *, simulated: bool) -> "Totals":
        sums = summed([*(self.simulated if simulated else self.real), *stints])
        return self.model_copy(update={"simulated" if simulated else "real": sums})

    def save(self, run: RunDir) -> None:
        write_whole(_file_of(run), self.model_dump_json(indent=1).encode())


def summed(stints: Iterable[Stint]) -> list[Stint]:
    """Return one stint for each policy."""
    sums: dict[tuple[str, int], Stint] = {}
    for stint in stints:
        key = stint.policy_id, stint.policy_version
        sums[key] = sums[key].plus(stint) if key in sums else stint
    return list(sums.values())


def totals_of(run: RunDir) -> Totals:
    file = _file_of(run)
    try:
        data = file.read_bytes()
        if Versioned.model_validate_json(data).version > TOTALS_VERSION:
            raise RcCarError(f"{file} is from a later release, so upgrade rc_car_rl")
        return Totals.model_validate_json(data)
    except FileNotFoundError:
        return Totals()
    except ValidationError:
        raise RcCarError(f"{file} is damaged. Mend it, or delete it to count afresh") from None


def _file_of(run: RunDir) -> Path:
    return run.path / "totals.json"

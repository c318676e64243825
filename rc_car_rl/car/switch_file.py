"""The e-stop and the speed cap on disk, so that they outlive the gate."""

import logging
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from rc_car_rl.car.switches import LOWEST_CAP_MPS, Switches
from rc_car_rl.core.files import computers_folder, write_whole

log = logging.getLogger(__name__)

# The gate waits this long for a change to reach the disk before it confirms the change.
_LONGEST_WAIT_S = 0.1


class _Kept(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True, extra="forbid")

    version: Literal[1] = 1
    estop: bool
    speed_cap_mps: float | None = Field(ge=LOWEST_CAP_MPS)


_NOTHING = _Kept(estop=False, speed_cap_mps=None)


class SwitchFile:
    """Writes from a thread, since the gate never waits long for a disk."""

    def __init__(self, file: Path) -> None:
        self._file, self._writer = file, ThreadPoolExecutor(1)
        self._kept: _Kept | None = None
        try:
            self._kept = _Kept.model_validate_json(file.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            self._kept = _NOTHING
        except (OSError, ValidationError):
            log.warning("can't read %s, so the e-stop is latched; set any speed cap again", file)

    def restore(self, switches: Switches) -> None:
        """Set the switches from the file. A lower cap that the gate was started with stays."""
        if not self._kept or self._kept.estop:
            switches.estop()
        if self._kept and self._kept.speed_cap_mps:
            switches.cap_speed(min(self._kept.speed_cap_mps, switches.speed_cap_mps))

    def keep(self, switches: Switches, limit_mps: float) -> None:
        """Save the switches. A cap set at the config's limit counts as none."""
        cap_mps = switches.speed_cap_mps
        was_mps = self._kept and self._kept.speed_cap_mps
        is_cap = cap_mps < limit_mps or cap_mps == was_mps
        kept = _Kept(estop=switches.estopped, speed_cap_mps=cap_mps if is_cap else None)
        if kept != self._kept:
            self._kept = kept
            wait([self._writer.submit(self._write, kept)], _LONGEST_WAIT_S)

    def close(self) -> None:
        self._writer.shutdown()

    def _write(self, kept: _Kept) -> None:
        try:
            write_whole(self._file, kept.model_dump_json().encode())
        except OSError as error:
            log.error("a restart would forget this e-stop or speed cap: %s", error)


def cars_file(domain: int, namespace: str) -> Path:
    return computers_folder() / f"gate-{domain}-{namespace.strip('/').replace('/', '.')}.json"

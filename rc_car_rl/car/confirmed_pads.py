"""The gamepads whose buttons have been confirmed on this computer."""

import logging
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from rc_car_rl.core.files import computers_folder, write_whole

log = logging.getLogger(__name__)

Size = tuple[int, int]  # how many buttons and axes; a Joy message tells no more of its pad


class _Entry(BaseModel, frozen=True):
    buttons: int
    axes: int
    presses: tuple[int, ...]


class _File(BaseModel):
    version: Literal[1]
    pads: list[_Entry]


def pads_file() -> Path:
    return computers_folder() / "gamepads.json"


class ConfirmedPads:
    """The confirmed gamepads, kept in ``file`` if there is one. Its errors never stop the gate."""

    def __init__(self, file: Path | None = None) -> None:
        self._file = file
        self._entries = self._read()

    def presses(self, size: Size) -> list[tuple[int, ...]]:
        """Return each run of presses that has confirmed a pad of that size, the newest first."""
        return [entry.presses for entry in self._entries if (entry.buttons, entry.axes) == size]

    def add(self, size: Size, presses: tuple[int, ...]) -> None:
        entry = _Entry(buttons=size[0], axes=size[1], presses=presses)
        # Read again, since another car's gate on this computer shares the file.
        self._entries = list(dict.fromkeys([entry, *self._read(), *self._entries]))
        if self._file:
            try:
                text = _File(version=1, pads=self._entries).model_dump_json()
                write_whole(self._file, f"{text}\n".encode())
            except OSError as error:
                log.warning("the gamepad is confirmed only until the gate exits: %s", error)

    def _read(self) -> list[_Entry]:
        try:
            return _File.model_validate_json(self._file.read_bytes()).pads if self._file else []
        except FileNotFoundError:
            return []
        except (OSError, ValidationError):
            log.warning("this release can't read %s, so confirm the gamepad again", self._file)
            return []

"""The crashes that were last proposed for a run: their picture, and marking the chosen ones."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import cv2
import numpy as np
from pydantic import BaseModel, ValidationError

from rc_car_rl.bags.reader import decode_bag, naming
from rc_car_rl.core.config.observation import ObservationConfig
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.core.files import write_whole
from rc_car_rl.importing.proposals import Proposal
from rc_car_rl.run.catalog import Catalog
from rc_car_rl.run.crash_marks import mark_crash
from rc_car_rl.run.directory import RunDir
from rc_car_rl.run.entry import Entry

_TILE = ObservationConfig(width=160, height=120)
_SECONDS = -1.0, -0.5, -0.25, 0.0, 0.25, 0.5, 1.0, 2.0
_CAPTION_PX, _MOST_ROWS = 22, 200
_WHITE, _RED = (255, 255, 255), (0, 0, 255)


class _Kept(BaseModel):
    version: Literal[1] = 1
    crashes: list[Proposal]


def picture_file(run: RunDir) -> Path:
    return run.path / "proposed_crashes.png"


def keep(run: RunDir, proposals: list[Proposal], entries: Sequence[Entry]) -> None:
    """Store them, so that their numbers hold while marks split the episodes, and draw them."""
    picture_file(run).unlink(missing_ok=True)
    write_whole(_list_file(run), _Kept(crashes=proposals).model_dump_json().encode())
    rows = []
    for name in dict.fromkeys(proposal.bag for proposal in proposals[:_MOST_ROWS]):
        entry = next(entry for entry in entries if entry.summary.copy_name == name)
        with naming(entry.bag):
            images = decode_bag(entry.bag, _TILE).images
        for number, proposal in enumerate(proposals[:_MOST_ROWS], 1):
            if proposal.bag == name:
                rows.append(_row(number, proposal, images, entry.summary.step_s))
    if rows:
        write_whole(picture_file(run), cv2.imencode(".png", np.vstack(rows))[1].tobytes())


def confirm(run: RunDir, config: Config, catalog: Catalog, numbers: list[int] | None) -> list[str]:
    """Mark the proposals that have those numbers, or all. Return the names of their bags."""
    try:
        proposals = _Kept.model_validate_json(_list_file(run).read_bytes()).crashes
    except (FileNotFoundError, ValidationError):
        raise RcCarError(
            "no crashes have been proposed for this run; give --propose first"
        ) from None
    if wrong := [number for number in numbers or () if not 1 <= number <= len(proposals)]:
        raise RcCarError(f"there are {len(proposals)} proposed crashes, and no number {wrong[0]}")
    chosen = [proposals[number - 1] for number in numbers] if numbers else proposals
    for proposal in sorted(set(chosen), reverse=True):
        # One that is in no episode is part of a crash that has been marked.
        entry = episode_of(proposal, catalog.entries)
        if entry and not (entry.is_marked and proposal.step == entry.piece.first + entry.steps):
            mark_crash(run, config, entry, proposal.step - entry.piece.first)
            catalog.refresh()
    return [proposal.bag for proposal in chosen]


def episode_of(proposal: Proposal, entries: Sequence[Entry]) -> Entry | None:
    for entry in entries:
        is_within = 0 < proposal.step - entry.piece.first <= entry.steps
        if is_within and entry.summary.copy_name == proposal.bag:
            return entry
    return None


def _list_file(run: RunDir) -> Path:
    return run.path / "proposed_crashes.json"


def _row(number: int, proposal: Proposal, images: Any, step_s: float) -> Any:
    height, width = _TILE.height, _TILE.width
    row = np.zeros((_CAPTION_PX + height, width * len(_SECONDS), 3), np.uint8)
    for column, seconds in enumerate(_SECONDS):
        step, left = proposal.step + round(seconds / step_s), column * width
        if 0 <= step < len(images):
            row[_CAPTION_PX:, left : left + width] = images[step, ..., ::-1]
        words = f"{seconds:+g} s" if seconds else f"crash {number}?"
        place, colour = (left + 4, _CAPTION_PX - 6), _WHITE if seconds else _RED
        cv2.putText(row, words, place, cv2.FONT_HERSHEY_SIMPLEX, 0.5, colour, 1, cv2.LINE_AA)
        if not seconds:
            cv2.rectangle(row, (left, _CAPTION_PX), (left + width - 2, len(row) - 2), _RED, 2)
    return row

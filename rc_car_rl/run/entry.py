"""An episode as its run knows it, without its arrays."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from rc_car_rl.bags.format import Summary
from rc_car_rl.core.episode import End
from rc_car_rl.run.conversion import UNCHANGED, Conversion

Side = Literal["train", "holdout"]


def side_of(bag_id: str, holdout_share: float) -> Side:
    """Return a bag's side from its id alone, so that it survives renaming and copying."""
    draw = int.from_bytes(hashlib.sha256(bag_id.encode()).digest()[:8], "big")
    return "holdout" if draw < holdout_share * 2**64 else "train"


class Piece(NamedTuple):
    """The part of a bag that is one episode. Only marked crashes make it less than the whole."""

    first: int  # how many of the bag's steps come before it
    steps: int
    metres: float
    frames: tuple[int, int] | None  # its first and last, in the recording that it came from

    @classmethod
    def whole(cls, summary: Summary) -> "Piece":
        frames = summary.source.frames if summary.source else None
        return cls(0, summary.steps, summary.metres, frames)


@dataclass
class Entry:
    """One episode, after the user's edits. Only ``bag`` and ``summary`` are of the whole bag."""

    bag: Path
    summary: Summary
    piece: Piece
    side: Side
    end: End
    labelled: bool
    status: str = "pooled"  # or excluded, odd, freed, or dropped for want of capacity
    why: str = ""  # for an odd episode, how it was driven unlike the others
    is_marked: bool = False  # it ends in a crash that the user has marked
    conversion: Conversion = UNCHANGED  # to the signs and scales of the car's newest drives

    @classmethod
    def whole(cls, bag: Path, summary: Summary, status: str = "pooled") -> "Entry":
        """Return the entry of a bag that no catalog lists and no edit names."""
        piece = Piece.whole(summary)
        return cls(bag, summary, piece, "holdout", summary.end, summary.labelled, status)

    @property
    def content(self) -> str:
        """Return a key that differs whenever the episode's arrays, its end or its labels do."""
        content = f"{self.summary.sha256} {self.end} {self.labelled}"
        if self.steps < self.summary.steps:
            content += f" {self.piece.first} {self.steps}"
        return content if self.conversion == UNCHANGED else f"{content} {self.conversion}"

    @property
    def name(self) -> str:
        name, first = self.summary.copy_name, self.piece.first
        return f"{name}-from-{first}" if first else name

    @property
    def steps(self) -> int:
        return self.piece.steps

    @property
    def is_last(self) -> bool:
        """Return whether the episode ends where its bag does."""
        return self.piece.first + self.steps == self.summary.steps

    @property
    def metres(self) -> float:
        return self.piece.metres

    @property
    def seconds(self) -> float:
        return self.steps * self.summary.step_s

    @property
    def crashed(self) -> bool:
        return self.end == "collision"

"""What a run's edits come to: each bag as one episode, or as several between marked crashes."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from rc_car_rl.bags.format import Summary
from rc_car_rl.core.episode import End
from rc_car_rl.run.edits import Edit, MarkedCrash, Point
from rc_car_rl.run.entry import Entry, Piece, Side

_PIECE_NAME = re.compile(r"(.*)-from-(\d{1,9})")


@dataclass
class _Flags:
    """What the user has set for one piece. None leaves a thing as it was recorded."""

    excluded: bool = False
    side: Side | None = None
    labelled: bool | None = None


class EditedBag:
    """The sum of one bag's edits."""

    def __init__(self) -> None:
        self.belongs: tuple[int, bool] | None = None  # the last such edit's number, and its word
        self._crashes: dict[int, MarkedCrash] = {}  # by step
        self._ends: dict[int | None, End] = {}  # by a crash's step, or by None for the bag's own
        self._flags: dict[int, _Flags] = defaultdict(_Flags)  # by a piece's first step

    def apply(self, edit: Edit, first: int, number: int) -> None:
        """Apply an edit of the steps that follow the bag's ``first``.

        It may come from a run with other marks. It then takes out, doubts or pins each piece that
        it touches, but restores or vouches for only those that it covers.
        """
        last = first + edit.steps if edit.steps else math.inf
        if edit.crash:
            self._mark(edit.crash)
        if edit.unmark in self._crashes:
            self._unmark(edit.unmark)
        if edit.end:
            self._ends[first + edit.steps if edit.steps else None] = edit.end
        if edit.belongs is not None:
            self.belongs = number, edit.belongs
        for start, end in self._ranges().items():
            if end <= first or last <= start:
                continue
            flags, is_covered = self._flags[start], first <= start and end <= last
            if edit.excluded or (edit.excluded is False and is_covered):
                flags.excluded = edit.excluded
            if edit.side:
                flags.side = None if edit.side == "auto" else edit.side
            if edit.labelled is False or (edit.labelled and is_covered):
                flags.labelled = edit.labelled

    def entries(self, bag: Path, summary: Summary, side: Side) -> Iterator[Entry]:
        """Yield the bag's episodes, in the order that they were driven."""
        for start, crash in self._spans():
            piece = _piece(summary, start, crash.at if crash else None)
            if piece.steps < 1:
                continue
            flags = self._flags[piece.first]
            end = self._ends[crash.at.step] if crash else self._ends.get(None, summary.end)
            yield Entry(
                bag,
                summary,
                piece,
                flags.side or side,
                end,
                summary.labelled if flags.labelled is None else flags.labelled,
                "excluded" if flags.excluded else "pooled",
                is_marked=crash is not None,
            )

    def _spans(self) -> Iterator[tuple[Point | None, MarkedCrash | None]]:
        """Yield each piece's start and end. None is the bag's own.

        A crash that comes before the car is clear of the one before it ends no piece.
        """
        start, is_clear = None, True
        for step, crash in sorted(self._crashes.items()):
            if is_clear and (not start or start.step < step):
                yield start, crash
            start, is_clear = crash.clear, crash.clear is not None
        if is_clear:
            yield start, None

    def _ranges(self) -> dict[int, float]:
        """Return the step at which each piece ends, by the one at which it starts."""
        return {
            start.step if start else 0: crash.at.step if crash else math.inf
            for start, crash in self._spans()
        }

    def _mark(self, crash: MarkedCrash) -> None:
        before, flags = self._ranges(), self._flags_before(crash.at.step)
        self._crashes[crash.at.step], self._ends[crash.at.step] = crash, "collision"
        for new in self._ranges().keys() - before:
            self._flags[new] = replace(flags)

    def _unmark(self, step: int) -> None:
        """Join two pieces. Steps that were excluded, doubted or held out stay so."""
        before, flags = self._ranges(), self._flags_before(step)
        del self._crashes[step]
        for gone in before.keys() - self._ranges():
            joined = self._flags.pop(gone, _Flags())
            flags.excluded |= joined.excluded
            if joined.labelled is False or flags.labelled:
                flags.labelled = joined.labelled
            if joined.side == "holdout":
                flags.side = joined.side
        for new in self._ranges().keys() - before:  # which ends at a mark that this one hid
            self._flags[new] = replace(flags)

    def _flags_before(self, step: int) -> _Flags:
        return self._flags[max(start for start in self._ranges() if start < step)]


def edited_bags(edits: Iterable[Edit]) -> dict[str, EditedBag]:
    """Return what the edits come to, by the name of each bag that has any."""
    bags: dict[str, EditedBag] = defaultdict(EditedBag)
    for number, edit in enumerate(edits):
        piece = _PIECE_NAME.fullmatch(edit.episode)
        name, first = (piece[1], int(piece[2])) if piece else (edit.episode, 0)
        bags[name].apply(edit, first, number)
    return dict(bags)


def _piece(summary: Summary, start: Point | None, end: Point | None) -> Piece:
    whole = Piece.whole(summary)
    first, before_m = (start.step, start.metres) if start else (0, 0.0)
    last, up_to_m = (min(end.step, whole.steps), end.metres) if end else (whole.steps, whole.metres)
    frames = whole.frames and (_frame(start, whole.frames[0]), _frame(end, whole.frames[1]))
    return Piece(first, last - first, max(0.0, up_to_m - before_m), frames)


def _frame(point: Point | None, otherwise: int) -> int:
    return point.frame if point and point.frame is not None else otherwise

"""The list of rollouts: its orders, its filters, its search and its pages."""

import re
from collections.abc import Callable, Iterable
from functools import cache, cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from rc_car_rl.run.entry import Entry

MOST_ROLLOUTS = 500  # in one answer
# The statuses of bags that are never trained on, and so take no edit.
EVALUATION, DISCARDED = "evaluation", "discarded"

Show = Literal["all", "crashes", "trained", "unknown", "odd", "excluded"]


def is_editable(entry: Entry) -> bool:
    return entry.status not in (EVALUATION, DISCARDED)


def is_trained_on(entry: Entry) -> bool:
    """Return whether the trainer uses the episode, to learn from or as holdout."""
    return entry.status == "pooled" and entry.labelled


def awaits_vouching(entry: Entry) -> bool:
    """Return whether the episode would be trained on, once known to hold no unmarked crash."""
    return entry.status == "pooled" and not entry.labelled


_FILTERS: dict[Show, Callable[[Entry], bool]] = {
    "all": lambda entry: True,
    "crashes": lambda entry: entry.crashed,
    "trained": is_trained_on,
    "unknown": awaits_vouching,
    "odd": lambda entry: entry.status == "odd",
    "excluded": lambda entry: entry.status == "excluded",
}


class Wanted(BaseModel):
    """The part of the list that a request asks for."""

    show: Show = "all"
    search: str = ""
    imports: Literal["backwards", "forwards"] = "backwards"
    offset: int = Field(default=0, ge=0)
    limit: int = Field(default=50, ge=1, le=MOST_ROLLOUTS)
    start: str = ""  # a rollout to begin at instead, since new ones push the others down
    around: str = ""  # a rollout whose neighbours are wanted


class Listing:
    """A run's rollouts at one moment. Imports count as older than any drive."""

    def __init__(self, entries: Iterable[Entry], imports_folder: Path) -> None:
        self.driven: list[Entry] = []  # both oldest first
        self.imported: list[Entry] = []
        for entry in sorted(entries, key=_driving_order):
            (self.imported if entry.bag.parent == imports_folder else self.driven).append(entry)
        self.by_name = {entry.name: entry for entry in (*self.imported, *self.driven)}

    def follower_of(self, entry: Entry) -> str | None:
        """Return the name of the next episode of the same bag or recording, if there is one."""
        return self._followers.get(entry.name)

    def steps_until_clear(self, entry: Entry) -> int:
        """Return how many steps after this episode's marked crash are in no episode."""
        following = self.by_name.get(self._followers.get(entry.name, ""))
        clear = entry.summary.steps
        if following and following.bag == entry.bag:
            clear = following.piece.first
        return clear - entry.piece.first - entry.steps

    def page(self, wanted: Wanted, describe: Callable[[Entry], object]) -> dict[str, Any]:
        """Return one page, the places of the pages beside it, and the neighbours of ``around``."""
        names, before = self._matching(wanted)

        def place(offset: int) -> dict[str, Any] | None:
            return {"name": names[offset], "offset": offset} if 0 <= offset < len(names) else None

        offset, limit = before.get(wanted.start, wanted.offset), wanted.limit
        previous = following = None
        if (at := before.get(wanted.around)) is not None:
            is_listed = names[at : at + 1] == [wanted.around]
            previous, following = place(at - 1), place(at + is_listed)
        return {
            "total": len(names),
            "offset": offset,
            "rollouts": [describe(self.by_name[name]) for name in names[offset : offset + limit]],
            "previous_page": place(max(min(offset, len(names)) - limit, 0)) if offset else None,
            "next_page": place(offset + limit),
            "previous": previous,
            "next": following,
        }

    def _matching(self, wanted: Wanted) -> tuple[list[str], dict[str, int]]:
        """Return the names that pass, and how many of them precede ``start`` and ``around``.

        An edit can take either of those out of the filter, and it must still have its place.
        """
        passes, words = _FILTERS[wanted.show], wanted.search.casefold().split()
        names: list[str] = []
        before: dict[str, int] = {}
        for name in self._forwards if wanted.imports == "forwards" else reversed(self.by_name):
            if name in (wanted.start, wanted.around):
                before[name] = len(names)
            if passes(self.by_name[name]) and all(word in self._texts[name] for word in words):
                names.append(name)
        return names, before

    @cached_property
    def _forwards(self) -> list[str]:
        return [entry.name for entry in (*reversed(self.driven), *self.imported)]

    @cached_property
    def _texts(self) -> dict[str, str]:
        return {name: _searchable(entry) for name, entry in self.by_name.items()}

    @cached_property
    def _followers(self) -> dict[str, str]:
        return {
            name: next_name
            for (name, entry), (next_name, following) in pairwise(self.by_name.items())
            if _drive_of(entry) == _drive_of(following)
        }


def _drive_of(entry: Entry) -> str | Path:
    return entry.summary.source.path if entry.summary.source else entry.bag


def _driving_order(entry: Entry) -> tuple[object, ...]:
    """Return a key that sorts episodes as they were driven, with no use of any clock."""
    summary, source = entry.summary, entry.summary.source
    path, start = (source.path, source.frames[0]) if source else ("", summary.steps_before)
    return _by_numbers(path), path, start, summary.copy_name, entry.piece.first


@cache
def _by_numbers(path: str) -> str:
    """Return a key by which tub_2 comes before tub_10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path)


def _searchable(entry: Entry) -> str:
    summary = entry.summary
    source = summary.source.path if summary.source else ""
    reason = "marked" if entry.is_marked else summary.reason
    return f"{entry.name} {source} {reason} {entry.why}".casefold()

"""Which bags are parts of one drive, by their times and their topics.

Names count only where those leave a choice, as when two cars were recorded at once.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, pairwise
from pathlib import Path
from typing import TypeVar

from rc_car_rl.bags.files.storage import Outline, Topic
from rc_car_rl.bags.names import live_name
from rc_car_rl.core.car import to_ns
from rc_car_rl.importing.clocks import YEAR_2001_NS
from rc_car_rl.importing.disorder import OVERLAP_NS

MAX_GAP_NS = to_ns(1)

# Any recorder may have these, whatever else it records.
_COMMON_TOPIC = re.compile(
    r"(^|/)(rosout\w*|parameter_events|tf(_static)?|clock|diagnostics\w*|events/.*)$"
)
_CAMERA_TYPE = re.compile(r"Image$|Video|FFMPEG|theora", re.IGNORECASE)
_STEERING_TOPIC = re.compile(r"steer|servo|cmd_vel|ackermann|/Twist$", re.IGNORECASE)
_ANY_NUMBER = re.compile(r"\d+")
_COUNTER_OR_DATE = re.compile(r"\d{4}([-_]\d\d){5}|^\d+_|_\d+(?=\.\D|$)")

_SAME_START_AND_END_NS = to_ns(1)

Item = TypeVar("Item")
# This tells whether two sets of bags have the same messages on these topics.
SameMessages = Callable[[tuple[Path, ...], tuple[Path, ...], frozenset[Topic]], bool]


@dataclass(frozen=True, eq=False)
class _Stretch:
    """What one recorder wrote, in one bag or in several that follow each other."""

    paths: tuple[Path, ...]
    first_ns: int
    last_ns: int
    topics: frozenset[Topic]

    @cached_property
    def cameras(self) -> frozenset[Topic]:
        return frozenset(
            t for t in self.topics if _CAMERA_TYPE.search(t.type) and "depth" not in t.name
        )

    @cached_property
    def steering(self) -> frozenset[Topic]:
        return frozenset(t for t in self.topics if _STEERING_TOPIC.search(f"{t.name} {t.type}"))

    @cached_property
    def namespaces(self) -> frozenset[str]:
        paths = (live_name(topic.name).strip("/").partition("/") for topic in self.topics)
        return frozenset(first for first, _, rest in paths if rest)

    def overlaps(self, other: "_Stretch") -> bool:
        """Return whether they were recorded at once, for more than the moment of a joint."""
        if (self.first_ns, self.last_ns) == (other.first_ns, other.last_ns):
            return self.first_ns < self.last_ns or bool(self.topics & other.topics)
        shared_ns = min(self.last_ns, other.last_ns) - max(self.first_ns, other.first_ns)
        shortest_ns = min(self.last_ns - self.first_ns, other.last_ns - other.first_ns)
        return shared_ns > min(OVERLAP_NS, shortest_ns // 2)


Key = Callable[[_Stretch], Hashable]


def drives_among(
    outlines: dict[Path, Outline], same_messages: SameMessages
) -> tuple[list[list[Path]], list[Path]]:
    """Return each drive's bags, oldest first, and the bags that would fit more than one other."""
    bags = [
        _Stretch((path,), first_ns, last_ns, own)
        for path, (first_ns, last_ns, topics) in outlines.items()
        if (own := frozenset(topic for topic in topics if not _COMMON_TOPIC.search(topic.name)))
    ]
    keys: list[Key] = [
        lambda bag: (bool(bag.cameras), bool(bag.steering)),
        lambda bag: _ANY_NUMBER.sub("", bag.paths[0].name),
        lambda bag: series_of(bag.paths[0].name),
    ]
    stretches = [
        stretch
        for folder in _grouped(bags, lambda bag: bag.paths[0].parent)
        for similar in _by_like_topics(folder)
        for stretch in _in_sequence(similar, keys)
    ]
    drives, unsure = [], []
    keys = [_namespace, *map(_folder, (1, 2, 3))]
    for group, is_sure in _side_by_side(stretches, keys, same_messages):
        if is_sure:
            drives.append([path for stretch in _by_time(group) for path in stretch.paths])
        else:
            drives += [list(stretch.paths) for stretch in group]
            unsure += [path for stretch in group for path in stretch.paths]
    return drives, unsure


def series_of(name: str) -> str:
    """Return what the names of one recorder's parts have in common."""
    return _COUNTER_OR_DATE.sub("", name)


def _by_like_topics(bags: list[_Stretch]) -> Iterator[list[_Stretch]]:
    """Group bags with like topics. A part lacks those that were silent while it was written."""
    kinds = {same[0]: same for same in _grouped(bags, lambda bag: bag.topics)}
    alike = (pair for pair in combinations(kinds, 2) if _are_alike(*pair))
    for similar in _connected(kinds, alike):
        yield [bag for kind in similar for bag in kinds[kind]]


def _are_alike(one: _Stretch, other: _Stretch) -> bool:
    needed = (one.cameras, other.cameras), (one.steering, other.steering)
    if any(ours and theirs and not ours & theirs for ours, theirs in needed):
        return False
    return 2 * len(one.topics & other.topics) > min(len(one.topics), len(other.topics))


def _in_sequence(bags: list[_Stretch], keys: Sequence[Key]) -> Iterator[_Stretch]:
    """Join bags that follow each other. Where some overlap, ``keys`` tell the recorders apart."""
    for unbroken in _split_at_pauses(bags):
        if not any(one.overlaps(other) for one, other in pairwise(unbroken)):
            paths = tuple(path for bag in unbroken for path in bag.paths)
            topics = frozenset(topic for bag in unbroken for topic in bag.topics)
            yield _Stretch(
                paths, unbroken[0].first_ns, max(bag.last_ns for bag in unbroken), topics
            )
        elif keys:
            for group in _grouped(unbroken, keys[0]):
                yield from _in_sequence(group, keys[1:])
        else:
            yield from unbroken


def _split_at_pauses(bags: list[_Stretch]) -> Iterator[list[_Stretch]]:
    """Yield the bags by their times, and start anew wherever none of them was recording."""
    unbroken: list[_Stretch] = []
    end_ns = 0
    for bag in _by_time(bags):
        if unbroken and bag.first_ns - end_ns > MAX_GAP_NS:
            yield unbroken
            unbroken = []
        unbroken.append(bag)
        end_ns = max(end_ns, bag.last_ns)
    yield unbroken


def _side_by_side(
    stretches: list[_Stretch], keys: Sequence[Key], same_messages: SameMessages
) -> Iterator[tuple[list[_Stretch], bool]]:
    """Yield each camera with what was recorded beside it, and whether that is one car's."""
    cameras = [stretch for stretch in stretches if stretch.cameras]
    cameraless = [stretch for stretch in stretches if not stretch.cameras]
    links = (
        (c, b)
        for b in cameraless
        for c in cameras
        if _adds_to(b, c) and _are_of_one_car(c, b, same_messages)
    )
    for group in _connected(stretches, links):
        pairs = combinations(group, 2)
        if all(
            _are_of_one_car(one, other, same_messages)
            for one, other in pairs
            if one.overlaps(other)
        ):
            yield group, True
        elif key := next((key for key in keys if _pairs_off(group, key)), None):
            for subgroup in _grouped(group, key):
                yield from _side_by_side(subgroup, keys, same_messages)
        else:
            yield group, False


def _adds_to(cameraless: _Stretch, camera: _Stretch) -> bool:
    """Return whether a stretch with no camera has more topics, of the same time."""
    if not camera.overlaps(cameraless) or cameraless.topics <= camera.topics:
        return False
    # Times that count from a boot or from a simulator's start overlap in any two drives.
    apart_ns = max(
        abs(cameraless.first_ns - camera.first_ns), abs(cameraless.last_ns - camera.last_ns)
    )
    return (
        camera.first_ns > YEAR_2001_NS
        or apart_ns <= _SAME_START_AND_END_NS
        or bool(cameraless.steering and not camera.steering)
    )


def _are_of_one_car(one: _Stretch, other: _Stretch, same_messages: SameMessages) -> bool:
    """Return whether two recorders were on one car.

    Where each has only what the other lacks, they were. Else their shared topics must match.
    """
    if (one.cameras and other.cameras) or _are_of_two_cars(one, other):
        return False
    shared = one.topics & other.topics
    need_each_other = (one.cameras and other.steering) or (one.steering and other.cameras)
    if not (one.steering and other.steering) and (need_each_other or not shared):
        return True
    return bool(shared) and same_messages(one.paths, other.paths, shared)


def _are_of_two_cars(one: _Stretch, other: _Stretch) -> bool:
    """Return whether their namespaces differ only by a number, as /car1 and /car2 do."""
    ours, theirs = ({_ANY_NUMBER.sub("", name) for name in s.namespaces} for s in (one, other))
    return bool(ours) and ours == theirs and not one.namespaces & other.namespaces


def _pairs_off(group: list[_Stretch], key: Key) -> bool:
    """Return whether the key splits the group, and leaves each camera something beside it."""
    groups = _grouped(group, key)
    return len(groups) > 1 and all(not all(s.cameras for s in subgroup) for subgroup in groups)


def _namespace(stretch: _Stretch) -> Hashable:
    return min(t.name.strip("/").partition("/")[0] for t in stretch.cameras or stretch.topics)


def _folder(levels_up: int) -> Key:
    return lambda stretch: stretch.paths[0].absolute().parts[:-levels_up]


def _by_time(stretches: Iterable[_Stretch]) -> list[_Stretch]:
    return sorted(stretches, key=lambda stretch: (stretch.first_ns, stretch.last_ns, stretch.paths))


def _grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups: dict[Hashable, list[Item]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _connected(
    items: Iterable[_Stretch], links: Iterable[tuple[_Stretch, _Stretch]]
) -> list[list[_Stretch]]:
    group_of = {item: [item] for item in items}
    for one, other in links:
        if (group := group_of[one]) is not group_of[other]:
            group += group_of[other]
            group_of.update(dict.fromkeys(group_of[other], group))
    return list({id(group): group for group in group_of.values()}.values())

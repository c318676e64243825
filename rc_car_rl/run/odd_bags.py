"""Which of a run's bags are odd: driven with a setup that doesn't go with the others'.

A change of setup within one sampler's run is a correction, so its older drives follow its newest
setup. Between runs it may be another car, so only what the heading bears out is converted.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from rc_car_rl.bags.setup import HEADING_KEY, STEER_KEY, Setup
from rc_car_rl.run.conversion import (
    ALIKE_SHARE,
    SAME_SHARE,
    UNCHANGED,
    Conversion,
    Difference,
    conversion_between,
    inexact_change,
)

_TURNS_AGAINST_STEERING = (
    "driven with a heading that turns against the steering, unlike the run's other drives, so the "
    f"sign of {STEER_KEY} or of {HEADING_KEY} is wrong"
)


class Maker(Enum):
    """What drove a bag, with the words that a message uses for it."""

    SIMULATOR = "the simulator"
    MOCK = "the mock"
    CAR = "a real car"
    OTHER_TOOL = "another tool"


@dataclass(eq=False)
class Group:
    """Bags that were driven with one setup.

    ``numbers`` count the rollouts of the run that drove them, and ``own_numbers`` are of those that
    this run drove. ``turning`` decodes some. It returns 1 where they show the car turning the way
    that it steers, -1 where it turns the other way, and 0 where they don't tell.
    """

    maker: Maker
    setup: Setup | None
    came_ns: int  # when its first bag came into the run
    drove_ns: int  # when its last one came from a sampler, and not by ingest; else 0
    numbers: set[int]
    own_numbers: set[int]
    is_used: bool  # some of its episodes are not excluded
    is_labelled: bool
    began_ns: Callable[[], int] = field(repr=False)  # when the setup was first used
    turning: Callable[[], int] = field(repr=False)


class Fit(NamedTuple):
    """How a group goes with the others. It is odd if there is a ``why``."""

    why: str = ""
    conversion: Conversion = UNCHANGED


class _Car:
    """The groups of one sampler's run, each with its fit against the newest."""

    def __init__(self, newest: Group) -> None:
        self.newest = newest
        self.maker = newest.maker
        self.setup = _setup(newest)
        self.fits = {newest: Fit()}

    @property
    def came_ns(self) -> int:
        return min(group.came_ns for group in self.fits)

    def recency(self) -> tuple[bool, int]:
        return bool(self.newest.own_numbers), self.newest.began_ns()

    def turning(self) -> int:
        """Return what its groups show under the newest setup, as ``Group.turning`` does."""
        turnings = (
            g.turning() * fit.conversion.turn for g, fit in self.fits.items() if not fit.why
        )
        return next(filter(None, turnings), 0)


def judge(groups: Sequence[Group]) -> dict[Group, Fit]:
    """Return for each group whether it is odd, and how its numbers are converted."""
    used = [group for group in groups if group.is_used]
    is_real = any(group.maker is Maker.CAR for group in used)
    # A mock that drives on after recordings were preloaded is the car that the run learns for.
    mock_ns = max((group.drove_ns for group in used if group.maker is Maker.MOCK), default=0)
    has_recordings = any(
        group.maker is Maker.OTHER_TOOL and group.is_labelled and group.came_ns > mock_ns
        for group in used
    )
    fits = dict.fromkeys(groups, Fit())
    for group in groups:
        is_mock = group.maker is Maker.MOCK
        if (is_mock and has_recordings) or (
            is_real and (is_mock or group.maker is Maker.SIMULATOR)
        ):
            fits[group] = Fit(f"driven by {group.maker.value}, beside a real car's drives")
    cars = _cars([group for group in groups if group.setup and not fits[group].why])
    cars = [car for car in cars if any(group.is_used for group in car.fits)]
    for car in cars:
        shared = _beside_others(car, cars)
        for group, own in car.fits.items():
            fits[group] = Fit(shared.why or own.why, own.conversion.then(shared.conversion))
    return fits


def kinds_of_car(groups: Sequence[Group]) -> int:
    """Return how many unlike cars the groups are known to be from."""
    kinds: list[Setup] = []
    for car in _cars([group for group in groups if group.setup]):
        if all(Difference.of(car.setup, kind).words for kind in kinds):
            kinds.append(car.setup)
    return len(kinds)


def _cars(groups: Sequence[Group]) -> list[_Car]:
    """Gather groups into cars. An excluded group counts too, unless its signs were wrong."""
    cars: list[_Car] = []
    for group in sorted(groups, key=_place_in_its_run, reverse=True):
        if car := next((car for car in cars if _was_corrected(group, car.newest)), None):
            car.fits[group] = _after_correction(group, car.newest)
        elif group.is_used or group.turning() >= 0:
            cars.append(_Car(group))
    return cars


def _place_in_its_run(group: Group) -> tuple[int, int, int]:
    return max(group.own_numbers, default=0), max(group.numbers, default=0), group.came_ns


def _was_corrected(old: Group, new: Group) -> bool:
    """Return whether ``new`` is the same car in the same run, with a corrected profile.

    Each run counts its rollouts from 1, so two groups that share a number are of two runs.
    """
    if old.maker is not new.maker or old.maker is Maker.OTHER_TOOL:
        return False
    is_one_run = bool(old.own_numbers and new.own_numbers) or old.numbers.isdisjoint(new.numbers)
    difference = Difference.of(_setup(old), _setup(new))
    is_other_car = difference.commands or (difference.wheelbase and difference.lock)
    return is_one_run and _setup(old).namespace == _setup(new).namespace and not is_other_car


def _after_correction(group: Group, newest: Group) -> Fit:
    old, new = _setup(group), _setup(newest)
    conversion = conversion_between(old, new)
    # The wheels or the sensors were changed with the profile, and then nothing was wrong.
    if conversion.turn < 0 and group.turning() == (newest.turning() or 1):
        return Fit(
            f"driven before the sign of {_turned_key(conversion)} changed, though the heading "
            "shows that the sign was right then"
        )
    # The mock takes its own lock and scale from the profile.
    if key := inexact_change(old, new, SAME_SHARE, only_signs=group.maker is Maker.MOCK):
        why = f"driven before {key} was changed, which can't be converted exactly"
        return Fit(why, conversion)
    return Fit(conversion=conversion)


def _beside_others(car: _Car, cars: Sequence[_Car]) -> Fit:
    if len(cars) == 1:
        return Fit()
    is_recording = car.maker is Maker.OTHER_TOOL  # which is ingested on purpose, from any car
    if not is_recording:
        first = min((c for c in cars if c.maker is car.maker), key=lambda other: other.came_ns)
        if unlike := Difference.of(car.setup, first.setup).words:
            return Fit(f"driven by another car: {unlike}")
    is_any_right = any(other.turning() > 0 for other in cars)
    is_against = is_any_right and car.turning() < 0
    look_alikes = (
        other
        for other in cars
        if (other.maker, other.setup.namespace) == (car.maker, car.setup.namespace)
        and not Difference.of(car.setup, other.setup).words
        and (other is car or not is_any_right or other.turning() >= 0)
    )
    newest = max(look_alikes, key=_Car.recency)
    signs = conversion_between(car.setup, newest.setup).signs()
    if is_against and (signs.turn > 0 or is_recording):
        return Fit(_TURNS_AGAINST_STEERING)
    is_turned = signs.steer.gain < 0 or signs.heading_sign < 0
    if is_turned and not is_against and not (is_recording and car.turning() > 0):
        how = "read" if is_recording else "driven"
        return Fit(f"{how} with another sign of {_turned_key(signs)} than the newer drives")
    if is_recording:
        return Fit()
    if key := inexact_change(car.setup, newest.setup, ALIKE_SHARE, only_signs=True):
        return Fit(f"driven with another {key} than the newer drives", signs)
    return Fit(conversion=signs)


def _turned_key(conversion: Conversion) -> str:
    return STEER_KEY if conversion.steer.gain < 0 else HEADING_KEY


def _setup(group: Group) -> Setup:
    assert group.setup
    return group.setup

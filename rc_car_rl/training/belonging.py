"""Which of a run's bags belong together, by what each was driven with."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from rc_car_rl.bags.setup import DRIVE, HEADING, MOTOR, SENSED_STEER, SPEED, STEER, Setup, Wire
from rc_car_rl.core.profile import YAW_RATES
from rc_car_rl.replay.conversion import UNCHANGED, Conversion, Line

# Cars are alike within the first share. A setting has not really changed within the second.
_ALIKE, _SAME = 0.2, 0.05


class Maker(Enum):
    SIMULATOR = "the simulator"
    MOCK = "the mock"
    CAR = "a real car"
    OTHER_TOOL = "another tool"


@dataclass
class Group:
    """Bags that were driven with one setup.

    ``turning`` decodes some. It returns 1 where they show the car turning the way that it steers,
    -1 where it turns the other way, and 0 where they don't tell.
    """

    maker: Maker
    setup: Setup | None
    came_ns: int  # when its first bag came into the run
    recency: tuple[int, int, str]  # of its newest bag
    is_labelled: bool
    turning: Callable[[], int] = field(repr=False)


class Verdict(NamedTuple):
    """A group is odd if there is a ``why``."""

    why: str = ""
    conversion: Conversion = UNCHANGED


def judge(groups: Sequence[Group]) -> list[Verdict]:
    """Return a verdict for each group."""
    is_real = any(group.maker is Maker.CAR for group in groups)
    has_recordings = any(g.maker is Maker.OTHER_TOOL and g.is_labelled for g in groups)

    def is_rehearsal(group: Group) -> bool:
        if group.maker is Maker.MOCK:
            return is_real or has_recordings
        return is_real and group.maker is Maker.SIMULATOR

    own = [g for g in groups if g.setup and g.maker is not Maker.OTHER_TOOL and not is_rehearsal(g)]
    first = min(own, key=lambda group: group.came_ns, default=None)
    verdicts = []
    for group in groups:
        if is_rehearsal(group):
            verdicts.append(Verdict(f"driven by {group.maker.value}, beside a real car's drives"))
        elif not group.setup:
            verdicts.append(Verdict())
        elif group.maker is Maker.OTHER_TOOL:
            verdicts.append(_of_import(group, _newest_like(group, groups)))
        else:
            assert first
            verdict = _of_own(group, _newest_like(group, own))
            if unlike := _unlike(_newest_like(group, own), _newest_like(first, own)):
                verdict = verdict._replace(why=f"driven by another car: {unlike}")
            verdicts.append(verdict)
    return verdicts


def kinds_of_car(groups: Sequence[Group]) -> int:
    """Return how many unlike cars the groups are known to be from."""
    kinds: list[Group] = []
    for group in groups:
        if group.setup and all(_unlike(group, kind) for kind in kinds):
            kinds.append(group)
    return len(kinds)


def _newest_like(group: Group, groups: Sequence[Group]) -> Group:
    """Return the newest group from the same car, whose setup is taken to be the right one."""
    setup = _setup(group)
    same_car = (
        other
        for other in groups
        if other.maker is group.maker
        and other.setup
        and other.setup.namespace == setup.namespace
        and not _other_build(setup, other.setup)
    )
    return max(same_car, key=lambda other: other.recency)


def _unlike(group: Group, other: Group) -> str:
    one, two = _setup(group), _setup(other)
    if not math.isclose(one.lock_rad, two.lock_rad, rel_tol=_ALIKE):
        lock = f"its lock is {one.lock_rad:g} rad, not {two.lock_rad:g}"
        return _other_build(one, two) or lock
    return _other_build(one, two)


def _other_build(one: Setup, two: Setup) -> str:
    for key in (STEER, DRIVE):
        ours, theirs = (setup.wires[key].place.rpartition("/")[2] for setup in (one, two))
        if ours != theirs:
            return f"its {key} is {ours}, not {theirs}"
    if not math.isclose(one.wheelbase_m, two.wheelbase_m, rel_tol=_ALIKE):
        return f"its wheelbase is {one.wheelbase_m:g} m, not {two.wheelbase_m:g}"
    return ""


def _of_import(group: Group, newest: Group) -> Verdict:
    """A recording is ingested on purpose. Only one that may be mirrored is odd."""
    is_turned = _setup(group).wires[STEER].factor * _setup(newest).wires[STEER].factor < 0
    if is_turned and group.turning() <= 0:
        return Verdict(f"read with another sign of {STEER} than the newer recordings")
    return Verdict()


def _of_own(group: Group, newest: Group) -> Verdict:
    old, new = _setup(group), _setup(newest)
    steer = _line(old, new, STEER)
    conversion = Conversion(
        steer,
        _line(old, new, SENSED_STEER) if SENSED_STEER in old.wires else steer,
        math.copysign(1, _line(old, new, HEADING).gain),
        math.copysign(1, _line(old, new, MOTOR).gain),
    )
    is_twist = new.wires[STEER].unit in YAW_RATES
    # The mock takes its own lock and scale from the profile, and a yaw rate is no angle.
    only_signs = group.maker is Maker.MOCK or is_twist
    if only_signs and not _is_near(steer, either_sign=True):
        return _corrected(STEER)
    if is_twist and not math.isclose(old.wheelbase_m, new.wheelbase_m, rel_tol=_SAME):
        return _corrected("wheelbase_m")
    # The wheels or the sensors were changed with the profile, and then nothing was wrong.
    turn = math.copysign(1, steer.gain) * conversion.heading_sign
    if turn < 0 and group.turning() == (newest.turning() or 1):
        return Verdict(
            f"driven before the sign of {STEER if steer.gain < 0 else HEADING} changed, though "
            "its heading shows that the sign was right then"
        )
    for key in (DRIVE, SPEED, HEADING, MOTOR):
        line = _line(old, new, key)
        if key == HEADING:  # its zero means nothing
            line = line._replace(shift=0.0)
        if not _is_near(line, either_sign=key in (HEADING, MOTOR)):
            return _corrected(key)._replace(conversion=conversion)
    return Verdict(conversion=conversion)


def _corrected(key: str) -> Verdict:
    return Verdict(f"driven before {key} was changed, which can't be converted exactly")


def _line(old: Setup, new: Setup, key: str) -> Line:
    """Return what a value of ``old`` is in ``new``. A sensor that was swapped tells nothing."""
    was, now = old.wires.get(key), new.wires.get(key)
    if not (was and now) or (was.place != now.place and key not in (STEER, DRIVE)):
        return Line()

    def factor(wire: Wire, setup: Setup) -> float:
        is_share_of_lock = wire.unit == "share" and key in (STEER, SENSED_STEER)
        return wire.factor * setup.lock_rad if is_share_of_lock else wire.factor

    return Line(factor(now, new) / factor(was, old), (was.offset - now.offset) * factor(now, new))


def _is_near(line: Line, *, either_sign: bool) -> bool:
    gain = abs(line.gain) if either_sign else line.gain
    return abs(gain - 1) <= _SAME and abs(line.shift) <= _SAME


def _setup(group: Group) -> Setup:
    assert group.setup
    return group.setup

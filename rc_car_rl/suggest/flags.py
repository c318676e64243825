"""The car's own crash flags, by when they are raised."""

import re

import numpy as np

from rc_car_rl.suggest.crashes import Mishaps
from rc_car_rl.suggest.findings import Suggestions, listed
from rc_car_rl.suggest.series import Mask, delayed, near, spells
from rc_car_rl.suggest.signals import Signal

_WHOLE = re.compile("Bool|Int")
_BUMPER = re.compile("bump|push_button", re.IGNORECASE)
_SUMMARY = re.compile("collision(/all)?$|crash$", re.IGNORECASE)
_MOSTLY, _AT_ONCE_S, _STALL_S = 0.75, 0.3, 0.3
_CHANGES_ONLY_S = 1.5


def find_flags(signals: list[Signal], mishaps: Mishaps, found: Suggestions) -> None:
    flags = {signal: _raised(signal) for signal in signals if _is_two_valued(signal)}
    at_hit = near(mishaps.hit, _AT_ONCE_S)
    causes = {
        "flip": near(mishaps.flipped, _AT_ONCE_S),
        "stuck": near(mishaps.stalled & delayed(mishaps.stalled, _STALL_S), 0.1) & ~at_hit,
        "bumper": at_hit,
    }
    anywhere = np.logical_or.reduce([*causes.values(), near(mishaps.stalled, _AT_ONCE_S)])
    rising = {s: up for s, up in flags.items() if _share(up, anywhere) >= _MOSTLY}
    left = sorted(rising, key=lambda signal: -int(rising[signal].sum()))
    if left and (why := _why_summary(left[0], rising)):
        _tell("collision", left.pop(0), why, found)
        found.unknown["sensors.collision"] = (
            "The gate leaves jolts, flips and being stuck to this flag. If it misses any of them, "
            "move it to sensors.bumper."
        )
    for role, cause in causes.items():
        fitting = [s for s in left if _share(rising[s], cause) >= _MOSTLY]
        if role == "flip":
            fitting = [s for s in fitting if rising[s][mishaps.flipped].mean() >= _MOSTLY]
        if role == "bumper":  # which switches off none of the gate's own detectors
            fitting = sorted(fitting or left, key=lambda s: not _BUMPER.search(s.topic.name))
        if fitting:
            left.remove(signal := fitting[0])
            rises, share = len(spells(rising[signal])), _share(rising[signal], cause)
            when = {"flip": "a flip", "stuck": "a stall", "bumper": "a crash"}[role]
            _tell(
                role, signal, f"{round(share * rises)} of its {rises} rises come with {when}", found
            )
    quiet = [s for s, up in flags.items() if not up.any()]
    named = next((s for s in quiet if _BUMPER.search(s.topic.name) and not s.raw.any()), None)
    press = "Record a few slow crashes into something soft, and press each bumper."
    if named and "sensors.bumper.topic" not in found.values:
        quiet.remove(named)
        _tell("bumper", named, "by its name alone, since it never rose", found, press)
    if quiet:
        names = listed([str(signal) for signal in quiet])
        found.unknown["flags"] = f"These never changed, and may be crash flags: {names}. {press}"


def _is_two_valued(signal: Signal) -> bool:
    values = set(np.unique(signal.raw).tolist())
    return values <= {0, 1} and (len(values) == 2 or bool(_WHOLE.search(signal.topic.type)))


def _rest(signal: Signal) -> int:
    """A switch may open at a touch, and read 1 for the rest of the time."""
    return int(np.median(signal.held)) if signal.raw.min() == 0 else 1


def _raised(signal: Signal) -> Mask:
    """By message, since a pulse may be shorter than a tick."""
    raised: Mask = signal.held != _rest(signal)
    times_s = signal.times_s[signal.raw != _rest(signal)]
    raised[np.minimum(np.searchsorted(signal.grid_s, times_s), len(raised) - 1)] = True
    return raised


def _share(raised: Mask, cause: Mask) -> float:
    """Of its rises."""
    starts = [start for start, _ in spells(raised)]
    return float(cause[starts].mean()) if starts else 0.0


def _why_summary(widest: Signal, rising: dict[Signal, Mask]) -> str:
    covered = near(rising[widest], 0.05)
    parts = [s for s, up in rising.items() if s is not widest and covered[up].all()]
    # Each part must miss a rise, or it may as well be the summary itself.
    is_wider = all(_share(rising[widest], near(rising[part], 0.05)) < 1 for part in parts)
    if len(parts) >= 2 and is_wider:
        return f"it is raised whenever one of {listed([str(part) for part in parts])} is"
    return "it rises at crashes, and is named so" * bool(_SUMMARY.search(widest.topic.name))


def _tell(role: str, signal: Signal, why: str, found: Suggestions, doubt: str = "") -> None:
    key = f"sensors.{role}"
    found.name(key, signal.topic, signal.field, why, doubt)
    if _rest(signal):
        found.tell(f"{key}.offset", 1, "it reads 1 at rest")
    if np.diff(signal.times_s, append=signal.grid_s[-1]).max() > _CHANGES_ONLY_S:
        found.tell(f"{key}.only_on_change", True, "it is silent between changes")

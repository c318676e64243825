"""The car's own crash flags, by when they are raised."""

import re

import numpy as np

from rc_car_rl.importing.drive import Mask, true_runs
from rc_car_rl.suggest.crashes import Incidents
from rc_car_rl.suggest.series import delayed, marked_on_grid, near
from rc_car_rl.suggest.signals import Signal
from rc_car_rl.suggest.suggestions import Suggestions, listed

_WHOLE_NUMBER_TYPE = re.compile("Bool|Int")
_BUMPER = re.compile("bump|push_button", re.IGNORECASE)
_SUMMARY = re.compile("collision(/all)?$|crash$", re.IGNORECASE)
_MOST_RISES = 0.75
_AT_ONCE_S, _STALL_S = 0.3, 0.3
_CHANGES_ONLY_S = 1.5


def find_flags(signals: list[Signal], incidents: Incidents, found: Suggestions) -> None:
    flags = {signal: _raised(signal) for signal in signals if _is_two_valued(signal)}
    at_hit = near(incidents.hit, _AT_ONCE_S)
    causes = {
        "flip": near(incidents.flipped, _AT_ONCE_S),
        "stuck": near(incidents.stalled & delayed(incidents.stalled, _STALL_S), 0.1) & ~at_hit,
        "bumper": at_hit,
    }
    anywhere = np.logical_or.reduce([*causes.values(), near(incidents.stalled, _AT_ONCE_S)])
    rising = {s: up for s, up in flags.items() if _share_of_rises(up, anywhere) >= _MOST_RISES}
    left = sorted(rising, key=lambda signal: -int(rising[signal].sum()))
    if left and (why := _why_summary(left[0], rising)):
        _add_flag("collision", left.pop(0), why, found)
        found.unknown["sensors.collision"] = (
            "The gate leaves jolts, flips and being stuck to this flag. If it misses any of them, "
            "move it to sensors.bumper."
        )
    for role, cause in causes.items():
        fitting = [s for s in left if _share_of_rises(rising[s], cause) >= _MOST_RISES]
        if role == "flip":
            fitting = [s for s in fitting if rising[s][incidents.flipped].mean() >= _MOST_RISES]
        if role == "bumper":  # A bumper switches off none of the gate's own detectors.
            fitting = sorted(fitting or left, key=lambda s: not _BUMPER.search(s.topic.name))
        if fitting:
            left.remove(signal := fitting[0])
            rises, share = len(true_runs(rising[signal])), _share_of_rises(rising[signal], cause)
            when = {"flip": "a flip", "stuck": "a stall", "bumper": "a crash"}[role]
            why = f"{round(share * rises)} of its {rises} rises come with {when}"
            _add_flag(role, signal, why, found)
    quiet = [s for s, up in flags.items() if not up.any()]
    named = next((s for s in quiet if _BUMPER.search(s.topic.name) and not s.raw.any()), None)
    press = "Record a few slow crashes into something soft, and press each bumper."
    if named and "sensors.bumper.topic" not in found.values:
        quiet.remove(named)
        _add_flag("bumper", named, "by its name alone, since it never rose", found, press)
    if quiet:
        names = listed([str(signal) for signal in quiet])
        found.unknown["flags"] = f"These never changed, and may be crash flags: {names}. {press}"


def _is_two_valued(signal: Signal) -> bool:
    values = set(np.unique(signal.raw).tolist())
    return values <= {0, 1} and (
        len(values) == 2 or bool(_WHOLE_NUMBER_TYPE.search(signal.topic.type))
    )


def _rest(signal: Signal) -> int:
    """Return a flag's value at rest, which is 1 for a switch that opens at a touch."""
    return int(np.median(signal.held)) if signal.raw.min() == 0 else 1


def _raised(signal: Signal) -> Mask:
    """Return the ticks at which a flag is raised, also by a pulse that is shorter than a tick."""
    times_s = signal.times_s[signal.raw != _rest(signal)]
    raised: Mask = (signal.held != _rest(signal)) | marked_on_grid(times_s, signal.grid_s)
    return raised


def _share_of_rises(raised: Mask, cause: Mask) -> float:
    """Return the share of a flag's rises that fall within ``cause``."""
    starts = [start for start, _ in true_runs(raised)]
    return float(cause[starts].mean()) if starts else 0.0


def _why_summary(widest: Signal, rising: dict[Signal, Mask]) -> str:
    covered = near(rising[widest], 0.05)
    parts = [s for s, up in rising.items() if s is not widest and covered[up].all()]
    # Each part must miss a rise, or it may as well be the summary itself.
    is_wider = all(_share_of_rises(rising[widest], near(rising[part], 0.05)) < 1 for part in parts)
    if len(parts) >= 2 and is_wider:
        return f"it is raised whenever one of {listed([str(part) for part in parts])} is"
    return "it rises at crashes, and is named so" if _SUMMARY.search(widest.topic.name) else ""


def _add_flag(role: str, signal: Signal, why: str, found: Suggestions, doubt: str = "") -> None:
    key = f"sensors.{role}"
    found.add_topic(key, signal.topic, signal.field, why, doubt)
    if _rest(signal):
        found.add(f"{key}.offset", 1, "it reads 1 at rest")
    if np.diff(signal.times_s, append=signal.grid_s[-1]).max() > _CHANGES_ONLY_S:
        found.add(f"{key}.only_on_change", True, "it is silent between changes")

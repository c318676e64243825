"""Noticing that the car has begun to crash more often than chance explains."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from rc_car_rl.bags.stints import SAME_PLACE_M
from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.episode import Episode, Intent, Pace

# Crashes come in clusters, so it takes a few, at more than this many times the earlier rate.
_FEWEST_CRASHES = 3
_TOLERATED_RISE = 2.0
_CHANCE = 0.001


@dataclass
class Tally:
    steps: int = 0
    crashes: int = 0


@dataclass(frozen=True)
class Rise:
    first: int  # the index of the first tally at the higher rate
    reason: str


def is_evidence(episode: Episode, intents: Sequence[Intent], config: Config) -> bool:
    """Say whether a rollout tells how good its policy is.

    One that ends where the last one did, or in a check or a random action, does not.
    """
    if episode.end != "collision":
        return True
    is_away = episode.metres(config.step_s) > SAME_PLACE_M
    is_excused = any(intent.is_random or intent.pace is Pace.CHECKING for intent in intents[-2:])
    return is_away and len(episode) > config.reset.short_steps and not is_excused


def find_rise(tallies: Sequence[Tally]) -> Rise | None:
    """Return the clearest rise in the crash rate over the policies' tallies, oldest first.

    It tries each change of policy, since a broken trainer sends one bad policy after another, and
    none of them may drive for long enough to be found out alone.
    """
    steps, crashes = sum(t.steps for t in tallies), sum(t.crashes for t in tallies)
    since = Tally()
    least, rise = _CHANCE, None
    for first in range(len(tallies) - 1, 0, -1):
        since = Tally(since.steps + tallies[first].steps, since.crashes + tallies[first].crashes)
        if since.crashes < _FEWEST_CRASHES or since.steps == steps:
            continue
        exposed = _TOLERATED_RISE * since.steps
        chance = _at_least(since.crashes, crashes, exposed / (exposed + steps - since.steps))
        if chance < least:
            reason = (
                f"{since.crashes} crashes in {since.steps} steps, after {crashes - since.crashes} "
                f"in {steps - since.steps}, has a chance of {chance:.1g}"
            )
            least, rise = chance, Rise(first, reason)
    return rise


def _at_least(count: int, tries: int, share: float) -> float:
    """Return the binomial chance of ``count`` or more."""
    return sum(
        math.exp(
            math.lgamma(tries + 1)
            - math.lgamma(k + 1)
            - math.lgamma(tries - k + 1)
            + k * math.log(share)
            + (tries - k) * math.log1p(-share)
        )
        for k in range(count, tries + 1)
    )

"""The line that a sampler logs after each rollout."""

import logging
from collections.abc import Sequence
from pathlib import Path

from rc_car_rl.bags.format import Summary
from rc_car_rl.bags.stints import Stint
from rc_car_rl.driving.rollout import Rollout

log = logging.getLogger(__name__)

_ENDS = {
    "collision": "crashed",
    "timeout": "no crash",
    "takeover": "taken over",
    "fault": "fault",
    "shutdown": "shut down",
}


def log_rollout(level: int, summary: Summary, rollout: Rollout, number: int, steps: int) -> None:
    """Log a rollout that has a bag. ``steps`` are those that the run now holds."""
    if version := summary.policy_versions[-1]:
        who = f"policy {version}, "
    elif summary.human:
        who = "a person, "
    else:
        last = rollout.intents[-1]
        who = "random, " if last.is_random and last.action is None else ""
    kind = "rollout" if summary.kind == "train" else "evaluation"
    words = "%s %d: %5.1f m, %s; %sstep %d"
    log.log(level, words, kind, number, summary.metres, _ending(rollout), who, steps)


def log_drive(stints: Sequence[Stint], rollout: Rollout, clip: Path | None) -> None:
    """Log a rollout of a car that just drives."""
    metres, version = sum(stint.metres for stint in stints), stints[-1].policy_version
    kept = f", and its end is in {clip}" if clip else ""
    log.info("drove %.1f m, %s; policy %d%s", metres, _ending(rollout), version, kept)


def _ending(rollout: Rollout) -> str:
    return _ENDS[rollout.end] + (f" ({rollout.reason})" if rollout.reason else "")

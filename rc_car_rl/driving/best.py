"""Which of a run's policies has the best record on its car."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum
from functools import cache
from pathlib import Path
from shlex import quote

from rc_car_rl.bags.stints import Stint
from rc_car_rl.core.config.sections import BEST, Config
from rc_car_rl.core.errors import PolicyError
from rc_car_rl.driving.measures import interval
from rc_car_rl.policy.array_file import read_bytes
from rc_car_rl.policy.file_info import Misfit, read_policy
from rc_car_rl.policy.start import START_FILE, is_start
from rc_car_rl.run.decisions import Withdrawals
from rc_car_rl.run.directory import RunDir
from rc_car_rl.run.policies import find_policy, policy_path
from rc_car_rl.run.record import record_of

# Random steering goes about 4 m between crashes.
PROVEN_M = 10.0
_LEAST_M = 5.0  # which is about a minute at a crawl
# Laps of a room of 3 m by 3 m make a little more progress than this.
_LEAST_PROGRESS = 0.3


class Standing(Enum):
    """Whether a policy may be the best, or the first reason why it may not."""

    PROVEN = "proven"
    WITHDRAWN = "withdrawn"
    CIRCLES = "circles"
    UNPROVEN = "unproven"
    MISSING = "missing"
    DAMAGED = "damaged"
    MISFIT = "misfit"


@dataclass(frozen=True)
class Ranked:
    record: Stint
    standing: Standing
    file: Path | None
    why: str = ""  # for one that is damaged or doesn't fit


def bound_m(record: Stint) -> float:
    """Return the metres between mishaps that a policy goes at least, with 97.5% confidence."""
    return record.net_m * _bound_for_a_metre(record.mishaps)


def by_record(records: Iterable[Stint]) -> list[Stint]:
    """Return the best first. Of two that are as good, the newer has learned from more."""
    return sorted(records, key=lambda r: (bound_m(r), r.policy_version, r.policy_id), reverse=True)


def standing_by(record: Stint) -> Standing:
    if record.fair_m >= PROVEN_M and record.net_m < _LEAST_PROGRESS * record.fair_m:
        return Standing.CIRCLES
    is_proven = record.net_m >= _LEAST_M + PROVEN_M * record.mishaps
    return Standing.PROVEN if is_proven else Standing.UNPROVEN


def ranking(run: RunDir, config: Config, records: Iterable[Stint]) -> Iterator[Ranked]:
    """Yield the best record first. A policy's file is read only when its turn comes."""
    withdrawn = Withdrawals(run.decisions, run.fleet_decisions)
    for record in by_record(records):
        standing, why = standing_by(record), ""
        file = find_policy(run, record.policy_id, record.policy_version)
        try:
            data = read_bytes(file) if file else b""
            if file and withdrawn.has(data, record.policy_version):
                standing = Standing.WITHDRAWN
            elif standing is Standing.PROVEN and not file:
                standing = Standing.MISSING
            elif standing is Standing.PROVEN:
                read_policy(data)[0].check_fits(config, "observation", "action", "step_s")
        except Misfit as error:
            standing, why = Standing.MISFIT, f"it was made for {error.made_for}"
        except PolicyError as error:
            standing, why = Standing.DAMAGED, str(error)
        yield Ranked(record, standing, file, why)


def best_of(run: RunDir, config: Config, *, only_real: bool = False) -> tuple[Path, Stint]:
    """Return the best policy that fits ``config``, with its record, or raise PolicyError."""
    passed = []
    for each in ranking(run, config, record_of(run, only_real=only_real)):
        if each.standing is Standing.PROVEN and each.file:
            return each.file, each.record
        passed.append(each)
    listing = f"rc-car-rl policies {quote(str(run.path))}"
    raise PolicyError(f"{why_none(passed)}. `{listing}` lists the record")


def why_none(ranked: list[Ranked]) -> str:
    """Say why none of the policies that have driven is the best."""
    if not ranked:
        return "no policy has a record on this car"
    if unfit := next((each for each in ranked if each.standing is Standing.MISFIT), None):
        return f"no proven policy fits. The best is {unfit.record.policy_version}, and {unfit.why}"
    return f"no usable policy has gone {_LEAST_M:g} m here, and {PROVEN_M:g} m more for each mishap"


def policy_named(path: Path, config: Config | None = None) -> Path:
    """Return the file that a POLICY stands for: itself, a run's newest, or that of ``RUN/best``.

    The best must fit ``config``, or else its run's own. ``start`` is the package's file.
    """
    if is_start(path):
        return START_FILE
    if path.name != BEST or path.exists():
        return policy_path(path)
    if not (run := RunDir(path.parent)).has_config:
        raise PolicyError(f"{path.parent} is no run, so name one, as in runs/car/{BEST}")
    return best_of(run, config or run.load_config(None, []))[0]


@cache
def _bound_for_a_metre(mishaps: int) -> float:
    return interval(1.0, mishaps)[0]

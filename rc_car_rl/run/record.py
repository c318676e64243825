"""What each policy has done on this car: in its own bags, after the edits, and in its totals."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from pydantic import TypeAdapter

from rc_car_rl.bags.format import Summary
from rc_car_rl.bags.steps import open_own_bag
from rc_car_rl.bags.stints import ID_DIGITS, Stint
from rc_car_rl.run.cache_log import CacheLog
from rc_car_rl.run.decisions import decisions_in
from rc_car_rl.run.directory import RunDir
from rc_car_rl.run.edited_bags import EditedBag, edited_bags
from rc_car_rl.run.edits import read_edits
from rc_car_rl.run.entry import Entry
from rc_car_rl.run.policies import id_of
from rc_car_rl.run.totals import summed, totals_of

log = logging.getLogger(__name__)

_STINTS = TypeAdapter(list[Stint])
_COUNTS = "crashes", "takeovers", "mishaps"


def record_of(run: RunDir, *, only_real: bool = False) -> list[Stint]:
    """Return each policy's sum. Simulated drives count only in a run that has no real one.

    Uploads and imports are other cars' driving, and so are never read.
    """
    totals, driven = totals_of(run), run.driven()
    is_real = only_real or bool(totals.real) or not all(summary.simulated for summary in driven)
    edits, older = edited_bags(read_edits(run.edits)), _OlderBags(run)
    stints = list(totals.real if is_real else totals.simulated)
    for summary in driven:
        if summary.human or not any(summary.policy_versions) or summary.simulated == is_real:
            continue
        recorded = older.stints_of(summary) if summary.stints is None else summary.stints
        edited = edits.get(summary.copy_name)
        counted = list(_after_edits(recorded, summary, edited)) if edited else recorded
        if not summary.is_clip:
            stints += counted
        elif edited:  # The totals have its steps already, so only a correction is news.
            stints += [_counts_of(stint, 1) for stint in counted]
            stints += [_counts_of(stint, -1) for stint in recorded]
    return [
        total.model_copy(update={key: max(getattr(total, key), 0) for key in _COUNTS})
        for total in summed(stint for stint in stints if stint.policy_id)
    ]


def with_stints(run: RunDir, summary: Summary) -> Summary:
    """Return a summary that says all that the record needs, so that its bag may be freed."""
    if summary.stints is not None or not any(summary.policy_versions):
        return summary
    return summary.model_copy(update={"stints": _OlderBags(run).stints_of(summary)})


def _counts_of(stint: Stint, sign: int) -> Stint:
    bare = Stint(policy_id=stint.policy_id, policy_version=stint.policy_version)
    return bare.model_copy(update={key: sign * getattr(stint, key) for key in _COUNTS})


def _after_edits(stints: Sequence[Stint], summary: Summary, edited: EditedBag) -> Iterator[Stint]:
    """Yield the parts of a bag's stints that lie in episodes which count, with the user's ends."""
    for entry in edited.entries(Path(), summary, "train"):
        if entry.status == "excluded" or not entry.labelled:
            continue
        first, end, after = entry.piece.first, entry.piece.first + entry.steps, 0
        for stint in stints:
            before, after = after, after + stint.steps
            if (steps := min(after, end) - max(before, first)) > 0:
                share = steps / stint.steps
                part = {key: share * getattr(stint, key) for key in ("metres", "fair_m", "net_m")}
                counts = _ending(entry, stint) if end <= after else dict.fromkeys(_COUNTS, 0)
                yield stint.model_copy(update={"steps": steps, **part, **counts})


def _ending(entry: Entry, stint: Stint) -> dict[str, int]:
    if entry.is_last and entry.end == entry.summary.end and not entry.is_marked:
        return {key: getattr(stint, key) for key in _COUNTS}
    crashes, takeovers = int(entry.crashed), int(entry.end == "takeover")
    return {"crashes": crashes, "takeovers": takeovers, "mishaps": crashes + takeovers}


class _OlderBags:
    """The stints of bags from before format 9, which name a policy only by its version."""

    def __init__(self, run: RunDir) -> None:
        self._run, self._log = run, CacheLog(run.cache / "stints")
        self._known = dict(line.split(b" ", 1) for line in self._log.new_lines())
        self._taken = cache(partial(_ids_taken, run))
        self._id_of = cache(self._find_id)

    def stints_of(self, summary: Summary) -> list[Stint]:
        return [
            stint.model_copy(update={"policy_id": self._id_of(stint.policy_version)})
            for stint in self._read(summary)
        ]

    def _read(self, summary: Summary) -> list[Stint]:
        if text := self._known.get(key := summary.sha256.encode()):
            return _STINTS.validate_json(text)
        try:
            stints = open_own_bag(self._run.drives[summary.kind] / summary.id).stints(summary)
        except Exception:  # zstd and CDR each have errors of their own
            return [_from_the_summary(summary)]
        _say_once_that_it_reads()
        self._log.add(key + b" " + _STINTS.dump_json(stints))
        return stints

    def _find_id(self, version: int) -> str:
        """Return nothing for a number that two policies have driven under, as in a fleet."""
        if ids := self._taken().get(version):
            return min(ids) if len(ids) == 1 else ""
        with suppress(OSError):
            return id_of(self._run.policy_file(version).read_bytes())
        return ""


@cache
def _say_once_that_it_reads() -> None:
    log.info("reading the bags of an earlier release for their policies' record, once")


def _ids_taken(run: RunDir) -> dict[int, set[str]]:
    ids = defaultdict(set)
    for said in decisions_in(run.decisions):
        if said.verdict == "taken" and said.policy:
            ids[said.policy].add(said.sha256[:ID_DIGITS])
    return ids


def _from_the_summary(summary: Summary) -> Stint:
    """Return what is known of a bag whose steps are freed or damaged.

    Its end goes to its newest policy, and its metres to that only if no other drove in it.
    """
    is_alone = len(summary.policy_versions) == 1
    metres = summary.metres if is_alone else 0.0
    crashes, takeovers = int(summary.end == "collision"), int(summary.end == "takeover")
    return Stint(
        policy_version=max(summary.policy_versions),
        steps=summary.steps,
        metres=metres,
        crashes=crashes,
        takeovers=takeovers,
        fair_m=metres,
        net_m=metres,
        mishaps=crashes + takeovers,
    )

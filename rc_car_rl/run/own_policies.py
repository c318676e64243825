"""The policies that belong to a run: its trainer's, and the one that its uploader fetched.

They are known by where they lie and by nothing in them. So a copy of a run is a run of its own,
and nothing that is said on the network can pass for one.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from rc_car_rl.core.files import stamp_of
from rc_car_rl.run.decisions import decisions_in, digest_of
from rc_car_rl.run.directory import RunDir, bags_in


def candidates_in(run: RunDir) -> Iterator[Path]:
    """Yield the newest, then the one that the sampler last took, and then the older ones.

    A fetched policy is the newest for as long as it is there, since the run's own trainer moves
    it aside with each policy that it promotes.
    """
    promoted = run.promoted_policies()
    if newest := run.fleet_policy if run.fleet_policy.exists() else next(promoted, None):
        yield newest
    if run.sampler_policy.exists():
        yield run.sampler_policy
    yield from promoted


def state_of(run: RunDir) -> object:
    """Return a value that changes when a policy comes, goes or is withdrawn."""
    places = run.policies, run.decisions, run.fleet_policy, run.fleet_decisions
    return list(map(stamp_of, places))


def has_had_a_policy(run: RunDir) -> bool:
    """A ``sampler.policy`` counts once the run has driven."""
    files = run.fleet_policy, run.sampler_policy, run.checkpoint
    if run.newest_version() or any(file.exists() for file in files):
        return True
    verdicts = {said.verdict for said in decisions_in(run.decisions)}
    return "promoted" in verdicts or ("taken" in verdicts and bool(bags_in(run.bags)))


def knows(run: RunDir, policy: bytes) -> bool:
    """Whether this run, or the one that it uploads to, has decided anything about a policy."""
    digest = digest_of(policy).encode()
    for file in (run.decisions, run.fleet_decisions):
        with suppress(OSError):
            if digest in file.read_bytes():
                return True
    return False

"""Which policy a run drives with: its trainer's, or the one that its uploader fetched.

A run's policies are known by where they lie and by nothing in them. So a copy of a run is a run of
its own, and nothing that is said on the network can pass for one of its policies.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from rc_car_rl.core.errors import RcCarError
from rc_car_rl.core.files import stamp_of
from rc_car_rl.run.decisions import decisions_in, digest_of
from rc_car_rl.run.directory import RunDir, bags_in

MAX_BYTES = 512 * 1024 * 1024  # of a policy, or any other file of tensors


def policy_path(path: Path) -> Path:
    """Return a policy file's path as it is, or a run directory's newest promoted policy."""
    if not path.is_dir():
        return path
    run = RunDir(path)
    if file := run.promoted_policy():
        return file
    if run.newest_version():
        raise RcCarError(
            f"every policy of {path} is withdrawn, as {run.decisions} says; "
            f"`rc-car-rl train {path} --updates 100` makes another"
        )
    raise RcCarError(f"{path} has no policy yet; `rc-car-rl train {path}` makes one from its bags")


def policy_candidates(run: RunDir) -> Iterator[Path]:
    """Yield the newest policy, then the one that the sampler last took, and then the older ones.

    A fetched policy is the newest for as long as it is there, since the run's own trainer moves
    it aside with each policy that it promotes.
    """
    promoted = run.promoted_policies()
    if newest := run.fleet_policy if run.fleet_policy.exists() else next(promoted, None):
        yield newest
    if run.sampler_policy.exists():
        yield run.sampler_policy
    yield from promoted


def policies_stamp(run: RunDir) -> object:
    """Return a value that changes when a policy comes, goes or is withdrawn."""
    places = run.policies, run.decisions, run.fleet_policy, run.fleet_decisions
    return list(map(stamp_of, places))


def has_had_a_policy(run: RunDir) -> bool:
    """Return whether the run ever had a policy. A ``sampler.policy`` counts once it has driven."""
    files = run.fleet_policy, run.sampler_policy, run.checkpoint
    if run.newest_version() or any(file.exists() for file in files):
        return True
    verdicts = {said.verdict for said in decisions_in(run.decisions)}
    return "promoted" in verdicts or ("taken" in verdicts and bool(bags_in(run.bags)))


def has_decided_on(run: RunDir, policy: bytes) -> bool:
    """Return whether this run, or the one that it uploads to, has a decision about a policy."""
    digest = digest_of(policy).encode()
    for file in (run.decisions, run.fleet_decisions):
        with suppress(OSError):
            if digest in file.read_bytes():
                return True
    return False

"""Which policy a run drives with: its trainer's, or the one that its uploader fetched.

A run's policies are known by where they lie and by nothing in them. So a copy of a run is a run of
its own, and nothing that is said on the network can pass for one of its policies.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from rc_car_rl.bags.stints import ID_DIGITS
from rc_car_rl.core.errors import RcCarError
from rc_car_rl.core.files import stamp_of, write_whole
from rc_car_rl.run.decisions import decisions_in, digest_of
from rc_car_rl.run.directory import RunDir, bags_in, versions_in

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


def promoted_between(run: RunDir, older: int, newer: int) -> Iterator[tuple[int, bytes]]:
    """Yield the versions and the bytes of the run's own policies that came between two."""
    # A fetched policy's version says nothing about the run's own.
    for version in [] if run.fleet_policy.exists() else versions_in(run.policies):
        if older < version < newer:
            with suppress(OSError), run.policy_file(version).open("rb") as file:
                yield version, file.read(MAX_BYTES)


def id_of(policy: bytes) -> str:
    """Return the name by which bags know a policy. In a fleet, a version may name several."""
    return digest_of(policy)[:ID_DIGITS]


def kept_in(run: RunDir) -> Path:
    """Return the folder for policies that came from elsewhere to drive the run's car."""
    return run.policies / "kept"


def keep_policy(run: RunDir, policy: bytes) -> Path:
    file = kept_in(run) / f"{id_of(policy)}.safetensors"
    if not (file.is_file() and file.read_bytes() == policy):
        write_whole(file, policy)
    return file


def keep_unless_own(run: RunDir, policy: bytes, version: int) -> None:
    """See that the run holds a policy that is to drive, since it may turn out to be the best."""
    own = run.policy_file(version)
    if not (own.is_file() and own.read_bytes() == policy):
        keep_policy(run, policy)


def find_policy(run: RunDir, policy_id: str, version: int) -> Path | None:
    """Return the run's file of that policy. Earlier releases kept only the last that they took."""
    files = run.policy_file(version), kept_in(run) / f"{policy_id}.safetensors"
    for file in (*files, run.sampler_policy, run.fleet_policy, run.outdated_fleet_policy):
        with suppress(OSError):
            if file.stat().st_size <= MAX_BYTES and id_of(file.read_bytes()) == policy_id:
                return file
    return None


def own_policies(run: RunDir) -> set[tuple[str, int]]:
    """Return the id and the version of each policy that the run's own trainer has promoted."""
    return {(id_of(run.policy_file(n).read_bytes()), n) for n in versions_in(run.policies)}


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

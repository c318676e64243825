"""The way back from a trainer's run: its newest promoted policy, and its withdrawals."""

from pathlib import Path

from rc_car_rl.core.files import free_mb, stamp_of, write_whole
from rc_car_rl.run.decisions import Withdrawals, digest_of
from rc_car_rl.run.directory import RunDir, version_of
from rc_car_rl.run.policies import MAX_BYTES
from rc_car_rl.run.remote_run import RemoteFile, RemoteRun, UploadError


class PolicyFetcher:
    """Copies a trainer's policy and withdrawals to ``fleet/``, where the sampler finds them.

    It fetches a policy once, so a trainer that has fallen silent doesn't overrule a newer one
    that the car's own trainer has made.
    """

    def __init__(self, run: RunDir, remote: RemoteRun, min_free_mb: int) -> None:
        self._run, self._remote, self._min_free_mb = run, remote, min_free_mb
        self._decisions: RemoteFile | None = None
        self._last_match: object = None  # the trainer's file and the car's, as they last matched
        self._digests: dict[RemoteFile, str] = {}

    def fetch(self) -> int | None:
        """Return the version of the policy that it brought, or None where there is no news."""
        run = self._run
        folder, log = run.policies.name, run.decisions.name
        wanted = [f"/{log}", f"/{folder}/", f"/{folder}/v*.safetensors"]
        listed = self._remote.look_for(wanted, "fetch from")
        policies = {version: file for file in listed if (version := version_of(Path(file.path)))}
        if not policies:
            return None
        # The decisions come first, so that a policy never arrives ahead of its withdrawal.
        decisions = next((file for file in listed if file.path == log), None)
        if not decisions:
            run.fleet_decisions.unlink(missing_ok=True)
        elif decisions != self._decisions:
            write_whole(run.fleet_decisions, self._read(decisions))
        self._decisions = decisions
        withdrawn = Withdrawals(run.fleet_decisions)
        for version, file in sorted(policies.items(), reverse=True):
            if file in self._digests and withdrawn.has_digest(self._digests[file], version):
                continue
            if self._last_match == (file, stamp_of(run.fleet_policy)):
                break
            data = self._read(file)
            self._digests[file] = digest_of(data)
            if not withdrawn.has(data, version):
                is_news = self._keep(data)
                self._last_match = file, stamp_of(run.fleet_policy)
                return version if is_news else None
        return None

    def _keep(self, policy: bytes) -> bool:
        """Save a fetched policy, and return whether it is new to the car."""
        current, outdated = self._run.fleet_policy, self._run.outdated_fleet_policy
        if any(file.exists() and file.read_bytes() == policy for file in (current, outdated)):
            return False
        outdated.unlink(missing_ok=True)
        write_whole(current, policy)
        return True

    def _read(self, file: RemoteFile) -> bytes:
        name = self._remote.place + file.path
        draft = self._run.fleet_policy.with_name(".fetching")
        if file.size > MAX_BYTES:
            raise UploadError(f"{name} is over the limit of {MAX_BYTES >> 20} MiB")
        if free_mb(draft) - file.size / 1e6 < self._min_free_mb:
            raise UploadError(f"{name} would leave less than sampler.min_free_mb on the disk")
        draft.parent.mkdir(parents=True, exist_ok=True)
        draft.unlink(missing_ok=True)  # a killed fetch may have left one
        try:
            self._remote.fetch(file, draft)
            return draft.read_bytes()
        finally:
            draft.unlink(missing_ok=True)

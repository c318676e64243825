"""Where a run keeps its policies, and which of them is its newest."""

import re
from collections.abc import Iterator
from pathlib import Path

from rc_car_rl.core.errors import RcCarError
from rc_car_rl.run.decisions import Withdrawals

MAX_BYTES = 512 * 1024 * 1024  # of a policy, or any other file of tensors


class PolicyStore:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.policies = self.path / "policies"
        self.held_back = self.policies / "held_back"
        self.decisions = self.path / "decisions.jsonl"

    def policy_file(self, version: int) -> Path:
        return self.policies / f"v{version:06d}.safetensors"

    def newest_version(self) -> int:
        """That was promoted. 0 where there is no policy."""
        return max(versions_in(self.policies), default=0)

    def promoted_policy(self) -> Path | None:
        return next(self.promoted_policies(), None)

    def promoted_policies(self) -> Iterator[Path]:
        """Newest first, without those that this run's sampler has withdrawn."""
        withdrawn = Withdrawals(self.decisions)
        for version in sorted(versions_in(self.policies), reverse=True):
            file = self.policy_file(version)
            if not (withdrawn and withdrawn.has(file.read_bytes(), version)):
                yield file


def versions_in(folder: Path) -> list[int]:
    return [version for file in folder.glob("*.safetensors") if (version := version_of(file))]


def version_of(file: Path) -> int:
    """Return the version in a policy's file name, or 0 for any other name."""
    name = re.fullmatch(r"v(\d{6,})\.safetensors", file.name)
    return int(name[1]) if name else 0


def policy_path(path: Path) -> Path:
    """A policy file as it is, or a run directory's newest promoted policy."""
    if not path.is_dir():
        return path
    store = PolicyStore(path)
    if not (file := store.promoted_policy()):
        if store.newest_version():
            raise RcCarError(
                f"every policy of {path} is withdrawn, as {store.decisions} says; "
                f"`rc-car-rl train {path} --updates 100` makes another"
            )
        raise RcCarError(
            f"{path} has no policy yet; `rc-car-rl train {path}` makes one from its bags"
        )
    return file

"""The run's log of what became of each policy, and why."""

import hashlib
import logging
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

log = logging.getLogger(__name__)

# The trainer's two, and then the sampler's.
Verdict = Literal["promoted", "held_back", "taken", "refused", "withdrawn"]


class Decision(BaseModel):
    version: int = 1  # of this format
    policy: int | None  # None for a file that can't be read
    sha256: str
    verdict: Verdict
    reason: str


def digest_of(policy: bytes) -> str:
    return hashlib.sha256(policy).hexdigest()


def note(file: Path, version: int | None, policy: bytes, verdict: Verdict, reason: str) -> None:
    """A full disk must not keep a bad policy at the wheel, so a failure to write is only said."""
    decision = Decision(policy=version, sha256=digest_of(policy), verdict=verdict, reason=reason)
    level = logging.DEBUG if verdict in ("promoted", "taken") else logging.WARNING
    name = f"policy {version}" if version else "a policy"
    log.log(level, "%s is %s: %s", name, verdict.replace("_", " "), reason)
    try:
        with file.open("a+b", buffering=0) as stream:
            stream.seek(max(stream.tell() - 1, 0))
            was_cut = stream.read(1) not in (b"", b"\n")
            stream.write(b"\n" * was_cut + decision.model_dump_json().encode() + b"\n")
    except OSError as error:
        log.warning("can't write to %s: %s", file, error.strerror)


def decisions_in(file: Path) -> list[Decision]:
    """Oldest first. A line that a kill cut short is passed over."""
    found = []
    with suppress(FileNotFoundError), file.open("rb") as lines:
        for line in lines:
            with suppress(ValueError):
                found.append(Decision.model_validate_json(line))
    return found


def withdrawn_in(file: Path) -> set[str]:
    return {decision.sha256 for decision in decisions_in(file) if decision.verdict == "withdrawn"}

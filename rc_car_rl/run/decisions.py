"""The run's log of what became of each policy, and why."""

import hashlib
import logging
import os
import re
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

log = logging.getLogger(__name__)

# The trainer gives the first two verdicts, and the sampler the rest.
Verdict = Literal["promoted", "held_back", "taken", "refused", "withdrawn"]

_HARMLESS = re.compile(r'"(promoted|held_back|taken|refused)')
# By braces and not by lines, so that no kind of line end, or the lack of one, joins two decisions.
_BETWEEN_RECORDS = re.compile(r'(?=\{\s*"\w)|(?<=\})\s*[\r\n]')
_DIGITS = 16  # at either end of a digest, which tell a policy where the other end is damaged


class Decision(BaseModel):
    version: int = 1  # of this format
    policy: int | None  # None for a file that can't be read
    verdict: Verdict  # early in the line, so that one that is cut short still has it
    sha256: str
    reason: str


def digest_of(policy: bytes) -> str:
    return hashlib.sha256(policy).hexdigest()


def note(file: Path, version: int | None, policy: bytes, verdict: Verdict, reason: str) -> None:
    """Append a decision. A failure is only logged, or a full disk would keep a bad policy."""
    decision = Decision(policy=version, sha256=digest_of(policy), verdict=verdict, reason=reason)
    level = logging.DEBUG if verdict in ("promoted", "taken") else logging.WARNING
    name = f"policy {version}" if version else "a policy"
    log.log(level, "%s is %s: %s", name, verdict.replace("_", " "), reason)
    try:
        with file.open("a+b") as stream:
            stream.seek(max(stream.tell() - 1, 0))
            if stream.read(1) not in (b"", b"\n"):
                stream.write(b"\n")
            stream.write(decision.model_dump_json().encode() + b"\n")
            if verdict == "withdrawn":
                stream.flush()
                os.fsync(stream.fileno())
    except OSError as error:
        log.warning("can't write to %s: %s", file, error.strerror)


def decisions_in(file: Path) -> list[Decision]:
    """Return the decisions that are whole, oldest first."""
    found = []
    for record in _records(file):
        with suppress(ValueError):
            found.append(Decision.model_validate_json(record))
    return found


class Withdrawals:
    """The policies that must not drive again.

    It fails safe: a line withdraws the policy that it names unless it shows another verdict.
    A line that has lost its digest names a policy by its version.
    """

    def __init__(self, *files: Path) -> None:
        self._ends: set[str] = set()
        self._versions: set[int] = set()
        for file in files:
            self._read(file)

    def _read(self, file: Path) -> None:
        for record in map(str.lower, _records(file)):
            is_clear = '"withdrawn"' in record
            if _HARMLESS.search(record) and not is_clear:
                continue
            if digests := re.findall(f"[0-9a-f]{{{_DIGITS},}}", record):
                self._ends.update(*map(_ends_of, digests))
            elif version := re.search(r'"policy"\s*:\s*(\d{1,18})', record):
                self._versions.add(int(version[1]))
            else:
                continue
            if not is_clear:
                _warn_once(file, record.strip()[:60])

    def __bool__(self) -> bool:
        return bool(self._ends or self._versions)

    def has(self, policy: bytes, version: int) -> bool:
        return self.has_digest(digest_of(policy), version)

    def has_digest(self, digest: str, version: int) -> bool:
        return version in self._versions or not self._ends.isdisjoint(_ends_of(digest))


def _records(file: Path) -> list[str]:
    """Return each decision's text. Zeros, from UTF-16 or from a power cut, are left out."""
    try:
        text = file.read_bytes().replace(b"\0", b"").decode(errors="replace")
    except FileNotFoundError:
        return []
    return _BETWEEN_RECORDS.split(text)


def _ends_of(digest: str) -> set[str]:
    return {digest[:_DIGITS], digest[-_DIGITS:]}


@cache
def _warn_once(file: Path, line: str) -> None:
    log.warning(
        "a line of %s has lost its verdict, so its policy counts as withdrawn; delete the line to "
        "let it drive: %s",
        file,
        line,
    )

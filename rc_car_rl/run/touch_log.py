"""A simulated run's true touches. Its bags lack the backups, and the speed at an impact."""

import json
import logging
from contextlib import suppress
from functools import partial
from pathlib import Path

from rc_car_rl.core.files import append_whole
from rc_car_rl.run.directory import RunDir, bags_in
from rc_car_rl.sim.touches import Contact, TouchMeter, hard_hits, touches

log = logging.getLogger(__name__)

_NAME = "touches.jsonl"


def log_touches(meter: TouchMeter, run: RunDir) -> None:
    """Keep what the meter finds, unless the run has driven without a log: a part would mislead."""
    file = run.path / _NAME
    if run.path.is_dir() and not bags_in(run.bags):
        file.write_bytes(b"")
    if file.is_file():
        meter.on_contact = partial(_append, file)


def hard_hits_in(run: RunDir) -> int | None:
    """Return the hard hits of all that the run has driven, or None where it has no log."""
    contacts = _contacts_in(run)
    return None if contacts is None else hard_hits(contacts)


def touches_in(run: RunDir) -> int | None:
    """Return all its touches, the hard hits among them, or None where it has no log."""
    contacts = _contacts_in(run)
    return None if contacts is None else touches(contacts)


def _contacts_in(run: RunDir) -> list[Contact] | None:
    file = run.path / _NAME
    if not file.is_file():
        return None
    contacts = []
    for line in file.read_bytes().splitlines():
        with suppress(ValueError, KeyError, TypeError):  # a power cut may tear a line
            facts = json.loads(line)
            contacts.append(Contact(float(facts["speed_mps"]), bool(facts["is_new"])))
    return contacts


def _append(file: Path, contact: Contact) -> None:
    line = json.dumps({"version": 1, **contact._asdict()})
    try:
        with file.open("ab", buffering=0) as stream:
            append_whole(stream, f"{line}\n".encode())
    except OSError as error:  # It is for the sampler to stop a run whose disk is full.
        log.warning("a touch is missing from %s: %s", file, error.strerror)

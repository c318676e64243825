"""The car's end of an upload: edits and finished bags to a trainer's run, with rsync.

It keeps no record of what it has sent. What the trainer's run lists is what has arrived.
"""

import hashlib
import logging
import tempfile
from collections.abc import Callable
from pathlib import Path

from rc_car_rl.bags.format import METADATA_FILE, is_finished, mcap_of, read_summary
from rc_car_rl.bags.freed import is_freed
from rc_car_rl.bags.reader import verify
from rc_car_rl.core.errors import BagError, DamagedBag, RcCarError
from rc_car_rl.run.directory import RunDir, bags_in
from rc_car_rl.run.edits import SENT_EDITS, read_edits
from rc_car_rl.run.last_upload import note_upload
from rc_car_rl.run.quarantine import put_in_quarantine
from rc_car_rl.run.remote_run import RemoteRun, UploadError

log = logging.getLogger(__name__)

_BAGS_AT_ONCE = 20


class Uploader:
    """Sends a run's bags and edits. A transfer ends as soon as ``give_up`` returns True."""

    def __init__(self, run: RunDir, to: str, give_up: Callable[[], bool]) -> None:
        self._run = run
        self.remote = RemoteRun(run, to, give_up)
        self._done: set[Path] = set()
        self._pending: dict[str, Path] = {}
        self._edits_sent = b""
        self._is_noted = False
        self.sent = 0

    @property
    def pending(self) -> int:
        """Return how many bags the trainer has yet to take, whether or not they were sent."""
        return len(self._pending)

    def upload(self) -> None:
        """Send every finished bag that the trainer's run lacks.

        The edits go first, so that an excluded rollout is never learned from.
        """
        self._find_new_bags()
        self._send_edits()
        if not self._pending:
            return
        run, listed = self._run, self._list()
        if not self._is_noted:
            note_upload(run, self.remote.place)
            self._is_noted = True
        if run.config_file.name not in listed and not self.sent:
            log.warning(
                "no trainer has run in %s yet; if that is a typo, correct it", self.remote.place
            )
        for name in [name for name in self._pending if f"{run.uploads.name}/{name}" in listed]:
            del self._pending[name]
        waiting = {
            name
            for name in self._pending
            if f"{run.incoming.name}/{name}/{METADATA_FILE}" in listed
        }
        missing = [name for name in self._pending if name not in waiting]
        for start in range(0, len(missing), _BAGS_AT_ONCE):
            self._send(
                [name for name in missing[start : start + _BAGS_AT_ONCE] if self._is_whole(name)]
            )

    def _find_new_bags(self) -> None:
        for bag in bags_in(*self._run.drives.values()):
            if bag not in self._done and is_finished(bag):
                self._done.add(bag)
                try:
                    self._pending[read_summary(bag).copy_name] = bag
                except BagError as error:
                    self._refuse(bag, error)

    def _send_edits(self) -> None:
        """Send the edits in a file named for its content, so that no car overwrites another's."""
        edits = self._run.edits
        if not edits.exists() or (data := edits.read_bytes()) == self._edits_sent:
            return
        try:
            read_edits(edits)
        except RcCarError as error:
            raise UploadError(str(error)) from None
        with tempfile.TemporaryDirectory(prefix="rc_car_rl-") as copy:
            (folder := Path(copy, self._run.incoming.name, SENT_EDITS)).mkdir(parents=True)
            (folder / f"{hashlib.sha256(data).hexdigest()[:16]}.jsonl").write_bytes(data)
            self.remote.send(str(folder.parent), [])
        self._edits_sent = data

    def _is_whole(self, name: str) -> bool:
        try:
            verify(self._pending[name])
        except BagError as error:
            self._refuse(self._pending.pop(name), error)
        return name in self._pending

    def _refuse(self, bag: Path, error: BagError) -> None:
        if isinstance(error, DamagedBag):
            put_in_quarantine(bag, error, self._run.quarantine)
        elif not is_freed(bag):
            log.warning("not sending %s: %s", bag, error)

    def _list(self) -> set[str]:
        uploads, incoming = self._run.uploads.name, self._run.incoming.name
        # An hour makes a hundred bags, so after the first time only a few are asked about.
        names = list(self._pending) if len(self._pending) <= _BAGS_AT_ONCE else ["*"]
        wanted = [f"/{self._run.config_file.name}", f"/{uploads}/", f"/{incoming}/"]
        for name in names:
            wanted += [f"/{uploads}/{name}/", f"/{incoming}/{name}/"]
        wanted.append(f"/{incoming}/*/{METADATA_FILE}")
        return {found.path for found in self.remote.look_for(wanted, "upload to")}

    def _send(self, names: list[str]) -> None:
        """Send these bags. ``metadata.yaml`` says that a bag is finished, so it goes last."""
        if not names:
            return
        with tempfile.TemporaryDirectory(prefix="rc_car_rl-") as links:
            for name in names:
                bag, folder = self._pending[name], Path(links, self._run.incoming.name, name)
                folder.mkdir(parents=True)
                for file in (mcap_of(bag), bag / METADATA_FILE):
                    (folder / file.name).symlink_to(file.absolute())
            options = ["--copy-links", "--ignore-times", "--partial-dir=.partial", "--chmod=u+w"]
            for part in ("--exclude=" + METADATA_FILE, "--exclude=*.mcap"):
                self.remote.send(f"{links}/{self._run.incoming.name}", [*options, part])
        self.sent += len(names)

"""The car's end of an upload: edits and finished bags to a trainer's run, with rsync.

It keeps no record of its own. What the trainer's run lists is what has arrived.
"""

import hashlib
import logging
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from rc_car_rl.bags.format import METADATA_FILE, is_finished, mcap_of, read_summary
from rc_car_rl.bags.reader import verify
from rc_car_rl.core.errors import BagError, ConfigError, DamagedBag, RcCarError
from rc_car_rl.training.edits import SENT_EDITS, read_edits
from rc_car_rl.training.run_dir import RunDir, bags_in

log = logging.getLogger(__name__)

_BATCH = 20
_SILENCE_S = 15
_NOT_ALL_LISTED = (23, 24)  # rsync's exit codes for a missing folder, and for a vanished file


class UploadError(RcCarError):
    """This try failed, and a later one may not."""


class Uploader:
    """``give_up`` is asked while rsync runs."""

    def __init__(self, run: RunDir, to: str, give_up: Callable[[], bool]) -> None:
        if not to:
            raise ConfigError("it needs the trainer's run: -p to:=HOST:FOLDER")
        if not shutil.which("rsync"):
            raise RcCarError("uploading needs rsync: sudo apt install rsync")
        self._run, self._give_up = run, give_up
        is_remote = ":" in to.partition("/")[0]
        self._to = (to if is_remote else str(Path(to).expanduser().absolute())).rstrip("/") + "/"
        if Path(self._to).resolve() == run.path.resolve():
            raise ConfigError(f"{to} is the car's own run, where a trainer reads bags already")
        if to.endswith(":"):  # or the slash would turn the home folder into the root
            self._to = to
        self._is_daemon = is_remote and ("::" in to or to.startswith("rsync://"))
        self._done: set[Path] = set()
        self._pending: dict[str, Path] = {}
        self._edits_sent = b""
        self.sent = 0

    @property
    def pending(self) -> int:
        """Bags that the trainer has yet to take, whether or not they have been sent."""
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
        if run.config_file.name not in listed and not self.sent:
            log.warning("no trainer has run in %s yet; if that is a typo, correct it", self._to)
        for name in [name for name in self._pending if f"{run.uploads.name}/{name}" in listed]:
            del self._pending[name]
        waiting = {
            name
            for name in self._pending
            if f"{run.incoming.name}/{name}/{METADATA_FILE}" in listed
        }
        missing = [name for name in self._pending if name not in waiting]
        for start in range(0, len(missing), _BATCH):
            self._send([name for name in missing[start : start + _BATCH] if self._is_whole(name)])

    def _find_new_bags(self) -> None:
        for bag in bags_in(*self._run.drives.values()):
            if bag not in self._done and is_finished(bag):
                self._done.add(bag)
                try:
                    self._pending[read_summary(bag).copy_name] = bag
                except BagError as error:
                    self._refuse(bag, error)

    def _send_edits(self) -> None:
        """The file is named for its content, so that cars don't overwrite each other's."""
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
            self._rsync([], [str(folder.parent), self._to])
        self._edits_sent = data

    def _is_whole(self, name: str) -> bool:
        try:
            verify(self._pending[name])
        except BagError as error:
            self._refuse(self._pending.pop(name), error)
        return name in self._pending

    def _refuse(self, bag: Path, error: BagError) -> None:
        if isinstance(error, DamagedBag):
            self._run.put_in_quarantine(bag, error)
        else:
            log.warning("not sending %s: %s", bag, error)

    def _list(self) -> set[str]:
        uploads, incoming = self._run.uploads.name, self._run.incoming.name
        # An hour makes a hundred bags, so after the first time only a few are asked about.
        names = list(self._pending) if len(self._pending) <= _BATCH else ["*"]
        wanted = [f"/{self._run.config_file.name}", f"/{uploads}/", f"/{incoming}/"]
        for name in names:
            wanted += [f"/{uploads}/{name}/", f"/{incoming}/{name}/"]
        wanted.append(f"/{incoming}/*/{METADATA_FILE}")
        options = ["--list-only", *(f"--include={path}" for path in wanted), "--exclude=*"]
        listing = self._rsync(options, [self._to], _NOT_ALL_LISTED)
        return {line.split()[-1] for line in listing.splitlines() if line.strip()}

    def _send(self, names: list[str]) -> None:
        """``metadata.yaml`` says that a bag is finished, so it follows in a call of its own."""
        with tempfile.TemporaryDirectory(prefix="rc_car_rl-") as links:
            for name in names:
                bag, folder = self._pending[name], Path(links, self._run.incoming.name, name)
                folder.mkdir(parents=True)
                for file in (mcap_of(bag), bag / METADATA_FILE):
                    (folder / file.name).symlink_to(file.absolute())
            paths = [f"{links}/{self._run.incoming.name}", self._to]
            options = ["--copy-links", "--ignore-times", "--partial-dir=.partial", "--chmod=u+w"]
            for part in ("--exclude=" + METADATA_FILE, "--exclude=*.mcap") if names else ():
                self._rsync([*options, part], paths)
        self.sent += len(names)

    def _rsync(self, options: list[str], paths: list[str], fine: tuple[int, ...] = ()) -> str:
        command = ["rsync", "--recursive", f"--timeout={_SILENCE_S}", *options]
        command += [f"--contimeout={_SILENCE_S}"] * self._is_daemon
        # Nobody is there to type a password.
        ssh = f"ssh -o BatchMode=yes -o ConnectTimeout={_SILENCE_S}"
        with subprocess.Popen(
            [*command, "--", *paths],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            errors="replace",
            env={"RSYNC_RSH": ssh, **os.environ},
            start_new_session=True,
        ) as rsync:
            output, errors = self._await(rsync)
        if rsync.returncode not in (0, *fine):
            cause = next(iter(errors.strip().splitlines()), f"exit code {rsync.returncode}")
            raise UploadError(f"can't upload to {self._to}: {cause}")
        return output

    def _await(self, rsync: "subprocess.Popen[str]") -> tuple[str, str]:
        try:
            while not self._give_up():
                try:
                    return rsync.communicate(timeout=0.2)
                except subprocess.TimeoutExpired:
                    continue
            raise UploadError("stopped in the middle of an upload, which the next start finishes")
        finally:
            rsync.terminate()

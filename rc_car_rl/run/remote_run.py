"""A trainer's run as a car reaches it, with rsync."""

import os
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from rc_car_rl.core.errors import ConfigError, RcCarError
from rc_car_rl.core.files import expanded
from rc_car_rl.run.directory import RunDir

_SILENCE_S = 15
_CHECKSUMS_S = 600  # rsync is silent while it reads the files that it compares
_GROWTH_BYTES = 1 << 20  # a log may get more lines between its listing and its copying
_NOT_ALL_LISTED = (23, 24)  # rsync's exit codes for a missing folder, and for a vanished file


class UploadError(RcCarError):
    """This try failed, and a later one may not."""


class RemoteFile(NamedTuple):
    path: str  # within the run
    size: int
    modified: str  # on the trainer's clock, so it is only ever compared with itself


class RemoteRun:
    """Lists, sends and fetches files. A transfer ends as soon as ``give_up`` returns True."""

    def __init__(self, run: RunDir, to: str, give_up: Callable[[], bool]) -> None:
        if not to:
            raise ConfigError("it needs the trainer's run: -p to:=HOST:FOLDER")
        if not shutil.which("rsync"):
            raise RcCarError("uploading needs rsync: sudo apt install rsync")
        self._give_up = give_up
        is_remote = ":" in to.partition("/")[0]
        self.place = (to if is_remote else str(expanded(to).absolute())).rstrip("/") + "/"
        if Path(self.place).resolve() == run.path.resolve():
            raise ConfigError(f"{to} is the car's own run, where a trainer reads bags already")
        if to.endswith(":"):  # or the slash would turn the home folder into the root
            self.place = to
        self._is_daemon = is_remote and ("::" in to or to.startswith("rsync://"))

    def look_for(self, patterns: list[str], in_order_to: str) -> list[RemoteFile]:
        """Return what matches one of rsync's ``patterns``. A missing run holds nothing."""
        options = ["--list-only", "--no-human-readable"]
        options += [*(f"--include={pattern}" for pattern in patterns), "--exclude=*"]
        listing = self._rsync(in_order_to, options, [self.place], _NOT_ALL_LISTED)
        # A daemon's greeting comes in the same output.
        rows = (line.split(maxsplit=4) for line in listing.splitlines())
        return [
            RemoteFile(row[4], int(row[1]), f"{row[2]} {row[3]}")
            for row in rows
            if len(row) == 5 and row[1].isdecimal()
        ]

    def send(self, folder: str, options: list[str]) -> None:
        self._rsync("upload to", options, [folder, self.place])

    def same_files(self, folder: Path) -> set[Path]:
        """Return the paths in a folder of links at which the trainer's run has the same bytes now.

        Both ends read each file whole. Nothing is sent or changed.
        """
        options = ["--dry-run", "--checksum", "--copy-links"]
        # Given twice, -i also names each file that needs no update, with a dot before its kind.
        options += ["-ii", "--out-format=%i %n", f"--timeout={_CHECKSUMS_S}"]
        listing = self._rsync("compare with", options, [f"{folder}/", self.place])
        rows = (line.split(maxsplit=1) for line in listing.splitlines())
        return {Path(row[1]) for row in rows if len(row) == 2 and row[0].startswith(".f")}

    def fetch(self, file: RemoteFile, to: Path) -> None:
        """Copy a file whole. Raise UploadError if that fails, or if it has outgrown its listing."""
        options = ["--no-recursive", "--compress", f"--max-size={file.size + _GROWTH_BYTES}"]
        self._rsync("fetch from", options, [self.place + file.path, str(to.absolute())])
        if not to.exists():
            raise UploadError(f"{self.place}{file.path} changed while it was being fetched")

    def _rsync(
        self, verb: str, options: list[str], paths: list[str], fine: tuple[int, ...] = ()
    ) -> str:
        command = ["rsync", "--recursive", f"--timeout={_SILENCE_S}", *options]
        if self._is_daemon:
            command.append(f"--contimeout={_SILENCE_S}")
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
            raise UploadError(f"can't {verb} {self.place}: {cause}")
        return output

    def _await(self, rsync: "subprocess.Popen[str]") -> tuple[str, str]:
        try:
            while not self._give_up():
                try:
                    return rsync.communicate(timeout=0.2)
                except subprocess.TimeoutExpired:
                    continue
            raise UploadError("stopped in the middle of a transfer, which the next start finishes")
        finally:
            rsync.terminate()

"""One of our nodes as a child process."""

import logging
import os
import signal
import subprocess
import sys
import threading
from typing import IO

import yaml

from rc_car_rl.ros.executables import ERROR_PREFIX

log = logging.getLogger(__name__)

_EXIT_WITHIN_S = 20


def node_command(name: str, parameters: dict[str, str | float | bool]) -> list[str]:
    command = [sys.executable, "-m", "rc_car_rl.ros.executables", name, str(os.getpid())]
    command.append("--ros-args")
    for key, value in parameters.items():
        style = '"' if isinstance(value, str) else None
        text = yaml.safe_dump(value, default_style=style, width=sys.maxsize).splitlines()[0]
        command += ["-p", f"{key}:={text}"]
    return command


class ChildNode:
    """Its lines are logged, unless it ``is_quiet``. ``error`` is why it could not go on."""

    def __init__(
        self, name: str, parameters: dict[str, str | float | bool], *, is_quiet: bool = False
    ) -> None:
        self.name, self.error = name, ""
        self._level = logging.DEBUG if is_quiet else logging.INFO
        # Each has a session of its own, so that Ctrl-C reaches it through this process, in order.
        self.process = subprocess.Popen(
            node_command(name, parameters),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            start_new_session=True,
        )
        self._relay = threading.Thread(target=self._log, args=(self.process.stdout,))
        self._relay.start()

    def end(self) -> None:
        self.process.send_signal(signal.SIGTERM)
        try:
            self.process.wait(_EXIT_WITHIN_S)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        self._relay.join()

    def _log(self, output: IO[str]) -> None:
        with output:
            for line in output:
                if line.startswith(ERROR_PREFIX):
                    self.error = line.removeprefix(ERROR_PREFIX).strip()
                else:
                    log.log(self._level, "[%s] %s", self.name, line.rstrip())

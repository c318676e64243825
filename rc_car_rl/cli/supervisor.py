"""The operator of a command that drives the car, at the keyboard."""

import os
import select
import sys
import threading

from rc_car_rl.cli.console import console
from rc_car_rl.core.episode import Episode


class Keyboard:
    """The end of input stops the evaluation, as Ctrl-C does."""

    def __init__(self, step_s: float, stop: threading.Event) -> None:
        self._step_s, self._stop = step_s, stop
        self._typed, self._is_asking = b"", False

    def says_go(self) -> bool:
        if not self._is_asking:
            self._ask("Press Enter to go on, or q to finish.")
        if (line := self._line(0)) is None:
            return False
        self._is_asking = False
        if line in ("q", "quit"):
            self._stop.set()
        return not line

    def keeps(self, episode: Episode) -> bool:
        ending = "crashed" if episode.end == "collision" else "no crash"
        question = f"{episode.metres(self._step_s):.1f} m, {ending}. Keep or discard? [K/d]"
        return self._choose(question, ("k", "keep", "y", "yes"), ("d", "discard", "n", "no"))

    def retries(self, trouble: str) -> bool:
        question = f"Not scored: {trouble}. Retry or quit? [R/q]"
        return self._choose(question, ("r", "retry", "y", "yes"), ("q", "quit", "n", "no"))

    def _choose(self, question: str, yes: tuple[str, ...], no: tuple[str, ...]) -> bool:
        """With no answer, it is yes."""
        line = "?"
        while line not in ("", *yes, *no) and not self._stop.is_set():
            self._ask(question)
            while (typed := self._line(0.1)) is None and not self._stop.is_set():
                pass
            line = typed or ""
        self._is_asking = False
        return line not in no

    def _ask(self, question: str) -> None:
        # An Enter that was pressed while the car drove must not start it again. A pipe is a script.
        while sys.stdin.isatty() and self._line(0) is not None:
            pass
        console.print(question, style="bold")
        self._is_asking = True

    def _line(self, timeout_s: float) -> str | None:
        if b"\n" not in self._typed and select.select([sys.stdin], [], [], timeout_s)[0]:
            data = os.read(sys.stdin.fileno(), 4096)
            self._typed += data
            if not data:
                self._stop.set()
        line, newline, rest = self._typed.partition(b"\n")
        if not newline:
            return None
        self._typed = rest
        return line.decode(errors="replace").strip().lower()

"""The operator of a command that drives the car, at the keyboard."""

import math
import os
import select
import sys
import threading
import time
from contextlib import nullcontext
from typing import TYPE_CHECKING

from rc_car_rl.cli.console import console
from rc_car_rl.core.episode import Episode

if TYPE_CHECKING:
    from rc_car_rl.ros.questions import Questions


class Keyboard:
    """The end of input stops the evaluation, as Ctrl-C does.

    With the car's ``questions``, the operator may also answer over ROS, as the dashboard does.
    """

    max_faults = math.inf

    def __init__(
        self, step_s: float, stop: threading.Event, questions: "Questions | None" = None
    ) -> None:
        self._step_s, self._stop, self._questions = step_s, stop, questions
        self._typed = b""
        self._is_asking = False
        self._polled_s = 0.0

    def says_go(self) -> bool:
        # It is asked at each step of a wait. After a gap, that wait was ended over ROS.
        is_another = time.monotonic() - self._polled_s > self._step_s + 1 and sys.stdin.isatty()
        if is_another or not self._is_asking:
            self._ask("Press Enter to go on, or q to finish.")
        self._polled_s = time.monotonic()
        if (line := self._line(0)) is None:
            return False
        self._is_asking = False
        if line in ("q", "quit"):
            self._stop.set()
        return not line

    def keeps(self, episode: Episode) -> bool:
        ending = "crashed" if episode.end == "collision" else "no crash"
        question = f"{episode.metres(self._step_s):.1f} m, {ending}. Keep or discard? [K/d]"
        return self._choose(question, "keep", "discard")

    def retries(self, trouble: str) -> bool:
        question = f"Not scored: {trouble}. Retry or quit? [R/q]"
        return self._choose(question, "retry", "quit")

    def _choose(self, question: str, yes: str, no: str) -> bool:
        """Ask a question whose default is ``yes``. Over ROS, that word also names the question."""
        yeses = "", yes, yes[0], "y", "yes"
        noes = no, no[0], "n", "no"
        line = "?"
        with self._questions.asking(yes) if self._questions else nullcontext():
            while line not in (*yeses, *noes) and not self._stop.is_set():
                self._ask(question)
                line = self._await_answer()
        self._is_asking = False
        return line not in noes

    def _await_answer(self) -> str:
        while (typed := self._line(0.05)) is None and not self._stop.is_set():
            if self._questions and (answer := self._questions.poll()) is not None:
                return "yes" if answer else "no"
        return typed or ""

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

"""Printing: results on standard output, and everything else on standard error."""

import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn
from typer import Exit

from rc_car_rl.core.progress import OnProgress

CHECKPOINTED = "Stopped, with a checkpoint. The same command carries on."

# File names and other people's text are shown as they are, never as markup.
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def printable(text: str) -> str:
    """Escape control codes and invalid text, which a name from a bag or a folder may hold."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


class _ConsoleHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        style = "yellow" if record.levelno >= logging.WARNING else ""
        console.print(printable(record.getMessage()), style=style)


def start_logging() -> None:
    log = logging.getLogger("rc_car_rl")
    log.setLevel(logging.INFO)
    log.handlers = [_ConsoleHandler()]


@contextmanager
def progress_bar(title: str, above: RenderableType | None = None) -> Iterator[OnProgress]:
    bar = Progress(title, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), console=console)
    task = bar.add_task(title, total=None)

    def on_progress(done: float, total: float) -> None:
        bar.update(task, completed=done, total=total)

    if not console.is_terminal:
        yield on_progress
        return
    shown = Group(above, bar) if above else bar
    with Live(shown, console=console, transient=True, redirect_stdout=False):
        yield on_progress


def show(result: Mapping[str, Any], lines: Sequence[str], as_json: bool) -> None:
    print(json.dumps(result) if as_json else "\n".join(map(printable, lines)))


def exit_stopped(message: str = "") -> NoReturn:
    """End a command that was asked to stop, with the exit code that shells give to Ctrl-C."""
    if message:
        console.print(message)
    raise Exit(130)

"""How long jobs tell their caller where they are."""

from collections.abc import Callable

# Called with the work done and the work in all.
OnProgress = Callable[[float, float], None]


def no_progress(done: float, total: float) -> None:
    pass

"""How long jobs tell their caller where they are."""

from collections.abc import Callable

# A job calls this with the work that is done and the total work.
OnProgress = Callable[[float, float], None]


def no_progress(done: float, total: float) -> None:
    pass

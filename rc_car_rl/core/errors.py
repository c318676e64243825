"""Errors that a user can act on. Commands and nodes print them without a traceback."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

NOT_ON_THE_CAR = "jinja2", "matplotlib", "numba", "onnx", "onnxscript", "tensorboard", "torch"


class RcCarError(Exception):
    """The base of every error that this package raises on purpose."""


class ConfigError(RcCarError):
    """A config or a map can't be used."""


class BagError(RcCarError):
    """A bag can't be read or written."""


class DamagedBag(BagError):
    """No later try and no later release will read this bag, so it belongs in quarantine."""


class PolicyError(RcCarError):
    """A policy or a checkpoint is damaged or doesn't fit."""


class TeacherError(RcCarError):
    """The teacher's backbone can't be had."""


class LabelError(RcCarError):
    """Outlines, masks, a dataset or a segmenter can't be used."""


class TooSlow(PolicyError):
    """A policy misses the time budget on this computer, as busy as it is just now."""


class Interruption(RcCarError):
    """The car can't complete a step; ``end`` is how that ends the rollout.

    ``collision`` says that the car also hit something in that step.
    """

    def __init__(self, end: Literal["fault", "takeover", "shutdown"], reason: str) -> None:
        super().__init__(reason)
        self.end = end
        self.collision = False


class PersonIsDriving(Interruption):
    """A person took the car during a reset, which ends so that the sampler can record them."""

    def __init__(self) -> None:
        super().__init__("takeover", "a person is driving")


def is_disk_full(error: Exception) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


@contextmanager
def naming_what_is_missing() -> Iterator[None]:
    """Raise RcCarError in place of an import's failure on a car that has only the light install."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (package := str(error.name).partition(".")[0]) not in NOT_ON_THE_CAR:
            raise
        raise RcCarError(
            f"this needs {package}, which requirements-car.txt leaves out. Run it on the trainer's "
            "computer, or install everything here, as docs/install.md shows"
        ) from None


def in_words(error: RcCarError | OSError) -> str:
    """Return the one message that a user gets for this error."""
    if isinstance(error, OSError) and is_disk_full(error):
        what = error.filename or "to the disk"
        return (
            f"can't write {what}: {error.strerror}. What was saved before is whole. Make room on "
            "the disk, and run the same command again"
        )
    return str(error)

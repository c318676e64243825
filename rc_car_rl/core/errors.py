"""Errors that a user can act on. Commands and nodes print them without a traceback."""

from typing import Literal


class RcCarError(Exception):
    """Base of every error that this package raises on purpose."""


class ConfigError(RcCarError):
    """A config or a map can't be used."""


class BagError(RcCarError):
    """A bag can't be read or written."""


class DamagedBag(BagError):
    """No later try and no later release will read this bag, so it belongs in quarantine."""


class PolicyError(RcCarError):
    """A policy or a checkpoint is damaged or doesn't fit."""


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
    """Cuts a reset short, so that the sampler can record them."""

    def __init__(self) -> None:
        super().__init__("takeover", "a person is driving")

"""Handing a policy file's arrays out to the layers that they belong to."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from rc_car_rl.core.errors import PolicyError
from rc_car_rl.core.view import Values
from rc_car_rl.policy.array_file import Arrays

MISFIT = "its weights don't fit the model that it describes"


@dataclass(frozen=True)
class Weights:
    """The arrays that no layer has taken yet, by torch's names. ``weights / "a"`` is those of a."""

    left: Arrays
    may_lack: Callable[[str], bool] = lambda name: False
    prefix: str = ""

    def __truediv__(self, part: str | int) -> "Weights":
        return replace(self, prefix=f"{self.prefix}{part}.")

    def take(self, name: str, *shape: int, untrained: ArrayLike = 0.0) -> Values:
        """Return an array of that shape, or raise PolicyError."""
        name = self.prefix + name
        if name not in self.left and self.may_lack(name):
            return np.full(shape, untrained, np.float32)
        if (array := self.left.pop(name, None)) is None or array.shape != shape:
            raise PolicyError(MISFIT)
        return np.asarray(array, np.float32)

    def check_all_taken(self) -> None:
        if self.left:
            raise PolicyError(MISFIT)


def renamed_from_format_1(name: str) -> str:
    """Format 1 held one dense encoder, and neither the motion nor the heads."""
    return f"members.0.encoder.{name.replace('scene.', 'summary.')}"


def is_absent_from_format_1(name: str) -> bool:
    return ".encoder." not in name

"""The kinds of value that configs and car profiles are made of."""

import math
from itertools import pairwise
from typing import Annotated

import numpy as np
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=0)]
PositiveCount = Annotated[int, Field(ge=1)]
SteerLimit = Annotated[float, Field(gt=0, lt=math.pi / 2)]
Speed = Annotated[float, Field(ge=0, le=20)]
Pause = Annotated[float, Field(ge=0, le=60)]
AnyCase = BeforeValidator(lambda word: word.lower() if isinstance(word, str) else word)

_IDENTIFIER = "[A-Za-z_][A-Za-z0-9_]*"
NAMESPACE_PATTERN = rf"^(/|(/{_IDENTIFIER})+)$"
Namespace = Annotated[str, Field(pattern=NAMESPACE_PATTERN)]
TopicName = Annotated[str, Field(pattern=rf"^/?{_IDENTIFIER}(/{_IDENTIFIER})*$", max_length=200)]
CueName = Annotated[str, Field(pattern=rf"^{_IDENTIFIER}$", max_length=50)]


def _steps_rise(points: tuple[tuple[int, float], ...]) -> tuple[tuple[int, float], ...]:
    if not points or any(a[0] >= b[0] for a, b in pairwise(points)):
        raise ValueError("a schedule is one or more [step, value] pairs whose steps rise")
    return points


Schedule = Annotated[tuple[tuple[Count, Share], ...], AfterValidator(_steps_rise)]


def scheduled(schedule: Schedule, step: int) -> float:
    """Return the value at ``step``, linear between the points and level outside them."""
    steps, values = zip(*schedule, strict=True)
    return float(np.interp(step, steps, values))


def finite(number: float) -> float | None:
    """Return None in place of an infinity or a NaN, which JSON lacks."""
    return number if math.isfinite(number) else None


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

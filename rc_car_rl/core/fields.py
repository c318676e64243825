"""The kinds of value that configs and car profiles are made of."""

import math
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=0)]
PositiveCount = Annotated[int, Field(ge=1)]
SteerLimit = Annotated[float, Field(gt=0, lt=math.pi / 2)]
Speed = Annotated[float, Field(ge=0, le=20)]
Pause = Annotated[float, Field(ge=0, le=60)]
AnyCase = BeforeValidator(lambda word: word.lower() if isinstance(word, str) else word)

_NAME = "[A-Za-z_][A-Za-z0-9_]*"
NAMESPACE_PATTERN = rf"^(/|(/{_NAME})+)$"
Namespace = Annotated[str, Field(pattern=NAMESPACE_PATTERN)]
Topic = Annotated[str, Field(pattern=rf"^/?{_NAME}(/{_NAME})*$", max_length=200)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

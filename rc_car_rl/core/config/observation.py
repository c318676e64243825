"""The config's section on what the car observes."""

from typing import Annotated, Literal

from pydantic import Field

from rc_car_rl.core.config.fields import AnyCase, Section

Input = Annotated[Literal["camera", "scan"], AnyCase]


class ObservationConfig(Section):
    inputs: tuple[Input, ...] = Field(default=("camera",), min_length=1, max_length=2)
    width: int = Field(default=64, ge=16, le=640)
    height: int = Field(default=36, ge=16, le=480)
    colour: bool = True

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, 3 if self.colour else 1
